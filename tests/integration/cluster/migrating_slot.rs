//! A partially migrated slot. A call may fail with a retryable error, but must not return a wrong
//! result.

use super::migration::SlotMigration;
use super::nodes::{Cluster, connect_readonly};
use crate::fixture::*;
use crate::support::{Client, Flavour, Reply, ServerBuilder};

/// Sends `call` as a cluster client would, starting at the source.
fn call_following_ask(route: Route, nodes: &mut [Client; 2], call: &str) -> Reply {
    let [source, target] = nodes;
    let reply = route.call(source, call);
    if !has_error_code(&reply, &["ASK"]) {
        return reply;
    }
    target.call_ok("ASKING");
    route.call(target, call)
}

fn is_retryable(reply: &Reply) -> bool {
    // In a script, the server words the same error differently.
    let in_script = |line: &str| line.contains("non local key") || line.contains("rehashing");
    // `NOBOARD` comes from a target that has not built the index yet.
    has_error_code(reply, &["TRYAGAIN", "NOBOARD"]) || reply.as_error().is_some_and(in_script)
}

/// Moves one key at a time, and runs `check` before the first and after each.
fn migrate_key_by_key(
    migration: &SlotMigration,
    newest_first: bool,
    mut check: impl FnMut(&mut [Client; 2]),
) {
    let mut nodes = [migration.source.connect(), migration.target.connect()];
    let mut keys = migration.keys();
    if newest_first {
        keys.reverse();
    }
    migration.start();
    check(&mut nodes);
    for key in keys.chunks(1) {
        nodes[0].call_ok(migration.build_migrate_command(key));
        check(&mut nodes);
    }
    migration.finish();
}

#[test]
fn calls_are_correct_or_retryable_at_every_migration_step() {
    let cluster = Cluster::start();
    let (_standalone, mut standalone) = start_seeded_server(ServerBuilder::default());
    seed_small_dataset(&mut cluster.plan_migration("{t}").source.connect());
    let (mut success_count, mut retry_count) = (0, 0);
    for round in 0..3 {
        migrate_key_by_key(&cluster.plan_migration("{t}"), round == 1, |nodes| {
            for call in KEYED_READS.into_iter().chain(WRITES) {
                for route in Route::CLUSTER_ROUTES {
                    let reply = call_following_ask(route, nodes, call);
                    if is_retryable(&reply) {
                        retry_count += 1;
                    } else {
                        assert_eq!(reply, route.call(&mut standalone, call), "{route:?}: {call}");
                        success_count += 1;
                    }
                }
            }
            // A query over all users is complete or fails with a retryable error.
            for scan in SCANS {
                let reply = call_following_ask(Route::Plain, nodes, scan);
                assert!(
                    is_retryable(&reply) || reply == standalone.call_ok(scan),
                    "{scan}: {reply}"
                );
                nodes[0].assert_error(format!("{scan} LOCAL"), "TRYAGAIN");
            }
        });
        let mut owner = cluster.plan_migration("{t}").source.connect();
        assert_eq!(run_reads(&mut owner), run_reads(&mut standalone));
        assert_eq!(owner.call_ok("DBSIZE"), standalone.call_ok("DBSIZE"));
        // Reseed, so that the second round applies the writes again and the third retries them.
        if round == 0 {
            owner.call_ok("FLUSHALL");
            standalone.call_ok("FLUSHALL");
            seed_small_dataset(&mut owner);
            seed_small_dataset(&mut standalone);
        }
    }
    assert!(success_count > 0 && retry_count > 0);
    println!("migrating slot: {success_count} correct replies, {retry_count} retryable errors");

    verify_replica_of_migrating_slot(&cluster);
    cluster.verify_keys();
}

/// Redis does not tell replicas that a slot is migrating, so both the module and `GETBIT` see a
/// migrated key as missing. Valkey does tell them.
fn verify_replica_of_migrating_slot(cluster: &Cluster) {
    let migration = cluster.plan_migration("{t}");
    seed_small_dataset(&mut migration.source.connect());
    migration.source.connect().call_ok("SIGN.DEFINE {t}:scheme-7 {t}:%u:%Y%m MONTHLY TZ UTC");
    let mut replica = connect_readonly(&cluster.find_owner_and_next_shard("{t}").0.replica);
    cluster.wait_for_convergence();
    replica.assert_reply(KEYED_READS[0], 57);
    migration.start();
    migration.source.connect().call_ok(migration.build_migrate_command(&["{t}:7:215001".into()]));
    cluster.wait_for_convergence();
    let replies = [KEYED_READS[0], "GETBIT {t}:7:215001 30"].map(|read| replica.call(read));
    match migration.source.get_flavour() {
        Flavour::Redis => assert_eq!(replies, [26, 0].map(Reply::Int)),
        Flavour::Valkey => {
            assert!(replies.iter().all(|reply| has_error_code(reply, &["ASK"])), "{replies:?}");
            for scan in SCANS {
                replica.assert_error(scan, "ASK");
                replica.assert_error(format!("{scan} LOCAL"), "TRYAGAIN");
            }
            // This key is still here, so the server lets the call through.
            replica.assert_error("SIGN.STREAK {t}:scheme-7 USER 7 ON 2150-02-26", "TRYAGAIN");
        }
    }
    migration.finish();
}
