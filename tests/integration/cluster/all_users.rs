//! Queries over all users: routed by a fixed hash tag, or sent to each node with `LOCAL`.

use std::collections::BTreeSet;

use super::nodes::{Cluster, connect_readonly, start_single_node_cluster};
use crate::fixture::*;
use crate::index::fixture::wait_for_indexes;
use crate::support::{Client, Command, Server, ServerBuilder};

#[test]
fn a_fixed_tag_is_routed_and_any_other_query_needs_local() {
    let cluster = Cluster::start();
    let (_standalone, mut standalone) = start_seeded_server(ServerBuilder::default());
    let (owner, other) = cluster.find_owner_and_next_shard("{t}");
    seed_small_dataset(&mut owner.primary.connect());
    let mut router = cluster.connect();
    for id in 0..30 {
        router.call(format!("SIGN.IN s:{{{id}}}:%Y%m MONTHLY ON 2150-03-01"));
    }
    cluster.wait_for_convergence();

    for (scan, empty_reply) in SCANS.into_iter().zip(["[]", "[]", "[\"0\", []]", "[\"0\", []]"]) {
        let (local, expected) = (format!("{scan} LOCAL"), standalone.call_ok(scan));
        assert_eq!(standalone.call_ok(&local), expected);
        for node in [&owner.primary, &owner.replica] {
            assert_eq!(node.connect().call_ok(&local), expected, "{local}");
        }
        for node in [&other.primary, &other.replica] {
            node.connect().assert_error(scan, "MOVED");
            node.connect().assert_reply(&local, empty_reply);
        }
    }

    // Users with a tag each are spread over the shards, and each shard ranks its own.
    let top = "SIGN.TOP s:{%u}:%Y%m MONTHLY ON 2150-03-01 COUNT 100";
    for call in [top, "SIGN.SCAN 0 s:{%u}:%Y%m MONTHLY ON 2150-03-01"] {
        let error = owner.primary.connect().assert_error(call, "ERR");
        assert!(error.contains("LOCAL"), "{error}");
    }
    let get_local_ranking = |node: &Server| node.connect().call_ok(format!("{top} LOCAL"));
    let shard_results = cluster.shards.iter().map(|shard| {
        assert_eq!(get_local_ranking(&shard.replica), get_local_ranking(&shard.primary));
        get_local_ranking(&shard.primary).as_array().len()
    });
    let shard_results: Vec<_> = shard_results.collect();
    assert!(!shard_results.contains(&0));
    assert_eq!(shard_results.iter().sum::<usize>(), 30);

    verify_sets_and_boards_on_replica(&cluster);
}

/// A replica redirects keyed commands that a timer issues, and these queries outlast the first
/// slice.
fn verify_sets_and_boards_on_replica(cluster: &Cluster) {
    let owner = cluster.find_owner_and_next_shard("{t}").0;
    let mut primary = owner.primary.connect();
    seed_large_dataset(&mut primary);
    primary.call_ok(LONG_DEFINE);
    let ids: Vec<_> = (0..3000).map(|id| id.to_string()).collect();
    primary.call_ok(Command::from("SADD {t}:club").args(ids));
    cluster.wait_for_convergence();
    let mut replica = connect_readonly(&owner.replica);
    wait_for_indexes(&mut replica, 2);
    let at = "AT 2150-04-10T12:00:00Z";
    for (call, rows) in [
        (format!("SIGN.TOP {{t}}:large-scheme COUNT 3000 {at}"), 3000),
        (format!("SIGN.TOP {{t}}:large-scheme AMONG {{t}}:club {at}"), 10),
        (format!("{} AMONG {{t}}:club", LONG_QUERIES[3]), 10),
    ] {
        let expected = primary.call_ok(&call);
        assert_eq!(expected.as_array().len(), rows, "{call}");
        assert_eq!(replica.call_ok(&call), expected, "{call}");
    }
    // Each node pages in an order of its own.
    let [expected, actual] = [&mut primary, &mut replica].map(|node| {
        let page = node.call_ok(format!("SIGN.SCAN 0 {{t}}:large-scheme COUNT 10000 {at}"));
        page.as_array()[1].as_array().iter().cloned().collect::<BTreeSet<_>>()
    });
    assert!(expected.len() == 3000 && actual == expected);
    let per_user_tag_query = "SIGN.TOP s:{%u}:%Y%m MONTHLY ON 2150-03-01 AMONG {t}:club LOCAL";
    let expected = primary.call_ok(per_user_tag_query);
    assert!(!expected.as_array().is_empty());
    assert_eq!(replica.call_ok(per_user_tag_query), expected);

    let segment = |set| format!("SIGN.SEGMENT {{t}}:large-scheme IN 2150 AND {{t}}:{set} IDS");
    primary.call_ok("SADD {t}:few 1 2 nobody");
    cluster.wait_for_convergence();
    replica.assert_reply(segment("few"), "[3000, 2]");
    primary.assert_reply(segment("club"), "[3000, 3000]");
    assert!(replica.assert_error(segment("club"), "ERR").contains("ask its primary"));
}

/// From Redis 7.4, the server would look up every key in the transaction's slot.
#[test]
fn a_transaction_or_a_script_stays_in_its_slot() {
    let node = start_single_node_cluster();
    let (mut client, (_standalone, mut standalone)) =
        (node.connect(), start_seeded_server(ServerBuilder::default()));
    seed_small_dataset(&mut client);
    let assert_pinned_slot_error = |client: &mut Client, route: Route, call: &str| {
        let reply = route.call(client, call).to_string();
        assert!(reply.contains("inside MULTI or a script"), "{route:?}: {call}: {reply}");
    };
    for route in [Route::Multi, Route::Lua, Route::KeyedLua] {
        for scan in SCANS {
            assert_pinned_slot_error(&mut client, route, &format!("{scan} LOCAL"));
            if scan.contains("%u") {
                assert_pinned_slot_error(&mut client, route, scan);
            } else {
                assert_eq!(route.call(&mut client, scan), route.call(&mut standalone, scan));
            }
        }
    }
    // A transaction cannot scan, so DEFINE leaves the build to the background.
    assert_eq!(Route::Multi.call(&mut client, LONG_DEFINE).to_text(), "OK");
    wait_for_indexes(&mut client, 2);
}
