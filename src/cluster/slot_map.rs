//! This node's slots, parsed from `CLUSTER NODES`. A replica or a timer has no other source.

use std::ops::RangeInclusive;

use sign_engine::error::{ErrorReason, Result};

use crate::api::{Context, ModuleString, ReadCommand};

/// Whether a node has all, some or none of a slot's keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SlotOwnership {
    Owned,
    /// The slot is being migrated key by key, from or to this node.
    Migrating,
    NotOwned,
}

/// The slots of a node. A replica has those of its primary.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlotMap {
    /// The config epoch. It increases when the node gains a slot, which reveals a slot that was
    /// lost and regained.
    epoch: u64,
    /// In ascending order.
    owned_ranges: Vec<RangeInclusive<u16>>,
    migrating_slots: Vec<u16>,
    importing_slots: Vec<u16>,
}

impl SlotMap {
    pub fn fetch(context: Context) -> Result<Self> {
        let reply = context.read(ReadCommand::Cluster, &[ModuleString::new(b"NODES")])?;
        Self::parse(&String::from_utf8_lossy(reply.root().as_bytes()))
            .ok_or_else(|| ErrorReason::Internal.into_error())
    }

    /// The fields of a line are id, address, flags, primary, ping, pong, epoch and link state,
    /// followed by slot ranges and migration markers.
    fn parse(nodes: &str) -> Option<Self> {
        let get_field = |line, index| str::split(line, ' ').nth(index);
        let is_myself = |flags: &str| flags.split(',').any(|flag| flag == "myself");
        let own_line = nodes.lines().find(|line| get_field(line, 2).is_some_and(is_myself))?;
        let primary_line = nodes
            .lines()
            .find(|line| get_field(line, 0) == get_field(own_line, 3))
            .unwrap_or(own_line);

        let mut map = Self { epoch: get_field(primary_line, 6)?.parse().ok()?, ..Self::default() };
        for range in primary_line.split_whitespace().skip(8).filter(|arg| !arg.starts_with('[')) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            map.owned_ranges.push(first.parse().ok()?..=last.parse().ok()?);
        }
        for marker in own_line.split_whitespace().skip(8).filter_map(|arg| arg.strip_prefix('[')) {
            let (slot, direction) = marker.split_once('-')?;
            let slots = if direction.starts_with('>') {
                &mut map.migrating_slots
            } else {
                &mut map.importing_slots
            };
            slots.push(slot.parse().ok()?);
        }
        Some(map)
    }

    pub fn add_migrating_slots(&mut self, slots: Vec<u16>) {
        self.migrating_slots.extend(slots);
    }

    pub fn get_ownership(&self, slot: u16) -> SlotOwnership {
        let index = self.owned_ranges.partition_point(|range| *range.end() < slot);
        if self.migrating_slots.contains(&slot) || self.importing_slots.contains(&slot) {
            SlotOwnership::Migrating
        } else if self.owned_ranges.get(index).is_some_and(|range| range.contains(&slot)) {
            SlotOwnership::Owned
        } else {
            SlotOwnership::NotOwned
        }
    }

    /// Whether the node has owned the same slots since `earlier`, and none was migrating away at
    /// either time.
    pub fn is_stable_since(&self, earlier: &Self) -> bool {
        (self.epoch, &self.owned_ranges) == (earlier.epoch, &earlier.owned_ranges)
            && self.migrating_slots.is_empty()
            && earlier.migrating_slots.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replica_has_slots_of_primary_and_own_migration_markers() {
        let map = SlotMap::parse(
            "a 127.0.0.1:1@2 master - 0 0 7 connected 0-9 12 20-30\n\
             b 127.0.0.1:3@4,myself master - 0 0 8 connected 10-11 13-19\n\
             c 127.0.0.1:5@6 myself,slave a 0 0 7 connected [5->-b] [13-<-b]\n",
        );
        let ownerships =
            [0, 5, 9, 10, 12, 13, 30, 31].map(|slot| map.as_ref().unwrap().get_ownership(slot));
        use SlotOwnership::*;
        assert_eq!(
            ownerships,
            [Owned, Migrating, Owned, NotOwned, Owned, Migrating, Owned, NotOwned]
        );
    }
}
