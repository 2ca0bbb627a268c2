//! The entry point of every command.

use std::ffi::c_int;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleString, Status};
use sign_engine::commands;
use sign_engine::host::Outcome;

use crate::api::{Context, Keyspace, ModuleString, send_error, send_reply};
use crate::host::{KeyGuard, RedisHost};
use crate::panics::catch_panic;
use crate::state::get_state;

macro_rules! list_handlers {
    ($($index:literal)*) => { &[$(Some(handle_command::<$index>)),*] };
}

/// The server does not tell a handler which command it serves, so each command has its own.
pub const HANDLERS: &[raw::RedisModuleCmdFunc] = list_handlers!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
);
const _: () = assert!(commands::COUNT <= HANDLERS.len(), "add an index to HANDLERS");

unsafe extern "C" fn handle_command<const COMMAND_INDEX: usize>(
    context: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    // SAFETY: the context and the `argc` arguments are valid and unchanged until this returns.
    unsafe {
        let argv = ModuleString::slice_from_raw(argv, argc as usize);
        run_command(Context::new(context), COMMAND_INDEX, argv);
    }
    Status::Ok as c_int
}

/// # Safety
/// `context` belongs to the running command, which has neither replied nor blocked its client.
pub unsafe fn run_command(context: Context, command_index: usize, argv: &[ModuleString]) {
    // SAFETY: guaranteed by the caller. No other `Keyspace` is in use: a command nests in ours only
    // when another module reacts to a write, and no value is borrowed during a write.
    let result = catch_panic(|| unsafe {
        let state = get_state();
        if state.scheduler.run_requested_slice(context) {
            return Ok(());
        }
        let mut host = RedisHost::new(Keyspace::new(context), KeyGuard::for_command(context, argv));
        let outcome = with_byte_args(argv, |args| {
            commands::run_command(command_index, args, &state.engine, &mut host)
        });
        match outcome {
            Ok(Outcome::Reply(ref reply)) => send_reply(context, reply),
            Ok(Outcome::Job(job)) => {
                let result = state.scheduler.start_job(&mut host, command_index, argv, job);
                if let Some(reply) = result.inspect_err(|_| state.metrics.count_failed_query())? {
                    send_reply(context, &reply);
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    });
    if let Err(error) = result {
        send_error(context, &error);
    }
    get_state().indexer.note_possible_work(context);
}

/// Calls `callback` with `argv` as byte slices. The command name is left empty, as the engine gets
/// the command's index. The array for up to 8 arguments saves 4% of a short call.
#[inline(always)]
fn with_byte_args<T>(argv: &[ModuleString], callback: impl FnOnce(&[&[u8]]) -> T) -> T {
    let (mut array, mut vector);
    let args: &mut [&[u8]] = if argv.len() <= 8 {
        array = [&b""[..]; 8];
        &mut array[..argv.len()]
    } else {
        vector = smallvec::from_elem::<_, 32>(&b""[..], argv.len());
        &mut vector
    };
    for position in 1..argv.len() {
        args[position] = argv[position].as_bytes();
    }
    callback(args)
}
