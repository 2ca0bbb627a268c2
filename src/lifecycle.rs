//! Loading and unloading. The crate's `redis_module!` macro is not used, as it logs a warning on
//! every load on Redis 7.0 and leaks a client on every unload.

use std::ffi::{c_int, c_void};

use redis_module::logging::log_warning;
use redis_module::raw::{self, Status};
use sign_engine::commands;

use crate::api::{Context, is_ok};
use crate::compat::{self, get_compat};
use crate::dispatch::HANDLERS;
use crate::panics::catch_panic;
use crate::{cluster, command_info, config, events, metrics, state};

#[unsafe(export_name = "RedisModule_OnLoad")]
extern "C" fn on_load(context: Context, _: *const c_void, argc: c_int) -> c_int {
    // `MODULE LIST` shows 1.2.3 as 10203. Nothing may be allocated before `RedisModule_Init`.
    let parts = env!("CARGO_PKG_VERSION").split(['.', '-']).take(3);
    let version = parts.fold(0, |version, part| version * 100 + part.parse().unwrap_or(0));
    let (name, api_version) = (c"sign".as_ptr(), raw::REDISMODULE_APIVER_1 as c_int);
    // SAFETY: the context is the one passed to `RedisModule_OnLoad`.
    if !is_ok(unsafe { raw::Export_RedisModule_Init(context.as_ptr(), name, version, api_version) })
    {
        return Status::Err as c_int;
    }
    let result = catch_panic(|| Ok(initialize_module(context, argc)));
    let Err(reason) = result.unwrap_or_else(|_| Err("it panicked".into())) else {
        return Status::Ok as c_int;
    };
    log_warning(format!("the sign module cannot load: {reason}"));
    // SAFETY: no other callback is running.
    unsafe { state::destroy_state() };
    Status::Err as c_int
}

#[unsafe(export_name = "RedisModule_OnUnload")]
extern "C" fn on_unload(context: Context) -> c_int {
    if state::get_state().scheduler.has_pending_callback() {
        log_warning("the sign module cannot unload while it builds or frees an index");
        return Status::Err as c_int;
    }
    if !catch_panic(|| Ok(get_compat().close_stale_connections(context))).unwrap_or(false) {
        log_warning("the sign module cannot unload: it needs CLIENT LIST and CLIENT KILL");
        return Status::Err as c_int;
    }

    // SAFETY: no other callback is running, and the server calls none after this one.
    unsafe { state::destroy_state() };
    Status::Ok as c_int
}

fn initialize_module(context: Context, argc: c_int) -> Result<(), String> {
    if !compat::is_server_supported() {
        return Err("it needs Redis 7.0 or later, or Valkey; older servers cannot check a user's \
                    access to a key"
            .into());
    }
    if argc > 0 {
        return Err("it takes no arguments; set sign.timezone on a line of its own".into());
    }
    // SAFETY: no callback is registered yet.
    unsafe { state::create_state(context) };
    set_module_options(context);
    config::register(context)?;
    for (spec, handler) in commands::list_metadata().iter().zip(HANDLERS) {
        command_info::register(context, spec, *handler)?;
    }
    if state::is_cluster() {
        cluster::local::register(context)?;
    }
    get_compat().register_workarounds(context);
    metrics::register(context)?;
    // This comes last, as Redis 7.0 keeps the subscriptions of a module that then fails to load.
    events::subscribe_to_server_events(context)
}

/// The module has no data type, so asynchronous loading needs no support from it. It never modifies
/// a key through a handle, so closing a handle must not signal a modification.
fn set_module_options(context: Context) {
    let options = raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD
        | raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED;
    let options = options as c_int | get_compat().get_extra_module_options();
    // SAFETY: the context is valid.
    unsafe { api!(RedisModule_SetModuleOptions(context.as_ptr(), options)) };
}
