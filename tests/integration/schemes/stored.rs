//! The stored string defines the scheme: its format is stable, and the cache never outlives it.

use crate::fixture::{get_info_number, start_replica, wait_for_replica};
use crate::support::{Client, Command, Server, ServerBuilder, wait_until};

const LOCATE: &str = "SIGN.LOCATE app USER 7 ON 2026-03-01";

fn format_scheme(prefix: &str) -> String {
    format!("SIGN.SCHEME 1 {prefix}:%u:%Y YEARLY END")
}

#[track_caller]
fn assert_key_prefix(client: &mut Client, prefix: &str) {
    assert_eq!(client.call_ok(LOCATE).get_field("key").to_text(), format!("{prefix}:7:2026"));
}

#[test]
fn cache_never_serves_a_stale_scheme() {
    let server = Server::start();
    let mut client = server.connect();
    let define = |client: &mut Client| {
        client.call_ok("SIGN.DEFINE app a:%u:%Y YEARLY REPLACE");
        assert_key_prefix(client, "a");
    };
    let replacements = [
        Command::from(["SET", "app", &format_scheme("b")]),
        "SETRANGE app 14 b".into(),
        "SIGN.DEFINE app b:%u:%Y YEARLY REPLACE".into(),
        "COPY other app REPLACE".into(),
        "SWAPDB 0 1".into(),
        "SELECT 1".into(),
    ];
    for change in replacements {
        client.pipeline([
            Command::from(["SET", "other", &format_scheme("b")]),
            "COPY other app DB 1 REPLACE".into(),
        ]);
        define(&mut client);
        client.call_ok(change);
        assert_key_prefix(&mut client, "b");
    }
    for removal in
        ["DEL app", "RENAME app x", "MOVE app 5", "PEXPIRE app 1", "FLUSHALL", "SWAPDB 1 9"]
    {
        define(&mut client);
        client.call_ok(removal);
        wait_until("the key is gone", || client.call_ok("EXISTS app").as_int() == 0);
        client.assert_error(LOCATE, "ERR scheme 'app': no such scheme");
    }
}

#[test]
fn a_replica_follows_changes_and_a_resync() {
    let primaries = [Server::start(), Server::start()];
    primaries[1].connect().call_ok("SIGN.DEFINE app c:%u:%Y YEARLY");
    let replica = start_replica(&primaries[0], ServerBuilder::default());
    for prefix in ["a", "b"] {
        primaries[0].connect().call_ok(format!("SIGN.DEFINE app {prefix}:%u:%Y YEARLY REPLACE"));
        wait_for_replica(&primaries[0], &replica);
        assert_key_prefix(&mut replica.connect(), prefix);
    }
    replica.connect().call_ok(format!("REPLICAOF 127.0.0.1 {}", primaries[1].port));
    wait_for_replica(&primaries[1], &replica);
    assert_key_prefix(&mut replica.connect(), "c");
}

#[test]
fn a_damaged_scheme_is_an_error_and_can_be_defined_again() {
    let server = Server::start();
    let mut client = server.connect();
    let complete = "SIGN.SCHEME 1 a:%u:%Y YEARLY REST SAT,SUN END";
    let others = [("SCHEME 1", "SCHEME 2"), ("REST", "REFT"), ("%u", "7"), ("SAT", "\"SAT")];
    let others = others.map(|(old, new)| complete.replace(old, new));
    for text in
        ("SIGN.SCHEME ".len()..complete.len()).map(|len| complete[..len].into()).chain(others)
    {
        client.call_ok(["SET", "app", &text]);
        client.assert_error(LOCATE, "ERR scheme 'app': the scheme is damaged");
        client.call_ok("SIGN.DEFINE app a:%u:%Y YEARLY REST SAT,SUN");
        client.assert_reply("GET app", complete);
    }
}

/// Parsed, these schemes take over 100 MB.
#[test]
fn the_cache_is_bounded() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok(Command::from("SIGN.DEFINE 0 s:%u:%Y YEARLY LOG").arg("l".repeat(50_000)));
    let before = get_info_number(&mut client, "memory", "used_memory");
    for key in 0..1200 {
        client.call_ok(format!("RENAME {key} {}", key + 1));
        client.assert_reply(format!("SIGN.STREAK {} USER 7 ON 2026-03-01", key + 1), 0);
    }
    let growth = get_info_number(&mut client, "memory", "used_memory").saturating_sub(before);
    assert!(growth < 20 << 20, "{growth} bytes");
}
