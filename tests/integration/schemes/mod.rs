//! Schemes: equivalence with explicit calls, and scheme-only features.

mod alter;
mod define;
mod expiry_extension;
mod explicit_calls;
pub mod fixture;
mod short_form;
mod stored;
mod users;
