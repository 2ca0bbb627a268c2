//! A blocked client.

use std::ffi::c_int;
use std::ptr;

use redis_module::raw::{self, RedisModuleBlockedClient};
use sign_engine::error::Result;
use sign_engine::host::Reply;

use super::{Context, send_result};

/// Dropping it unblocks the client. The module cannot be unloaded until then.
pub struct BlockedClient {
    handle: *mut RedisModuleBlockedClient,
    pub id: u64,
    pub database: c_int,
}

impl BlockedClient {
    /// # Safety
    /// `context` is that of a command, whose client may block and is not blocked yet.
    pub unsafe fn new(context: Context, on_disconnect: raw::RedisModuleDisconnectFunc) -> Self {
        // SAFETY: guaranteed by the caller. The handle is valid until it is unblocked, even after a
        // disconnect.
        let handle = unsafe {
            let handle = api!(RedisModule_BlockClient(context.as_ptr(), None, None, None, 0));
            api!(RedisModule_SetDisconnectCallback(handle, on_disconnect));
            handle
        };
        Self { handle, id: context.get_client_id(), database: context.get_database() }
    }

    pub fn has_handle(&self, handle: *mut RedisModuleBlockedClient) -> bool {
        self.handle == handle
    }

    /// Runs `callback`, and adds its time to the command's duration in the statistics and the slow
    /// log.
    pub fn measure_time<T>(&self, callback: impl FnOnce() -> T) -> T {
        // SAFETY: the handle is valid.
        unsafe { api!(RedisModule_BlockedClientMeasureTimeStart(self.handle)) };
        let result = callback();
        // SAFETY: the handle is valid.
        unsafe { api!(RedisModule_BlockedClientMeasureTimeEnd(self.handle)) };
        result
    }

    pub fn reply_and_unblock(self, result: &Result<Reply>) {
        // SAFETY: the handle is valid, and the context is freed after its one use.
        unsafe {
            let context = api!(RedisModule_GetThreadSafeContext(self.handle));
            send_result(Context::new(context), result);
            api!(RedisModule_FreeThreadSafeContext(context));
        }
    }
}

impl Drop for BlockedClient {
    fn drop(&mut self) {
        // SAFETY: the handle is valid, and not used again.
        unsafe { api!(RedisModule_UnblockClient(self.handle, ptr::null_mut())) };
    }
}
