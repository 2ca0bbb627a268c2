//! Starts a cluster, and performs failovers and restarts on it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::fixture::wait_for_replica;
use crate::support::{Client, Command, Reply, Server, ServerBuilder, wait_until};

const SLOT_COUNT: usize = 16384;

pub struct Shard {
    pub primary: Server,
    pub replica: Server,
}

pub struct Cluster {
    pub shards: Vec<Shard>,
}

/// Disables automatic failover, so that a slow machine cannot change roles.
fn create_node_builder() -> ServerBuilder {
    ServerBuilder::default()
        .config("cluster-enabled yes")
        .config("cluster-node-timeout 60000")
        .config("cluster-replica-no-failover yes")
        .config("cluster-allow-replica-migration no")
}

pub fn get_node_id(node: &Server) -> String {
    node.connect().call_ok("CLUSTER MYID").to_text()
}

fn get_bus_port(node: &Server) -> String {
    let config = node.connect().call_ok("CONFIG GET cluster-port");
    config.get_field("cluster-port").to_text()
}

fn is_up(node: &Server) -> bool {
    let info = node.connect().call_ok("CLUSTER INFO").to_text();
    info.contains("cluster_state:ok")
}

/// A cluster of one node, which has every slot.
pub fn start_single_node_cluster() -> Server {
    start_single_node_cluster_with("")
}

pub fn start_single_node_cluster_with(config: &str) -> Server {
    let node = create_node_builder().config(config).start();
    node.connect().call_ok("CLUSTER ADDSLOTSRANGE 0 16383");
    wait_until("the node is up", || is_up(&node));
    node
}

/// Waits until `condition` is true, and repeats `retry_action` every `interval`, because the
/// cluster may drop a request.
pub fn retry_until(
    description: &str,
    interval: Duration,
    mut retry_action: impl FnMut(),
    mut condition: impl FnMut() -> bool,
) {
    let mut next = Instant::now();
    wait_until(description, || {
        let is_done = condition();
        if !is_done && Instant::now() >= next {
            retry_action();
            next = Instant::now() + interval;
        }
        is_done
    });
}

impl Cluster {
    /// Three primaries, each with a replica.
    pub fn start() -> Self {
        let shard = |index: usize| {
            let (primary, replica) = (create_node_builder().start(), create_node_builder().start());
            let (first, last) = (index * SLOT_COUNT / 3, (index + 1) * SLOT_COUNT / 3 - 1);
            primary.connect().pipeline([
                format!("CLUSTER ADDSLOTSRANGE {first} {last}"),
                format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1),
            ]);
            Shard { primary, replica }
        };
        let cluster = Self { shards: (0..3).map(shard).collect() };
        cluster.meet_all_nodes();
        for Shard { primary, replica } in &cluster.shards {
            let (mut replica, replicate) =
                (replica.connect(), ["CLUSTER", "REPLICATE", &get_node_id(primary)]);
            wait_until("the replica knows its primary", || {
                replica.call(replicate).as_error().is_none()
            });
        }
        cluster.wait_for_convergence();
        cluster
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Server> {
        let shards = self.shards.iter();
        shards.flat_map(|shard| [&shard.primary, &shard.replica])
    }

    /// Sends `CLUSTER MEET` between all nodes. It propagates roles and slots faster than gossip.
    pub fn meet_all_nodes(&self) {
        let meet =
            |node: &Server| format!("CLUSTER MEET 127.0.0.1 {} {}", node.port, get_bus_port(node));
        let meet_commands: Vec<_> = self.nodes().map(|node| (node.port, meet(node))).collect();
        for node in self.nodes() {
            let others = meet_commands.iter().filter(|(port, _)| *port != node.port);
            node.connect().pipeline(others.map(|(_, meet)| meet));
        }
    }

    /// Waits until every node is up and knows every replica, and the replicas have caught up.
    pub fn wait_for_convergence(&self) {
        let format_replica_role =
            |shard: &Shard| format!("slave,nofailover {}", get_node_id(&shard.primary));
        let roles: Vec<_> = self.shards.iter().map(format_replica_role).collect();
        let agrees = |node: &Server| {
            let node_table = node.connect().call_ok("CLUSTER NODES").to_text();
            is_up(node) && roles.iter().all(|role| node_table.contains(role))
        };
        let (meet_nodes, all_agree) = (|| self.meet_all_nodes(), || self.nodes().all(agrees));
        retry_until("the nodes agree", Duration::from_secs(1), meet_nodes, all_agree);
        self.wait_for_links();
        for shard in &self.shards {
            wait_for_replica(&shard.primary, &shard.replica);
        }
    }

    /// A `MEET` handshake replaces the link between two nodes, and messages are lost until it is
    /// reconnected. If a failover vote is lost, the next election is four node timeouts later.
    fn wait_for_links(&self) {
        for node in self.nodes() {
            let get_node_table = || node.connect().call_ok("CLUSTER NODES").to_text();
            wait_until("the handshakes are complete", || !get_node_table().contains("handshake"));
        }
        let expected_link_count = 2 * (self.nodes().count() - 1);
        for node in self.nodes() {
            let links = || node.connect().call_ok("CLUSTER LINKS").as_array().len();
            wait_until("the node is linked to all others", || links() == expected_link_count);
        }
    }

    pub fn get_key_slot(&self, key: &str) -> i64 {
        let mut client = self.shards[0].primary.connect();
        client.call_ok(["CLUSTER", "KEYSLOT", key]).as_int()
    }

    /// Returns the shard that owns `key`, and the next shard.
    pub fn find_owner_and_next_shard(&self, key: &str) -> (&Shard, &Shard) {
        let port = find_slot_owner(&self.shards[0].primary, self.get_key_slot(key));
        let index = self.shards.iter().position(|s| s.primary.port == port);
        let index = index.expect("a primary has the slot");
        (&self.shards[index], &self.shards[(index + 1) % 3])
    }

    pub fn fail_over(&mut self, index: usize) {
        self.wait_for_convergence();
        let shard = &mut self.shards[index];
        let (mut failover_client, mut observer) =
            (shard.replica.connect(), shard.replica.connect());
        let request_failover = || drop(failover_client.call("CLUSTER FAILOVER"));
        // The server gives up on a failover after five seconds.
        retry_until("the replica is promoted", Duration::from_secs(6), request_failover, || {
            observer.get_info_field("replication", "role") == "master"
        });
        std::mem::swap(&mut shard.primary, &mut shard.replica);
        self.wait_for_convergence();
    }

    /// Checks that each key is on one shard, under its own slot, and on that shard's replica.
    pub fn verify_keys(&self) {
        let mut seen = BTreeSet::new();
        for Shard { primary, replica } in &self.shards {
            let (mut client, mut replica) = (primary.connect(), replica.connect());
            let keys = client.call_ok("KEYS *").as_array().to_vec();
            let build_request =
                |command| keys.iter().map(move |key| Command::from(command).arg(key.as_bytes()));
            // A key on the wrong node would be MOVED, and one under the wrong slot missing.
            let found = client.pipeline(build_request("EXISTS"));
            assert!(found.iter().all(|exists| exists.as_int() == 1));
            for key in keys {
                assert!(seen.insert(key.clone()), "{key} exists twice");
            }
            wait_until("the replica has the same data", || {
                replica.get_digest() == client.get_digest()
            });
        }
    }

    /// Saves, stops and starts every node, and checks that each has its data again.
    pub fn restart(&mut self) {
        let shards = self.shards.iter_mut();
        for node in shards.flat_map(|shard| [&mut shard.replica, &mut shard.primary]) {
            let builder =
                create_node_builder().config(&format!("cluster-port {}", get_bus_port(node)));
            let mut client = node.connect();
            wait_until("the node has saved", || client.call("SAVE").as_error().is_none());
            let digest = client.get_digest();
            node.restart(&builder);
            wait_until("the node has loaded its data", || {
                node.connect().call("DEBUG DIGEST").to_string().contains(&digest)
            });
        }
        self.wait_for_convergence();
    }
}

/// Returns the port of the primary that owns `slot` according to `node`, or 0 if it is unassigned.
pub fn find_slot_owner(node: &Server, slot: i64) -> u16 {
    let ranges = node.connect().call_ok("CLUSTER SLOTS");
    let mut ranges = ranges.as_array().iter().map(Reply::as_array);
    let range = ranges.find(|range| (range[0].as_int()..=range[1].as_int()).contains(&slot));
    range.map_or(0, |range| range[2].as_array()[1].as_int() as u16)
}

pub fn connect_readonly(replica: &Server) -> Client {
    let mut client = replica.connect();
    client.call_ok("READONLY");
    client
}
