//! A stable cluster: every call is routed to its node, and accesses no key outside its slot.

use super::nodes::{Cluster, connect_readonly, start_single_node_cluster};
use crate::fixture::*;
use crate::support::{Command, Reply, ServerBuilder, wait_until};

#[test]
fn cluster_replies_match_standalone() {
    let cluster = Cluster::start();
    let (_standalone, mut standalone) = start_seeded_server(ServerBuilder::default());
    let (owner, other) = cluster.find_owner_and_next_shard("{t}");
    let mut primary = owner.primary.connect();
    seed_small_dataset(&mut primary);

    let mut router = cluster.connect();
    for call in KEYED_READS.into_iter().chain(WRITES).chain(SCANS) {
        assert_eq!(router.call(call), standalone.call_ok(call), "{call}");
        other.primary.connect().assert_error(call, "MOVED");
    }
    for route in [Route::Multi, Route::Lua, Route::KeyedLua] {
        for call in KEYED_READS.into_iter().chain(WRITES) {
            let expected = route.call(&mut standalone, call);
            assert_eq!(route.call(&mut primary, call), expected, "{call}");
        }
    }

    seed_large_dataset(&mut primary);
    seed_large_dataset(&mut standalone);
    cluster.wait_for_convergence();
    let mut replica = connect_readonly(&owner.replica);
    for call in list_reads().chain(LONG_QUERIES) {
        let expected = standalone.call_ok(call);
        assert_eq!(primary.call_ok(call), expected, "{call}");
        assert_eq!(replica.call_ok(call), expected, "on the replica: {call}");
    }
    for call in WRITES {
        replica.assert_error(call, "MOVED");
    }

    // Keys with no hash tag are named one at a time, and the caller adds up the months.
    let (february, march) =
        ("old:215002 SINCE 2150-02-01..2150-02-28", "old:215003 SINCE 2150-03-01..2150-03-31");
    assert_ne!(cluster.get_key_slot("old:215002"), cluster.get_key_slot("old:215003"));
    router.call("BITFIELD old:215002 SET i3 25 -1");
    let signed = router.call(format!("SIGN.IN {march} ON 2150-03-01"));
    assert_eq!(signed.get_field("streak").as_int(), 1);
    assert_eq!(router.call("GETBIT old:215003 0").as_int(), 1);
    let earlier = router.call(format!("SIGN.STREAK {february} ON 2150-02-28 STRICT"));
    assert_eq!(earlier.as_int(), 3);
    for (month, expected) in [
        ("old:215003 MONTHLY ON 2150-03-01", "{streak: 1, more: 1}"),
        ("old:215002 MONTHLY ON 2150-02-28 STRICT", "{streak: 3, more: 0}"),
    ] {
        let reply = router.call(format!("SIGN.CROSSSTREAK 1 {month}"));
        assert_eq!(reply.to_string(), expected);
    }
    // A key without a hash tag is hashed in full, so other keys can use its name as their tag.
    router.call("SET cards:{old:215003} 1");
    let extras = "CARDS cards:{old:215003} LOG log:{old:215003}";
    let made_up = router.call(format!("SIGN.MAKEUP {march} 2150-03-02 ON 2150-03-03 {extras}"));
    assert_eq!(made_up.get_field("streak").as_int(), 2);
    assert_eq!(router.call("GET cards:{old:215003}").to_text(), "0");
    assert_eq!(router.call("XLEN log:{old:215003}").as_int(), 1);
    cluster.verify_keys();
}

#[test]
fn keys_that_may_be_in_another_slot_are_rejected() {
    let node = start_single_node_cluster();
    let mut client = node.connect();
    // A lone `%%` is one percent sign in the key and two in the pattern, so their slots differ.
    for pattern in [
        "s:%Y%m%d",
        "s:{}:%Y%m%d",
        "{}{t}:%Y%m%d",
        "s:{%Y}%m%d",
        "{t%d}:%Y%m",
        "{t:%Y%m%d",
        "{t%%}:%Y%m%d",
    ] {
        for call in [
            "IN @ DAILY 1",
            "MAKEUP @ DAILY 1 2150-03-01",
            "REVOKE @ DAILY 1 2150-03-01",
            "STREAK @ DAILY 1",
            "CHECK @ DAILY 1",
            "COUNT @ DAILY 1 IN MONTH",
            "CALENDAR @ DAILY 1",
            "STATS @ DAILY 1 IN MONTH",
            "RUNS @ DAILY 1 IN MONTH",
            "ACTIVE @ DAILY IN MONTH",
            "RETENTION @ DAILY IN MONTH",
            "TOP @ DAILY LOCAL",
            "SCAN 0 @ DAILY LOCAL",
        ] {
            let call = format!("SIGN.{} ON 2150-03-03", call.replace('@', pattern));
            let error = client.assert_error(&call, "CROSSSLOT");
            assert!(error.contains("hash tag"), "{call}: {error}");
        }
    }
    let error = client.assert_error("SIGN.IN s:%Y%m MONTHLY ON 2150-03-03", "CROSSSLOT");
    assert!(error.contains("SINCE first..last"), "{error}");
    // It opens no key, so it can show an untagged pattern's key to the caller.
    let located = client.call_ok("SIGN.LOCATE s:%Y%m MONTHLY ON 2150-03-03");
    assert_eq!(located.get_field("key").to_text(), "s:215003");

    for call in [
        "IN {t}:%Y YEARLY ALSO {other}:%Y YEARLY",
        "IN {t}:%Y YEARLY ALSO {t}:a:%Y YEARLY ALSO b:%Y YEARLY",
        "IN {t}:%Y YEARLY LOG log",
        "IN {t}:%Y YEARLY FROZEN f:%Y",
        "IN {t}:%Y YEARLY FROZEN {t}:f:%Y FREEZES freezes",
        "MAKEUP {t}:%Y YEARLY 2150-03-01 CARDS cards",
        // The server sees one slot here, as the two tags are the same text.
        "IN {%m}:all SINCE 2150-01-01 ALSO {%m}:%Y MONTHLY",
        "IN {t%%}:all SINCE 2150-01-01 ALSO {t%%}:%Y YEARLY",
        "CROSSSTREAK 2 s:215003 s:215002 MONTHLY",
        "ACTIVE {t}:%Y%m%d DAILY IN MONTH AMONG among",
        "RETENTION {t}:%Y%m%d DAILY IN MONTH COHORT new:%Y%m%d",
        "TOP s:%u:%Y YEARLY LOCAL",
        "TOP s:{%u:%Y} YEARLY LOCAL",
        "TOP s:{%u}:%Y YEARLY FROZEN f:%u:%Y LOCAL",
        "TOP s:{%u}:%Y YEARLY FROZEN f:{%u}:%Y FREEZES {n%u} LOCAL",
        "TOP {t}:%u:%Y YEARLY AMONG {other}:friends",
        "TOP {t}:%u:%Y YEARLY AMONG {other}:friends LOCAL",
        "SCAN 0 {t}:%Y%m%d DAILY FROZEN {other}:%Y%m%d",
    ] {
        client.assert_error(format!("SIGN.{call} ON 2150-03-03"), "CROSSSLOT");
    }
    // A script can name any key once the server has routed it.
    let cross_slot_reply = Route::Lua.call(&mut client, "SIGN.IN s:%Y YEARLY ON 2150-03-03");
    assert!(cross_slot_reply.as_error().is_some(), "{cross_slot_reply}");
    client.assert_reply("DBSIZE", 0);
}

#[test]
fn multi_slot_script_stores_each_key_in_its_own_slot() {
    let mut node = start_single_node_cluster();
    let mut client = node.connect();
    let script = "for i = 1, 20 do
         redis.pcall('SIGN.IN', '{' .. i .. '}:%Y', 'YEARLY', 'ON', ARGV[1])
       end";
    for today in ["2150-03-01", "2150-03-02"] {
        client.call_ok(["EVAL", script, "1", "{t}", today]);
    }
    for id in 1..=20 {
        client.assert_reply(format!("BITCOUNT {{{id}}}:2150"), 2);
    }
    client.assert_reply("DBSIZE", 20);
    client.assert_reply("DEBUG RELOAD", "OK");
    node.stop();
}

#[test]
fn down_cluster_returns_errors_instead_of_empty_results() {
    let node = start_single_node_cluster();
    let mut client = node.connect();
    seed_small_dataset(&mut client);
    client.call_ok("CLUSTER DELSLOTS 1");
    wait_until("the cluster is down", || has_error_code(&client.call("GET {t}"), &["CLUSTERDOWN"]));
    for call in KEYED_READS.into_iter().chain(WRITES).chain(SCANS) {
        client.assert_error(call, "CLUSTERDOWN");
    }
    for call in SCANS.into_iter().chain(["SIGN.TOP nobody:{%u}:%Y YEARLY ON 2150-03-03"]) {
        client.assert_error(format!("{call} LOCAL"), "CLUSTERDOWN");
    }
}

/// After such a script, Valkey 9.1 rejects every keyed command of any script or module.
#[test]
fn cross_slot_script_command_corrupts_no_data() {
    let node = start_single_node_cluster();
    let mut client = node.connect();
    let (_standalone, mut standalone) = start_seeded_server(ServerBuilder::default());
    seed_small_dataset(&mut client);
    assert!(Route::Lua.call(&mut client, "MGET a b").as_error().is_some());
    let rejects_keyed_calls = Route::Lua.call(&mut client, "GET a").as_error().is_some();
    for call in list_calls().filter(|call| !SCANS.contains(call)) {
        let reply = client.call(call);
        if !(rejects_keyed_calls && reply.as_error().is_some()) {
            assert_eq!(reply, standalone.call_ok(call), "{call}");
        }
    }
    assert_eq!(client.call_ok("DBSIZE"), standalone.call_ok("DBSIZE"));
}

#[test]
fn the_server_sees_only_the_first_key() {
    let node = start_single_node_cluster();
    let mut client = node.connect();
    for call in KEYED_READS.into_iter().chain(WRITES).chain(SCANS) {
        let reply = client.call_ok(Command::from("COMMAND GETKEYS").args(call));
        let reported: Vec<_> = reply.as_array().iter().map(Reply::to_text).collect();
        let expected = call.split(' ').find(|argument| argument.contains("{t}")).unwrap();
        assert_eq!(reported, [expected], "{call}");
    }
    for (call, expected) in [
        ("STREAK k YEARLY FROZEN f", "[RO, access]"),
        ("IN k YEARLY FROZEN f", "[RW, access]"),
        ("DEFINE k s:%u:%Y YEARLY", "[RW, access, update]"),
    ] {
        client.assert_reply(
            format!("COMMAND GETKEYSANDFLAGS SIGN.{call}"),
            format!("[[k, {expected}]]"),
        );
    }
}
