//! In-memory indexes of schemes, derived from the keys and kept current by keyspace notifications.
//!
//! A notification only marks a user as dirty. A background step, or a query that needs the index,
//! then reads that user's keys with the ordinary streak code and stores the result.
//!
//! Invariants:
//! 1. No `RefCell` is borrowed across a host call, because reading an expired key sends a
//!    notification.
//! 2. A user's `key_days` cover all their bitmap keys, even while the user is dirty.
//! 3. A user who is not dirty has the stored scores at every instant from the index's `valid_from`
//!    to their own `refresh_at_millis`, except that a score is 0 from its `ends_at`.
//! 4. A user keeps their dense id for as long as any index has an entry for them.

mod backfill;
mod catalog;
mod catch_up;
mod chunked_vec;
mod day_columns;
mod dictionary;
mod evaluation;
mod key_router;
mod maintenance;
mod ranking;
pub mod registry;
mod retired;
mod scheme_index;
#[cfg(test)]
mod tests;
mod user_profiles;
mod user_table;

pub use catalog::{IndexCatalog, IndexMetrics, IndexState, IndexStatus};
pub use catch_up::CatchUp;
pub use day_columns::{BLOCK_USERS, Column};
pub use maintenance::IndexWork;
pub use scheme_index::{IndexedUser, RankingView, SchemeIndex};
pub use user_profiles::UserProfile;
