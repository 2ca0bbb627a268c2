//! ACL checks for keys that are not arguments, which the server therefore does not check. One
//! selector must allow both the command and the key.

mod caller;
mod full_access;
mod glob;
pub mod probe;
mod rules;

pub use caller::Caller;

use std::rc::Rc;

use redis_module::raw;
use sign_engine::error::{ErrorReason, Result};
use sign_engine::host::{Access, KeyName};

use crate::api::{Context, ModuleString, WriteCommand};
use crate::compat::get_compat;
use crate::state::get_state;
use caller::UserCache;
use glob::Glob;
use rules::{AclCheckLevel, ParsedRules, RulesCache};

pub struct AclState {
    users: UserCache,
    pub rules: RulesCache,
}

impl AclState {
    pub fn new() -> Self {
        Self { users: UserCache::new(), rules: RulesCache::default() }
    }
}

pub fn get_key_flags(access: Access) -> u32 {
    match access {
        Access::Read => raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS,
        Access::Update => {
            raw::REDISMODULE_CMD_KEY_RW
                | raw::REDISMODULE_CMD_KEY_ACCESS
                | raw::REDISMODULE_CMD_KEY_UPDATE
        }
        Access::Append => raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_INSERT,
    }
}

/// The caller's key rules at one time, for detecting a later change.
#[derive(PartialEq)]
pub struct AclSnapshot(Option<Vec<u8>>);

impl AclSnapshot {
    /// Whether the rules could be read. If not, a change is undetectable.
    pub fn is_known(&self) -> bool {
        self.0.is_some()
    }
}

/// The caller's permissions during one command or one slice.
pub struct Permissions<'a> {
    context: Context<'a>,
    argv: &'a [ModuleString],
    caller: Caller<'a>,
    check_level: AclCheckLevel,
    rules: Option<Rc<ParsedRules>>,
}

impl<'a> Permissions<'a> {
    pub fn new(context: Context<'a>, argv: &'a [ModuleString], caller: Caller<'a>) -> Self {
        let rules = match &caller {
            Caller::User(user) => get_state().acl.rules.get_parsed_rules(user),
            _ => None,
        };
        let check_level = match (&caller, &rules) {
            (Caller::Server, _) => AclCheckLevel::Unrestricted,
            (_, Some(rules)) => rules.check_level,
            (_, None) => AclCheckLevel::BySelector,
        };
        Self { context, argv, caller, check_level, rules }
    }

    fn has_all_keys(&self) -> bool {
        matches!(self.check_level, AclCheckLevel::Unrestricted | AclCheckLevel::AllKeys)
    }

    /// Returns true only if the running command may read every key that one of `globs` matches.
    pub fn may_read_all(&self, globs: &[KeyName]) -> bool {
        if self.has_all_keys() {
            return true;
        }
        let may_read = |key: &[u8]| self.check_with_server(&ModuleString::new(key), Access::Read);
        let Some(rules) = &self.rules else {
            return full_access::has_all_keys_flag(may_read);
        };
        let is_covered = |glob: Glob| rules.read_patterns.covers(&glob, may_read);
        globs.iter().all(|glob| Glob::parse(glob).is_some_and(is_covered))
    }

    pub fn may_access(&self, key: &ModuleString, access: Access) -> bool {
        self.has_all_keys() || self.check_with_server(key, access)
    }

    #[inline(never)]
    fn check_with_server(&self, key: &ModuleString, access: Access) -> bool {
        let flags = get_key_flags(access);
        match (self.check_level, &self.caller) {
            (AclCheckLevel::SomeKeys, Caller::User(user)) => user.may_access(key, flags),
            (AclCheckLevel::BySelector, Caller::User(user)) => {
                user.may_access(key, flags)
                    && probe::allows_key(user, self.context, self.argv, key, access)
            }
            _ => false,
        }
    }

    pub fn log_denial(&self, key: &ModuleString) {
        if let Caller::User(user) = &self.caller {
            user.add_log_entry(
                self.context,
                key,
                raw::RedisModuleACLLogEntryReason_REDISMODULE_ACL_LOG_KEY,
            );
        }
    }

    /// Where `-@write` cannot deny a module command, a write also requires permission to run
    /// `SETBIT` on `key`.
    pub fn check_write_permission(&self, key: &ModuleString) -> Result<()> {
        let Caller::User(user) = &self.caller else {
            return Ok(());
        };
        if !get_compat().lacks_acl_categories() || self.check_level == AclCheckLevel::Unrestricted {
            return Ok(());
        }
        let setbit = ModuleString::new(b"setbit");
        if user.may_run(self.context, &[&setbit, key]) {
            return Ok(());
        }
        WriteCommand::SetBit.require(self.context)?;
        user.add_log_entry(
            self.context,
            &setbit,
            raw::RedisModuleACLLogEntryReason_REDISMODULE_ACL_LOG_CMD,
        );
        Err(ErrorReason::Denied("run SETBIT on it, which a write needs on Redis 7.0")
            .with_value("key", key.as_bytes()))
    }

    pub fn take_snapshot(&self) -> AclSnapshot {
        match &self.caller {
            Caller::User(user) => AclSnapshot(get_state().acl.rules.get_key_rules(user)),
            _ => AclSnapshot(None),
        }
    }

    pub fn may_run_command(&self) -> bool {
        match &self.caller {
            Caller::User(user) => probe::allows_command(user, self.context, self.argv),
            // An unknown user passes here, and is denied every key.
            _ => true,
        }
    }

    /// Fails if the caller may no longer run the command, or its key rules differ from `snapshot`.
    pub fn check_unchanged(&self, snapshot: &AclSnapshot) -> Result<()> {
        let is_unchanged = self.may_run_command() && self.take_snapshot() == *snapshot;
        if is_unchanged { Ok(()) } else { Err(ErrorReason::Revoked.into_error()) }
    }
}
