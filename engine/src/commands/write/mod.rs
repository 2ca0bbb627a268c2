//! The write commands. A handler modifies an in-memory copy of the user and computes its reply from
//! it. The resulting operations are then validated and applied together, so an error changes
//! nothing.

mod admin;
mod check_in;
mod delete;
mod expiry_extension;
mod import;
mod keep;
mod log;
mod once;
mod plan;
mod rewards;
mod settings;
#[cfg(test)]
mod tests;
mod transaction;

pub use admin::{handle_excuse, handle_grant, handle_sync_user};
pub use check_in::{handle_in, handle_makeup, handle_revoke};
pub use delete::handle_del;
pub use expiry_extension::{ExpiryExtension, ExpiryPasses};
pub use import::handle_import;
pub use once::find_stored_reply;
pub use settings::run_settings_transaction;
