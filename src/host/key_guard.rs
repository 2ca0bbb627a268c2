//! The slot and ACL checks that precede every key access.

use std::cell::OnceCell;

use sign_engine::error::{Error, ErrorReason, Result};
use sign_engine::host::{Access, Key, ReadScope};

use crate::acl::{Caller, Permissions};
use crate::api::{Context, ModuleString};
use crate::cluster::SlotGuard;

pub struct KeyGuard<'a> {
    context: Context<'a>,
    argv: &'a [ModuleString],
    /// True in a slice after the first, where the server's checks of `argv` are stale.
    is_resumed: bool,
    /// Initialized lazily, so a command that reads only declared keys never looks up its user.
    permissions: OnceCell<Permissions<'a>>,
    pub slots: SlotGuard<'a>,
    /// Whether the server has routed the running command to one slot.
    is_routed: bool,
    pub read_scope: ReadScope,
    pub logs_denials: bool,
    /// Set if a change of the caller's rules is undetectable. A denied key may then have been
    /// allowed in an earlier slice, so skipping it could give a partial result.
    pub reports_denial_as_revocation: bool,
}

impl<'a> KeyGuard<'a> {
    /// For a command that has just passed the server's checks.
    pub fn for_command(context: Context<'a>, argv: &'a [ModuleString]) -> Self {
        Self {
            context,
            argv,
            is_resumed: false,
            permissions: OnceCell::new(),
            slots: SlotGuard::new(context),
            is_routed: false,
            read_scope: ReadScope::Caller,
            logs_denials: true,
            reports_denial_as_revocation: false,
        }
    }

    pub fn for_resumed_slice(
        context: Context<'a>,
        argv: &'a [ModuleString],
        caller: Caller<'a>,
    ) -> Self {
        let permissions = Permissions::new(context, argv, caller).into();
        Self { permissions, is_resumed: true, ..Self::for_command(context, argv) }
    }

    pub fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    pub fn get_permissions(&self) -> &Permissions<'a> {
        let lookup_permissions =
            || Permissions::new(self.context, self.argv, Caller::from_context(self.context));
        self.permissions.get_or_init(lookup_permissions)
    }

    pub fn argv(&self) -> &'a [ModuleString] {
        self.argv
    }

    pub fn pin_hash_tag(&mut self, key: &[u8]) {
        self.is_routed |= !self.is_resumed && self.argv.iter().any(|arg| arg.as_bytes() == key);
        self.slots.pin_hash_tag(key);
    }

    /// During a routed command, the server looks up every key in that command's slot, so no other
    /// slot can be selected.
    pub fn try_select_slot(&mut self, key: &[u8]) -> Result<bool> {
        if self.is_routed {
            self.slots.check_slot(key)?;
        }
        self.slots.try_select_slot(key)
    }

    /// Checks `key`, and passes its name to `read_key`, which returns `None` if the key is missing.
    #[inline(always)]
    pub fn read<T>(
        &self,
        key: Key,
        read_key: impl FnOnce(&ModuleString) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let declared = key.declared.filter(|_| !self.is_resumed);
        let derived_name;
        let name = match declared {
            Some(position) => &self.argv[position],
            None => {
                derived_name = self.check_readable(key)?;
                &derived_name
            }
        };
        let value = read_key(name)?;
        if value.is_none() && declared.is_none() {
            self.slots.require_owned_slot(key.name)?;
        }
        Ok(value)
    }

    #[inline(always)]
    fn check_readable(&self, key: Key) -> Result<ModuleString> {
        let name = ModuleString::new(key.name);
        if self.read_scope == ReadScope::Caller {
            match key.declared {
                Some(_) => self.slots.check_slot(key.name)?,
                None => self.slots.check_hash_tag(key.name)?,
            }
            self.authorize(&name, Access::Read)?;
        }
        Ok(name)
    }

    /// Checks the slot of `key` and the caller's `access` to it, and returns its name.
    pub fn check_writable(&self, key: &[u8], access: Access) -> Result<ModuleString> {
        self.slots.check_slot(key)?;
        let name = ModuleString::new(key);
        self.authorize(&name, access)?;
        Ok(name)
    }

    #[inline(always)]
    fn authorize(&self, key: &ModuleString, access: Access) -> Result<()> {
        if self.get_permissions().may_access(key, access) {
            Ok(())
        } else {
            Err(self.deny_access(key, access))
        }
    }

    #[cold]
    fn deny_access(&self, key: &ModuleString, access: Access) -> Error {
        if self.reports_denial_as_revocation {
            return ErrorReason::Revoked.into_error();
        }
        if self.logs_denials {
            self.get_permissions().log_denial(key);
        }
        let action = if access == Access::Read { "read it" } else { "write it" };
        ErrorReason::Denied(action).with_value("key", key.as_bytes())
    }
}
