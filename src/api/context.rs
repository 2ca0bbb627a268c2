//! The context of one callback, and the server and client state that it exposes.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr;

use redis_module::raw::{self, RedisModuleCtx};

use super::is_ok;

/// A context that is valid for `'a`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Context<'a>(*mut RedisModuleCtx, PhantomData<&'a ()>);

impl Context<'_> {
    /// # Safety
    /// `raw` is a context that stays valid for the result's lifetime.
    pub unsafe fn new(raw: *mut RedisModuleCtx) -> Self {
        Self(raw, PhantomData)
    }

    pub fn as_ptr(self) -> *mut RedisModuleCtx {
        self.0
    }

    /// Whether any of `flags` is set.
    pub fn has_flag(self, flags: u32) -> bool {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_GetContextFlags(self.0)) as u32 & flags != 0 }
    }

    pub fn is_replica(self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_SLAVE)
    }

    /// Whether the command comes from a primary or the AOF, and therefore must not be rejected.
    pub fn is_replaying(self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_REPLICATED | raw::REDISMODULE_CTX_FLAGS_LOADING)
    }

    pub fn is_loading(self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_LOADING | raw::REDISMODULE_CTX_FLAGS_ASYNC_LOADING)
    }

    /// True during `CLIENT PAUSE` or a failover.
    pub fn are_writes_paused(self) -> bool {
        // SAFETY: the function has no preconditions.
        unsafe { api!(RedisModule_AvoidReplicaTraffic()) != 0 }
    }

    pub fn get_client_id(self) -> u64 {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_GetClientId(self.0)) }
    }

    pub fn get_database(self) -> c_int {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_GetSelectedDb(self.0)) }
    }

    pub fn select_database(self, database: c_int) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_SelectDb(self.0, database)) };
    }

    /// Returns the setting `databases`. It changes the selected database.
    pub fn count_databases(self) -> c_int {
        // SAFETY: the context is valid.
        let can_select =
            |&database: &c_int| is_ok(unsafe { api!(RedisModule_SelectDb(self.0, database)) });
        (0..c_int::MAX).take_while(can_select).count() as c_int
    }

    /// Returns the number of keys in the selected database.
    pub fn count_keys(self) -> u64 {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_DbSize(self.0)) }
    }

    /// The fraction of `maxmemory` that is in use.
    pub fn get_used_memory_ratio(self) -> f64 {
        // SAFETY: the function has no preconditions.
        unsafe { api!(RedisModule_GetUsedMemoryRatio()) }.into()
    }

    /// This is as slow as `INFO memory`.
    pub fn get_maxmemory(self) -> u64 {
        // SAFETY: the context is valid, and the section is freed after its one use.
        unsafe {
            let section = api!(RedisModule_GetServerInfo(self.0, c"memory".as_ptr()));
            let (field, null_status) = (c"maxmemory".as_ptr(), ptr::null_mut());
            let bytes = api!(RedisModule_ServerInfoGetFieldUnsigned(section, field, null_status));
            api!(RedisModule_FreeServerInfo(self.0, section));
            bytes
        }
    }
}

/// Keeps the event loop from sleeping before its next iteration.
pub fn wake_event_loop() {
    // SAFETY: the callback is `RM_Free(NULL)`, which does nothing. Unlike a function of the module,
    // it can still be called after `MODULE UNLOAD`.
    unsafe { api!(RedisModule_EventLoopAddOneShot(raw::RedisModule_Free, ptr::null_mut())) };
}

/// The server's clock, in Unix milliseconds.
pub fn now_millis() -> i64 {
    // SAFETY: the function has no preconditions.
    unsafe { api!(RedisModule_Milliseconds()) }
}
