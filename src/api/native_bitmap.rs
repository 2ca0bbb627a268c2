//! Reads the native (Roaring) bitmaps of Redis 8.12. The module API exposes only their length, so
//! commands fetch their bits.

use std::ops::Range;

use redis_module::raw;
use sign_engine::error::{ErrorReason, Result};

use super::call::check_reply;
use super::{CallReply, Context, ModuleString, ReadCommand};

/// The size of the widest field of `BITFIELD_RO`.
const FIELD_BYTES: usize = 8;
/// Up to this many bytes, reading the fields costs less than choosing a command first.
const SHORT_RANGE_BYTES: usize = 16;
/// The cost of `BITRANGEINTARRAY` is per listed bit, and that of `BITFIELD_RO` per byte. They are
/// about equal at this many listed bits per byte.
const MAX_LISTED_BITS_PER_BYTE: usize = 2;

/// Returns the bytes `range` of the equivalent string. `range` must lie within the value.
pub(super) fn read_bytes(
    context: Context,
    key: &ModuleString,
    range: Range<usize>,
) -> Result<Vec<u8>> {
    if range.len() <= SHORT_RANGE_BYTES {
        return read_fields(context, key, range);
    }
    let mut args = vec![
        key.clone(),
        ModuleString::from_integer(range.start),
        ModuleString::from_integer(range.end - 1),
    ];
    let set_count = call_without_redirection(context, ReadCommand::BitCount, &args)?
        .root()
        .as_integer() as usize;
    let clear_count = range.len() * 8 - set_count;
    let listed_count = set_count.min(clear_count);
    if listed_count > range.len() * MAX_LISTED_BITS_PER_BYTE {
        return read_fields(context, key, range);
    }
    let is_dense = clear_count < set_count;
    let mut bytes = vec![if is_dense { 0xff } else { 0 }; range.len()];
    if listed_count > 0 {
        args.extend(is_dense.then(|| ModuleString::new(b"ZEROS")));
        for offset in call_without_redirection(context, ReadCommand::BitRangeIntArray, &args)?
            .root()
            .iter_elements()
        {
            let offset = offset.as_integer() as usize;
            bytes[offset / 8 - range.start] ^= 0x80 >> (offset % 8);
        }
    }
    Ok(bytes)
}

fn read_fields(context: Context, key: &ModuleString, range: Range<usize>) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(range.len());
    if range.is_empty() {
        return Ok(bytes);
    }
    // The server looks up each bit of a field, so the last one is no wider than needed.
    let fields = range.clone().step_by(FIELD_BYTES);
    let fields = fields.map(|start| (start, FIELD_BYTES.min(range.end - start)));
    let (get, full_type) = (ModuleString::new(b"GET"), ModuleString::new(b"i64"));
    let mut args = vec![key.clone()];
    for (start, len) in fields.clone() {
        let field_type = match len {
            FIELD_BYTES => full_type.clone(),
            _ => ModuleString::new(format!("i{}", len * 8).as_bytes()),
        };
        args.extend([get.clone(), field_type, ModuleString::from_integer(start * 8)]);
    }
    let reply = call_without_redirection(context, ReadCommand::BitFieldRo, &args)?;
    for (value, (_, len)) in reply.root().iter_elements().zip(fields) {
        bytes.extend_from_slice(&value.as_integer().to_be_bytes()[FIELD_BYTES - len..]);
    }
    if bytes.len() == range.len() { Ok(bytes) } else { Err(ErrorReason::Internal.into_error()) }
}

/// Runs `command` on a key that is on this node, and whose slot the caller has checked.
///
/// Unlike `RM_OpenKey`, `RM_Call` applies cluster redirection: a replica rejects the command unless
/// the client has sent `READONLY`, which a timer cannot. So a rejected command is retried with
/// redirection disabled. The API cannot read the cluster flags, so this also clears a `NO_FAILOVER`
/// that another module has set.
pub(super) fn call_without_redirection<'a>(
    context: Context<'a>,
    command: ReadCommand,
    args: &[ModuleString],
) -> Result<CallReply<'a>> {
    command.require(context)?;
    // SAFETY: the command only reads.
    let run_command = || unsafe { context.call(command.name(), c"v", args) };
    // SAFETY: the context is valid.
    let set_cluster_flags =
        |flags: u32| unsafe { api!(RedisModule_SetClusterFlags(context.as_ptr(), flags.into())) };
    check_reply(match run_command() {
        Err(libc::EPERM | libc::ENETDOWN) => {
            set_cluster_flags(raw::REDISMODULE_CLUSTER_FLAG_NO_REDIRECTION);
            let reply = run_command();
            set_cluster_flags(raw::REDISMODULE_CLUSTER_FLAG_NONE);
            reply
        }
        reply => reply,
    })
}
