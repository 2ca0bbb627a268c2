//! A write is applied completely and exactly once, or not at all.

use std::sync::Barrier;
use std::thread;

use crate::support::{Client, Reply, Server};

/// A user whose next write, on 3 March, consumes freezes for a gap across the month boundary, and
/// so touches every kind of key. The dates are in the far future so that no `KEEP` expiry has
/// passed.
const STATE: [&str; 11] = [
    "FLUSHALL",
    "SETBIT s:215002 25 1",
    "SETBIT guest:2150 59 1",
    "SETBIT year:2150 0 1",
    "PEXPIREAT year:2150 5000000000000",
    "SET freezes 9",
    "SET cards 2",
    "SET zone Asia/Tokyo",
    "XADD log 1-1 earlier entry",
    "CONFIG SET sign.max-key-bytes 1mb",
    "CONFIG SET proto-max-bulk-len 512mb",
];
const OPTIONS: &str = "ON 2150-03-03 TZ UTC ZONE zone FROZEN f:%Y%m FREEZES freezes MADEUP m:%Y%m \
                       ALSO year:%Y YEARLY ALSO dau:%Y%m%d DAILY 7 LOG log";
const IN: &str = "SIGN.IN s:%Y%m MONTHLY KEEP 30";
const MAKEUP: &str = "SIGN.MAKEUP s:%Y%m MONTHLY 2150-03-01 CARDS cards KEEP 30";
const RANGE: &str = "SIGN.MAKEUP s:%Y%m MONTHLY 2150-02-28..2150-03-01 CARDS cards KEEP 30";
const REVOKE: &str = "SIGN.REVOKE s:%Y%m MONTHLY 2150-02-26";
const GRANT: &str = "SIGN.GRANT s:%Y%m MONTHLY 2 KEEP 30";
const EXCUSE: &str = "SIGN.EXCUSE s:%Y%m MONTHLY 2150-02-28..2150-03-01 KEEP 30";
const IMPORT: &str = "SIGN.IMPORT s:%Y%m MONTHLY DAYS 2150-02-28..2150-03-01 KEEP 30";
const MERGE: &str = "SIGN.IMPORT s:%Y%m MONTHLY FROM guest:%Y YEARLY KEEP 30";
/// The writes that change signed days, and therefore the `ALSO` copies.
const SIGNED_DAY_WRITES: [&str; 6] = [IN, MAKEUP, RANGE, REVOKE, IMPORT, MERGE];

/// Whether a reply says that its call changed something.
fn has_changed(reply: &Reply) -> bool {
    let count = reply.get("changed").or(reply.get("granted")).or(reply.get("days"));
    count.unwrap().as_int() > 0
}

/// Asserts that `write` succeeds on `STATE`, and that after `setup_commands` and with
/// `extra_options` it fails with `code` and changes nothing.
#[track_caller]
fn assert_rejected_atomically(
    client: &mut Client,
    write: &str,
    setup_commands: &[&str],
    extra_options: &str,
    code: &str,
) {
    let write = format!("{write} {OPTIONS}");
    client.pipeline(STATE);
    assert!(has_changed(&client.call_ok(&write)), "{write}");

    client.pipeline(STATE.iter().chain(setup_commands).copied());
    let get_change_count =
        |client: &mut Client| client.get_info_field("persistence", "rdb_changes_since_last_save");
    let before = (client.take_snapshot(), get_change_count(client));
    let reply = client.call(format!("{write} {extra_options}"));
    let context = format!("after {setup_commands:?}: {write} {extra_options}: {reply}");
    assert!(reply.as_error().is_some_and(|e| e.starts_with(code)), "{context}");
    assert_eq!((client.take_snapshot(), get_change_count(client)), before, "{context}");
}

#[test]
fn wrong_type_in_any_role_rejects_the_write() {
    let server = Server::start();
    let mut client = server.connect();
    for (write, keys) in [
        (IN, "s:215003 f:215003 year:2150 dau:21500303 log"),
        (MAKEUP, "s:215003 f:215003 m:215003 year:2150 dau:21500301 cards log"),
        (RANGE, "s:215003 f:215003 m:215002 m:215003 dau:21500228 dau:21500301 cards log"),
        (REVOKE, "s:215003 m:215002 year:2150 dau:21500226 log"),
        (GRANT, "s:215003 f:215003 log"),
        (EXCUSE, "s:215003 f:215003"),
        (IMPORT, "s:215003 f:215003 year:2150 dau:21500228 dau:21500301"),
        (MERGE, "s:215003 f:215003 guest:2150 guest:2001 year:2150 dau:21500301"),
    ] {
        for key in keys.split(' ').chain(["s:215002", "f:215002", "freezes", "zone"]) {
            let setup_commands = [format!("DEL {key}"), format!("HSET {key} a b")];
            let setup_commands = setup_commands.each_ref().map(String::as_str);
            assert_rejected_atomically(&mut client, write, &setup_commands, "", "WRONGTYPE");
        }
    }
}

#[test]
fn wrong_type_reached_only_by_the_new_streak_rejects_the_write() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline(["HSET s:202602 a b", "SETBIT s:202603 1 1"]);
    let before = client.take_snapshot();
    client.assert_error("SIGN.MAKEUP s:%Y%m MONTHLY 2026-03-01 ON 2026-03-02", "WRONGTYPE");
    assert_eq!(client.take_snapshot(), before);
}

#[test]
fn invalid_input_rejects_any_write() {
    let server = Server::start();
    let mut client = server.connect();
    let nine_copies: String = (0..7).map(|i| format!("ALSO copy{i}:%Y YEARLY ")).collect();
    let long_note = format!("NOTE {}", "x".repeat(4097));
    for write in SIGNED_DAY_WRITES.into_iter().chain([GRANT, EXCUSE]) {
        for value in ["many", "1.5", "1,2150-03-01"] {
            assert_rejected_atomically(
                &mut client,
                write,
                &[&format!("SET freezes {value}")],
                "",
                "ERR",
            );
        }
        for extra_options in [&nine_copies, &long_note, "GRACE 1", "UNKNOWN"] {
            assert_rejected_atomically(&mut client, write, &[], extra_options, "ERR");
        }
    }
    for write in [IN, MAKEUP, RANGE, REVOKE, GRANT] {
        let setup_commands = "XADD log 18446744073709551615-18446744073709551615 last entry";
        assert_rejected_atomically(&mut client, write, &[setup_commands], "", "ERR");
    }
    for write in SIGNED_DAY_WRITES {
        for extra_options in ["ALSO old SINCE 2149-01-01..2149-12-31", "ALSO short:%y YEARLY"] {
            assert_rejected_atomically(&mut client, write, &[], extra_options, "ERR");
        }
    }
    for write in [IN, MAKEUP, REVOKE] {
        assert_rejected_atomically(&mut client, write, &[], "IN 2149", "ERR");
    }
    // Only one of the two days is invalid.
    for write in [RANGE, IMPORT] {
        for extra_options in ["IN 2150-02", "IN 2150-03", "ALSO old SINCE 2150-01-01..2150-02-28"] {
            assert_rejected_atomically(&mut client, write, &[], extra_options, "ERR");
        }
    }
}

#[test]
fn wrong_type_rejects_delete() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline(["SETBIT s:202601 0 1", "HSET s:202602 a b", "SETBIT s:202603 0 1"]);
    client.pipeline(["SETBIT d:20260101 7 1", "HSET d:20260102 a b", "SETBIT d:20260103 7 1"]);
    let before = client.take_snapshot();
    for bitmap in ["s:%Y%m MONTHLY", "d:%Y%m%d DAILY 7", "s:202602 SINCE 2026-02-01"] {
        client.assert_error(format!("SIGN.DEL {bitmap}"), "WRONGTYPE");
        assert_eq!(client.take_snapshot(), before, "{bitmap}");
    }
}

#[test]
fn key_in_two_roles_rejects_the_write() {
    let server = Server::start();
    let mut client = server.connect();
    for write in SIGNED_DAY_WRITES {
        for extra_options in
            ["s:%Y%m MONTHLY", "f:%Y%m MONTHLY", "year:%Y YEARLY", "s:21%y%m MONTHLY"]
        {
            assert_rejected_atomically(
                &mut client,
                write,
                &[],
                &format!("ALSO {extra_options}"),
                "ERR",
            );
        }
        for key in ["s:215002", "s:215003", "f:215002", "year:2150", "freezes", "zone"] {
            let extra_options = format!("ALSO {key} SINCE 2150-01-01");
            assert_rejected_atomically(&mut client, write, &[], &extra_options, "ERR");
        }
    }
    for write in [IN, MAKEUP, RANGE, REVOKE] {
        assert_rejected_atomically(&mut client, write, &[], "ALSO log SINCE 2150-01-01", "ERR");
    }
    for write in [MAKEUP, RANGE, REVOKE] {
        assert_rejected_atomically(&mut client, write, &[], "ALSO m:%Y%m MONTHLY", "ERR");
    }
    for key in ["freezes", "log", "zone", "s:215003", "f:215002", "m:215003", "dau:21500301"] {
        let makeup = MAKEUP.replace("CARDS cards", "");
        assert_rejected_atomically(&mut client, &makeup, &[], &format!("CARDS {key}"), "ERR");
    }
}

#[test]
fn rejected_makeup_changes_nothing() {
    let server = Server::start();
    let mut client = server.connect();
    for setup_commands in ["DEL cards", "SET cards 0", "SET cards -3"] {
        assert_rejected_atomically(&mut client, MAKEUP, &[setup_commands], "", "NOCARDS");
    }
    assert_rejected_atomically(&mut client, MAKEUP, &["SET cards one"], "", "ERR");
    assert_rejected_atomically(&mut client, MAKEUP, &[], "WITHIN 1", "TOOLATE");
    assert_rejected_atomically(&mut client, MAKEUP, &[], "REST 2150-03-01", "EXCUSED");
    assert_rejected_atomically(&mut client, MAKEUP, &["SETBIT f:215003 0 1"], "", "EXCUSED");

    // Each of these conditions allows only one of the two days.
    assert_rejected_atomically(&mut client, RANGE, &["SET cards 1"], "", "NOCARDS");
    assert_rejected_atomically(&mut client, RANGE, &[], "WITHIN 2", "TOOLATE");
    for month in ["m:215002", "m:215003"] {
        assert_rejected_atomically(
            &mut client,
            RANGE,
            &[&format!("SETBIT {month} 1 1")],
            "QUOTA 1",
            "NOQUOTA",
        );
    }
}

#[test]
fn excessive_key_growth_rejects_the_write() {
    let server = Server::start();
    let mut client = server.connect();
    let oversized_copy = "ALSO big:%Y%m%d DAILY 8388608";
    for write in [IN, MAKEUP, RANGE, IMPORT, MERGE] {
        assert_rejected_atomically(&mut client, write, &[], oversized_copy, "ERR");
    }
    // Each of the two keys is within the limit, but their sum is not.
    for write in [RANGE, IMPORT] {
        assert_rejected_atomically(&mut client, write, &[], "ALSO big:%Y%m%d DAILY 5000000", "ERR");
    }
    client.call_ok("SIGN.IN big:%Y%m%d DAILY 8388607 ON 2150-03-03");
    assert_eq!(client.get_bytes("big:21500303").as_bytes().len(), 1 << 20);

    // The server's own limit, when it is the lower one, must not stop a write halfway.
    let setup_commands = ["CONFIG SET sign.max-key-bytes 8mb", "CONFIG SET proto-max-bulk-len 1mb"];
    assert_rejected_atomically(&mut client, IN, &setup_commands, oversized_copy, "ERR");
}

#[test]
fn past_expiry_rejects_the_write() {
    let server = Server::start();
    let mut client = server.connect();
    // The expiry of the first key is in the future; that of the ALSO key has passed.
    let write = "SIGN.IN s SINCE 2020-01-01..2150-01-01 ALSO m:%Y%m MONTHLY ON 2020-05-05 KEEP 1";
    assert!(client.assert_error(write, "ERR").contains("KEEP"));
    client.assert_reply("DBSIZE", 0);
}

#[test]
fn denied_key_rejects_the_write() {
    let server = Server::start();
    let (mut admin, mut caller) = (server.connect(), server.connect());
    let roles = ["s:*", "f:*", "m:*", "freezes", "zone", "year:*", "dau:*", "cards", "log"];
    admin.call_ok("ACL SETUSER caller on nopass +@all");
    caller.call_ok("AUTH caller any");
    for (write, written) in [
        (MAKEUP, &roles[..]),
        (RANGE, &roles),
        (GRANT, &["f:*", "freezes", "zone", "log"]),
        (EXCUSE, &["f:*", "zone"]),
        (IMPORT, &["s:*", "f:*", "freezes", "zone", "year:*", "dau:*"]),
    ] {
        for denied in written {
            let grant = |role| format!("%R{}~{role} ", if role == *denied { "" } else { "W" });
            admin.call_ok(format!("ACL SETUSER caller resetkeys {}", roles.map(grant).concat()));
            admin.pipeline(STATE);
            let before = admin.take_snapshot();
            caller.assert_error(format!("{write} {OPTIONS}"), "NOPERM");
            assert_eq!(admin.take_snapshot(), before, "{write}: {denied}");
        }
    }
    // The pattern as written is allowed, and so is one of its two keys.
    admin.call_ok("ACL SETUSER caller resetkeys ~s:%Y%m ~s:215002 %R~s:*");
    admin.call_ok("SETBIT s:215003 0 1");
    caller.assert_error("SIGN.DEL s:%Y%m MONTHLY", "NOPERM");
    admin.assert_reply("EXISTS s:215002 s:215003", 2);
}

/// Sends a command from each of 50 clients at once, and returns the replies.
fn call_concurrently(server: &Server, command: impl Fn(usize) -> String) -> Vec<Reply> {
    let start = &Barrier::new(50);
    thread::scope(|scope| {
        let spawn_client = |i| {
            let (mut client, command) = (server.connect(), command(i));
            scope.spawn(move || {
                start.wait();
                client.call(command)
            })
        };
        let handles: Vec<_> = (0..50).map(spawn_client).collect();
        handles.into_iter().map(|r| r.join().unwrap()).collect()
    })
}

#[test]
fn concurrent_identical_writes_apply_once() {
    let server = Server::start();
    let mut client = server.connect();
    for (write, log_entry_count, freezes_and_cards) in [
        (IN, 1, r#"[5 2150-03-03, "2"]"#),
        (MAKEUP, 1, r#"[6 2150-03-01, "1"]"#),
        (RANGE, 1, r#"[7 2150-03-01, "0"]"#),
        (REVOKE, 1, r#"["9", "2"]"#),
        (&format!("{GRANT} CAP 7"), 1, r#"[7 2150-03-03, "2"]"#),
        (EXCUSE, 0, r#"["9", "2"]"#),
        (IMPORT, 0, r#"[7 2150-03-01, "2"]"#),
    ] {
        client.pipeline(STATE);
        let replies = call_concurrently(&server, |_| format!("{write} {OPTIONS}"));
        assert_eq!(replies.iter().filter(|reply| has_changed(reply)).count(), 1, "{write}");
        let streak = replies[0].get_field("streak");
        assert!(replies.iter().all(|reply| reply.get_field("streak") == streak));
        client.assert_reply("XLEN log", 1 + log_entry_count);
        client.assert_reply("MGET freezes cards", freezes_and_cards);
    }
}

#[test]
fn concurrent_makeups_consume_one_card_once() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok("SET cards 1");
    let replies = call_concurrently(&server, |i| {
        let day = format!("2026-{}-{}", i / 25 + 1, i % 25 + 1);
        format!("SIGN.MAKEUP s:%Y YEARLY {day} ON 2026-03-01 CARDS cards LOG log")
    });
    let errors: Vec<_> = replies.iter().filter_map(Reply::as_error).collect();
    assert_eq!(errors.len(), 49);
    assert!(errors.iter().all(|error| error.starts_with("NOCARDS")));
    client.assert_reply("BITCOUNT s:2026", 1);
    client.assert_reply("XLEN log", 1);
    client.assert_reply("GET cards", "\"0\"");
}
