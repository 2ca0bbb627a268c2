//! Hash slot checks for keys that are not arguments, which the server therefore does not route.

pub mod local;
mod migration_check;
mod slot_guard;
mod slot_map;
mod trim;

pub use migration_check::MigrationCheck;
pub use slot_guard::SlotGuard;
pub use trim::TrimTracker;
