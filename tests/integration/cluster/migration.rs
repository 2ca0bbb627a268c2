//! Slot migration, key by key or atomic.

use std::collections::BTreeSet;
use std::time::Duration;

use super::nodes::{Cluster, find_slot_owner, get_node_id, retry_until};
use crate::support::{Command, Flavour, Reply, Server};

impl Cluster {
    /// Plans a migration of the slot of `key` to the next shard.
    pub fn plan_migration(&self, key: &str) -> SlotMigration<'_> {
        let (source, target) = self.find_owner_and_next_shard(key);
        SlotMigration {
            cluster: self,
            slot: self.get_key_slot(key),
            source: &source.primary,
            target: &target.primary,
        }
    }
}

pub struct SlotMigration<'a> {
    cluster: &'a Cluster,
    slot: i64,
    pub source: &'a Server,
    pub target: &'a Server,
}

impl SlotMigration<'_> {
    fn format_setslot(&self, state: &str, node: &Server) -> String {
        format!("CLUSTER SETSLOT {} {state} {}", self.slot, get_node_id(node))
    }

    pub fn start_importing(&self) {
        let mut target = self.target.connect();
        target.call_ok(self.format_setslot("IMPORTING", self.source));
    }

    /// Returns the command that marks the slot as migrating on the source.
    pub fn format_migrating_command(&self) -> String {
        self.format_setslot("MIGRATING", self.target)
    }

    pub fn start(&self) {
        self.start_importing();
        self.source.connect().call_ok(self.format_migrating_command());
    }

    /// The keys that are still on the source, in order.
    pub fn keys(&self) -> Vec<String> {
        let list = format!("CLUSTER GETKEYSINSLOT {} 1000000", self.slot);
        let keys = self.source.connect().call_ok(list);
        let keys: BTreeSet<_> = keys.as_array().iter().map(Reply::to_text).collect();
        keys.into_iter().collect()
    }

    /// The command that moves these keys.
    pub fn build_migrate_command(&self, keys: &[String]) -> Command {
        let target = Command::from(format!("MIGRATE 127.0.0.1 {}", self.target.port));
        target.arg("").args("0 60000 KEYS").args(keys.to_vec())
    }

    /// Migrates the remaining keys, and assigns the slot to the target.
    pub fn finish(&self) {
        let keys = self.keys();
        if !keys.is_empty() {
            self.source.connect().call_ok(self.build_migrate_command(&keys));
        }
        for node in [self.target, self.source] {
            node.connect().call_ok(self.format_setslot("NODE", self.target));
        }
        self.wait_for_new_owner();
    }

    /// Migrates the slot atomically. Returns false if the server does not support that.
    pub fn try_migrate_atomically(&self) -> bool {
        let has_started = self.try_start_atomic_migration();
        if has_started {
            self.wait_for_new_owner();
        }
        has_started
    }

    pub fn try_start_atomic_migration(&self) -> bool {
        let slot = self.slot;
        let (node, min_version, command) = match self.source.get_flavour() {
            Flavour::Redis => (self.target, (8, 4), format!("MIGRATION IMPORT {slot} {slot}")),
            Flavour::Valkey => {
                let target = get_node_id(self.target);
                let command = format!("MIGRATESLOTS SLOTSRANGE {slot} {slot} NODE {target}");
                (self.source, (9, 0), command)
            }
        };
        let command = format!("CLUSTER {command}");
        if node.get_version() < min_version {
            node.connect().assert_error(command, "ERR unknown subcommand");
            return false;
        }
        node.connect().call_ok(command);
        true
    }

    fn wait_for_new_owner(&self) {
        let knows_new_owner = |node| find_slot_owner(node, self.slot) == self.target.port;
        let count = format!("CLUSTER COUNTKEYSINSLOT {}", self.slot);
        let (meet_nodes, mut source) = (|| self.cluster.meet_all_nodes(), self.source.connect());
        retry_until("all nodes know the new owner", Duration::from_secs(1), meet_nodes, || {
            self.cluster.nodes().all(knows_new_owner) && source.call_ok(&count).as_int() == 0
        });
    }
}
