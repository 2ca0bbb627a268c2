//! Drives the engine's background work on indexes.
//!
//! Updates run just before the event loop sleeps. They use no timer: the server refuses `MODULE
//! UNLOAD` while one is set, and under constant writes one always would be. Builds are paced by the
//! scheduler.

use std::cell::Cell;
use std::time::{Duration, Instant};

use sign_engine::index::IndexWork;

use crate::api::{Context, now_millis, wake_event_loop};
use crate::events;
use crate::host::RedisHost;
use crate::panics::catch_panic;
use crate::state::get_state;

/// A request can wait for two slices: one before it is read, and one before its reply is written.
const UPDATE_SLICE: Duration = Duration::from_micros(500);
/// Updates are batched for this long, unless there is a backlog.
const UPDATE_INTERVAL: Duration = Duration::from_millis(1);
/// Above this many pending users, an update slice is extended until the backlog stops growing.
const MAX_GROWING_BACKLOG: usize = 50_000;
/// Just below the cron period at the default `hz`, so that a higher `hz` adds no polls.
const POLL_INTERVAL: Duration = Duration::from_millis(90);

#[derive(Default)]
pub struct Indexer {
    is_subscribed: Cell<bool>,
    may_have_work: Cell<bool>,
    /// The number of users that the last update slice left pending.
    backlog: Cell<usize>,
    next_update_time: Cell<Option<Instant>>,
    next_poll_time: Cell<Option<Instant>>,
}

fn has_passed(time: Option<Instant>) -> bool {
    time.is_none_or(|time| time <= Instant::now())
}

impl Indexer {
    pub fn is_subscribed(&self) -> bool {
        self.is_subscribed.get()
    }

    /// Call this after anything that can create or change an index, and before the next write.
    #[inline]
    pub fn note_possible_work(&self, context: Context) {
        self.may_have_work.set(true);
        if !self.is_subscribed.get() && get_state().engine.indexes.has_indexes() {
            self.is_subscribed.set(true);
            events::subscribe_to_index_events(context);
        }
    }

    /// Lets the engine compare each database's schemes with its indexes.
    ///
    /// # Safety
    /// As for [`RedisHost::for_background_work`].
    pub unsafe fn poll_databases(&self, context: Context) {
        if !has_passed(self.next_poll_time.get()) || context.is_loading() {
            return;
        }
        self.next_poll_time.set(Some(Instant::now() + POLL_INTERVAL));
        let state = get_state();
        for database in 0..state.database_count {
            context.select_database(database);
            // Database 0 is always polled, as a poll also frees the expired cursors of all others.
            if database == 0 || context.count_keys() > 0 || state.engine.indexes.has_indexes() {
                // SAFETY: guaranteed by the caller.
                state.engine.poll(&mut unsafe { RedisHost::for_background_work(context) });
            }
        }
        // Scores and keys also expire without a write, so each poll checks for work.
        self.note_possible_work(context);
    }

    /// Runs a slice of updates, and hands any build to the scheduler.
    ///
    /// # Safety
    /// As for [`RedisHost::for_background_work`].
    pub unsafe fn run_pending_work(&self, context: Context) {
        if !self.may_have_work.get() {
            return;
        }
        if has_passed(self.next_update_time.get()) {
            // SAFETY: guaranteed by the caller.
            let is_finished = unsafe { self.run_update_slice(context) };
            self.may_have_work.set(!is_finished);
            self.next_update_time.set(is_finished.then(|| Instant::now() + UPDATE_INTERVAL));
            if !is_finished {
                wake_event_loop();
            }
        }
        if has_work(IndexWork::Build) {
            // SAFETY: guaranteed by the caller.
            unsafe { get_state().scheduler.start_index_builds(context) };
        }
    }

    /// Returns whether no update is left. One event loop iteration can run more pipelined writes
    /// than a slice applies, so a large backlog extends the slice until it has stopped growing.
    ///
    /// # Safety
    /// As for [`RedisHost::for_background_work`].
    unsafe fn run_update_slice(&self, context: Context) -> bool {
        let previous_backlog = self.backlog.take();
        // SAFETY: guaranteed by the caller.
        while !unsafe { run_work(context, IndexWork::Update, Instant::now() + UPDATE_SLICE) } {
            let backlog = get_state().engine.indexes.get_metrics().pending_update_count;
            if previous_backlog <= MAX_GROWING_BACKLOG || backlog <= previous_backlog {
                self.backlog.set(backlog);
                return false;
            }
        }
        true
    }
}

fn find_database(work: IndexWork) -> Option<u32> {
    get_state().engine.indexes.find_work(work, now_millis())
}

pub fn has_work(work: IndexWork) -> bool {
    find_database(work).is_some()
}

/// Runs steps of `work` until `deadline`. Returns whether none is left.
///
/// # Safety
/// As for [`RedisHost::for_background_work`].
pub unsafe fn run_work(context: Context, work: IndexWork, deadline: Instant) -> bool {
    let engine = &get_state().engine;
    let mut next_database = find_database(work);
    while let Some(database) = next_database.filter(|_| Instant::now() < deadline) {
        context.select_database(database as _);
        // SAFETY: guaranteed by the caller. One host serves many steps, as it caches the slot map.
        let mut host = unsafe { RedisHost::for_background_work(context) };
        while next_database == Some(database) && Instant::now() < deadline {
            host.prepare_step();
            let result = catch_panic(|| {
                engine.indexes.run_step(work, &mut host);
                Ok(())
            });
            // A panic can leave an index inconsistent. The next poll builds it again.
            if result.is_err() {
                engine.reset_database(database);
            }
            next_database = find_database(work);
        }
    }
    next_database.is_none()
}
