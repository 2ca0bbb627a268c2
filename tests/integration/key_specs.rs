//! Servers crash on commands with the flag `getkeys-api`, so all key specs are static.
//! Redis 8 also crashes on a command that is repeated after `MODULE UNLOAD`.

use std::thread;

use crate::cluster::{start_single_node_cluster, start_single_node_cluster_with};
use crate::fixture::{get_test_date, start_replica, wait_for_replica};
use crate::support::{Command, Flavour, Server, ServerBuilder, get_module_path};

const CLIENT_COUNT: usize = 30;
const DAY_COUNT: u64 = 365;
const CONFIG: &str = "io-threads 2\nappendonly yes";

fn check_in_concurrently(primary: &Server) {
    let mut admin = primary.connect();
    if primary.get_flavour() == Flavour::Valkey && primary.get_version() >= (9, 1) {
        admin.call_ok("CONFIG SET io-threads-always-active yes");
    }
    let replica = start_replica(primary, ServerBuilder::default().without_module());
    thread::scope(|scope| {
        for id in 0..CLIENT_COUNT {
            let mut client = primary.connect();
            scope.spawn(move || {
                for index in 0..DAY_COUNT {
                    let call = format!("SIGN.IN s:{{{id}}}:%Y YEARLY ON {}", get_test_date(index));
                    assert_eq!(client.call_ok(call).get_field("streak").as_int(), index as i64 + 1);
                }
            });
        }
    });
    wait_for_replica(primary, &replica);
    let expected = admin.get_digest();
    assert_eq!(replica.connect().get_digest(), expected);
    admin.call_ok("DEBUG LOADAOF");
    assert_eq!(admin.get_digest(), expected);
}

#[test]
fn check_ins_replicate_with_io_threads() {
    check_in_concurrently(&ServerBuilder::default().config(CONFIG).start());
}

#[test]
fn check_ins_replicate_with_io_threads_on_a_cluster_node() {
    check_in_concurrently(&start_single_node_cluster_with(CONFIG));
}

#[test]
fn repeating_a_command_after_module_unload_does_not_crash() {
    for server in [Server::start(), start_single_node_cluster()] {
        let (mut admin, mut other_client) = (server.connect(), server.connect());
        let reuses_commands =
            server.get_flavour() == Flavour::Redis && server.get_version() >= (8, 0);
        for call in [
            "SIGN.IN s:{1}:%Y YEARLY ON 2150-01-01",
            "SIGN.STREAK s:{1}:%Y YEARLY ON 2150-01-01",
            "SIGN.TOP s:{%u}:%Y YEARLY ON 2150-01-01 LOCAL",
        ] {
            let mut client = server.connect();
            client.call_ok(call);
            let expected = client.call_ok(call);
            admin.call_ok("MODULE UNLOAD sign");
            if reuses_commands {
                assert!(client.try_call(call).is_err(), "{call}: the connection is open");
                client = server.connect();
            }
            client.assert_error(call, "ERR unknown command");
            other_client.assert_reply("PING", "PONG");
            admin.call_ok(Command::from("MODULE LOAD").arg(get_module_path().to_str().unwrap()));
            assert_eq!(client.call_ok(call), expected);
        }
    }
}

/// `COMMAND INFO` hides the flag, so this checks what it implies, and the module's own strings.
#[test]
fn no_command_uses_getkeys_api() {
    let node = start_single_node_cluster();
    let mut client = node.connect();
    let names = client.call_ok("COMMAND LIST FILTERBY MODULE sign");
    assert!(!names.as_array().is_empty());
    for name in names.as_array() {
        let info = client.call_ok(["COMMAND", "INFO", &name.to_text()]).to_string();
        assert!(!info.contains("variable_flags") && !info.contains("unknown"), "{info}");
        // A write has keyword specs, which also set `movablekeys`.
        assert_eq!(info.contains("movablekeys"), info.contains("sign:acl:update"), "{info}");
    }
    let module = std::fs::read(get_module_path()).unwrap();
    let flag = b" getkeys-api";
    assert!(!module.windows(flag.len()).any(|bytes| bytes == flag));
}
