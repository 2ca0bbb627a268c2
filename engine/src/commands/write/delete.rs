//! `DEL`. A pattern does not tell which keys exist, so every possible key is looked up; for `DAILY`
//! keys that runs in slices. The deletion is one transaction, except that daily bits beyond
//! `MAX_DAYS` are cleared in batches before it.

use super::log::{LogEvent, plan_log_entry};
use super::once::{find_stored_reply, plan_record};
use crate::Engine;
use crate::calendar::{Day, Span, clock};
use crate::commands::context::{OwnedRequest, RequestContext};
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Job, Outcome, Reply, WriteHost, WriteOp};
use crate::keys::{BitmapSpec, Pattern};
use crate::streak::{DayBitmap, MAX_DAYS};

/// The daily keys that one step looks up in each bitmap.
const DAYS_PER_STEP: i32 = 256;
/// The last step searches this many days before today again, to catch concurrent writes.
const RECHECK_DAYS: i32 = 400;
const BITS_PER_BATCH: usize = 64;

/// A set bit in a daily key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DailyBit {
    /// An index into [`list_bitmaps`].
    bitmap_index: usize,
    day: Day,
}

struct DeleteJob {
    request: OwnedRequest,
    /// The days not yet searched.
    remaining_days: Span,
    /// The bits found and not yet cleared.
    found: Vec<DailyBit>,
    /// The bits that batches have cleared.
    cleared_count: usize,
}

pub fn handle_del(context: &RequestContext, host: &mut dyn WriteHost) -> Result<Outcome> {
    if context.call.all && context.scheme.is_none() {
        return Err(ErrorReason::Requires("a scheme and USER").with_argument("ALL"));
    } else if context.call.note.is_some() && context.scheme.is_none() {
        return Err(ErrorReason::Requires("a scheme and USER").with_argument("NOTE"));
    } else if !list_bitmaps(context).any(|bitmap_spec| bitmap_spec.layout.is_daily()) {
        return delete_user(context, host, &[], 0).map(Outcome::Reply);
    }
    Ok(Outcome::Job(Box::new(DeleteJob {
        request: context.into(),
        remaining_days: Span::ALL,
        found: Vec::new(),
        cleared_count: 0,
    })))
}

fn list_bitmaps<'a>(context: &RequestContext<'a>) -> impl Iterator<Item = &'a BitmapSpec> {
    let also = context.rules.also.iter().take(if context.call.all { usize::MAX } else { 0 });
    std::iter::once(context.signed)
        .chain(&context.rules.frozen)
        .chain(&context.rules.made_up)
        .chain(also)
}

impl Job for DeleteJob {
    fn step(&mut self, _: &Engine, host: &mut dyn WriteHost) -> Result<Option<Reply>> {
        let context = &self.request.context();
        if !self.remaining_days.is_empty() {
            let days =
                self.remaining_days.clamp_end(self.remaining_days.first + (DAYS_PER_STEP - 1));
            find_bits(context, host, days, &mut self.found)?;
            self.remaining_days.first = days.last + 1;
            return Ok(None);
        }
        // A repeat of the call may have finished while this one was searching.
        if let reply @ Some(_) = find_stored_reply(context, host)? {
            return Ok(reply);
        }
        if self.found.len() > MAX_DAYS as usize {
            if self.cleared_count == 0 {
                // A key that the last transaction cannot read must fail the call before any change.
                list_deletions(context, host)?;
            }
            let batch = self.found.split_off(self.found.len() - BITS_PER_BATCH);
            let write_ops = list_cleared_bits(context, host, &batch)?;
            host.apply(&write_ops)?;
            self.cleared_count += write_ops.len();
            return Ok(None);
        }
        let today = clock::get_day_at(host.now_millis() / 1000, 0, 0).unwrap_or(Day::MAX);
        find_bits(context, host, Span::new(today - RECHECK_DAYS, today + 2), &mut self.found)?;
        self.found.sort_unstable();
        delete_user(context, host, &self.found, self.cleared_count).map(Some)
    }

    fn writes(&self) -> bool {
        true
    }
}

/// Appends the user's set bits on `days` in each daily bitmap to `found`.
fn find_bits(
    context: &RequestContext,
    host: &dyn Host,
    days: Span,
    found: &mut Vec<DailyBit>,
) -> Result<()> {
    for (bitmap_index, bitmap_spec) in list_bitmaps(context).enumerate() {
        if bitmap_spec.layout.is_daily() {
            let days = DayBitmap::new(bitmap_spec, context.id, host)?.days(days)?;
            found.extend(days.into_iter().map(|day| DailyBit { bitmap_index, day }));
        }
    }
    Ok(())
}

/// The operations that clear those of `bits` that are still set.
fn list_cleared_bits(
    context: &RequestContext,
    host: &dyn Host,
    bits: &[DailyBit],
) -> Result<Vec<WriteOp>> {
    let mut write_ops = Vec::with_capacity(bits.len());
    for (index, bitmap_spec) in list_bitmaps(context).enumerate() {
        let mut bitmap = DayBitmap::new(bitmap_spec, context.id, host)?;
        for bit in bits.iter().filter(|bit| bit.bitmap_index == index) {
            bitmap.set_days("key", &[bit.day], false)?;
        }
        let edits = bitmap.edits().iter();
        write_ops
            .extend(edits.filter_map(|edit| edit.to_write_op(bitmap.format_key(edit.days.first))));
    }
    Ok(write_ops)
}

/// The operations that delete the keys that belong to this user only.
fn list_deletions(context: &RequestContext, host: &dyn Host) -> Result<Vec<WriteOp>> {
    let (options, id, mut write_ops) = (context.rules, context.id, Vec::new());
    for bitmap_spec in list_bitmaps(context).filter(|bitmap_spec| !bitmap_spec.layout.is_daily()) {
        let mut bitmap = DayBitmap::new(bitmap_spec, id, host)?;
        for days in bitmap_spec.layout.iter_key_spans(bitmap_spec.extent()) {
            write_ops.extend(
                bitmap
                    .has_key(days.first)?
                    .then(|| WriteOp::Delete { key: bitmap.format_key(days.first) }),
            );
        }
    }
    let shared =
        [&options.zone, &options.settings, &options.cards].into_iter().filter(|_| context.call.all);
    for key in shared.chain([&options.freezes]).flatten() {
        let exists = key.with_key(Day::MIN, id, |key| host.read_string(key))?.is_some();
        write_ops.extend(exists.then(|| WriteOp::Delete { key: key.format_undated_key(id) }));
    }
    if let Some(log) = find_erased_log(context) {
        let exists = log.with_key(Day::MIN, id, |key| host.key_exists(key))?;
        write_ops.extend(exists.then(|| WriteOp::Delete { key: log.format_undated_key(id) }));
    }
    Ok(write_ops)
}

/// Clears `bits` and deletes the user's keys in one transaction. Replies with the number of keys
/// changed, including the `cleared_count` of earlier batches.
fn delete_user(
    context: &RequestContext,
    host: &mut dyn WriteHost,
    bits: &[DailyBit],
    cleared_count: usize,
) -> Result<Reply> {
    let mut write_ops = list_cleared_bits(context, host, bits)?;
    write_ops.extend(list_deletions(context, host)?);
    let changed_count = cleared_count + write_ops.len();
    if changed_count > 0 && find_erased_log(context).is_none() {
        write_ops.extend(plan_log_entry(context, LogEvent::Del, &[]));
    }
    let reply = changed_count.into();
    if let Some(once) = &context.call.once {
        write_ops.extend(plan_record(once, &reply, host)?);
    }
    host.apply(&write_ops).map(|()| reply)
}

/// The user's own `LOG` stream, if the call erases it.
fn find_erased_log<'a>(context: &RequestContext<'a>) -> Option<&'a Pattern> {
    context.rules.log.as_ref().filter(|log| context.call.all && log.has_id())
}
