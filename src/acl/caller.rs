//! Identifies the ACL user that runs a command.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ptr::NonNull;

use redis_module::raw::{self, RedisModuleUser};
use smallvec::SmallVec;

use crate::api::{Context, ModuleString, is_ok};
use crate::compat::get_compat;
use crate::state::get_state;

pub(super) struct UserCache {
    /// A direct-mapped cache of the ids of clients that have a user. Ids are never reused.
    clients_with_user: [Cell<u64>; 1024],
    /// The default user cannot be deleted, so its handle can be kept between calls.
    default_user: *mut RedisModuleUser,
}

impl UserCache {
    pub fn new() -> Self {
        let default_user = lookup_user(&ModuleString::new(b"default"));
        Self { clients_with_user: [const { Cell::new(0) }; _], default_user }
    }
}

impl Drop for UserCache {
    fn drop(&mut self) {
        // SAFETY: this frees the handle, not the user.
        unsafe { api!(RedisModule_FreeModuleUser(self.default_user)) };
    }
}

fn lookup_user(name: &ModuleString) -> *mut RedisModuleUser {
    // SAFETY: the name is a live string object.
    unsafe { api!(RedisModule_GetModuleUserFromUserName(name.as_ptr())) }
}

pub enum Caller<'a> {
    /// The replication link, the AOF or another module. No ACL applies.
    Server,
    User(User<'a>),
    /// A user that cannot be looked up by name, such as one created by another module. It is denied
    /// every key.
    Unknown,
}

impl<'a> Caller<'a> {
    /// `RM_GetCurrentUserName` is fast, but crashes on a client without a user, so that is ruled
    /// out first.
    pub fn from_context(context: Context<'a>) -> Self {
        let id = context.get_client_id();
        let clients = &get_state().acl.users.clients_with_user;
        let cached_id = &clients[id as usize % clients.len()];
        if cached_id.get() != id || id == 0 {
            if let Some(caller) = Self::from_client_id(context, id) {
                cached_id.set(id);
                return caller;
            }
            // Scripts, the AOF and other modules have no connection to look up.
            match if context.is_replaying() { Some(false) } else { probe_has_user(context) } {
                Some(true) => {}
                Some(false) => return Self::Server,
                None => return Self::Unknown,
            }
        }
        // SAFETY: the client has a user, and the caller owns the returned name.
        let name = unsafe {
            ModuleString::from_owned(api!(RedisModule_GetCurrentUserName(context.as_ptr())))
        };
        name.map_or(Self::Server, Self::from_name)
    }

    /// Returns `None` if the client `id` has disconnected or has no user.
    pub fn from_client_id(context: Context<'a>, id: u64) -> Option<Self> {
        // SAFETY: the context is valid, and the caller owns the returned name.
        let name = unsafe {
            ModuleString::from_owned(api!(RedisModule_GetClientUserNameById(context.as_ptr(), id)))
        };
        name.map(Self::from_name)
    }

    fn from_name(name: ModuleString) -> Self {
        let handle = match name.as_bytes() {
            b"default" => get_state().acl.users.default_user,
            _ => lookup_user(&name),
        };
        NonNull::new(handle).map_or(Self::Unknown, |handle| Self::User(User(handle, PhantomData)))
    }
}

/// Returns whether the client has a user, or `None` if that is unknown. `RM_Call` with the `C` flag
/// fails with `ENOTSUP` only if it has none. The command name is empty, so nothing runs; a server
/// that looks the command up first gets `HELLO`, which every user may run.
fn probe_has_user(context: Context) -> Option<bool> {
    let needs_real_command = get_compat().looks_up_command_before_user();
    let command: &CStr = if needs_real_command { c"HELLO" } else { c"" };
    // SAFETY: neither command touches a key.
    match unsafe { context.call(command, c"Cv", &[]) }.err() {
        Some(libc::ENOTSUP) => Some(false),
        Some(_) if needs_real_command => None,
        _ => Some(true),
    }
}

/// A handle on an ACL user, which cannot be deleted during the callback of `'a`.
pub struct User<'a>(NonNull<RedisModuleUser>, PhantomData<&'a ()>);

impl User<'_> {
    /// Whether any selector allows `key`, regardless of the commands that it allows.
    pub fn may_access(&self, key: &ModuleString, flags: u32) -> bool {
        let flags = flags & !(raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_RW);
        let user = self.0.as_ptr();
        // SAFETY: the user and the key are alive.
        is_ok(unsafe {
            api!(RedisModule_ACLCheckKeyPermissions(user, key.as_ptr(), flags as c_int))
        })
    }

    /// Whether one selector allows the command `argv` and its keys, in the context's database.
    pub fn may_run(&self, context: Context, argv: &[&ModuleString]) -> bool {
        let mut argv: SmallVec<_, 5> = argv.iter().map(|arg| arg.as_ptr()).collect();
        // SAFETY: the user and the arguments are alive.
        unsafe { get_compat().is_command_allowed(context, self.0.as_ptr(), &mut argv) }
    }

    /// Returns the rules as `ACL LIST` shows them. The server returns the same string object until
    /// they change.
    pub fn get_rules(&self) -> Option<ModuleString> {
        // SAFETY: the user is alive, and the caller owns the returned reference.
        unsafe {
            ModuleString::from_owned(raw::RedisModule_GetModuleUserACLString?(self.0.as_ptr()))
        }
    }

    /// Adds a denial to `ACL LOG`, as the server does for the keys that it checks.
    pub fn add_log_entry(
        &self,
        context: Context,
        object: &ModuleString,
        reason: raw::RedisModuleACLLogEntryReason,
    ) {
        let user = self.0.as_ptr();
        // SAFETY: the context, the user and the object are alive.
        unsafe { api!(RedisModule_ACLAddLogEntry(context.as_ptr(), user, object.as_ptr(), reason)) }
    }
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        if self.0.as_ptr() != get_state().acl.users.default_user {
            // SAFETY: this frees the handle, not the user.
            unsafe { api!(RedisModule_FreeModuleUser(self.0.as_ptr())) };
        }
    }
}
