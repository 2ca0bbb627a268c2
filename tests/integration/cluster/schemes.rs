//! A scheme and all its keys are in one slot, whatever the id.

use super::nodes::start_single_node_cluster;
use crate::fixture::*;
use crate::support::Command;

#[test]
fn definition_with_keys_in_another_slot_is_rejected() {
    let node = start_single_node_cluster();
    let mut client = node.connect();
    for arguments in [
        "app s:%u:%Y YEARLY",
        "{7} s:{8}:%u:%Y YEARLY",
        "{7} s:%u:{7}:%Y YEARLY",
        "{7} s:{7%u}:%Y YEARLY",
        "{7} s:{7}:%u:%Y YEARLY FROZEN f:%u:%Y",
        "{7} s:{7}:%u:%Y YEARLY ZONE z:{%u}",
        "{7} s:{7}:%u:%Y YEARLY ALSO d:{%Y}%m%d DAILY",
        "{7} s:{7}:%u:%Y YEARLY LOG log",
        "{7} s:{7}:%u:%Y YEARLY TZ UTC BOARD board",
    ] {
        client.assert_error(format!("SIGN.DEFINE {arguments}"), "CROSSSLOT");
        client.assert_reply("DBSIZE", 0);

        // The same definition is rejected when stored with SET, for example after an import from a
        // standalone server.
        let (key, arguments) = arguments.split_once(' ').unwrap();
        client.call_ok(["SET", key, &format!("SIGN.SCHEME 1 {arguments} END")]);
        client.assert_error(format!("SIGN.IN {key} USER 1 ON 2150-03-03"), "CROSSSLOT");
        client.assert_reply(["DEL", key], 1);
    }
}

#[test]
fn no_id_or_key_argument_escapes_the_slot() {
    let node = start_single_node_cluster();
    let mut client = node.connect();
    seed_small_dataset(&mut client);
    for id in ["{other}", "}", "{", "{}"] {
        client.call_ok(format!("SIGN.IN {{t}}:app USER {id} ON 2150-03-03 TZ UTC"));
    }
    client.call_ok("SIGN.DEFINE {u}:app {u}:days:%u:%Y YEARLY");
    client
        .assert_error("SIGN.IMPORT {t}:app USER 7 FROM {u}:app USER 7 ON 2150-03-03", "CROSSSLOT");
    client.assert_error("SIGN.TOP {t}:app AMONG {u}:friends", "CROSSSLOT");
    client.pipeline(BUILDS);
    let rank = "SIGN.RANK {t}:app USER } AT 2150-03-03T12:00:00Z";
    client.assert_reply(rank, "{rank: 3, score: 1, of: 6}");
    // A key that is stored under the wrong slot appears in KEYS but not in EXISTS.
    for key in client.call_ok("KEYS *").as_array() {
        client.assert_reply(Command::from("EXISTS").arg(key.as_bytes()), 1);
    }
}
