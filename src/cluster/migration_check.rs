//! Detects a slot migration between the slices of a job, which would otherwise treat the migrated
//! keys as missing.

use sign_engine::error::{ErrorReason, Result};
use sign_engine::host::KeyName;

use super::SlotGuard;
use super::slot_map::{SlotMap, SlotOwnership};
use crate::state::is_cluster;

/// The slots that a job's result depends on.
#[derive(Default)]
pub struct MigrationCheck {
    /// The hash tag whose slot must stay on this node.
    required_tag: Option<KeyName>,
    /// The hash tag that was selected when the last slice ended.
    last_tag: Option<KeyName>,
    /// For a job that scans the keyspace, the node's slots when it started.
    initial_map: Option<SlotMap>,
    is_node_wide: bool,
}

impl MigrationCheck {
    /// `routing_key` is the argument by which the server routed the command, if any.
    pub fn new(
        slots: &mut SlotGuard,
        routing_key: Option<&[u8]>,
        scans_keyspace: bool,
    ) -> Result<Self> {
        if !is_cluster() {
            return Ok(Self::default());
        }
        let last_tag = slots.hash_tag().cloned();
        let required_tag = match routing_key {
            Some(key) => {
                slots.pin_hash_tag(key);
                slots.hash_tag().cloned()
            }
            None if scans_keyspace || slots.get_ownership()? == SlotOwnership::NotOwned => None,
            None => last_tag.clone(),
        };
        let initial_map = scans_keyspace.then(|| slots.get_map().cloned()).transpose()?;
        Ok(Self { is_node_wide: required_tag.is_none(), required_tag, last_tag, initial_map })
    }

    pub fn resume(&self, slots: &mut SlotGuard) -> Result<()> {
        if let Some(required_tag) = &self.required_tag {
            slots.select_hash_tag(required_tag);
            if slots.get_ownership()? != SlotOwnership::Owned {
                return Err(ErrorReason::SlotMoving.with_value("hash tag", required_tag));
            }
        }
        if let Some(last_tag) = &self.last_tag {
            slots.select_hash_tag(last_tag);
        }
        Ok(())
    }

    pub fn pause(&mut self, slots: &SlotGuard) {
        self.last_tag = slots.hash_tag().cloned();
        self.is_node_wide |= self.last_tag != self.required_tag;
    }

    /// Fails a result over all of the node's users if a slot has migrated since the job started.
    pub fn finish(&mut self, slots: &SlotGuard) -> Result<()> {
        self.pause(slots);
        let Some(earlier) = self.initial_map.as_ref().filter(|_| self.is_node_wide) else {
            return Ok(());
        };
        slots.require_cluster_up()?;
        if slots.get_map()?.is_stable_since(earlier) {
            Ok(())
        } else {
            Err(ErrorReason::SlotMoving.with_argument("LOCAL"))
        }
    }
}
