//! Information about a connected client, and about the command that a filter is given.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::{mem, ptr};

use redis_module::raw::{self, RedisModuleCommandFilterCtx};

use super::is_ok;

#[derive(Clone, Copy)]
pub struct ClientInfo {
    pub database: c_int,
    pub is_in_multi: bool,
}

impl ClientInfo {
    /// Returns `None` if the client `id` has no connection, as that of a script does not.
    pub fn fetch(id: u64) -> Option<Self> {
        // SAFETY: all zeros is a valid value, and the server fills in version 1 of the struct.
        unsafe {
            let mut info = raw::RedisModuleClientInfoV1 { version: 1, ..mem::zeroed() };
            is_ok(api!(RedisModule_GetClientInfoById((&raw mut info).cast(), id))).then(|| Self {
                database: info.db.into(),
                is_in_multi: info.flags & u64::from(raw::REDISMODULE_CLIENTINFO_FLAG_MULTI) != 0,
            })
        }
    }

    pub fn is_connected(id: u64) -> bool {
        // SAFETY: with a null pointer, the server only looks up the client.
        is_ok(unsafe { api!(RedisModule_GetClientInfoById(ptr::null_mut(), id)) })
    }
}

/// A command that has been received, and has not been looked up yet.
#[derive(Clone, Copy)]
pub struct FilteredCommand<'a>(*mut RedisModuleCommandFilterCtx, PhantomData<&'a ()>);

impl<'a> FilteredCommand<'a> {
    /// # Safety
    /// `filter` is valid for `'a`.
    pub unsafe fn new(filter: *mut RedisModuleCommandFilterCtx) -> Self {
        Self(filter, PhantomData)
    }

    pub fn count_args(self) -> usize {
        // SAFETY: the filter context is valid.
        unsafe { api!(RedisModule_CommandFilterArgsCount(self.0)) as usize }
    }

    /// Returns an empty slice if `position` is out of range.
    pub fn get_arg(self, position: usize) -> &'a [u8] {
        // SAFETY: the filter context is valid, and so are its arguments.
        unsafe {
            let arg = api!(RedisModule_CommandFilterArgGet(self.0, position as c_int));
            if arg.is_null() {
                return &[];
            }
            let mut len = 0;
            let start = api!(RedisModule_StringPtrLen(arg, &mut len));
            std::slice::from_raw_parts(start.cast(), len)
        }
    }

    /// Redis 7.0 does not have this function.
    pub fn get_client_id(self) -> u64 {
        // SAFETY: the filter context is valid.
        unsafe { api!(RedisModule_CommandFilterGetClientId(self.0)) }
    }
}
