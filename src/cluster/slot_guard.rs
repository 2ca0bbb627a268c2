//! Keeps a command's keys in one slot, and checks that this node owns it. Otherwise the server
//! would silently miss a key of another slot, and store a write to it under the wrong slot.

use std::cell::{Cell, OnceCell};

use sign_engine::error::{ErrorReason, Result};
use sign_engine::host::KeyName;
use sign_engine::keys::{get_hashed_part, get_slot};

use super::slot_map::{SlotMap, SlotOwnership};

use crate::api::{Context, ModuleString, ReadCommand};
use crate::state::{get_state, is_cluster};

/// Valid for one command or one slice. Outside a cluster it allows every key.
pub struct SlotGuard<'a> {
    context: Context<'a>,
    /// The hash tag that keys must have. For a key without braces, it is the whole name.
    selected_tag: Option<KeyName>,
    ownership: Cell<Option<SlotOwnership>>,
    has_probed: Cell<bool>,
    map: OnceCell<SlotMap>,
}

impl<'a> SlotGuard<'a> {
    pub fn new(context: Context<'a>) -> Self {
        let (ownership, has_probed, map) = Default::default();
        Self { context, selected_tag: None, ownership, has_probed, map }
    }

    pub fn pin_hash_tag(&mut self, key: &[u8]) {
        if is_cluster() {
            self.select_hash_tag(get_hashed_part(key));
        }
    }

    pub(super) fn select_hash_tag(&mut self, hash_tag: &[u8]) {
        if self.selected_tag.as_deref() != Some(hash_tag) {
            self.selected_tag = Some(KeyName::from(hash_tag));
            self.ownership.set(None);
        }
    }

    pub(super) fn hash_tag(&self) -> Option<&KeyName> {
        self.selected_tag.as_ref()
    }

    /// Selects the slot of `key`, and returns whether this node owns it. A migrating slot is an
    /// error.
    pub fn try_select_slot(&mut self, key: &[u8]) -> Result<bool> {
        self.pin_hash_tag(key);
        match self.get_ownership()? {
            SlotOwnership::Migrating => Err(ErrorReason::SlotMoving.with_value("key", key)),
            ownership => Ok(ownership == SlotOwnership::Owned),
        }
    }

    /// Rejects a key with another hash tag, even if its slot is the same: the pattern's key for
    /// another date would be in another slot.
    #[inline(always)]
    pub fn check_hash_tag(&self, key: &[u8]) -> Result<()> {
        if !is_cluster() || self.selected_tag.as_deref() == Some(get_hashed_part(key)) {
            return Ok(());
        }
        Err(ErrorReason::Untagged.with_value("key", key))
    }

    /// Like [`Self::check_hash_tag`], but accepts any key in the selected slot, as the server does
    /// for arguments.
    pub fn check_slot(&self, key: &[u8]) -> Result<()> {
        self.check_hash_tag(key).or_else(|error| {
            let slot = self.selected_tag.as_deref().map(get_slot);
            if slot == Some(get_slot(key)) { Ok(()) } else { Err(error) }
        })
    }

    /// Call this when `key` is missing. Fails unless this node has all keys of the slot, as the key
    /// could be on another node.
    #[inline(always)]
    pub fn require_owned_slot(&self, key: &[u8]) -> Result<()> {
        if !is_cluster() || self.get_ownership()? == SlotOwnership::Owned {
            return Ok(());
        }
        Err(ErrorReason::SlotMoving.with_value("key", key))
    }

    pub(super) fn get_ownership(&self) -> Result<SlotOwnership> {
        let Some(hash_tag) = &self.selected_tag else {
            return Ok(SlotOwnership::Owned);
        };
        if let Some(ownership) = self.ownership.get() {
            return Ok(ownership);
        }
        // A probe is 100 times cheaper than the slot map, but the map answers for all slots. So
        // only the first slot is probed.
        let ownership = if !self.has_probed.replace(true)
            && self.probe_ownership(hash_tag)?
            && !get_state().trims.has_recent_trim()
        {
            SlotOwnership::Owned
        } else {
            self.get_map()?.get_ownership(get_slot(hash_tag))
        };
        self.ownership.set(Some(ownership));
        Ok(ownership)
    }

    /// Returns true if the server accepts `EXISTS` on two missing keys of the slot, which it does
    /// only if it has all of the slot's keys. A replica also requires a `READONLY` client, so false
    /// is inconclusive.
    fn probe_ownership(&self, hash_tag: &[u8]) -> Result<bool> {
        // A name that is empty or contains a closing brace cannot be used as a hash tag.
        if hash_tag.is_empty() || hash_tag.contains(&b'}') {
            return Ok(false);
        }
        let build_missing_key =
            |suffix| ModuleString::new(&[b"{", hash_tag, b"}sign:probe:", suffix].concat());
        match self
            .context
            .try_call(ReadCommand::Exists, &[build_missing_key(b"1"), build_missing_key(b"2")])
        {
            Some(libc::ENETDOWN) => Err(ErrorReason::ClusterDown.into_error()),
            error => Ok(error.is_none()),
        }
    }

    /// Fails while the cluster is down.
    pub(super) fn require_cluster_up(&self) -> Result<()> {
        self.probe_ownership(self.selected_tag.as_deref().unwrap_or(b"sign")).map(drop)
    }

    pub(super) fn get_map(&self) -> Result<&SlotMap> {
        if let Some(map) = self.map.get() {
            return Ok(map);
        }
        let mut map = SlotMap::fetch(self.context)?;
        map.add_migrating_slots(get_state().trims.list_trimmed_slots(&map));
        Ok(self.map.get_or_init(|| map))
    }
}
