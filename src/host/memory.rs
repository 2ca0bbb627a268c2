//! The memory that is free under `maxmemory`. The server checks the limit only before a command.

use redis_module::raw;

use crate::api::Context;

/// With an eviction policy, a full server is normal and evicts after the write. So writes may
/// exceed `maxmemory` by this fraction.
const EVICTION_ALLOWANCE: f64 = 1.0 / 32.0;

/// Returns the fraction of `maxmemory` that writes may still use, or `None` without a limit.
fn get_free_ratio(context: Context) -> Option<f64> {
    if !context.has_flag(raw::REDISMODULE_CTX_FLAGS_MAXMEMORY) || context.is_replaying() {
        return None;
    }
    let evicts = context.has_flag(raw::REDISMODULE_CTX_FLAGS_EVICT);
    Some(1.0 - context.get_used_memory_ratio() + if evicts { EVICTION_ALLOWANCE } else { 0.0 })
}

pub fn get_free_bytes(context: Context) -> u64 {
    get_free_ratio(context)
        .map_or(u64::MAX, |ratio| (ratio * context.get_maxmemory() as f64) as u64)
}

/// Returns the bytes that can be allocated without causing an eviction or an `OOM` error.
pub fn get_headroom(context: Context) -> u64 {
    // A replica that ignores `maxmemory` does not have this flag.
    if !context.has_flag(raw::REDISMODULE_CTX_FLAGS_MAXMEMORY) {
        return u64::MAX;
    }
    ((1.0 - context.get_used_memory_ratio()) * context.get_maxmemory() as f64) as u64
}

pub fn is_exhausted(context: Context) -> bool {
    get_free_ratio(context).is_some_and(|ratio| ratio < 0.0)
}
