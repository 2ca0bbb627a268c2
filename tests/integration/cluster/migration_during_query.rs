//! A slot migrates between two slices. The query must fail rather than return a partial result.

use super::nodes::{Cluster, connect_readonly, start_single_node_cluster};
use crate::fixture::*;
use crate::support::{Flavour, Server, wait_until};

#[test]
fn key_by_key_migration_fails_running_queries() {
    let cluster = Cluster::start();
    seed_large_dataset(&mut cluster.plan_migration("{t}").source.connect());
    let local = format!("{} LOCAL", LONG_QUERIES[3]);
    for query in LONG_QUERIES.into_iter().chain([&*local]) {
        let migration = cluster.plan_migration("{t}");
        let mut caller = migration.source.connect();
        let expected = caller.call_ok(query);
        migration.start_importing();
        // Valkey waits for replicas before it applies SETSLOT, and the query could finish
        // meanwhile.
        let (open, migrate) = (
            migration.format_migrating_command().into(),
            migration.build_migrate_command(&migration.keys()[..200]),
        );
        let actions = ["CLIENT KILL TYPE replica".into(), open, migrate];
        let replies = run_during_query(migration.source, &mut caller, query, actions);
        assert!(replies[1..].iter().all(|reply| reply.to_text() == "OK"));
        let reply = caller.receive();
        assert!(has_error_code(&reply, &["TRYAGAIN"]), "{query}: {reply}");
        cluster.wait_for_convergence();
        migration.finish();
        assert_eq!(migration.target.connect().call_ok(query), expected);
    }
    cluster.verify_keys();
}

/// Simulates an atomic migration: the node loses the slot and all its keys at once.
#[test]
fn slot_removal_fails_running_jobs() {
    let node = start_single_node_cluster();
    let mut admin = node.connect();
    admin.call_ok("CONFIG SET cluster-require-full-coverage no");
    let slot = admin.call_ok("CLUSTER KEYSLOT {t}");
    let local = [2, 3].map(|index| format!("{} LOCAL", LONG_QUERIES[index]));
    let calls = LONG_QUERIES.into_iter().chain([LONG_DEFINE, LONG_DELETE]);
    for call in calls.chain(local.iter().map(String::as_str)) {
        seed_large_dataset(&mut admin);
        let mut caller = node.connect();
        run_during_query(
            &node,
            &mut caller,
            call,
            [format!("CLUSTER DELSLOTS {slot}"), "FLUSHALL ASYNC".into()],
        );
        let reply = caller.receive();
        assert!(has_error_code(&reply, &["TRYAGAIN"]), "{call}: {reply}");
        admin.assert_reply("DBSIZE", 0);
        admin.call_ok(format!("CLUSTER ADDSLOTS {slot}"));
    }
}

fn announces_slot_trimming(server: &Server) -> bool {
    matches!(server.get_flavour(), Flavour::Redis) && server.get_version() >= (8, 4)
}

#[test]
fn replica_query_fails_when_its_primary_loses_the_slot() {
    let cluster = Cluster::start();
    let migration = cluster.plan_migration("{t}");
    let replica = &cluster.find_owner_and_next_shard("{t}").0.replica;
    seed_large_dataset(&mut migration.source.connect());
    let query = "SIGN.RETENTION {t}:large:%Y%m%d DAILY IN 100d ON 2150-04-10";
    let expected = migration.source.connect().call_ok(query);
    cluster.wait_for_convergence();
    // Other servers do not announce why keys are deleted, so a query could finish on the remaining
    // keys before the ownership update arrives. Disconnect such a replica, so that it keeps its
    // keys.
    if !announces_slot_trimming(replica) {
        replica.connect().call_ok("CONFIG SET masterauth wrong");
        migration.source.connect().call_ok("CLIENT KILL TYPE replica");
    }

    // A pipelined query starts as soon as the previous one ends, so one is running whenever the
    // migration completes. Each connection's backlog holds more work than fits in the test timeout.
    const BACKLOG_LENGTH: usize = 10_000;
    let mut callers = [(); 2].map(|()| connect_readonly(replica));
    for caller in &mut callers {
        (0..BACKLOG_LENGTH).for_each(|_| caller.send(query));
    }
    let mut observer = replica.connect();
    wait_until("both connections have a running query", || {
        get_info_number(&mut observer, "sign", "sign_running_queries") == 2
    });
    if !migration.try_migrate_atomically() {
        migration.start();
        migration.finish();
    }
    let errors = callers.map(|mut caller| {
        let mut replies = (0..BACKLOG_LENGTH).map(|_| caller.receive());
        replies.find(|reply| *reply != expected).expect("no query failed")
    });
    // With I/O threads, one connection can be between two queries, and is then redirected.
    assert!(errors.iter().all(|error| has_error_code(error, &["TRYAGAIN", "MOVED"])), "{errors:?}");
    assert!(errors.iter().any(|error| has_error_code(error, &["TRYAGAIN"])), "{errors:?}");
}

#[test]
fn replica_rejects_reads_of_a_trimmed_slot_before_the_ownership_update() {
    let cluster = Cluster::start();
    let migration = cluster.plan_migration("{t}");
    let replica = &cluster.find_owner_and_next_shard("{t}").0.replica;
    migration.source.connect().call_ok("SETBIT {t}:1:202603 0 1");
    cluster.wait_for_convergence();
    let (mut caller, check) =
        (connect_readonly(replica), "SIGN.CHECK {t}:1:%Y%m MONTHLY ON 2026-03-01");
    caller.assert_reply(check, 1);
    // Only Redis 8.4+ announces trimming. On other servers, the ownership update arrives first.
    if announces_slot_trimming(replica) {
        // The new owner announces the slot in a PONG (packet type 1).
        caller.call_ok("DEBUG DROP-CLUSTER-PACKET-FILTER 1");
        migration.try_start_atomic_migration();
        wait_until("the key is gone", || caller.call_ok("DBSIZE").as_int() == 0);
    } else {
        migration.start();
        migration.finish();
    }
    let reply = caller.call(check);
    assert!(has_error_code(&reply, &["TRYAGAIN", "MOVED"]), "{reply}");
}
