//! Counters, and the `sign` section of `INFO`.

use std::cell::Cell;
use std::ffi::{CStr, c_int};

use redis_module::raw::RedisModuleInfoCtx;

use crate::api::{Context, ModuleString, check_status};
use crate::panics::catch_panic;
use crate::state::get_state;

#[derive(Default)]
pub struct Metrics {
    pub panic_count: Cell<u64>,
    failed_query_count: Cell<u64>,
}

impl Metrics {
    /// Counts a command whose job ended with an error.
    pub fn count_failed_query(&self) {
        self.failed_query_count.update(|count| count + 1);
    }
}

pub fn register(context: Context) -> Result<(), String> {
    // SAFETY: the context is valid, and the server removes the callback on unload.
    let status = unsafe { api!(RedisModule_RegisterInfoFunc(context.as_ptr(), Some(on_info))) };
    check_status(status, "register INFO")
}

fn list_fields(is_crash_report: bool) -> Vec<(&'static CStr, String)> {
    let state = get_state();
    let mut fields = vec![(c"version", env!("CARGO_PKG_VERSION").to_owned())];
    // A crash can interrupt an update of the values behind these fields.
    if !is_crash_report {
        let indexes = state.engine.indexes.get_metrics();
        fields.extend([
            (c"timezone", state.config.format_timezone()),
            (c"zone_rules", state.tzdata.borrow_mut().describe_source()),
            (c"running_queries", state.scheduler.count_queries().to_string()),
            (c"failed_queries", state.metrics.failed_query_count.get().to_string()),
            (c"indexes_ready", indexes.ready_count.to_string()),
            (c"indexes_building", indexes.building_count.to_string()),
            (c"indexes_oom", indexes.out_of_memory_count.to_string()),
            (c"index_memory_bytes", indexes.memory_bytes.to_string()),
            (c"index_pending_updates", indexes.pending_update_count.to_string()),
            (c"keyspace_subscription", u8::from(state.indexer.is_subscribed()).to_string()),
        ]);
    }
    fields.push((c"panics", state.metrics.panic_count.get().to_string()));
    fields
}

unsafe extern "C" fn on_info(info: *mut RedisModuleInfoCtx, for_crash_report: c_int) {
    // SAFETY: `info` is valid until this returns, and the server copies the names and values.
    let _ = catch_panic(|| unsafe {
        api!(RedisModule_InfoAddSection(info, c"".as_ptr()));
        for (name, value) in list_fields(for_crash_report != 0) {
            let value = ModuleString::new(value.as_bytes());
            api!(RedisModule_InfoAddFieldString(info, name.as_ptr(), value.as_ptr()));
        }
        Ok(())
    });
}
