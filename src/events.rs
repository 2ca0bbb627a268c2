//! Server events and keyspace notifications.

use std::ffi::{CStr, c_char, c_int, c_void};

use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent, RedisModuleString, Status};
use sign_engine::error::Result;

use crate::api::{Context, ModuleString, check_status};
use crate::compat::get_compat;
use crate::panics::catch_panic;
use crate::state::get_state;

fn subscribe_to_event(context: Context, id: u64) -> c_int {
    let (event, callback) = (RedisModuleEvent { id, dataver: 1 }, Some(on_server_event as _));
    // SAFETY: the context is valid, and the server removes the subscription on unload.
    unsafe { api!(RedisModule_SubscribeToServerEvent(context.as_ptr(), event, callback)) }
}

pub fn subscribe_to_server_events(context: Context) -> Result<(), String> {
    let subscribe = |id| subscribe_to_event(context, id);
    for id in [
        raw::REDISMODULE_EVENT_CRON_LOOP,
        raw::REDISMODULE_EVENT_MODULE_CHANGE,
        raw::REDISMODULE_EVENT_FLUSHDB,
        raw::REDISMODULE_EVENT_SWAPDB,
        raw::REDISMODULE_EVENT_LOADING,
    ] {
        check_status(subscribe(id), "subscribe to server events")?;
    }
    // A server without this event rejects the subscription, which is harmless.
    get_compat().get_trim_event_id().map(subscribe);
    Ok(())
}

/// Subscribes to the events that only indexes need. They slow every write and every event loop
/// iteration, and not every server can unsubscribe.
pub fn subscribe_to_index_events(context: Context) {
    let classes = get_compat().get_key_change_classes();
    // SAFETY: the context is valid, and the server removes the subscription on unload.
    unsafe {
        api!(RedisModule_SubscribeToKeyspaceEvents(context.as_ptr(), classes, Some(on_key_event)))
    };
    subscribe_to_event(context, raw::REDISMODULE_EVENT_EVENTLOOP);
}

/// Must not open a key: the command that sends the notification may still hold its value.
unsafe extern "C" fn on_key_event(
    context: *mut RedisModuleCtx,
    _: c_int,
    event: *const c_char,
    key: *mut RedisModuleString,
) -> c_int {
    // SAFETY: the context, the event's name and the key's name are valid until this returns.
    let _ = catch_panic(|| unsafe {
        let (state, context) = (get_state(), Context::new(context));
        let key = ModuleString::slice_from_raw(&key, 1)[0].as_bytes();
        if state.engine.indexes.notify_key(context.get_database() as u32, key) {
            state.indexer.note_possible_work(context);
        }
        if let Some(tracker) = &state.compat.database_tracker {
            tracker.restore_database(context, CStr::from_ptr(event).to_bytes(), key);
        }
        Ok(())
    });
    Status::Ok as c_int
}

unsafe extern "C" fn on_server_event(
    context: *mut RedisModuleCtx,
    event: RedisModuleEvent,
    subevent: u64,
    data: *mut c_void,
) {
    // SAFETY: the context and the event's data are valid until this returns.
    let _ =
        catch_panic(|| unsafe { handle_event(Context::new(context), event.id, subevent, data) });
}

/// # Safety
/// `data` is the data of the event `id`.
unsafe fn handle_event(context: Context, id: u64, subevent: u64, data: *mut c_void) -> Result<()> {
    let state = get_state();
    match (id, subevent) {
        (raw::REDISMODULE_EVENT_EVENTLOOP, raw::REDISMODULE_SUBEVENT_EVENTLOOP_BEFORE_SLEEP) => {
            // SAFETY: no command runs during this event.
            unsafe { state.indexer.run_pending_work(context) };
        }
        (raw::REDISMODULE_EVENT_CRON_LOOP, _) => {
            if state.tzdata.borrow_mut().reload_if_changed() {
                state.engine.indexes.note_zone_rules_change();
            }
            if let Some(tracker) = &state.compat.database_tracker {
                tracker.remove_disconnected_clients();
            }
            // SAFETY: no command runs during this event.
            unsafe { state.indexer.poll_databases(context) };
        }
        (raw::REDISMODULE_EVENT_MODULE_CHANGE, raw::REDISMODULE_SUBEVENT_MODULE_UNLOADED) => {
            state.acl.rules.note_module_unload();
        }
        (raw::REDISMODULE_EVENT_FLUSHDB, _) => {
            const ALL_DATABASES: c_int = -1;
            // SAFETY: guaranteed by the caller.
            let flushed = unsafe { (*data.cast::<raw::RedisModuleFlushInfo>()).dbnum };
            invalidate_databases(context, "flushed", |database| {
                [database, ALL_DATABASES].contains(&flushed)
            });
        }
        (raw::REDISMODULE_EVENT_SWAPDB, _) => {
            // SAFETY: guaranteed by the caller.
            let swap = unsafe { &*data.cast::<raw::RedisModuleSwapDbInfo>() };
            let (first, second) = (swap.dbnum_first, swap.dbnum_second);
            invalidate_databases(context, "swapped", |database| {
                (database == first) != (database == second)
            });
        }
        // A resync with `repl-diskless-load swapdb` replaces the data without a flush event.
        (raw::REDISMODULE_EVENT_LOADING, _) => invalidate_databases(context, "reloaded", |_| true),
        (raw::REDISMODULE_EVENT_CLUSTER_SLOT_MIGRATION_TRIM, _) => {
            // A background trim sends no keyspace notifications. A cluster has only database 0.
            const BACKGROUND_TRIM: u64 = 2;
            if subevent == BACKGROUND_TRIM && state.engine.indexes.has_indexes() {
                state.engine.reset_database(0);
            }
            // SAFETY: guaranteed by the caller. The array has `num_ranges` elements.
            let ranges = unsafe {
                let array =
                    &*(*data.cast::<raw::RedisModuleClusterSlotMigrationTrimInfoV1>()).slots;
                array.ranges.as_slice(array.num_ranges as usize)
            };
            let slots = ranges.iter().flat_map(|range| range.start..=range.end);
            state.trims.record_trim(context, slots)?;
        }
        _ => {}
    }
    Ok(())
}

/// Handles the replacement of the data in each database for which `is_affected` returns true.
/// `action` names the cause in error replies.
fn invalidate_databases(
    context: Context,
    action: &'static str,
    is_affected: impl Fn(c_int) -> bool,
) {
    let state = get_state();
    state.scheduler.abort_queries(action, &is_affected);
    for database in (0..state.database_count).filter(|&database| is_affected(database)) {
        state.engine.reset_database(database as u32);
    }
    state.indexer.note_possible_work(context);
}
