//! The Redis module around `sign_engine`. It contains all FFI and all `unsafe` code.

/// Calls a function of the module API, which exists on every supported server.
macro_rules! api {
    ($function:ident($($argument:expr),* $(,)?)) => {
        ({ redis_module::raw::$function }.expect("the server has this API"))($($argument),*)
    };
}

mod acl;
mod allocator;
mod api;
mod cluster;
mod command_info;
mod compat;
mod config;
mod dispatch;
mod events;
mod host;
mod indexer;
mod lifecycle;
mod metrics;
mod panics;
mod scheduler;
mod state;
mod tzdata;
