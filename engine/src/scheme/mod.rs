//! Schemes: named definitions of keys and rules, each stored as a plain string.

mod cache;
mod definition;
pub mod text;

pub use cache::SchemeCache;
pub use definition::Scheme;
