//! Safe wrappers of the module API. They check neither ACLs nor slots.

mod blocked_client;
mod call;
mod client;
mod context;

mod keyspace;
mod native_bitmap;
mod open_key;
mod reply;

mod string;

pub use blocked_client::BlockedClient;
pub use call::{AvailableCommands, CallReply, ReadCommand, WriteCommand};
pub use client::{ClientInfo, FilteredCommand};
pub use context::{Context, now_millis, wake_event_loop};

pub use keyspace::Keyspace;
pub use open_key::KeyType;
pub use reply::{send_error, send_reply, send_result};

pub use string::ModuleString;

use std::ffi::c_int;

use redis_module::raw::Status;

pub fn is_ok(status: c_int) -> bool {
    status == Status::Ok as c_int
}

/// Converts the status of the load step `action` into a log message.
pub fn check_status(status: c_int, action: &str) -> Result<(), String> {
    if is_ok(status) { Ok(()) } else { Err(format!("failed to {action}")) }
}

/// The `errno` of the last failed API call.
fn get_errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap_or(0)
}
