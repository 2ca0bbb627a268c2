//! Differences between server versions, and their workarounds. No other module tests a version.

mod database_tracker;

use std::ffi::{CStr, c_int, c_void};
use std::{mem, ptr};

use redis_module::raw::{self, RedisModuleKey, RedisModuleString, RedisModuleUser};

use crate::api::{Context, ModuleString, is_ok, now_millis};
use crate::state::get_state;
use database_tracker::DatabaseTracker;

/// `ValkeyModule_ACLCheckPermissions(user, argv, argc, database, denial_reason)`.
type CheckPermissionsFn = unsafe extern "C" fn(
    *mut RedisModuleUser,
    *mut *mut RedisModuleString,
    c_int,
    c_int,
    *mut c_int,
) -> c_int;

/// The server's type and version. They are detected from the available API functions where
/// possible, as forks number their versions differently.
pub struct Compat {
    is_valkey: bool,
    is_redis_7_0: bool,
    is_before_7_0_6: bool,
    check_permissions: Option<CheckPermissionsFn>,
    /// Exists on Valkey 9.0.0 to 9.0.4 and 9.1.0.
    pub database_tracker: Option<DatabaseTracker>,
}

pub fn get_compat() -> &'static Compat {
    &get_state().compat
}

/// Redis 6.2 and earlier cannot check a user's access to a key.
pub fn is_server_supported() -> bool {
    // SAFETY: `RedisModule_Init` has filled the API table, which is never written again.
    unsafe { raw::RedisModule_ACLCheckKeyPermissions }.is_some()
}

/// Returns an API function that the `redis-module` crate does not declare, or null.
fn lookup_api_function(name: &CStr) -> *mut c_void {
    let mut function: *mut c_void = ptr::null_mut();
    // SAFETY: `GetApi` writes one pointer.
    unsafe { api!(RedisModule_GetApi(name.as_ptr(), (&raw mut function).cast())) };
    function
}

impl Compat {
    pub fn detect() -> Self {
        let check_permissions = lookup_api_function(c"ValkeyModule_ACLCheckPermissions");
        let is_valkey = !lookup_api_function(c"ValkeyModule_Alloc").is_null();
        // SAFETY: the API table is never written again, and the function has the declared type.
        unsafe {
            let version = api!(RedisModule_GetServerVersion());
            let loses_database =
                is_valkey && matches!(version, 0x09_00_00..=0x09_00_04 | 0x09_01_00);
            Self {
                is_valkey,
                database_tracker: loses_database.then(DatabaseTracker::default),
                is_redis_7_0: { raw::RedisModule_SetCommandACLCategories }.is_none(),
                is_before_7_0_6: { raw::RedisModule_GetModuleUserACLString }.is_none(),
                check_permissions: mem::transmute::<*mut c_void, Option<CheckPermissionsFn>>(
                    check_permissions,
                ),
            }
        }
    }

    pub fn register_workarounds(&self, context: Context) {
        if self.database_tracker.is_some() {
            database_tracker::register_filter(context);
        }
    }

    /// The mask of all keyspace notification classes that report a changed key. It is built by
    /// exclusion, so it has the classes of later versions: trimmed keys from Redis 8.4, and native
    /// bitmaps from Redis 8.12.
    pub fn get_key_change_classes(&self) -> c_int {
        const KEY_MISS: c_int = 1 << 11;
        const LOADED: c_int = 1 << 12;
        const NEW: c_int = 1 << 14;
        /// From Redis 8.2. Like `NEW`, they only accompany another notification for the same key.
        const OVERWRITTEN_OR_TYPE_CHANGED: c_int = 1 << 15 | 1 << 16;
        let redundant = if self.is_valkey { NEW } else { NEW | OVERWRITTEN_OR_TYPE_CHANGED };
        c_int::MAX & !(KEY_MISS | LOADED | redundant)
    }

    /// Valkey 9.1: `RM_SetLRU` corrupts the idle time, so it is not used on any Valkey.
    pub fn can_restore_idle_time(&self) -> bool {
        !self.is_valkey
    }

    /// Redis 7.0: module commands have no ACL categories, so `-@write` does not deny them.
    pub fn lacks_acl_categories(&self) -> bool {
        self.is_redis_7_0
    }

    /// Redis 7.0: describing a user whose rules name a command of an unloaded module crashes.
    pub fn crashes_on_stale_acl_rules(&self) -> bool {
        self.is_redis_7_0
    }

    /// Redis 7.0.0 to 7.0.5: `RM_Call` looks up the command before it checks for a user.
    pub fn looks_up_command_before_user(&self) -> bool {
        self.is_before_7_0_6
    }

    /// Redis 7.0.0 to 7.0.5: the `S` flag of `RM_Call` crashes outside a command.
    pub fn crashes_on_script_mode(&self) -> bool {
        self.is_before_7_0_6
    }

    /// Redis 7.0: `RM_OpenKey` has neither `NOSTATS` nor `NONOTIFY`.
    pub fn lacks_quiet_open_flags(&self) -> bool {
        self.is_redis_7_0
    }

    /// Redis 7.0: `RM_StringDMA` resets the idle time of an `embstr` or `int` encoded string.
    pub fn resets_idle_time_on_dma(&self) -> bool {
        self.is_redis_7_0
    }

    /// Redis 7.0: the expiry clock is frozen only inside a command. In any other callback a key can
    /// expire, and its value be freed, between two lookups.
    pub fn freezes_clock_only_in_commands(&self) -> bool {
        self.is_redis_7_0
    }

    /// Redis 8.12 and later have `REDISMODULE_KEYTYPE_BITMAP`.
    pub fn is_native_bitmap_type(&self, key_type: isize) -> bool {
        key_type == 9 && !self.is_valkey
    }

    /// The id of the slot trim event of Redis 8.4 and later. Earlier versions reject the
    /// subscription, and Valkey uses the id for another event.
    pub fn get_trim_event_id(&self) -> Option<u64> {
        (!self.is_valkey).then_some(raw::REDISMODULE_EVENT_CLUSTER_SLOT_MIGRATION_TRIM)
    }

    /// Valkey 9.0 and later disable atomic slot migration unless every module sets an option.
    ///
    /// The option for forkless saves of Valkey 9.2 (`1 << 6`) stays unset: during such a save,
    /// `RM_Call` fails on an undeclared key that is being saved, which could leave a partial write.
    pub fn get_extra_module_options(&self) -> c_int {
        const VALKEY_ATOMIC_SLOT_MIGRATION: c_int = 1 << 5;
        // SAFETY: the function has no preconditions.
        let supported = unsafe { raw::RedisModule_GetModuleOptionsAll.map_or(0, |get| get()) };
        if self.is_valkey { supported & VALKEY_ATOMIC_SLOT_MIGRATION } else { 0 }
    }

    /// Whether one selector of `user` allows the command `argv` and its keys. Valkey 9.1 and later
    /// need their own function, as the Redis one denies everything to a user with a `db=` rule.
    ///
    /// # Safety
    /// `user` and the strings in `argv` are alive.
    pub unsafe fn is_command_allowed(
        &self,
        context: Context,
        user: *mut RedisModuleUser,
        argv: &mut [*mut RedisModuleString],
    ) -> bool {
        let (argc, argv) = (argv.len() as c_int, argv.as_mut_ptr());
        // SAFETY: guaranteed by the caller.
        is_ok(unsafe {
            match self.check_permissions {
                Some(check) => check(user, argv, argc, context.get_database(), &mut 0),
                None => api!(RedisModule_ACLCheckCommandPermissions(user, argv, argc)),
            }
        })
    }

    /// Redis 8.0 and later reuse a connection's last command without a lookup, even after
    /// `MODULE UNLOAD` has freed it, so repeating the command crashes the server. Closes the
    /// connections whose last command was the module's, and returns whether unloading is safe.
    pub fn close_stale_connections(&self, context: Context) -> bool {
        // SAFETY: the function has no preconditions.
        if self.is_valkey || unsafe { api!(RedisModule_GetServerVersion()) } < 0x08_00_00 {
            return true;
        }
        let call_client = |args: &[&[u8]]| {
            let args = Vec::from_iter(args.iter().copied().map(ModuleString::new));
            // SAFETY: the command accesses no key.
            unsafe { context.call(c"CLIENT", c"v", &args) }
        };
        let Ok(list) = call_client(&[b"LIST"]) else {
            return false;
        };
        // No field value contains a space.
        let list = String::from_utf8_lossy(list.root().as_bytes()).into_owned();
        let stale = list.lines().filter(|line| line.contains(" cmd=sign."));
        let mut ids = stale.filter_map(|line| line.strip_prefix("id=")?.split(' ').next());
        ids.all(|id| call_client(&[b"KILL", b"ID", id.as_bytes()]).is_ok())
    }
}

/// Returns the key's expiry in Unix milliseconds, or a negative number if it has none. Early
/// releases of Redis 7.0 do not export `RM_GetAbsExpire`.
///
/// # Safety
/// `key` is an open handle.
pub unsafe fn read_absolute_expiry(key: *mut RedisModuleKey) -> i64 {
    // SAFETY: guaranteed by the caller.
    unsafe {
        match raw::RedisModule_GetAbsExpire {
            Some(get_absolute_expiry) => get_absolute_expiry(key),
            None => match api!(RedisModule_GetExpire(key)) {
                ttl @ 0.. => now_millis().saturating_add(ttl),
                no_expiry => no_expiry,
            },
        }
    }
}
