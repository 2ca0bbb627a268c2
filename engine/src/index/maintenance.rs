//! The background work on indexes: polling for definitions, building, and applying changes.

use std::rc::Rc;

use super::catalog::{CatalogEntry, IndexCatalog};
use super::catch_up::CatchUp;
use super::registry;
use crate::error::{ErrorKind, Result};
use crate::host::{Host, Key, KeyName, ReadScope, with_read_scope};
use crate::keys::SLOT_COUNT;
use crate::scheme::SchemeCache;

/// At the default `hz`, every slot's registry is polled within about three seconds.
const SLOTS_PER_POLL: u16 = 512;

/// The kinds of background work. The scheduler paces them differently.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexWork {
    /// Applying changes to a complete index. Queries wait for it, so it must keep up with writes.
    Update,
    /// Building an index, or freeing one. It shares the server as a long query does.
    Build,
}

impl CatalogEntry {
    fn has_work(&self, work: IndexWork, now_millis: i64) -> bool {
        let is_behind = |index: &Rc<_>| !CatchUp::new(index, now_millis).is_done(index);
        !self.is_paused
            && match work {
                IndexWork::Update => self.index.as_ref().is_some_and(is_behind),
                IndexWork::Build => self.build.is_some(),
            }
    }
}

impl IndexCatalog {
    /// Returns a database that has `work` to do, or 0 if the work is to free a retired index.
    pub fn find_work(&self, work: IndexWork, now_millis: i64) -> Option<u32> {
        if work == IndexWork::Build && self.retired.has_work() {
            return Some(0);
        }
        let databases = self.databases.borrow();
        let mut busy = databases
            .iter()
            .filter(|(_, it)| it.entries.values().any(|it| it.has_work(work, now_millis)));
        busy.next().map(|(&database, _)| database)
    }

    /// Does one step of `work` in the host's database.
    pub fn run_step(&self, work: IndexWork, host: &mut dyn Host) {
        // Freeing comes first, as a build may need the memory.
        if work == IndexWork::Build && self.retired.has_work() {
            return self.retired.free_part();
        }
        let (database, now_millis) = (host.get_database(), host.now_millis());
        let next = self.databases.borrow().get(&database).and_then(|indexes| {
            let entry = indexes.entries.values().find(|entry| entry.has_work(work, now_millis))?;
            Some((entry.scheme.key.clone(), entry.index.clone()))
        });
        let Some((key, index)) = next else { return };
        let result = host.try_select_slot(&key).and_then(|is_local| match (work, index) {
            _ if !is_local => {
                self.remove_index(database, &key);
                Ok(())
            }
            (IndexWork::Update, Some(index)) => {
                CatchUp::new(&index, now_millis).step(&index, host).map(drop)
            }
            _ => self.step_build(&key, host).map(drop),
        });
        if result.is_err_and(|error| error.kind() != ErrorKind::NoIndexMemory) {
            self.set_paused(database, &key, true);
        }
    }

    fn set_paused(&self, database: u32, key: &[u8], is_paused: bool) {
        let mut databases = self.databases.borrow_mut();
        if let Some(entry) = databases.get_mut(&database).and_then(|it| it.entries.get_mut(key)) {
            entry.is_paused = is_paused;
        }
    }

    /// Compares the host's database with its indexes. It starts the builds of registered schemes,
    /// and drops the index of a scheme that was deleted, was overwritten or has left this node.
    pub fn poll_definitions(&self, schemes: &SchemeCache, host: &mut dyn Host) {
        let database = host.get_database();
        let mut keys = self.list_registered_keys(host);
        if let Some(indexes) = self.databases.borrow().get(&database) {
            keys.extend(indexes.entries.keys().cloned());
        }
        keys.sort_unstable();
        keys.dedup();
        for key in keys {
            let result = with_read_scope(host, ReadScope::Server, |host| {
                self.poll_scheme(&key, schemes, host)
            });
            self.set_paused(database, &key, result.is_err());
        }
    }

    fn list_registered_keys(&self, host: &dyn Host) -> Vec<KeyName> {
        if !host.is_cluster() {
            return host.list_hash_fields(&registry::format_key(None));
        } else if host.count_keys() == 0 {
            return Vec::new();
        }
        let first = self.next_polled_slot.get();
        self.next_polled_slot.set((first + SLOTS_PER_POLL) % SLOT_COUNT);
        let slots = first..first + SLOTS_PER_POLL;
        slots.flat_map(|slot| host.list_hash_fields(&registry::format_key(Some(slot)))).collect()
    }

    fn poll_scheme(&self, key: &[u8], schemes: &SchemeCache, host: &mut dyn Host) -> Result<()> {
        let database = host.get_database();
        let is_local = host.try_select_slot(key)?;
        let Some(scheme) = is_local.then(|| schemes.load(Key::derived(key), host).ok()).flatten()
        else {
            self.remove_index(database, key);
            return Ok(());
        };
        if self.has_definition(&scheme, host) {
            self.rebuild_after_clock_reset(key, host);
        } else if registry::is_registered(&scheme, host) {
            self.ensure_index(&scheme, host);
        } else {
            self.remove_index(database, key);
        }
        Ok(())
    }

    /// Rebuilds the index if the server's clock was set back to before `valid_from`. Otherwise
    /// every ranking query would read all users' keys until the clock reached that time again.
    fn rebuild_after_clock_reset(&self, key: &[u8], host: &dyn Host) {
        const TOLERANCE_SECONDS: i64 = 5;
        let database = host.get_database();
        let valid_from = self.read_entry(database, key, |entry| {
            Some(entry.index.as_ref().filter(|_| entry.build.is_none())?.table.borrow().valid_from)
        });
        if valid_from > Some(host.now_millis() / 1000 + TOLERANCE_SECONDS) {
            self.rebuild_index(database, key);
        }
    }
}
