//! A panic that unwinds into the server aborts it, so every callback runs inside [`catch_panic`].

use std::panic::{self, AssertUnwindSafe};

use redis_module::logging::log_warning;
use sign_engine::error::{ErrorReason, Result};

use crate::state::try_get_state;

/// Runs `callback`. A panic is counted, logged and returned as an internal error.
pub fn catch_panic<T>(callback: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(callback)).unwrap_or_else(|payload| {
        if let Some(state) = try_get_state() {
            state.metrics.panic_count.update(|count| count + 1);
        }
        let message = payload.downcast_ref::<String>().map(String::as_str);
        let message = message.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        log_warning(format!("the sign module caught a panic: {}", message.escape_debug()));
        Err(ErrorReason::Internal.into_error())
    })
}
