//! Data that release 0.2.0 wrote, with its boards as sorted sets.

use crate::acl::log_in;
use crate::fixture::{start_replica, wait_for_replica};
use crate::support::{Client, Reply, ServerBuilder, wait_until};
use crate::upgrade::{parse_recording, start_from_rdb, verify_steps};

const RECORDING: &str = include_str!("../../cases/boards.txt");
const RDB: &[u8] = include_bytes!("../../cases/boards.rdb");
const TOP: &str = "SIGN.TOP app COUNT 1 AT 2026-03-04T10:00:00Z";

/// A ranking's first use starts its build, and gives `NOBOARD` if that takes over a second.
fn build_unregistered_indexes(client: &mut Client) {
    for scheme in ["app", "weekly"] {
        let top = ["SIGN.TOP", scheme];
        wait_until("the index is ready", || client.call(top).as_error().is_none());
    }
}

#[test]
fn release_data_gives_the_recorded_rankings() {
    let [reads, check_ins, later_reads] = parse_recording(RECORDING);
    let server = start_from_rdb(RDB, &ServerBuilder::default());
    let mut client = server.connect();
    let digest = client.get_digest();
    build_unregistered_indexes(&mut client);
    verify_steps(&mut client, &reads);
    assert_eq!(client.get_digest(), digest, "a read changed the data");
    verify_steps(&mut client, &check_ins);
    verify_steps(&mut client, &later_reads);
}

#[test]
fn registration_deletes_the_schemes_sorted_sets_and_nothing_else() {
    let [reads, ..] = parse_recording(RECORDING);
    let define = RECORDING.lines().find(|line| line.starts_with("> SIGN.DEFINE app")).unwrap();
    for register in ["SIGN.SYNC app", &define[2..]] {
        let server = start_from_rdb(RDB, &ServerBuilder::default());
        let mut client = server.connect();
        // The draft of an interrupted build, and an application's own sorted set with such a name.
        client.pipeline(["COPY streaks streaks:sign-build", "ZADD totals:sign-build 1 ada"]);
        let mut caller = log_in(&server, "+@all %R~app %R~streaks");
        caller.assert_error(TOP, "NOBOARD");

        let mut expected = client.take_snapshot();
        for key in ["streaks", "streaks:sign-build", "longest", "totals"] {
            expected.remove(&Reply::Bulk(key.into())).expect(key);
        }
        client.assert_reply(register, "OK");
        let mut actual = client.take_snapshot();
        actual.remove(&Reply::Bulk("sign-module:registry".into())).expect("the registry");
        assert_eq!(actual, expected, "{register}");
        assert_eq!(caller.call_ok(TOP), client.call_ok(TOP));
        build_unregistered_indexes(&mut client);
        verify_steps(&mut client, &reads);
    }
}

/// The release replicates only native commands, so a primary without the module can simulate it.
#[test]
fn replica_that_is_upgraded_first_keeps_answering() {
    let [reads, check_ins, later_reads] = parse_recording(RECORDING);
    let mut primary = start_from_rdb(RDB, &ServerBuilder::default().without_module());
    let replica = start_replica(&primary, ServerBuilder::default());
    let (mut writer, mut reader) = (primary.connect(), replica.connect());
    build_unregistered_indexes(&mut reader);
    verify_steps(&mut reader, &reads);

    writer.pipeline(["BITFIELD s:new:202602 SET i28 0 -1", "BITFIELD s:new:202603 SET i4 0 -1"]);
    wait_for_replica(&primary, &replica);
    reader.assert_reply(TOP, "[[new, 32]]");
    writer.call_ok("DEL s:new:202602 s:new:202603");
    wait_for_replica(&primary, &replica);
    assert_eq!(reader.get_digest(), writer.get_digest());

    wait_until("the primary has saved", || writer.call("SAVE").as_error().is_none());
    primary.restart(&ServerBuilder::default());
    let mut writer = primary.connect();
    writer.pipeline(["SIGN.SYNC app", "SIGN.SYNC weekly"]);
    verify_steps(&mut writer, &check_ins);
    wait_until("the replica has deleted the sorted sets", || {
        reader.call("EXISTS streaks weeks") == Reply::Int(0)
    });
    wait_for_replica(&primary, &replica);
    build_unregistered_indexes(&mut reader);
    verify_steps(&mut reader, &later_reads);
}
