//! The module follows the same server semantics as `SETBIT` and `GETBIT`.

use crate::fixture::*;
use crate::support::{Client, Command, Reply, Server, ServerBuilder, get_module_path};

fn is_delete(write: &str) -> bool {
    write.starts_with("SIGN.DEL")
}

/// Asserts that every write fails with `code` and changes nothing, and that reads return
/// `expected`.
fn verify_read_only(client: &mut Client, expected: &[Reply], code: &str) {
    let before = client.take_snapshot();
    for route in Route::ALL {
        // Like the native DEL, SIGN.DEL is allowed when the server is out of memory.
        for write in WRITES.into_iter().filter(|write| code != "OOM" || !is_delete(write)) {
            let reply = route.call(client, write);
            assert!(has_error_code(&reply, &[code]), "{route:?}: {write}: {reply}");
        }
    }
    assert_eq!(run_reads(client), expected);
    assert_eq!(client.take_snapshot(), before);
}

#[test]
fn a_replica_reads_and_does_not_write() {
    let (primary, mut client) = start_seeded_server(ServerBuilder::default());
    let replica = start_replica(&primary, ServerBuilder::default());
    verify_read_only(&mut replica.connect(), &run_reads(&mut client), "READONLY");
}

#[test]
fn oom_and_min_replicas_reject_only_writes() {
    let (_server, mut client) = start_seeded_server(ServerBuilder::default());
    let expected = run_reads(&mut client);
    for (setting, code) in [("maxmemory", "OOM"), ("min-replicas-to-write", "NOREPLICAS")] {
        client.call_ok(format!("CONFIG SET {setting} 1"));
        verify_read_only(&mut client, &expected, code);
        client.call_ok(format!("CONFIG SET {setting} 0"));
    }
    let script = "return redis.pcall(unpack(ARGV))";
    client.assert_error(Command::from(["EVAL_RO", script, "0"]).args(FULL_WRITE), "ERR");
}

#[test]
fn write_is_limited_by_free_memory() {
    let (_server, mut client) = start_seeded_server(ServerBuilder::default());
    let write = |megabytes: u64| {
        let id = megabytes << 23;
        format!("SIGN.IN big:%Y%m%d DAILY {id} ON 2150-03-03 ALSO small:%Y YEARLY LOG log")
    };
    // With eviction enabled, a write may exceed maxmemory by 1/32, which is 2 MB here.
    client.call_ok("SETRANGE padding 60000000 x");
    for (policy, free_megabytes, allowed_megabytes) in
        [("noeviction", 4, 3), ("volatile-lru", 1, 2)]
    {
        let limit = get_info_number(&mut client, "memory", "used_memory") + (free_megabytes << 20);
        client.call_ok(format!("CONFIG SET maxmemory {limit} maxmemory-policy {policy}"));
        client.assert_error(write(allowed_megabytes + 2), "OOM");
        client.assert_reply("EXISTS big:21500303 small:2150 log", 0);
        client.call_ok(write(allowed_megabytes));
        client.assert_reply("DEL big:21500303 small:2150 log", 3);
    }
}

#[test]
fn a_call_that_needs_a_renamed_command_changes_nothing() {
    let range = "SIGN.MAKEUP {t}:7:%Y%m MONTHLY 2150-03-01..2150-03-02 ON 2150-03-03 LOG {t}:log";
    for (command, call) in [
        ("SET", WRITES[0]),
        ("SETBIT", FULL_WRITE),
        ("PEXPIREAT", FULL_WRITE),
        ("XADD", FULL_WRITE),
        ("BITFIELD", range),
        ("UNLINK", "SIGN.DEL {t}:7:%Y%m MONTHLY"),
        ("SCAN", SCANS[0]),
    ] {
        let (mut server, mut client) = start_seeded_server(ServerBuilder::default());
        client.call_ok("SAVE");
        server
            .restart(&ServerBuilder::default().config(&format!("rename-command {command} hidden")));
        let mut client = server.connect();
        let before = client.take_snapshot();
        client.assert_error(
            call,
            &format!("ERR command '{command}': the call requires this command"),
        );
        assert_eq!(client.take_snapshot(), before, "{command}");
        client.assert_reply(KEYED_READS[0], 57);
    }
}

/// The keyspace events of `commands`, as `key event`.
fn capture_events(
    server: &Server,
    commands: impl IntoIterator<Item = &'static str>,
) -> Vec<String> {
    let (mut listener, mut client) = (server.connect(), server.connect());
    client.call_ok("CONFIG SET notify-keyspace-events KAn");
    listener.call_ok("PSUBSCRIBE __keyspace@0__:*");
    client.pipeline(commands);
    client.call_ok("PUBLISH __keyspace@0__:the end");
    let next = || {
        let message = listener.receive();
        let [channel, event] = [1, 2].map(|index| message.as_array()[index].to_text());
        Some(format!("{} {event}", &channel["__keyspace@0__:".len()..]))
    };
    let events = std::iter::from_fn(next);
    events.take_while(|event| event != "the end").collect()
}

#[test]
fn keyspace_events_are_those_of_the_native_commands() {
    let (server, _) = start_seeded_server(ServerBuilder::default());
    let (reference, _) = start_seeded_server(ServerBuilder::default());
    let makeup = "SIGN.MAKEUP {t}:7:%Y%m MONTHLY 2150-03-01 ON 2150-03-02 \
                  ALSO {t}:year:%Y YEARLY CARDS {t}:cards KEEP 30 LOG {t}:log";
    let native = [
        "XADD {t}:log * a b",
        "SETBIT {t}:7:215003 0 1",
        "SETBIT {t}:year:2150 59 1",
        "PEXPIREAT {t}:7:215003 6000000000000",
        "SET {t}:cards 1",
    ];
    let expected = capture_events(&reference, native);
    assert_eq!(expected.len(), 7);
    assert_eq!(capture_events(&server, [makeup]), expected);
    assert_eq!(capture_events(&server, list_reads().chain([makeup])), [""; 0]);
}

#[test]
fn decoding_an_int_or_embstr_value_is_not_a_write() {
    let server = Server::start();
    let (mut client, mut watcher) = (server.connect(), server.connect());
    let keys = ["shared", "number", "short"];
    for (key, value) in keys.into_iter().zip(["7", "123456789", "text"]) {
        client.call_ok(format!("SET {key}:21500303 {value} PXAT 6000000000000"));
        watcher.pipeline([format!("WATCH {key}:21500303"), "CLIENT TRACKING on".into()]);
        watcher.call_ok(format!("GET {key}:21500303"));
    }
    client.call_ok("SET bystander 7");
    client.assert_reply("OBJECT ENCODING number:21500303", "int");
    client.assert_reply("OBJECT ENCODING short:21500303", "embstr");
    let before = (client.take_snapshot(), get_change_count(&mut client));
    let reads = [
        "SIGN.STREAK shared:%Y%m%d DAILY 2 ON 2150-03-03 FROZEN f:%Y%m%d FREEZES shared:21500303",
        "SIGN.ACTIVE number:%Y%m%d DAILY IN 1d ON 2150-03-03 AMONG number:21500303",
        "SIGN.TOP %u:21500303 SINCE 2150-03-01 ON 2150-03-03",
    ];
    assert_eq!(capture_events(&server, reads), [""; 0]);
    assert_eq!((client.take_snapshot(), get_change_count(&mut client)), before);
    // An invalidation would arrive in place of the first reply.
    watcher.assert_reply("MULTI", "OK");
    watcher.assert_reply("EXEC", "[]");
}

#[test]
fn watch_and_caching_follow_the_real_key_and_not_the_pattern() {
    let (server, mut client) = start_seeded_server(ServerBuilder::default());
    let mut watcher = server.connect();
    let mut transaction_succeeds = |key: &str, write: &str| {
        watcher.call_ok(["WATCH", key]);
        client.call_ok(write);
        watcher.pipeline(["MULTI", "EXEC"])[1] != Reply::Nil
    };
    assert!(!transaction_succeeds("{t}:7:215002", WRITES[0]));
    assert!(transaction_succeeds("{t}:7:215002", WRITES[0]));
    assert!(!transaction_succeeds("{t}:frozen:7:215003", FULL_WRITE));
    assert!(transaction_succeeds("{t}:7:%Y%m", WRITES[2]));

    watcher.pipeline(["CLIENT TRACKING on", "GETBIT {t}:year:2150 0"]);
    client.call_ok(WRITES[4]);
    assert_eq!(watcher.receive().to_string(), "[[{t}:year:2150]]");
    let info = client.call_ok("COMMAND INFO sign.streak").to_string();
    assert!(info.contains("nondeterministic_output"), "{info}");
}

#[test]
fn writes_preserve_ttls_and_ignore_expired_keys() {
    let (_server, mut client) = start_seeded_server(ServerBuilder::default());
    // `ALTER` would delete this sorted set from release 0.2.
    client.call_ok("DEL {t}:board");
    let keys: Vec<_> = client.take_snapshot().keys().map(Reply::to_text).collect();
    // Later than any that KEEP would set.
    client.pipeline(keys.iter().map(|key| format!("PEXPIREAT {key} 7000000000000")));
    client.pipeline(WRITES.into_iter().filter(|write| !is_delete(write)));
    for key in &keys {
        client.assert_reply(format!("PEXPIRETIME {key}"), 7_000_000_000_000_u64);
    }

    client.pipeline(["DEBUG SET-ACTIVE-EXPIRE 0", "PEXPIRE {t}:year:2150 1", "DEBUG SLEEP 0.003"]);
    let reply = client.call_ok("SIGN.IN {t}:year:%Y YEARLY ON 2150-02-26");
    assert_eq!(reply.to_string(), "{changed: 1, date: 2150-02-26, streak: 1}");
    client.assert_reply("PTTL {t}:year:2150", -1);
}

#[test]
fn info_reports_module_state() {
    let (_server, mut client) =
        start_seeded_server(ServerBuilder::default().config("sign.timezone Asia/Shanghai"));
    let mut field = |name| client.get_info_field("sign", name);
    assert_eq!(field("sign_version"), env!("CARGO_PKG_VERSION"));
    assert_eq!(field("sign_timezone"), "Asia/Shanghai");
    let rules = field("sign_zone_rules");
    assert!(rules.starts_with("host 2") || rules.starts_with("builtin 2"), "{rules}");
    assert_eq!(field("sign_running_queries"), "0");
}

#[test]
fn module_can_be_unloaded_and_reloaded() {
    let (server, mut client) = start_seeded_server(ServerBuilder::default());
    seed_large_dataset(&mut client);
    let expected = (run_reads(&mut client), client.pipeline(LONG_QUERIES));
    let load = Command::from("MODULE LOADEX").arg(get_module_path().to_str().unwrap());
    for _ in 0..3 {
        client.assert_error(&load, "ERR");
        let error = run_during_query(&server, &mut client, LONG_QUERIES[0], ["MODULE UNLOAD sign"]);
        assert!(has_error_code(&error[0], &["ERR"]), "{error:?}");
        assert_eq!(client.receive(), expected.1[0]);

        client.call_ok("MODULE UNLOAD sign");
        client.assert_error("SIGN.HELP", "ERR unknown command");
        client.assert_error(load.clone().args("CONFIG sign.timezone Nowhere"), "ERR");
        client.assert_error(load.clone().args("ARGS Asia/Tokyo"), "ERR");
        client.call_ok(load.clone().args("CONFIG sign.timezone Asia/Tokyo"));
        assert_eq!(client.get_info_field("sign", "sign_timezone"), "Asia/Tokyo");
        client.call_ok("SIGN.CHECK k:%Y YEARLY");
        assert_eq!((run_reads(&mut client), client.pipeline(LONG_QUERIES)), expected);
    }
}

#[test]
fn error_replies_escape_client_bytes() {
    let (_server, mut client) = start_seeded_server(ServerBuilder::default());
    let texts = [&b"a\r\n+OK\r\n"[..], b"\0", b"a\n\xff\xfe", b"%s%n%s", &[b'\r'; 100_000]];
    let mut error_count = 0;
    for text in texts {
        client.call_ok(Command::from("HSET").arg(text).args("a b"));
        let config = Command::from("CONFIG SET sign.timezone").arg([b"x", text].concat());
        let calls = list_calls().flat_map(|call| {
            let call = Command::from(call);
            (1..call.0.len()).map(move |index| {
                let mut call = call.clone();
                call.0[index] = text.to_vec();
                call
            })
        });
        for call in calls.chain([config]) {
            if let Some(line) = client.call(&call).as_error() {
                assert!(line.len() < 500 && !line.contains(char::is_control), "{call}");
                error_count += 1;
            }
            client.assert_reply("ECHO in-step", "in-step");
        }
    }
    assert!(error_count > 1000, "{error_count}");
}
