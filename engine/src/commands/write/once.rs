//! `ONCE`: the record of a write's reply, which answers repeats of that write.
//!
//! The stored format is `SIGN.ONCE 1`, the call's fingerprint, the reply and `END`, separated by
//! spaces. The reply is `OK`, an integer, or one `name=value` for each field.

use crate::commands::context::RequestContext;
use crate::error::{ErrorReason, Result};
use crate::host::{Host, KeyName, Reply, Scalar, WriteOp};
use crate::parser::{KeyRole, OnceKey, list_key_roles};

const RETENTION_MILLIS: i64 = 7 * 24 * 60 * 60 * 1000;
const PREFIX: &str = "SIGN.ONCE 1 ";
const SUFFIX: &str = " END";
/// Every field of a write's reply.
const FIELD_NAMES: &str = "changed date streak previous spent earned cycles days more milestones \
                           totals granted freezes cards";

/// The stored reply, if the call has `ONCE` and repeats an earlier one.
#[inline]
pub fn find_stored_reply(context: &RequestContext, host: &dyn Host) -> Result<Option<Reply>> {
    context.call.once.as_ref().map_or(Ok(None), |once| read_record(once, context, host))
}

fn read_record(once: &OnceKey, context: &RequestContext, host: &dyn Host) -> Result<Option<Reply>> {
    check_key_role(once, context)?;
    let Some(record) = host.read_string(once.key.as_key())? else { return Ok(None) };
    let reason = match parse_record(record) {
        Some((fingerprint, reply)) if fingerprint == once.fingerprint => return Ok(Some(reply)),
        Some(_) => ErrorReason::OnceKeyReused,
        None => ErrorReason::NotAOnceRecord,
    };
    Err(reason.with_value("ONCE", once.key.text()))
}

/// Rejects a `ONCE` key that is `context`'s scheme, or that one of its patterns matches.
pub fn check_key_role(once: &OnceKey, context: &RequestContext) -> Result<()> {
    let key = once.key.text();
    let roles = list_key_roles(context.signed, context.rules);
    let other = match roles.iter().find(|(_, pattern)| pattern.parse_key(key).is_some()) {
        Some((KeyRole::Signed, _)) => "a bitmap of signed days",
        Some((role, _)) => role.label(),
        None if context.scheme.is_some_and(|scheme| scheme.key[..] == *key) => "the scheme",
        None => return Ok(()),
    };
    Err(ErrorReason::DuplicateKeyRole(other).with_value("ONCE", key))
}

/// The operations that store `reply`. They belong in the write's own transaction.
pub fn plan_record(once: &OnceKey, reply: &Reply, host: &dyn Host) -> Result<[WriteOp; 2]> {
    let value =
        format_record(once.fingerprint, reply).ok_or_else(|| ErrorReason::Internal.into_error())?;
    let (key, millis) = (KeyName::from(once.key.text()), host.now_millis() + RETENTION_MILLIS);
    Ok([WriteOp::Set { key: key.clone(), value }, WriteOp::ExpireAt { key, millis }])
}

/// Returns `None` for a reply that [`parse_record`] could not restore.
fn format_record(fingerprint: u128, reply: &Reply) -> Option<Vec<u8>> {
    let format_field = |(name, value): &(&str, Scalar)| {
        let (name, text) = (find_field_name(name)?.as_bytes(), value.to_text());
        Some(match value {
            Scalar::Integers(_) => [name, b"=[", &text, b"]"].concat(),
            _ => [name, b"=", &text].concat(),
        })
    };
    let reply = match reply {
        Reply::Ok => b"OK".to_vec(),
        Reply::One(count @ Scalar::Integer(_)) => count.to_text().to_vec(),
        Reply::Map(fields) => {
            fields.iter().map(format_field).collect::<Option<Vec<_>>>()?.join(&b' ')
        }
        _ => return None,
    };
    Some([format!("{PREFIX}{fingerprint:032x} ").as_bytes(), &reply, SUFFIX.as_bytes()].concat())
}

fn parse_record(record: &[u8]) -> Option<(u128, Reply)> {
    const MAX_RECORD_BYTES: usize = 64 * 1024;
    let record = str::from_utf8(record.get(..MAX_RECORD_BYTES).unwrap_or(record)).ok()?;
    let (fingerprint, reply) =
        record.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?.split_once(' ')?;
    let reply = match reply.parse::<i64>() {
        Ok(count) => count.into(),
        Err(_) if reply == "OK" => Reply::Ok,
        Err(_) => Reply::Map(reply.split(' ').map(parse_field).collect::<Option<_>>()?),
    };
    Some((u128::from_str_radix(fingerprint, 16).ok()?, reply))
}

fn parse_field(field: &str) -> Option<(&'static str, Scalar)> {
    let (name, text) = field.split_once('=')?;
    let value = match text.strip_prefix('[') {
        Some(list) => {
            let items = list.strip_suffix(']')?.split_terminator(',');
            Scalar::Integers(items.map(|item| item.parse().ok()).collect::<Option<_>>()?)
        }
        None => text.parse().map_or_else(|_| text.as_bytes().into(), Scalar::Integer),
    };
    Some((find_field_name(name)?, value))
}

fn find_field_name(name: &str) -> Option<&'static str> {
    FIELD_NAMES.split(' ').find(|known| *known == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_round_trip_and_truncated_records_are_rejected() {
        let fields = vec![
            ("date", b"2026-03-01..2026-03-02"[..].into()),
            ("earned", (-1_i64).into()),
            ("milestones", Scalar::Integers([-3, -7].into())),
            ("totals", Scalar::Integers([].into())),
        ];
        for reply in [Reply::Ok, 12_i64.into(), Reply::Map(fields)] {
            let record = format_record(0xabc, &reply).unwrap();
            assert_eq!(parse_record(&record), Some((0xabc, reply)));
            assert!((0..record.len()).all(|len| parse_record(&record[..len]).is_none()));
        }
    }
}
