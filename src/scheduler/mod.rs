//! Runs long queries and index builds in time slices, so that other clients are served in between.

mod query;
mod queue;
mod throttle;

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::time::{Duration, Instant};

use redis_module::raw::{RedisModuleBlockedClient, RedisModuleCtx};
use sign_engine::error::{ErrorReason, Result};
use sign_engine::host::{Host, Job, Reply};
use sign_engine::index::IndexWork;

use crate::api::{BlockedClient, Context, Keyspace, ModuleString, send_reply};
use crate::compat::get_compat;
use crate::host::RedisHost;
use crate::indexer;
use crate::panics::catch_panic;
use crate::state::{get_state, is_cluster};
use query::{BlockedQuery, OwnedCall, ResumePreconditions, run_job};
use queue::Queue;
use throttle::{ClientActivity, Throttle, Wait};

/// A query that ends within this time is answered without blocking its client.
const FIRST_SLICE: Duration = Duration::from_micros(200);
/// The limit on blocked queries. Reads and writes are counted separately.
const MAX_BLOCKED_QUERIES: usize = 256;

#[derive(Default)]
pub struct Scheduler {
    queue: RefCell<Queue<BlockedQuery>>,
    /// Exists while there is a query or a build, and always has one turn scheduled.
    throttle: RefCell<Option<Throttle>>,
    client_activity: ClientActivity,
    /// The number of one-shot events that will call into the module.
    pending_event_count: Cell<usize>,
    /// Builds and queries take turns.
    is_build_turn: Cell<bool>,
    /// Set while the timer calls a command of the module in order to run its slice inside it.
    is_slice_requested: Cell<bool>,
}

impl Scheduler {
    pub fn count_queries(&self) -> usize {
        self.queue.borrow().iter().count()
    }

    /// Whether unloading would leave the server with a callback into the module.
    pub fn has_pending_callback(&self) -> bool {
        self.pending_event_count.get() > 0
    }

    fn has_work(&self) -> bool {
        self.count_queries() > 0 || indexer::has_work(IndexWork::Build)
    }

    /// Runs the pending index builds, in turns if they do not end within the first slice.
    ///
    /// # Safety
    /// As for [`RedisHost::for_background_work`].
    pub unsafe fn start_index_builds(&self, context: Context) {
        if self.throttle.borrow().is_some() {
            return;
        }
        // SAFETY: guaranteed by the caller.
        if !unsafe { indexer::run_work(context, IndexWork::Build, Instant::now() + FIRST_SLICE) } {
            self.throttle.replace(Some(Throttle::new(context)));
        }
    }

    /// Fails the queries in each database for which `is_affected` returns true, as their remaining
    /// slices would read different data. `action` names the cause in the error.
    pub fn abort_queries(&self, action: &'static str, is_affected: impl Fn(c_int) -> bool) {
        let mut queue = self.queue.borrow_mut();
        for query in queue.iter_mut().filter(|query| is_affected(query.client.database)) {
            query.abort_error = Some(ErrorReason::DatabaseReplaced(action).into_error());
        }
    }

    /// Starts the job of a command. Returns its reply, or `None` after blocking the client.
    ///
    /// # Safety
    /// `host` belongs to the running command, whose client is not blocked yet.
    pub unsafe fn start_job(
        &self,
        host: &mut RedisHost,
        command_index: usize,
        argv: &[ModuleString],
        mut job: Box<dyn Job>,
    ) -> Result<Option<Reply>> {
        let context = host.context();

        let needs_timer = is_cluster() && job.scans_keyspace();
        let copy_call = || OwnedCall::new(command_index, argv);
        if !host.can_block() {
            // Only a call that the server has routed is certain to be in the transaction's slot.
            return match needs_timer || is_cluster() && copy_call().get_routing_key().is_none() {
                true => Err(ErrorReason::PinnedSlot.into_error()),
                false => run_job(&mut *job, host, None),
            };
        }
        // A write is rejected before it modifies anything, and a read only when it has to block.
        if job.writes() {
            self.check_capacity(&*job)?;
        }
        if !needs_timer {
            if let Some(reply) = run_job(&mut *job, host, Some(Instant::now() + FIRST_SLICE))? {
                return Ok(Some(reply));
            }
            if !host.can_resume_later() {
                return run_job(&mut *job, host, None);
            }
        }
        self.check_capacity(&*job)?;
        let call = copy_call();
        let preconditions = ResumePreconditions::new(host, &call, &*job)?;
        // SAFETY: the client can block, and the caller guarantees the rest.
        let client = unsafe { BlockedClient::new(context, Some(on_disconnect)) };
        self.queue.borrow_mut().push(BlockedQuery::new(client, call, preconditions, job));
        self.throttle.borrow_mut().get_or_insert_with(|| Throttle::new(context));
        Ok(None)
    }

    fn check_capacity(&self, job: &dyn Job) -> Result<()> {
        if !job.holds_buffers() {
            return Ok(());
        }
        let is_counted =
            |query: &&BlockedQuery| query.holds_buffers && query.writes() == job.writes();
        match self.queue.borrow().iter().filter(is_counted).count() {
            ..MAX_BLOCKED_QUERIES => Ok(()),
            _ => Err(ErrorReason::TooManyQueries(MAX_BLOCKED_QUERIES).into_error()),
        }
    }

    /// # Safety
    /// `context` belongs to a timer.
    unsafe fn run_turn(&self, context: Context) {
        if !self.throttle.borrow_mut().as_mut().is_some_and(Throttle::begin_turn) {
            return;
        }
        let deadline = self.compute_slice_deadline();
        let is_build_turn = indexer::has_work(IndexWork::Build)
            && self.is_build_turn.replace(!self.is_build_turn.get());
        // SAFETY: guaranteed by the caller.
        unsafe {
            if !is_build_turn && self.count_queries() > 0 {
                self.run_slice_with_frozen_clock(context);
            }
            indexer::run_work(context, IndexWork::Build, deadline);
        }
    }

    fn compute_slice_deadline(&self) -> Instant {
        Instant::now() + self.throttle.borrow().as_ref().map_or_default(Throttle::slice_duration)
    }

    /// # Safety
    /// `context` belongs to a timer.
    unsafe fn run_slice_with_frozen_clock(&self, context: Context) {
        if get_compat().freezes_clock_only_in_commands() {
            self.is_slice_requested.set(true);
            // SAFETY: no value is borrowed.
            drop(unsafe { context.call(c"sign.help", c"!v", &[ModuleString::new(b"(a slice)")]) });
            self.is_slice_requested.set(false);
        } else {
            // SAFETY: this server freezes the clock in a timer.
            unsafe { self.run_slice(context) };
        }
    }

    fn schedule_next_turn(&self, context: Context) {
        let is_stalled = context.are_writes_paused()
            && self.queue.borrow().iter().all(BlockedQuery::writes)
            && !indexer::has_work(IndexWork::Build);
        let mut throttle = self.throttle.borrow_mut();
        match throttle.as_mut().filter(|_| self.has_work()) {
            Some(throttle) => throttle.end_turn(if is_stalled { Wait::Long } else { Wait::IfBusy }),
            None => *throttle = None,
        }
    }

    /// Runs a slice if the timer has called the running command for that, and returns whether it did.
    ///
    /// # Safety
    /// `context` belongs to the running command, which has no [`Keyspace`] yet.
    pub unsafe fn run_requested_slice(&self, context: Context) -> bool {
        let is_requested = self.is_slice_requested.replace(false);
        if is_requested {
            // SAFETY: the clock is frozen in a command.
            unsafe { self.run_slice(context) };
            send_reply(context, &Reply::Ok);
        }
        is_requested
    }

    /// # Safety
    /// As for [`Keyspace::new`].
    unsafe fn run_slice(&self, context: Context) {
        let deadline = self.compute_slice_deadline();
        let are_writes_paused = context.are_writes_paused();
        let can_run = |query: &BlockedQuery| !(are_writes_paused && query.writes());
        loop {
            let Some(query) = self.queue.borrow_mut().pop_next(can_run) else {
                return;
            };
            let is_write = query.writes();
            // SAFETY: guaranteed by the caller. Each `Keyspace` is dropped before the next exists.
            if let Some(unfinished) = query.run_slice(unsafe { Keyspace::new(context) }, deadline) {
                self.queue.borrow_mut().push(unfinished);
            }
            get_state().indexer.note_possible_work(context);
            // All writes of a timer replicate as one transaction, which must stay in one slot.
            if is_write || Instant::now() >= deadline {
                return;
            }
        }
    }
}

unsafe extern "C" fn on_disconnect(_: *mut RedisModuleCtx, client: *mut RedisModuleBlockedClient) {
    let _ = catch_panic(|| {
        let scheduler = &get_state().scheduler;
        scheduler.queue.borrow_mut().retain(|query| !query.client.has_handle(client));
        if !scheduler.has_work() {
            scheduler.throttle.take();
        }
        Ok(())
    });
}

unsafe extern "C" fn on_next_iteration(_: *mut c_void) {
    let _ = catch_panic(|| {
        let scheduler = &get_state().scheduler;
        scheduler.pending_event_count.update(|count| count - 1);
        scheduler.throttle.borrow_mut().iter_mut().for_each(Throttle::begin_iteration);
        Ok(())
    });
}

unsafe extern "C" fn on_timer(context: *mut RedisModuleCtx, _: *mut c_void) {
    // SAFETY: the timer's context is valid until this returns.
    let context = unsafe { Context::new(context) };
    let _ = catch_panic(|| {
        // SAFETY: this is a timer.
        unsafe { get_state().scheduler.run_turn(context) };
        Ok(())
    });
    // The next turn must be scheduled even after a panic.
    let _ = catch_panic(|| {
        get_state().scheduler.schedule_next_turn(context);
        Ok(())
    });
}
