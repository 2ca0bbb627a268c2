//! Bounds the time for which a read of one user blocks the server. `DAILY` history takes a lookup
//! per day, so a read that exceeds its budget is repeated on a snapshot that is loaded in slices.
//!
//! Keys can change between slices. The snapshot is therefore loaded until two consecutive passes
//! are equal, which makes it the state of the keys at the instant between those passes.

use super::MAX_READ_COUNT;
use super::context::{OwnedRequest, RequestContext, normalize_user_id};
use crate::Engine;
use crate::calendar::{Day, Span};
use crate::error::{ErrorKind, Result};
use crate::host::{Host, Job, Outcome, Reply, WriteHost};
use crate::keys::UserId;
use crate::streak::DailySnapshot;

/// About 5 ms, in lookups of missing keys. Reading an existing key costs `HIT_COST` of those.
const READ_BUDGET: u32 = 50_000;
const HIT_COST: u32 = 4;
const DAYS_PER_STEP: i32 = 64;
/// A user who changes during every pass is then read atomically.
const MAX_PASS_COUNT: u32 = 4;

type Read = fn(&RequestContext, &dyn Host) -> Result<Reply>;

/// Runs `read` now if it fits `READ_BUDGET`, and otherwise returns a job for it.
pub fn run_read(read: Read, context: &RequestContext, host: &mut dyn Host) -> Result<Outcome> {
    if context.signed.layout.is_daily() {
        host.limit_reads(READ_BUDGET, HIT_COST);
    }
    match read(context, host) {
        Err(error) if error.kind() == ErrorKind::ReadLimit && context.signed.layout.is_daily() => {
            Ok(Outcome::Job(SlicedRead::new(read, context)))
        }
        reply => reply.map(Outcome::Reply),
    }
}

/// Like [`run_read`], for a read of all of the user's history, which an index can shorten.
pub fn run_history_read(
    read: Read,
    context: &RequestContext,
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    let bounded = context.bound_history(engine, host);
    // The bound can change which damaged key is read, so an error comes from the unbounded read.
    if bounded.earliest_day > Day::MIN
        && let Ok(reply) = read(&bounded, host)
    {
        return Ok(Outcome::Reply(reply));
    }
    run_read(read, context, host)
}

/// The mutable state that a read depends on.
#[derive(Default, PartialEq)]
struct Pass {
    snapshot: DailySnapshot,
    /// The users' `FREEZES`, `CARDS` and `ZONE` values at the end of the pass.
    values: Vec<Option<Vec<u8>>>,
}

struct SlicedRead {
    read: Read,
    request: OwnedRequest,
    remaining_days: Span,
    current: Pass,
    previous: Option<Pass>,
    pass_count: u32,
}

impl SlicedRead {
    #[cold]
    fn new(read: Read, context: &RequestContext) -> Box<Self> {
        Box::new(Self {
            read,
            request: context.into(),
            remaining_days: Span::ALL,
            current: Pass::default(),
            previous: None,
            pass_count: 0,
        })
    }

    /// Loads the next days of the current pass, and returns whether the pass is complete.
    fn load_next_days(&mut self, host: &dyn Host) -> Result<bool> {
        let context = self.request.context();
        let (options, ids) = (context.rules, list_user_ids(&context)?);
        let days = self.remaining_days.clamp_end(self.remaining_days.first + (DAYS_PER_STEP - 1));
        for bitmap_spec in
            [context.signed].into_iter().chain(&options.frozen).chain(&options.made_up)
        {
            self.current.snapshot.load_days(bitmap_spec, &ids, days, host)?;
        }
        self.remaining_days.first = days.last + 1;
        if !self.remaining_days.is_empty() {
            return Ok(false);
        }
        for pattern in [&options.freezes, &options.cards, &options.zone].into_iter().flatten() {
            for id in &ids {
                let value = pattern.with_key(Day::MIN, id, |key| host.read_string(key))?;
                self.current.values.push(value.map(<[u8]>::to_vec));
            }
        }
        Ok(true)
    }

    fn read_atomically(&self, host: &mut dyn Host) -> Result<Reply> {
        host.limit_reads(MAX_READ_COUNT, 1);
        (self.read)(&self.request.context(), host)
    }
}

impl Job for SlicedRead {
    fn step(&mut self, _: &Engine, host: &mut dyn WriteHost) -> Result<Option<Reply>> {
        match self.load_next_days(host) {
            Ok(false) => return Ok(None),
            Ok(true) => self.pass_count += 1,
            // An unreadable key is an error only if the read needs it.
            Err(_) => return self.read_atomically(host).map(Some),
        }
        if self.previous.as_ref() == Some(&self.current) {
            let snapshot = Some(&self.current.snapshot);
            return (self.read)(&RequestContext { snapshot, ..self.request.context() }, host)
                .map(Some);
        } else if self.pass_count == MAX_PASS_COUNT {
            return self.read_atomically(host).map(Some);
        }
        self.previous = Some(std::mem::take(&mut self.current));
        self.remaining_days = Span::ALL;
        Ok(None)
    }
}

/// The requesting user's id, followed by those of `WITH`.
fn list_user_ids(context: &RequestContext) -> Result<Vec<UserId>> {
    let mut ids = vec![context.id.clone()];
    if let Some(scheme) = context.scheme {
        for id in &context.call.friends {
            ids.push(normalize_user_id(scheme, "WITH", id)?);
        }
    }
    Ok(ids)
}
