//! Starts real servers and talks to them. Shared by the tests and the benchmark.

mod client;
mod reply;
mod server;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use client::{Client, Command};
pub use reply::Reply;
pub use server::{Flavour, Server, ServerBuilder, get_module_path, uses_native_bitmaps};

/// The timeout of every wait. It detects hangs and is not a performance limit.
pub fn get_test_timeout() -> Duration {
    Duration::from_secs(if server::get_wrapper_command().is_empty() { 60 } else { 900 })
}

/// Polls until `condition` is true, and panics after the test timeout.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + get_test_timeout();
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {description}");
        sleep(Duration::from_millis(2));
    }
}
