//! Which index each scheme has, and the transitions between definitions.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::{Rc, Weak};

use foldhash::fast::RandomState;

use super::backfill::Backfill;
use super::dictionary::UserDictionary;
use super::key_router::KeyRouter;
use super::registry;
use super::retired::RetiredIndexes;
use super::scheme_index::SchemeIndex;
use crate::error::{ErrorKind, Result};
use crate::host::{Host, KeyName};
use crate::keys::BitmapSpec;
use crate::scheme::Scheme;

#[derive(Default)]
pub struct IndexCatalog {
    pub(super) databases: RefCell<BTreeMap<u32, DatabaseIndexes>>,
    pub(super) retired: RetiredIndexes,
    /// In a cluster, the slot whose registry is polled next.
    pub(super) next_polled_slot: Cell<u16>,
}

#[derive(Default)]
pub(super) struct DatabaseIndexes {
    /// By the scheme's key.
    pub entries: HashMap<KeyName, CatalogEntry, RandomState>,
    dictionary: Weak<RefCell<UserDictionary>>,
    router: KeyRouter,
}

/// An entry with neither an index nor a build is one whose build ran out of memory.
pub(super) struct CatalogEntry {
    /// The latest definition.
    pub scheme: Rc<Scheme>,
    /// The complete index. During a build it may be that of the previous definition.
    pub index: Option<Rc<SchemeIndex>>,
    pub build: Option<Rc<Backfill>>,
    /// Set when background work has failed, as while the slot moves. The next poll clears it.
    pub is_paused: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum IndexState {
    #[default]
    None,
    Building,
    Ready,
    OutOfMemory,
}

#[derive(Default)]
pub struct IndexStatus {
    pub state: IndexState,
    /// From 0 to 100.
    pub progress: u32,
    pub user_count: u64,
    pub damaged_user_count: u64,
    pub memory_bytes: usize,
}

/// Totals over all databases.
#[derive(Default)]
pub struct IndexMetrics {
    pub ready_count: usize,
    pub building_count: usize,
    pub out_of_memory_count: usize,
    pub memory_bytes: usize,
    pub pending_update_count: usize,
}

impl CatalogEntry {
    pub fn iter_indexes(&self) -> impl Iterator<Item = &Rc<SchemeIndex>> {
        self.index.iter().chain(self.build.iter().map(|build| &build.index))
    }

    fn get_state(&self) -> IndexState {
        match (&self.build, &self.index) {
            (Some(_), _) => IndexState::Building,
            (None, Some(_)) => IndexState::Ready,
            (None, None) => IndexState::OutOfMemory,
        }
    }
}

impl DatabaseIndexes {
    fn iter_indexes(&self) -> impl Iterator<Item = &Rc<SchemeIndex>> {
        self.entries.values().flat_map(CatalogEntry::iter_indexes)
    }

    fn start_build(&mut self, scheme: &Rc<Scheme>) -> Rc<Backfill> {
        let dictionary =
            self.dictionary.upgrade().unwrap_or_else(|| Rc::new(UserDictionary::new().into()));
        self.dictionary = Rc::downgrade(&dictionary);
        Rc::new(Backfill::new(Rc::new(SchemeIndex::new(Rc::clone(scheme), dictionary))))
    }
}

impl IndexCatalog {
    /// Replaces a scheme's entry with the result of `change`, and retires the indexes that it drops.
    fn update_entry(
        &self,
        database: u32,
        key: &[u8],
        change: impl FnOnce(Option<CatalogEntry>, &mut DatabaseIndexes) -> Option<CatalogEntry>,
    ) {
        let mut databases = self.databases.borrow_mut();
        let indexes = databases.entry(database).or_default();
        let previous = indexes.entries.remove(key);
        let mut dropped =
            Vec::from_iter(previous.iter().flat_map(CatalogEntry::iter_indexes).cloned());
        if let Some(entry) = change(previous, indexes) {
            dropped.retain(|index| !entry.iter_indexes().any(|kept| Rc::ptr_eq(kept, index)));
            indexes.entries.insert(key.into(), entry);
        }
        self.retired.extend(dropped);
        indexes.router = KeyRouter::new(indexes.iter_indexes());
        if indexes.entries.is_empty() {
            databases.remove(&database);
        }
    }

    pub(super) fn read_entry<T>(
        &self,
        database: u32,
        key: &[u8],
        read: impl FnOnce(&CatalogEntry) -> Option<T>,
    ) -> Option<T> {
        read(self.databases.borrow().get(&database)?.entries.get(key)?)
    }

    /// As `read_entry`, if `scheme` is the entry's latest definition.
    fn read_current_entry<T>(
        &self,
        scheme: &Rc<Scheme>,
        host: &dyn Host,
        read: impl FnOnce(&CatalogEntry) -> Option<T>,
    ) -> Option<T> {
        self.read_entry(host.get_database(), &scheme.key, |entry| {
            (Rc::ptr_eq(&entry.scheme, scheme) || entry.scheme.text == scheme.text)
                .then(|| read(entry))?
        })
    }

    pub(super) fn has_definition(&self, scheme: &Rc<Scheme>, host: &dyn Host) -> bool {
        self.read_current_entry(scheme, host, |_| Some(())).is_some()
    }

    /// Makes `scheme` the latest definition at its key, and starts a build if it needs one. The
    /// scheme must be registered, or the caller must have full access.
    pub fn ensure_index(&self, scheme: &Rc<Scheme>, host: &dyn Host) {
        if !scheme.needs_index() {
            return self.remove_index(host.get_database(), &scheme.key);
        } else if self.has_definition(scheme, host) {
            return;
        }
        let is_registered = registry::is_registered(scheme, host);
        self.update_entry(host.get_database(), &scheme.key, |previous, indexes| {
            let (index, build) = previous.map_or((None, None), |entry| (entry.index, entry.build));
            let is_reusable = |it: &SchemeIndex| it.is_valid_for(scheme);
            let build = match build.filter(|build| is_reusable(&build.index)) {
                None if !index.as_deref().is_some_and(is_reusable) => {
                    Some(indexes.start_build(scheme))
                }
                build => build,
            };
            // During the build the previous index may answer, if the new definition is registered
            // and has the same signed keys.
            let index = index
                .filter(|it| is_reusable(it) || is_registered && it.scheme.signed == scheme.signed);
            Some(CatalogEntry { scheme: Rc::clone(scheme), index, build, is_paused: false })
        });
    }

    /// Calls [`Self::ensure_index`] if the scheme is registered or the caller has full access.
    pub fn ensure_permitted_index(&self, scheme: &Rc<Scheme>, host: &dyn Host) {
        if scheme.needs_index()
            && !self.has_definition(scheme, host)
            && (host.may_read_all(&scheme.access_globs) || registry::is_registered(scheme, host))
        {
            self.ensure_index(scheme, host);
        }
    }

    /// Starts a new build of the scheme's latest definition. The complete index answers meanwhile.
    pub fn rebuild_index(&self, database: u32, key: &[u8]) {
        self.update_entry(database, key, |entry, indexes| {
            entry.map(|entry| CatalogEntry {
                build: Some(indexes.start_build(&entry.scheme)),
                ..entry
            })
        });
    }

    pub fn remove_index(&self, database: u32, key: &[u8]) {
        if self.read_entry(database, key, |_| Some(())).is_some() {
            self.update_entry(database, key, |_, _| None);
        }
    }

    /// Does one step of the scheme's build. Returns whether no build is running any more.
    pub fn step_build(&self, key: &[u8], host: &mut dyn Host) -> Result<bool> {
        let database = host.get_database();
        let Some(build) = self.read_entry(database, key, |entry| entry.build.clone()) else {
            return Ok(true);
        };
        let result = build.step(host);
        let index = match &result {
            Ok(true) => Some(Rc::clone(&build.index)),
            Err(error) if error.kind() == ErrorKind::NoIndexMemory => None,
            _ => return result,
        };
        self.update_entry(database, key, |entry, _| {
            let entry = entry?;
            let is_reusable = |it: &Rc<SchemeIndex>| it.is_valid_for(&entry.scheme);
            let index = index.or_else(|| entry.index.clone().filter(is_reusable));
            Some(CatalogEntry { index, build: None, ..entry })
        });
        result
    }

    /// The complete index that answers for `scheme`. It may be that of the previous definition.
    pub fn find_index(&self, scheme: &Rc<Scheme>, host: &dyn Host) -> Option<Rc<SchemeIndex>> {
        self.read_current_entry(scheme, host, |entry| entry.index.clone())
    }

    /// A complete index with the day columns of `bitmap`, if the caller may read all of its keys.
    pub fn find_columns(&self, bitmap: &BitmapSpec, host: &dyn Host) -> Option<Rc<SchemeIndex>> {
        let databases = self.databases.borrow();
        let mut indexes =
            databases.get(&host.get_database())?.entries.values().flat_map(|it| &it.index);
        let index = indexes.find(|it| it.scheme.options.index && it.scheme.signed == *bitmap)?;
        host.may_read_all(&[bitmap.pattern.to_glob(None)]).then(|| Rc::clone(index))
    }

    pub fn get_status(&self, scheme: &Rc<Scheme>, host: &dyn Host) -> IndexStatus {
        let mut status = IndexStatus::default();
        self.read_current_entry(scheme, host, |entry| {
            status.state = entry.get_state();
            let index = entry.iter_indexes().next()?;
            status.progress =
                entry.build.as_ref().map_or(100, |build| build.estimate_progress(host));
            status.user_count = index.table.borrow().user_count;
            status.damaged_user_count = index.table.borrow().damaged_ids.len() as u64;
            status.memory_bytes = index.dictionary.borrow().count_bytes()
                + entry.iter_indexes().map(|index| index.count_own_bytes()).sum::<usize>();
            Some(())
        });
        status
    }

    pub fn get_metrics(&self) -> IndexMetrics {
        let mut metrics = IndexMetrics::default();
        for indexes in self.databases.borrow().values() {
            for entry in indexes.entries.values() {
                match entry.get_state() {
                    IndexState::Ready => metrics.ready_count += 1,
                    IndexState::Building => metrics.building_count += 1,
                    IndexState::OutOfMemory | IndexState::None => metrics.out_of_memory_count += 1,
                }
                metrics.memory_bytes +=
                    entry.iter_indexes().map(|it| it.count_own_bytes()).sum::<usize>();
                metrics.pending_update_count +=
                    entry.index.as_ref().map_or(0, |it| it.table.borrow().count_dirty());
            }
            metrics.memory_bytes +=
                indexes.dictionary.upgrade().map_or(0, |it| it.borrow().count_bytes());
        }
        metrics
    }

    /// Whether the module needs keyspace notifications.
    pub fn has_indexes(&self) -> bool {
        !self.databases.borrow().is_empty()
    }

    /// Handles a keyspace notification. It opens no key. Returns whether an index reads `key`.
    pub fn notify_key(&self, database: u32, key: &[u8]) -> bool {
        self.databases.borrow().get(&database).is_some_and(|indexes| indexes.router.notify_key(key))
    }

    /// Drops the indexes of a database whose keys were replaced without notifications.
    pub fn reset_database(&self, database: u32) {
        let indexes = self.databases.borrow_mut().remove(&database);
        self.retired.extend(indexes.iter().flat_map(DatabaseIndexes::iter_indexes).cloned());
    }

    /// Stops using all stored scores, and rebuilds the rankings. Queries read the keys meanwhile.
    pub fn note_zone_rules_change(&self) {
        let mut stale_keys = Vec::new();
        for (&database, indexes) in self.databases.borrow().iter() {
            for (key, entry) in &indexes.entries {
                if !entry.scheme.options.boards.is_empty()
                    && entry.get_state() != IndexState::OutOfMemory
                {
                    entry.iter_indexes().for_each(|index| index.has_stale_scores.set(true));
                    stale_keys.push((database, key.clone()));
                }
            }
        }
        stale_keys.into_iter().for_each(|(database, key)| self.rebuild_index(database, &key));
    }
}
