//! Decides when the next slice runs, and for how long. On an idle server, slices run back to back.
//! While other clients send commands, slices are short and have a 1 ms pause between them.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;
use std::time::{Duration, Instant};

use redis_module::raw::{
    self, RedisModuleCommandFilter, RedisModuleCommandFilterCtx, RedisModuleCtx,
};

use super::{on_next_iteration, on_timer};
use crate::api::{Context, now_millis};
use crate::state::get_state;

const SHORT_SLICE: Duration = Duration::from_micros(250);
const LONG_SLICE: Duration = Duration::from_millis(1);
/// Slices stay short for this long after a command, so that infrequent clients also see low
/// latency.
const IDLE_THRESHOLD_MILLIS: u64 = 100;

#[derive(Default)]
pub struct ClientActivity {
    /// Whether a command has arrived since the last turn.
    has_new_command: Cell<bool>,
    /// The time of the last turn that saw a new command, in Unix milliseconds.
    last_busy_millis: Cell<i64>,
}

fn get_client_activity() -> &'static ClientActivity {
    &get_state().scheduler.client_activity
}

pub enum Wait {
    IfBusy,
    /// All queries are writes, and writes are paused.
    Long,
}

pub struct Throttle {
    context: *mut RedisModuleCtx,
    /// Detects the commands of other clients. It slows every command, so it is registered only
    /// while the throttle exists.
    filter: *mut RedisModuleCommandFilter,
    timer: Option<raw::RedisModuleTimerID>,
    is_busy: bool,
    /// The start of the current pause between slices, if there is one.
    paused_since: Option<Instant>,
    slice_duration: Duration,
}

extern "C" fn on_client_command(_: *mut RedisModuleCommandFilterCtx) {
    get_client_activity().has_new_command.set(true);
}

impl Throttle {
    /// Schedules the first turn.
    pub fn new(context: Context) -> Self {
        let filter_flags = raw::REDISMODULE_CMDFILTER_NOSELF as c_int;
        // SAFETY: the context is valid, and `drop` releases the detached context and the filter.
        let (context, filter) = unsafe {
            let detached = api!(RedisModule_GetDetachedThreadSafeContext(context.as_ptr()));
            (
                detached,
                api!(RedisModule_RegisterCommandFilter(
                    detached,
                    Some(on_client_command),
                    filter_flags
                )),
            )
        };
        get_client_activity().has_new_command.set(false);
        let (timer, is_busy, paused_since) = Default::default();
        let slice_duration = SHORT_SLICE;
        let throttle = Self { context, filter, timer, is_busy, paused_since, slice_duration };
        throttle.await_next_iteration();
        throttle
    }

    /// Returns whether this turn runs a slice.
    pub fn begin_turn(&mut self) -> bool {
        self.timer = None;
        let activity = get_client_activity();
        self.is_busy = activity.has_new_command.take();
        let now = now_millis();
        if self.is_busy {
            activity.last_busy_millis.set(now);
        }
        let pause = self.paused_since.take().map(|since| since.elapsed());
        self.slice_duration =
            if now.abs_diff(activity.last_busy_millis.get()) > IDLE_THRESHOLD_MILLIS {
                LONG_SLICE
            } else {
                // With many clients, an event loop iteration can far exceed the requested pause.
                (pause.unwrap_or_default() / 5).clamp(SHORT_SLICE, LONG_SLICE)
            };
        // Commands that waited for the last slice get their replies before the next one runs.
        !self.is_busy || pause.is_some()
    }

    pub fn slice_duration(&self) -> Duration {
        self.slice_duration
    }

    pub fn end_turn(&mut self, wait: Wait) {
        let millis = match wait {
            Wait::IfBusy if !self.is_busy => return self.await_next_iteration(),
            Wait::IfBusy => 1,
            Wait::Long => 10,
        };
        self.paused_since = Some(Instant::now());
        self.set_timer(millis);
    }

    /// Schedules a turn without delay. A timer created in a timer callback waits a full
    /// millisecond, so the timer is created from a one-shot event.
    fn await_next_iteration(&self) {
        get_state().scheduler.pending_event_count.update(|count| count + 1);
        // SAFETY: the module refuses to unload while `pending_event_count` is not 0.
        unsafe { api!(RedisModule_EventLoopAddOneShot(Some(on_next_iteration), ptr::null_mut())) };
    }

    pub fn begin_iteration(&mut self) {
        // The event may have been added by an earlier throttle.
        if self.timer.is_none() {
            self.set_timer(0);
        }
    }

    fn set_timer(&mut self, millis: i64) {
        let (callback, data) = (Some(on_timer as _), ptr::null_mut());
        // SAFETY: the context is valid.
        self.timer =
            Some(unsafe { api!(RedisModule_CreateTimer(self.context, millis, callback, data)) });
    }
}

impl Drop for Throttle {
    fn drop(&mut self) {
        // SAFETY: `self` owns all three, and `timer` is cleared when it fires.
        unsafe {
            if let Some(timer) = self.timer {
                api!(RedisModule_StopTimer(self.context, timer, ptr::null_mut()));
            }
            api!(RedisModule_UnregisterCommandFilter(self.context, self.filter));
            api!(RedisModule_FreeThreadSafeContext(self.context));
        }
    }
}
