//! Converts a transaction's edits to write operations, and validates every key before any is
//! written.

use smallvec::SmallVec;

use super::keep::{ZONE_MARGIN_DAYS, expires_before};
use crate::calendar::Day;
use crate::commands::context::RequestContext;
use crate::error::{ErrorReason, Result};
use crate::host::{Host, WriteOp};
use crate::keys::Pattern;
use crate::parser::{KeyRole, list_key_roles};
use crate::streak::DayBitmap;

/// Enough for `MAX_DAYS` days in two `DAILY` bitmaps, plus the other keys.
const MAX_KEYS: usize = 7500;
/// A write that adds less is left to the server's own check of `maxmemory`.
const UNCHECKED_GROWTH_BYTES: u64 = 64 * 1024;

pub struct WritePlan<'a> {
    context: &'a RequestContext<'a>,
    host: &'a dyn Host,
    today: Day,
    pub write_ops: &'a mut SmallVec<WriteOp, 4>,
}

impl<'a> WritePlan<'a> {
    pub fn new(
        context: &'a RequestContext<'a>,
        host: &'a dyn Host,
        today: Day,
        write_ops: &'a mut SmallVec<WriteOp, 4>,
    ) -> Result<Self> {
        let plan = Self { context, host, today, write_ops };
        plan.check_roles(today).map(|()| plan)
    }

    /// Rejects a key that has two roles. Each role's key for `day` is matched against the other
    /// roles' patterns, which also finds a collision with another period's key. A scheme was
    /// already checked when it was parsed.
    fn check_roles(&self, day: Day) -> Result<()> {
        let RequestContext { signed, rules, id, scheme, .. } = *self.context;
        if scheme.is_some() || !rules.has_key_options() {
            return Ok(());
        }
        let roles = list_key_roles(signed, rules);
        for (index, &(role, pattern)) in roles.iter().enumerate().rev() {
            let key = pattern.format_key(day, id);
            let mut others = roles[..index].iter().chain(&roles[index + 1..]);
            if let Some((other, _)) = others.find(|(_, other)| other.parse_key(&key).is_some()) {
                return Err(
                    ErrorReason::DuplicateKeyRole(other.label()).with_value(role.label(), &key)
                );
            }
        }
        Ok(())
    }

    /// Adds the operations for the changed bits, and checks the limits on key count and size.
    pub fn add_bit_writes<'h, 'k: 'h>(
        &mut self,
        bitmaps: impl Iterator<Item = (KeyRole, &'h DayBitmap<'k>)> + Clone,
    ) -> Result<()> {
        // `KEEP` adds an expiry command per key.
        let (max_keys, item_name) = match self.context.rules.keep {
            None => (MAX_KEYS, "keys in one write"),
            Some(_) => (MAX_KEYS / 2, "keys in one write with KEEP"),
        };
        if bitmaps.clone().map(|(_, bitmap)| bitmap.edits().len()).sum::<usize>() > max_keys {
            return Err(ErrorReason::Limit(max_keys, item_name).with_argument("days"));
        }
        let (mut growth, limit) = (0, self.host.max_key_bytes());
        for (role, bitmap) in bitmaps {
            for edit in bitmap.edits().iter().filter(|edit| edit.changes_key()) {
                if !edit.days.contains(self.today) {
                    self.check_roles(edit.days.first)?;
                }
                let (key, needed) = (bitmap.format_key(edit.days.first), edit.required_len());
                let added = needed.saturating_sub(edit.stored.unwrap_or(0) as u64);
                if added > 0 && needed > limit {
                    return Err(
                        ErrorReason::KeyTooLarge(needed, limit).with_value(role.label(), &key)
                    );
                }
                growth += added;
                self.write_ops.extend(edit.to_write_op(key));
            }
        }
        let free_bytes =
            if growth > UNCHECKED_GROWTH_BYTES { self.host.get_free_memory() } else { u64::MAX };
        match growth {
            _ if growth > limit => Err(ErrorReason::WriteTooLarge(growth, limit).into_error()),
            _ if growth > free_bytes => Err(ErrorReason::NoMemory(growth, free_bytes).into_error()),
            _ => Ok(()),
        }
    }

    /// Sets the expiry of each created key, and extends that of each existing key that would expire
    /// too early. An open-ended key lives at least through `last_needed_day`.
    pub fn add_expiries<'h, 'k: 'h>(
        &mut self,
        bitmaps: impl Iterator<Item = (KeyRole, &'h DayBitmap<'k>)>,
        days: u32,
        last_needed_day: Option<Day>,
    ) -> Result<()> {
        let open_end = last_needed_day.max(Some(self.today + days as i32));
        let (now, mut latest_deadline) = (self.context.server_clock.time, None);
        for (role, bitmap) in bitmaps {
            let deadline = |last: Day| {
                open_end.filter(|_| bitmap.layout().is_open_ended()).unwrap_or(last + days as i32)
                    + ZONE_MARGIN_DAYS
            };
            for edit in bitmap.edits() {
                let (key, mut until) =
                    (bitmap.format_key(edit.days.first), deadline(edit.days.last));
                if role == KeyRole::FROZEN && until.to_unix_seconds() <= now {
                    // A freeze on a day past retention must not fail the check-in, so its key gets
                    // the signed key's expiry.
                    until = latest_deadline
                        .unwrap_or_else(|| deadline(bitmap.layout().get_key_span(self.today).last));
                }
                if until.to_unix_seconds() <= now && edit.changes_key() {
                    return Err(
                        ErrorReason::AlreadyExpired(until.to_iso()).with_value(role.label(), &key)
                    );
                }
                latest_deadline = latest_deadline.max((role == KeyRole::Signed).then_some(until));
                let millis = until.to_unix_seconds() * 1000;
                let needs_expiry = match edit.stored {
                    None => edit.changes_key(),
                    Some(_) => expires_before(self.host, &key, millis)?,
                };
                self.write_ops.extend(needs_expiry.then_some(WriteOp::ExpireAt { key, millis }));
            }
        }
        Ok(())
    }

    /// Adds a `SET` of the user's `key`, unless `key` or `value` is `None`.
    pub fn add_string_write(&mut self, key: Option<&Pattern>, value: Option<Vec<u8>>) {
        let set = |(key, value): (&Pattern, _)| WriteOp::Set {
            key: key.format_undated_key(self.context.id),
            value,
        };
        self.write_ops.extend(key.zip(value).map(set));
    }
}
