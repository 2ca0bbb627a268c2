//! Slot migrations and failovers during check-ins and queries.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use super::migration::SlotMigration;
use super::nodes::{Cluster, start_single_node_cluster_with};
use crate::fixture::{LONG_QUERIES, has_error_code, seed_large_dataset};
use crate::support::{Client, Flavour, Reply};
use crate::traffic::{CheckInStream, StopOnDrop, Traffic};

/// Runs `inject_fault` under traffic, and then checks the data, also after a restart of every node.
fn run_fault_test(name: &str, inject_fault: impl FnOnce(&mut Cluster, &Traffic) -> usize) {
    let (mut cluster, traffic) = (Cluster::start(), Traffic::new());
    let mut router = cluster.connect();
    for stream in &traffic.streams {
        router.call(stream.format_setup_command());
    }
    let connections = [(); 5].map(|()| {
        let mut router = cluster.connect();
        move |command| router.try_call(command)
    });
    let mut fault_count = 0;
    traffic.run_while(connections, || {
        traffic.wait_for_all(100);
        fault_count = inject_fault(&mut cluster, &traffic);
        traffic.wait_for_all(100);
    });
    traffic.verify(|command| router.call(command));
    cluster.verify_keys();
    cluster.restart();
    let mut router = cluster.connect();
    traffic.verify(|command| router.call(command));
    let acknowledged = traffic.count_acknowledged();
    println!("{fault_count} {name}: {acknowledged} check-ins acknowledged, none lost");
}

/// Lets `stream` attempt check-ins between batches. Keys migrate in sorted order, so a user's keys
/// are split between the nodes.
fn migrate_in_batches(migration: &SlotMigration, traffic: &Traffic, stream: &CheckInStream) {
    migration.start();
    let (keys, mut source) = (migration.keys(), migration.source.connect());
    for batch in keys.chunks(keys.len().div_ceil(12)) {
        source.call_ok(migration.build_migrate_command(batch));
        traffic.wait_for(&stream.attempt_count, 2);
    }
    migration.finish();
}

#[test]
fn check_ins_survive_key_by_key_migration() {
    run_fault_test("slot moves, key by key", |cluster, traffic| {
        for stream in traffic.streams.iter().cycle().take(8) {
            migrate_in_batches(&cluster.plan_migration(&stream.tag()), traffic, stream);
            traffic.wait_for(&stream.acknowledged_count, 40);
        }
        8
    });
}

#[test]
fn check_ins_and_queries_survive_atomic_migration() {
    run_fault_test("slot moves in one step", |cluster, traffic| {
        let tags = traffic.streams.iter().map(CheckInStream::tag);
        let tags: Vec<_> = tags.chain(["{t}".into(), "{t}".into()]).collect();
        run_with_background_queries(cluster, |cluster| {
            for tag in &tags {
                let migration = cluster.plan_migration(tag);
                // Older servers have no atomic migration; the closest equivalent is one MIGRATE of
                // all keys.
                if !migration.try_migrate_atomically() {
                    migration.start();
                    migration.finish();
                }
                traffic.wait_for_all(40);
            }
        });
        tags.len()
    });
}

#[test]
fn check_ins_and_queries_survive_failover() {
    run_fault_test("failovers", |cluster, traffic| {
        run_with_background_queries(cluster, |cluster| {
            for shard in 0..3 {
                cluster.fail_over(shard);
                traffic.wait_for_all(40);
            }
        });
        3
    });
}

/// Newer servers extract a command's keys on the I/O threads.
#[test]
fn check_ins_work_with_io_threads() {
    let (node, traffic) = (start_single_node_cluster_with("io-threads 3"), Traffic::new());
    let mut client = node.connect();
    if node.get_flavour() == Flavour::Valkey && node.get_version() >= (9, 1) {
        client.call_ok("CONFIG SET io-threads-always-active yes");
    }
    client.pipeline(traffic.streams.iter().map(CheckInStream::format_setup_command));
    let connections = [(); 5].map(|()| {
        let mut client = node.connect();
        move |command| Some(client.call(command))
    });
    traffic.run_while(connections, || traffic.wait_for_all(500));
    traffic.verify(|command| client.call_ok(command));
}

/// Runs `inject_fault` while long queries go to every node that is a primary at the start.
fn run_with_background_queries(cluster: &mut Cluster, inject_fault: impl FnOnce(&mut Cluster)) {
    let mut owner = cluster.plan_migration("{t}").source.connect();
    seed_large_dataset(&mut owner);
    let expected = owner.pipeline(LONG_QUERIES);
    let ports: Vec<_> = cluster.shards.iter().map(|s| s.primary.port).collect();
    let should_stop = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let queries = LONG_QUERIES.iter().zip(&expected).cycle();
            for (query, expected) in queries.take_while(|_| !should_stop.load(SeqCst)) {
                for &port in &ports {
                    // A demoted primary closes its blocked connections.
                    if let Ok(reply) = Client::connect(port).try_call(*query) {
                        assert!(is_correct_or_retryable(&reply, expected), "{query}: {reply}");
                    }
                }
            }
        });
        let _stop = StopOnDrop(&should_stop);
        inject_fault(cluster);
    });
}

fn is_correct_or_retryable(reply: &Reply, expected: &Reply) -> bool {
    // During a failover, a node may briefly see the slot as unassigned.
    let retryable_codes = ["MOVED", "ASK", "TRYAGAIN", "UNBLOCKED", "LOADING", "CLUSTERDOWN"];
    reply == expected || has_error_code(reply, &retryable_codes)
}
