//! A handle on an existing key.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use redis_module::raw::{self, RedisModuleKey};
use sign_engine::host::Expiry;

use super::{Context, ModuleString, is_ok};
use crate::compat::{get_compat, read_absolute_expiry};

#[derive(Clone, Copy, PartialEq)]
pub enum KeyType {
    String,
    NativeBitmap,
    Set,
    Hash,
    SortedSet,
    Stream,
    Other,
}

pub(super) struct OpenKey<'a>(NonNull<RedisModuleKey>, PhantomData<&'a ()>);

impl<'a> OpenKey<'a> {
    /// Returns `None` if the key is missing. With `is_quiet`, the lookup changes neither the
    /// keyspace statistics nor the key's idle time.
    ///
    /// # Safety
    /// While the handle lives, the key's value is freed or replaced only through this handle.
    #[inline(always)]
    pub unsafe fn new(context: Context<'a>, name: &ModuleString, is_quiet: bool) -> Option<Self> {
        const QUIET: u32 = raw::REDISMODULE_OPEN_KEY_NOTOUCH
            | raw::REDISMODULE_OPEN_KEY_NOSTATS
            | raw::REDISMODULE_OPEN_KEY_NONOTIFY;
        // A lookup for writing is not counted in the statistics either. It signals no modification,
        // as the module sets `NO_IMPLICIT_SIGNAL_MODIFIED`.
        let opens_for_write = is_quiet && get_compat().lacks_quiet_open_flags();
        let mode = raw::REDISMODULE_READ
            | if is_quiet { QUIET } else { 0 }
            | if opens_for_write { raw::REDISMODULE_WRITE } else { 0 };
        // SAFETY: the context and the name are alive; the handle takes a reference to the name.
        let handle =
            unsafe { api!(RedisModule_OpenKey(context.as_ptr(), name.as_ptr(), mode as c_int)) };
        let key = Self(NonNull::new(handle)?, PhantomData);
        (!opens_for_write || key.get_type().is_some()).then_some(key)
    }

    pub fn as_ptr(&self) -> *mut RedisModuleKey {
        self.0.as_ptr()
    }

    pub fn get_type(&self) -> Option<KeyType> {
        // SAFETY: the handle is open.
        match unsafe { api!(RedisModule_KeyType(self.as_ptr())) } as isize {
            raw::REDISMODULE_KEYTYPE_EMPTY => None,
            raw::REDISMODULE_KEYTYPE_STRING => Some(KeyType::String),
            raw::REDISMODULE_KEYTYPE_SET => Some(KeyType::Set),
            raw::REDISMODULE_KEYTYPE_HASH => Some(KeyType::Hash),
            raw::REDISMODULE_KEYTYPE_ZSET => Some(KeyType::SortedSet),
            raw::REDISMODULE_KEYTYPE_STREAM => Some(KeyType::Stream),
            other if get_compat().is_native_bitmap_type(other) => Some(KeyType::NativeBitmap),
            _ => Some(KeyType::Other),
        }
    }

    pub fn read_expiry(&self) -> Expiry {
        // SAFETY: the handle is open.
        match unsafe { read_absolute_expiry(self.as_ptr()) } {
            ..0 => Expiry::Never,
            deadline => Expiry::At(deadline),
        }
    }

    /// Returns the buffer of a string, which belongs to the value and outlives the handle. The
    /// server first converts an `embstr` or `int` encoded string to `raw`.
    pub fn get_buffer(&self) -> Option<NonNull<[u8]>> {
        let (mut len, mode) = (0, raw::REDISMODULE_READ as c_int);
        // SAFETY: the handle is open; the server returns null for another type.
        let start = unsafe { api!(RedisModule_StringDMA(self.as_ptr(), &mut len, mode)) };
        NonNull::new(start.cast()).map(|start| NonNull::slice_from_raw_parts(start, len))
    }

    /// The length of a string or a native bitmap, in bytes.
    pub fn value_len(&self) -> usize {
        // SAFETY: the handle is open.
        unsafe { api!(RedisModule_ValueLength(self.as_ptr())) }
    }

    /// Runs `read`, and then restores the key's idle time or access frequency.
    pub fn preserve_access_stats<T>(&self, read: impl FnOnce() -> T) -> T {
        if !get_compat().can_restore_idle_time() {
            return read();
        }
        let (mut idle_millis, mut frequency) = (-1, -1);
        // SAFETY: the handle is open. The getter that does not match the eviction policy gives -1,
        // for which its setter does nothing.
        unsafe {
            api!(RedisModule_GetLRU(self.as_ptr(), &mut idle_millis));
            api!(RedisModule_GetLFU(self.as_ptr(), &mut frequency));
            let result = read();
            api!(RedisModule_SetLRU(self.as_ptr(), idle_millis));
            api!(RedisModule_SetLFU(self.as_ptr(), frequency));
            result
        }
    }

    /// The key must be a hash.
    pub fn read_hash_field(&self, field: &ModuleString) -> Option<ModuleString> {
        let (flags, mut value) =
            (raw::REDISMODULE_HASH_NONE as c_int, ptr::null_mut::<raw::RedisModuleString>());
        // SAFETY: the handle is open, a null pointer ends the arguments, and the caller owns the value.
        unsafe {
            api!(RedisModule_HashGet(
                self.as_ptr(),
                flags,
                field.as_ptr(),
                &raw mut value,
                ptr::null::<c_void>()
            ));
            ModuleString::from_owned(value)
        }
    }

    pub fn has_sorted_set_member(&self, member: &ModuleString) -> bool {
        // SAFETY: the handle is open, and the server returns an error for another type.
        is_ok(unsafe { api!(RedisModule_ZsetScore(self.as_ptr(), member.as_ptr(), &mut 0.0)) })
    }

    /// Returns all members of a set, or all fields of a hash.
    pub fn list_members(&self) -> Vec<ModuleString> {
        type RawString = *mut raw::RedisModuleString;
        unsafe extern "C" fn collect_member(
            _: *mut RedisModuleKey,
            member: RawString,
            _: RawString,
            members: *mut c_void,
        ) {
            // SAFETY: the member is alive until this returns, and `members` is the vector below.
            unsafe {
                (*members.cast::<Vec<ModuleString>>())
                    .push(ModuleString::new(ModuleString::slice_from_raw(&member, 1)[0].as_bytes()))
            }
        }
        let mut members = Vec::<ModuleString>::new();
        // SAFETY: the handle is open, and the cursor is freed after its last use.
        unsafe {
            let (cursor, output) =
                (api!(RedisModule_ScanCursorCreate()), (&raw mut members).cast());
            while api!(RedisModule_ScanKey(self.as_ptr(), cursor, Some(collect_member), output))
                != 0
            {}
            api!(RedisModule_ScanCursorDestroy(cursor));
        }
        members
    }
}

impl Drop for OpenKey<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and closed only here.
        unsafe { api!(RedisModule_CloseKey(self.as_ptr())) }
    }
}
