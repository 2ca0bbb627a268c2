//! `LOCAL` queries. A cluster routes a query by its pattern, which would redirect a query meant for
//! this node. So a command filter, which runs before routing, prefixes it with a keyless command.
//!
//! Redis 8.8 still pins such a command to the pattern's slot. That is harmless: `KeyGuard` keeps a
//! command in one slot, and other slots are read only from a timer.

use std::ffi::{CStr, c_int};
use std::mem::ManuallyDrop;

use redis_module::raw::{self, RedisModuleCommandFilterCtx, RedisModuleCtx, RedisModuleString};
use sign_engine::commands;
use sign_engine::error::{ErrorReason, Result};
use sign_engine::host::{ArgSpec, ArgType, CommandMetadata, KeySpec};

use crate::acl::{Caller, Permissions};
use crate::api::{Context, FilteredCommand, ModuleString, send_error};
use crate::panics::catch_panic;
use crate::{command_info, dispatch};

const COMMAND_NAME: &CStr = c"SIGN.LOCAL";

/// Call this only in cluster mode, as the filter adds a cost to every command.
pub fn register(context: Context) -> Result<(), String> {
    let spec = CommandMetadata {
        name: "LOCAL",
        summary: "Internal: runs a query that says LOCAL on this node.",
        complexity: "That of the query",
        since: "0.3.0",
        arity: -2,
        reads: true,
        writes: false,
        grows: false,
        keys: KeySpec::None,
        args: vec![ArgSpec::new("query", ArgType::Text).repeated()],
    };
    command_info::register(context, &spec, Some(run_query))?;
    // SAFETY: the module is loading, and the server drops the filter with it.
    unsafe { api!(RedisModule_RegisterCommandFilter(context.as_ptr(), Some(filter_command), 0)) };
    Ok(())
}

/// Returns the command's index if the `arg_count` arguments form a `LOCAL` query.
fn find_local_query<'a>(arg_count: usize, get_arg: impl Fn(usize) -> &'a [u8]) -> Option<usize> {
    let index = commands::find_command(get_arg(0))?;
    commands::is_node_local(index, (0..arg_count).map(get_arg)).then_some(index)
}

unsafe extern "C" fn filter_command(filter: *mut RedisModuleCommandFilterCtx) {
    // SAFETY: the filter context and its arguments, of which there is at least one, are valid until
    // this returns. The server takes ownership of the inserted string.
    let _ = catch_panic(|| unsafe {
        let command = FilteredCommand::new(filter);
        if find_local_query(command.count_args(), |position| command.get_arg(position)).is_some() {
            let name = ManuallyDrop::new(ModuleString::new(COMMAND_NAME.to_bytes()));
            api!(RedisModule_CommandFilterArgInsert(filter, 0, name.as_ptr()));
        }
        Ok(())
    });
}

unsafe extern "C" fn run_query(
    context: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    // SAFETY: the context and the `argc` arguments are valid and unchanged until this returns.
    unsafe {
        let (context, argv) =
            (Context::new(context), &ModuleString::slice_from_raw(argv, argc as usize)[1..]);
        match catch_panic(|| check_query(context, argv)) {
            Ok(index) => dispatch::run_command(context, index, argv),
            Err(error) => send_error(context, &error),
        }
    }
    raw::Status::Ok as c_int
}

/// Returns the index of the query's command. The server has checked only `SIGN.LOCAL`.
fn check_query(context: Context, argv: &[ModuleString]) -> Result<usize> {
    let build_error = |reason: ErrorReason| reason.with_value("command", argv[0].as_bytes());
    let index = find_local_query(argv.len(), |position| argv[position].as_bytes())
        .ok_or_else(|| build_error(ErrorReason::Expected("a query on patterns that says LOCAL")))?;
    let may_run_command =
        Permissions::new(context, argv, Caller::from_context(context)).may_run_command();
    if may_run_command { Ok(index) } else { Err(build_error(ErrorReason::Denied("run it"))) }
}
