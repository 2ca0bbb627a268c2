//! Sliced writes run from a timer, where the server does not apply its usual write checks.

use std::fs;

use crate::fixture::*;
use crate::support::{Client, Server, ServerBuilder};

fn start_with_large_dataset(builder: ServerBuilder) -> (Server, Client) {
    let (server, mut client) = start_seeded_server(builder);
    seed_large_dataset(&mut client);
    (server, client)
}

#[test]
fn sliced_writes_propagate_as_transactions() {
    let (server, mut client) = start_with_large_dataset(
        ServerBuilder::default().config("appendonly yes\nappendfsync always"),
    );
    let replica = start_replica(&server, ServerBuilder::default().without_module());
    let aof = server.dir().join("appendonlydir/appendonly.aof.1.incr.aof");
    let start = fs::read(&aof).unwrap().len();
    run_during_query(&server, &mut client, LONG_DELETE, [""; 0]);
    assert_eq!(client.receive().as_int(), 100);
    let text = String::from_utf8_lossy(&fs::read(&aof).unwrap()[start..]).to_uppercase();
    let is_command = |line: &&str| ["MULTI", "SETBIT", "EXEC"].contains(line);
    let commands: Vec<_> = text.lines().filter(is_command).collect();
    assert_eq!(commands, [&["MULTI"][..], &["SETBIT"; 100], &["EXEC"]].concat());
    assert!(!text.contains("SIGN."));
    wait_for_replica(&server, &replica);
    assert_eq!(replica.connect().take_snapshot(), client.take_snapshot());
}

#[test]
fn sliced_writes_wait_while_writes_are_paused() {
    let (server, mut admin) = start_with_large_dataset(ServerBuilder::default());
    let expected = admin.call_ok(LONG_QUERIES[1]);
    let mut caller = server.connect();
    run_during_query(&server, &mut caller, LONG_DELETE, ["CLIENT PAUSE 3600000 WRITE"]);
    let before = get_change_count(&mut admin);
    // These take more slices than the write would.
    for _ in 0..3 {
        assert_eq!(admin.call_ok(LONG_QUERIES[1]), expected);
    }
    assert_eq!(get_change_count(&mut admin), before);
    assert_eq!(admin.get_info_field("sign", "sign_running_queries"), "1");
    admin.call_ok("CLIENT UNPAUSE");
    assert_eq!(caller.receive().as_int(), 100);
}

#[test]
fn index_build_continues_while_writes_are_paused() {
    let (server, mut client) = start_with_large_dataset(ServerBuilder::default());
    run_during_query(&server, &mut client, LONG_DEFINE, ["CLIENT PAUSE 3600000 WRITE"]);
    assert_eq!(client.receive().to_text(), "OK");
}

#[test]
fn sliced_writes_fail_when_the_server_rejects_writes() {
    let (server, mut admin) = start_with_large_dataset(ServerBuilder::default());
    // The delay keeps a resynchronisation from replacing the data.
    let primary = Server::start();
    primary.connect().call_ok("CONFIG SET repl-diskless-sync yes repl-diskless-sync-delay 3600");
    for (disable_writes, enable_writes, code) in [
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "NOREPLICAS"),
        (&format!("REPLICAOF 127.0.0.1 {}", primary.port), "REPLICAOF NO ONE", "UNBLOCKED"),
    ] {
        let mut caller = server.connect();
        run_during_query(&server, &mut caller, LONG_DELETE, [disable_writes]);
        let reply = caller.receive();
        assert!(has_error_code(&reply, &[code]), "{disable_writes}: {reply}");
        wait_until_idle(&mut admin);
        admin.assert_reply("SIGN.COUNT {t}:large:%Y%m%d DAILY 1 IN 2150", 100);
        admin.call_ok(enable_writes);
    }
}

#[test]
fn sliced_delete_completes_when_out_of_memory() {
    let (server, mut client) = start_with_large_dataset(ServerBuilder::default());
    run_during_query(&server, &mut client, LONG_DELETE, ["CONFIG SET maxmemory 1"]);
    assert_eq!(client.receive().as_int(), 100);
}
