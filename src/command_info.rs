//! Registers a command with its flags, key specs, ACL categories and `COMMAND DOCS` data.

use std::ffi::{CString, c_char, c_int};
use std::{mem, ptr};

use redis_module::raw::{self, RedisModuleCommandArg, RedisModuleCommandKeySpec};
use sign_engine::host::{Access, ArgSpec, ArgType, CommandMetadata, KeySpec};

use crate::acl::{get_key_flags, probe};
use crate::api::{Context, check_status};
use crate::state::is_cluster;

/// The server keeps this pointer.
static VERSION: raw::RedisModuleCommandInfoVersion = raw::RedisModuleCommandInfoVersion {
    version: 1,
    sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
    sizeof_keyspec: size_of::<RedisModuleCommandKeySpec>(),
    sizeof_arg: size_of::<RedisModuleCommandArg>(),
};

pub fn register(
    context: Context,
    spec: &CommandMetadata,
    handler: raw::RedisModuleCmdFunc,
) -> Result<(), String> {
    let mut arena = Arena::default();
    let (flags, categories) = match (spec.writes, spec.reads) {
        (true, _) if spec.grows => ("write deny-oom", "write bitmap slow"),
        (true, _) => ("write", "write bitmap slow"),
        (false, true) => ("readonly", "read bitmap slow"),
        (false, false) => ("allow-loading allow-stale", "bitmap slow"),
    };
    let name = arena.add_string(&format!("sign.{}", spec.name.to_lowercase()));
    let flags = arena.add_string(flags);
    let mut key_specs = build_key_specs(spec);
    // The argument at position 1 has index 0.
    let key_index = spec.keys.position().map(|position| position - 1);
    let info = raw::RedisModuleCommandInfo {
        version: &VERSION,
        summary: arena.add_string(spec.summary),
        complexity: arena.add_string(spec.complexity),
        since: arena.add_string(spec.since),
        history: ptr::null_mut(),
        // The reply depends on the clock, and on keys that are not arguments.
        tips: c"nondeterministic_output".as_ptr(),
        arity: spec.arity,
        key_specs: key_specs.as_mut_ptr(),
        args: arena.add_args(&spec.args, |index| Some(index) == key_index),
    };
    let action = format!("register SIGN.{}", spec.name);
    // SAFETY: the module is loading; `arena` and `key_specs` outlive the calls, which copy them.
    unsafe {
        check_status(
            api!(RedisModule_CreateCommand(context.as_ptr(), name, handler, flags, 0, 0, 0)),
            &action,
        )?;
        let command = api!(RedisModule_GetCommand(context.as_ptr(), name));
        check_status(api!(RedisModule_SetCommandInfo(command, &info)), &action)?;
        match raw::RedisModule_SetCommandACLCategories {
            Some(categorize) => {
                check_status(categorize(command, arena.add_string(categories)), &action)
            }
            None => Ok(()),
        }
    }
}

/// Key specs are static. With `getkeys-api`, servers call the module from I/O threads, and crash.
fn build_key_specs(spec: &CommandMetadata) -> Vec<RedisModuleCommandKeySpec> {
    // SAFETY: all zeros is a valid value, and terminates the array.
    let empty: RedisModuleCommandKeySpec = unsafe { mem::zeroed() };
    let (position, flags) = match spec.keys {
        KeySpec::None => return vec![empty],
        KeySpec::Query(position) if !is_cluster() => {
            (position, raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_NOT_KEY)
        }
        // The key may be written, but only ACCESS is checked: write access is checked per real key.
        KeySpec::Key(position, Access::Read) if spec.writes => {
            (position, raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_ACCESS)
        }
        KeySpec::Query(position) => (position, get_key_flags(Access::Read)),
        KeySpec::Key(position, access) => (position, get_key_flags(access)),
    };
    let mut first_key_spec = empty;
    first_key_spec.flags = flags.into();
    first_key_spec.begin_search_type =
        raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
    first_key_spec.bs.index.pos = position as c_int;
    let probes = probe::list_accesses(spec.keys, spec.writes).iter().map(|&access| {
        let mut probe = empty;
        probe.notes = c"Internal: the module uses it to check ACL selectors".as_ptr();
        probe.flags = get_key_flags(access).into();
        probe.begin_search_type =
            raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_KEYWORD;
        probe.bs.keyword.keyword = probe::get_keyword(access).as_ptr();
        // A forward search skips the last argument, so no call can make this spec invalid, which
        // would make the server skip the check of the first key too.
        probe.bs.keyword.startfrom = position as c_int + 1;
        probe
    });
    [first_key_spec].into_iter().chain(probes).chain([empty]).collect()
}

/// Keeps C strings and arrays alive until the server has copied them.
#[derive(Default)]
struct Arena {
    strings: Vec<CString>,
    arg_lists: Vec<Vec<RedisModuleCommandArg>>,
}

impl Arena {
    fn add_string(&mut self, text: &str) -> *const c_char {
        self.strings.push(CString::new(text).expect("the command table holds no NUL"));
        self.strings[self.strings.len() - 1].as_ptr()
    }

    /// `has_key` returns whether the argument at an index is the key of the first key spec.
    fn add_args(
        &mut self,
        args: &[ArgSpec],
        has_key: impl Fn(usize) -> bool,
    ) -> *mut RedisModuleCommandArg {
        let mut list: Vec<_> = args
            .iter()
            .enumerate()
            .map(|(index, arg)| self.build_arg(arg, has_key(index)))
            .collect();
        // SAFETY: all zeros is a valid value, and terminates the array.
        list.push(unsafe { mem::zeroed() });
        let start = list.as_mut_ptr();
        self.arg_lists.push(list);
        start
    }

    fn build_arg(&mut self, arg: &ArgSpec, has_key: bool) -> RedisModuleCommandArg {
        let (mut key_spec_index, mut subargs) = (-1, ptr::null_mut());
        let type_ = match &arg.shape {
            ArgType::Flag => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN,
            ArgType::Integer => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER,
            ArgType::Key if has_key => {
                key_spec_index = 0;
                raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY
            }
            ArgType::Key | ArgType::Text => {
                raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING
            }
            ArgType::OneOf(choices) => {
                subargs = self.add_args(choices, |_| has_key);
                raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF
            }
            ArgType::Block(parts) => {
                subargs = self.add_args(parts, |_| has_key);
                raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK
            }
        };
        let flags = [
            (arg.optional, raw::REDISMODULE_CMD_ARG_OPTIONAL),
            (arg.repeated, raw::REDISMODULE_CMD_ARG_MULTIPLE),
            (arg.repeated && arg.token.is_some(), raw::REDISMODULE_CMD_ARG_MULTIPLE_TOKEN),
        ];
        RedisModuleCommandArg {
            name: self.add_string(&arg.name.to_lowercase()),
            type_,
            key_spec_index,
            token: arg.token.map_or(ptr::null(), |token| self.add_string(token)),
            summary: ptr::null(),
            since: ptr::null(),
            flags: flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| *flag as c_int).sum(),
            deprecated_since: ptr::null(),
            subargs,
            display_text: ptr::null(),
        }
    }
}
