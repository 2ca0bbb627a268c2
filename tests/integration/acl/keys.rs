//! No call reads, writes or reveals a key that its caller's ACL denies, although the server sees
//! only patterns.

use super::{allow_all_keys_except, log_in};
use crate::cluster::start_single_node_cluster;
use crate::fixture::*;
use crate::support::{Client, Command, Reply, ServerBuilder};

const DELETE_WITHOUT_SETBIT: &str = "SIGN.DEL {t}:all SINCE 2150-01-01";

fn reset_dataset(admin: &mut Client) {
    admin.call_ok("FLUSHALL");
    seed_small_dataset(admin);
}

/// The keys that exist after all the writes.
fn list_keys_after_writes(admin: &mut Client) -> Vec<String> {
    admin.pipeline(WRITES);
    // No caller needs access to the registry, or to a board's name in a call that it does not serve.
    let keys = admin.take_snapshot().into_keys().map(|key| key.to_text());
    keys.filter(|key| !["sign-module:registry", "{t}:board"].contains(&key.as_str())).collect()
}

/// Omits the rankings that a board serves, because its name grants them whatever the other rules.
fn list_calls_without_board() -> impl Iterator<Item = &'static str> {
    let board_reads = ["SIGN.TOP {t}:app AT", "SIGN.RANK {t}:app USER"];
    list_calls().filter(move |call| !board_reads.iter().any(|read| call.starts_with(read)))
}

#[test]
fn no_reply_depends_on_a_forbidden_key() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    let mut call_count = 0;
    for key in list_keys_after_writes(&mut admin) {
        let mut caller = log_in(&server, allow_all_keys_except(&key));
        for route in Route::ALL {
            let key_changes = ["EXISTS @", "DEL @", "SET @ 77777777", "RENAME hash @"];
            let replies = key_changes.map(|change| {
                reset_dataset(&mut admin);
                admin.pipeline(["HSET hash a b", &change.replace('@', &key)]);
                let state = [format!("DUMP {key}"), format!("PEXPIRETIME {key}")];
                let before = admin.pipeline(&state);
                let replies: Vec<_> =
                    list_calls_without_board().map(|call| route.call(&mut caller, call)).collect();
                assert_eq!(admin.pipeline(&state), before, "{key} was written");
                call_count += replies.len();
                replies
            });
            assert!(replies[0].iter().any(|reply| reply.as_error().is_some()));
            for other in &replies[1..] {
                for (call, pair) in list_calls_without_board().zip(replies[0].iter().zip(other)) {
                    assert_eq!(pair.0, pair.1, "{route:?} without {key}: {call}");
                }
            }
        }
    }
    println!("{call_count} calls neither revealed nor changed a forbidden key");
}

#[test]
fn read_only_key_rejects_the_entire_write() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    let before = admin.take_snapshot();
    admin.call_ok(FULL_WRITE);
    let mut written = admin.take_snapshot();
    written.retain(|key, state| before.get(key) != Some(state));
    assert_eq!(written.len(), 7);
    reset_dataset(&mut admin);
    for key in written.keys().map(Reply::to_text) {
        let mut caller = log_in(&server, Command::from(allow_all_keys_except(&key)).arg("%R~*"));
        for route in Route::ALL {
            let reply = route.call(&mut caller, FULL_WRITE);
            assert!(reply.as_error().is_some(), "{route:?} wrote {key}");
            assert_eq!(admin.take_snapshot(), before, "{route:?}: {key}");
        }
    }
}

#[test]
fn read_only_user_can_read_but_not_write() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    let before = admin.take_snapshot();
    for rules in ["+@all %R~*", "+@all -@write ~*"] {
        let mut caller = log_in(&server, rules);
        for route in Route::ALL {
            for call in list_reads() {
                let expected = route.call(&mut admin, call);
                assert_eq!(route.call(&mut caller, call), expected, "{rules}: {call}");
            }
            for call in WRITES {
                let reply = route.call(&mut caller, call);
                let is_rejected = has_error_code(&reply, &["NOPERM"])
                    || route == Route::Lua && has_error_code(&reply, &["ERR"]);
                assert!(is_rejected, "{rules}, {route:?}: {call}: {reply}");
            }
        }
    }
    assert_eq!(admin.take_snapshot(), before);
}

#[test]
fn log_needs_write_access_and_bitmap_needs_read_write() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    let write = "SIGN.IN s:%Y YEARLY ON 2150-03-03 LOG log";
    for rules in ["+@all ~s:* %R~log", "+@all %W~s:* ~log"] {
        log_in(&server, rules).assert_error(write, "NOPERM");
    }
    admin.assert_reply("EXISTS s:2150 log", 0);
    let mut caller = log_in(&server, "+@all ~s:* %W~log");
    caller.call_ok(write);
    caller.assert_error("XRANGE log - +", "NOPERM");
    admin.assert_reply("XLEN log", 1);
}

#[test]
fn revoke_needs_write_access_to_freezes_only_when_changing_them() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    let mut caller = log_in(&server, "+@all ~s:* %R~f:* %R~n");
    let revoke = "SIGN.REVOKE s:%Y YEARLY 2150-01-01 ON 2150-01-03 FROZEN f:%Y FREEZES n";
    for freezes in ["2", "2 2150-01-03"] {
        admin.call_ok("SETBIT s:2150 0 1");
        admin.call_ok(["SET", "n", freezes]);
        caller.assert_error(format!("{revoke} EARN 1"), "NOPERM");
        assert_eq!(caller.call_ok(revoke).get_field("changed").as_int(), 1);
    }
    admin.call_ok("SETBIT s:2150 0 1");
    admin.call_ok(["SET", "n", "2 2150-01-04"]);
    let before = admin.take_snapshot();
    caller.assert_error(revoke, "NOPERM key 'n'");
    assert_eq!(admin.take_snapshot(), before);
}

#[test]
fn local_does_not_affect_acl_checks_outside_a_cluster() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    // The second rule matches the real keys, and not the pattern.
    for rules in ["+@all ~{t}:*", "+@all ~{t}:[^%]*"] {
        let mut caller = log_in(&server, rules);
        for call in ["TOP @", "SCAN 0 @ COUNT 10000", "ACTIVE @", "SEGMENT @"] {
            let call = call.replace('@', "{t}:%u:%Y%m MONTHLY IN 7d ON 2150-03-01");
            let call = format!("SIGN.{call}");
            let reply = caller.call_ok(&call);
            assert_eq!(reply, admin.call_ok(&call), "{rules}: {call}");
            assert_eq!(caller.call(format!("{call} LOCAL")), reply);
        }
    }
}

#[test]
fn a_local_query_needs_its_own_command_and_only_its_real_keys() {
    let node = start_single_node_cluster();
    node.connect().pipeline(["SETBIT s:{1}:2150 0 1", "SETBIT s:{2}:2150 0 1"]);
    let top = "sign.Top s:{%u}:%Y YEARLY ON 2150-01-01 local";
    for rules in
        [["+sign.top", "+sign.local", "~s:{1}:*"], ["+@all", "~s:{1}:*", "(+get +sign.local ~*)"]]
    {
        log_in(&node, rules).assert_reply(top, r#"[["1", 1]]"#);
    }
    let mut caller = log_in(&node, "+@all -sign.top ~*");
    caller.assert_error(top, "NOPERM command 'sign.Top'");
    caller.assert_error(format!("SIGN.LOCAL {top}"), "NOPERM command 'sign.Top'");
    // These would skip the server's check of their first key.
    for call in ["SIGN.STREAK k OFFSET 0 LOCAL", "SIGN.SCAN 0 scheme LOCAL", "SIGN.SCAN", "GET k"] {
        caller.assert_error(format!("SIGN.LOCAL {call}"), "ERR command");
    }
}

/// The server checks no key of a call for which one key spec is invalid.
#[test]
fn no_argument_disables_the_check_of_the_first_key() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    let before = admin.take_snapshot();
    let mut caller = log_in(&server, "+@all ~{t}:app:* ~{t}:log ~{t}:board");
    for keyword in ["sign:acl:read", "sign:acl:update", "sign:acl:append"] {
        caller.assert_error(
            format!("SIGN.IN {{t}}:app USER 7 ON 2150-03-03 NOTE {keyword}"),
            "NOPERM",
        );
    }
    caller.assert_error("SIGN.CROSSSTREAK 01 {t}:7:215002 MONTHLY ON 2150-02-26", "NOPERM");
    assert_eq!(admin.take_snapshot(), before);
}

#[test]
fn acl_categories_apply_where_supported() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    let (read, write) = (KEYED_READS[0], WRITES[3]);
    let mut reader = log_in(&server, "+@read ~*");
    reader.assert_error(write, "NOPERM");
    if server.get_version() < (7, 2) {
        reader.assert_error(read, "NOPERM");
        let error = log_in(&server, "+sign.in ~*").assert_error(write, "NOPERM");
        assert!(error.contains("SETBIT"), "{error}");
        let error =
            log_in(&server, "+@all -@write ~*").assert_error(DELETE_WITHOUT_SETBIT, "NOPERM");
        assert!(error.contains("SETBIT"), "{error}");
        log_in(&server, "+sign.in +setbit ~*").call_ok(FULL_WRITE);
        log_in(&server, "+sign.del +setbit ~*").assert_reply(DELETE_WITHOUT_SETBIT, 1);
    } else {
        assert_eq!(run_reads(&mut log_in(&server, "+@bitmap ~*")), run_reads(&mut admin));
        log_in(&server, "+@read ~*").assert_reply(read, 57);
        log_in(&server, "+@write ~*").call_ok(write);
        log_in(&server, "+sign.in ~*").call_ok(FULL_WRITE);
    }
    // A scan needs no permission for the native commands that it uses internally.
    let expected = admin.call_ok(SCANS[0]);
    assert_eq!(log_in(&server, "+sign.top ~*").call_ok(SCANS[0]), expected);
}

#[test]
fn acl_log_records_denials_but_not_skipped_users() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    admin.call_ok("SETBIT {t}:8:215002 25 1");
    let mut caller = log_in(&server, allow_all_keys_except("{t}:7:215001"));
    for route in Route::ALL {
        let top = route.call(&mut caller, "SIGN.TOP {t}:%u:%Y%m MONTHLY ON 2150-02-26");
        assert_eq!(top.to_string(), r#"[["8", 1]]"#);
    }
    admin.assert_reply("ACL LOG", "[]");

    caller.assert_error(KEYED_READS[0], "NOPERM key '{t}:7:215001'");
    let log = admin.call_ok("ACL LOG");
    let fields =
        ["reason", "object", "username"].map(|name| log.as_array()[0].get_field(name).to_text());
    assert_eq!(fields, ["key", "{t}:7:215001", "caller"]);
}
