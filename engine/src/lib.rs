//! The logic of redis-sign. It has no unsafe code, no Redis type and no clock: it reaches a server
//! only through [`host::Host`].

#![deny(unsafe_code)]

pub mod calendar;
pub mod commands;
pub mod decimal;
pub mod error;
pub mod host;
pub mod index;
pub mod keys;
mod parser;
pub mod query;
mod scheme;
pub mod streak;
mod text;

use std::rc::Rc;

/// The state that outlives a call.
///
/// Keyspace notifications re-enter the module while the host reads or writes a key. So the engine
/// is passed by shared reference, and no `RefCell` in it may stay borrowed across a host call.
///
/// Besides running commands, a server must keep the indexes current:
/// - While `indexes.has_indexes()`, it passes every changed, expired, evicted or deleted key to
///   `indexes.notify_key`, including the keys that the module itself writes.
/// - It calls [`Engine::reset_database`] when keys change without notifications.
/// - It calls [`Engine::poll`] for each database about ten times a second, except while loading.
/// - While `indexes.find_work` names a database, it calls `indexes.run_step` there, in time slices
///   between commands, with a host that has no caller.
/// - It calls `indexes.note_zone_rules_change` when [`host::Host::utc_offset`] changes its answers.
#[derive(Default)]
pub struct Engine {
    schemes: scheme::SchemeCache,
    pub indexes: index::IndexCatalog,
    iterations: Rc<query::IterationTable>,
    expiry_passes: commands::ExpiryPasses,
}

impl Engine {
    /// Starts the builds of the registered schemes in the host's database, and frees the indexes
    /// and cursors that are no longer needed. The host has no caller.
    pub fn poll(&self, host: &mut dyn host::Host) {
        self.indexes.poll_definitions(&self.schemes, host);
        self.iterations.remove_expired(host);
    }

    /// Forgets all that was derived from a database whose keys were flushed, swapped or reloaded.
    pub fn reset_database(&self, database: u32) {
        self.schemes.clear();
        self.indexes.reset_database(database);
        self.iterations.reset_database(database);
    }

    fn planner(&self) -> query::Planner<'_> {
        query::Planner { indexes: &self.indexes, iterations: &self.iterations }
    }
}
