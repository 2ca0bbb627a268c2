//! Checks whether one selector allows a command on a key that is not among its arguments.
//!
//! The server checks a synthetic command line that has the key where a key spec finds it: at the
//! position of the first key, or after a private keyword whose spec has the required access flags.

use std::ffi::CStr;

use sign_engine::commands;
use sign_engine::host::{Access, KeySpec};
use smallvec::SmallVec;

use super::caller::User;
use crate::api::{Context, ModuleString};
use crate::state::is_cluster;

/// The access modes for which a command has a keyword key spec. Such a spec sets `movablekeys`,
/// which costs some cluster clients a round trip. So a command has none if the spec of its first
/// key is enough.
pub fn list_accesses(keys: KeySpec, is_write: bool) -> &'static [Access] {
    match keys {
        _ if is_write => &[Access::Read, Access::Update, Access::Append],
        KeySpec::Query(_) if !is_cluster() => &[Access::Read],
        _ => &[],
    }
}

pub fn get_keyword(access: Access) -> &'static CStr {
    match access {
        Access::Read => c"sign:acl:read",
        Access::Update => c"sign:acl:update",
        Access::Append => c"sign:acl:append",
    }
}

/// Returns the command's index, and `argv` up to and including its first key. For a command without
/// keys, that is only its name.
fn split_prefix(argv: &[ModuleString]) -> Option<(usize, SmallVec<&ModuleString, 5>)> {
    let index = commands::find_command(argv[0].as_bytes())?;
    let position = commands::get_key_spec(index).position().unwrap_or(0);
    Some((index, argv.get(..=position)?.iter().collect()))
}

/// Whether one selector allows both the command of `argv` and `access` to `key`.
pub fn allows_key(
    user: &User,
    context: Context,
    argv: &[ModuleString],
    key: &ModuleString,
    access: Access,
) -> bool {
    let keyword;
    let Some((index, mut probe)) = split_prefix(argv) else {
        return false;
    };
    let position = probe.len() - 1;
    // The command has no key spec, so the server cannot check it and `key` against one selector.
    // The caller has checked that some selector allows `key`.
    if position == 0 {
        return access == Access::Read;
    }
    if list_accesses(commands::get_key_spec(index), commands::is_write(index)).contains(&access) {
        keyword = ModuleString::new(get_keyword(access).to_bytes());
        probe.extend([&keyword, key]);
        if user.may_run(context, &probe) {
            return true;
        }
    } else if access != Access::Read {
        return false;
    }
    // The selector that allows `key` need not allow the command's first key.
    probe[position] = key;
    user.may_run(context, &probe)
}

/// Whether the user may run the command of `argv`. It is tried with its first key, which a rule
/// such as `+cmd|arg` may name, and then without, as the pattern of a `LOCAL` query is not checked.
pub fn allows_command(user: &User, context: Context, argv: &[ModuleString]) -> bool {
    split_prefix(argv).is_some_and(|(_, probe)| {
        user.may_run(context, &probe)
            || probe.len() > 1 && user.may_run(context, &probe[..probe.len() - 1])
    })
}
