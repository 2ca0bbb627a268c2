//! Every command's reply in RESP2 and RESP3, in `MULTI` and from Lua.

use crate::support::{Client, Command, Reply, Server};

const STATE: [&str; 6] = [
    "FLUSHALL",
    "SETBIT s:7:202602 27 1",
    "SETBIT s:7:202603 0 1",
    "SETBIT dau:20260301 7 1",
    "SETBIT dau:20260302 7 1",
    "SETBIT dau:20260302 8 1",
];

/// Each command is sent with `ON 2026-03-02`, and gets this reply in RESP3.
#[rustfmt::skip]
const CALLS: &[(&str, &str)] = &[
    ("SIGN.STREAK s:7:%Y%m MONTHLY", "2"),
    ("SIGN.CROSSSTREAK 1 s:7:202603 MONTHLY", "{streak: 1, more: 1}"),
    ("SIGN.CHECK s:7:%Y%m MONTHLY", "0"),
    ("SIGN.LOCATE s:7:%Y%m MONTHLY", "{date: 2026-03-02, key: s:7:202603, offset: 1}"),
    ("SIGN.COUNT s:7:%Y%m MONTHLY IN 2026", "2"),
    ("SIGN.CALENDAR s:7:%Y%m MONTHLY", "[2026-03-01]"),
    ("SIGN.CALENDAR s:7:%Y%m MONTHLY IN 4d AS MARKS", "\"0110\""),
    ("SIGN.STATS s:7:%Y%m MONTHLY IN 2026 STRICT",
     "{date: 2026-03-02, signed: 0, streak: 0, streak_from: nil, due: nil, longest: 2, \
      longest_from: 2026-02-28, longest_to: 2026-03-01, total: 2, first: 2026-02-28, \
      last: 2026-03-01, expires: nil, lost: 2, gap: nil, gap_days: nil}"),
    ("SIGN.STATS s:7:%Y%m MONTHLY TZ UTC FROZEN f:%Y%m FREEZES n CARDS c MADEUP m:%Y%m QUOTA 3 \
      MARKS 4d REST MON",
     "{date: 2026-03-02, signed: 0, streak: 2, streak_from: 2026-02-28, due: 2026-03-03, \
      longest: 2, longest_from: 2026-02-28, longest_to: 2026-03-01, total: 2, first: 2026-02-28, \
      last: 2026-03-01, expires: 1772582400, freezes: 0, cards: 0, quota: 3, marks: 011r, \
      lost: 0, gap: nil, gap_days: nil}"),
    ("SIGN.RUNS s:7:%Y%m MONTHLY IN 2026", "[[2026-02-28, 2026-03-01, 2]]"),
    ("SIGN.RUNS s:8:%Y%m MONTHLY IN 2026", "[]"),
    ("SIGN.IN s:7:%Y%m MONTHLY LOG log", "{changed: 1, date: 2026-03-02, streak: 3}"),
    ("SIGN.MAKEUP s:7:%Y%m MONTHLY 2026-02-27 FROZEN f:%Y%m FREEZES n",
     "{changed: 1, date: 2026-02-27, streak: 3, previous: 2, spent: 0}"),
    ("SIGN.MAKEUP s:7:%Y%m MONTHLY 2026-02-27 CARDS cards", "-NOCARDS"),
    ("SIGN.REVOKE s:7:%Y%m MONTHLY 2026-02-28",
     "{changed: 1, date: 2026-02-28, streak: 1, previous: 2}"),
    ("SIGN.MAKEUP s:7:%Y%m MONTHLY 2026-02-26..2026-02-28 FROZEN f:%Y%m FREEZES n EARN 2 CYCLE 3",
     "{changed: 1, date: 2026-02-26..2026-02-28, streak: 4, previous: 2, spent: 0, earned: 1, \
      cycles: 1, days: 2}"),
    ("SIGN.MAKEUP s:7:%Y%m MONTHLY 2026-02-27 CARDS cards REST FRI", "-EXCUSED"),
    ("SIGN.MAKEUP s:7:%Y%m MONTHLY 2026-02-26..2026-02-27 MADEUP m:%Y%m QUOTA 1", "-NOQUOTA"),
    ("SIGN.IN s:7:202603 SINCE 2026-03-01..2026-03-31",
     "{changed: 1, date: 2026-03-02, streak: 2, more: 1}"),
    ("SIGN.GRANT s:7:%Y%m MONTHLY 3 FROZEN f:%Y%m FREEZES n CAP 2",
     "{granted: 2, freezes: 2, streak: 2}"),
    ("SIGN.EXCUSE s:7:%Y%m MONTHLY 2026-03-02..2026-03-04 FROZEN f:%Y%m", "{days: 3, streak: 2}"),
    ("SIGN.IMPORT s:7:%Y%m MONTHLY DAYS 2026-02-26..2026-02-28", "{days: 2, streak: 4}"),
    ("SIGN.IMPORT s:7:%Y%m MONTHLY FROM dau:%Y%m%d DAILY 7", "{days: 1, streak: 3}"),
    ("SIGN.TOP s:%u:%Y%m MONTHLY BY TOTAL", "[[\"7\", 2]]"),
    ("SIGN.ACTIVE dau:%Y%m%d DAILY IN MONTH", "2"),
    ("SIGN.ACTIVE dau:%Y%m%d DAILY IN 2d BY DAY", "[[2026-03-01, 1], [2026-03-02, 2]]"),
    ("SIGN.RETENTION dau:%Y%m%d DAILY IN 2d", "[[2026-03-01, 1, 1], [2026-03-02, 2]]"),
    ("SIGN.TOP dau:%Y%m%d DAILY", "[[7, 2], [8, 1]]"),
    ("SIGN.TOP s:%u:%Y%m MONTHLY", "[[\"7\", 2]]"),
    ("SIGN.SCAN 0 s:%u:%Y%m MONTHLY COUNT 100", "[\"0\", [[\"7\", 2]]]"),
];

fn verify_replies(resp3: bool, send: impl Fn(&mut Client, Command) -> Reply) {
    let server = Server::start();
    let mut client = if resp3 { server.connect() } else { server.connect_resp2() };
    for &(command, expected) in CALLS {
        client.pipeline(STATE);
        let reply = send(&mut client, Command::from(command).args("ON 2026-03-02"));
        let actual = match reply.as_error() {
            Some(_) => reply.to_string().split(' ').next().unwrap().to_owned(),
            None => reply.to_string(),
        };
        let flat = expected.replace('{', "[").replace('}', "]").replace(": ", ", ");
        assert_eq!(actual, if resp3 { expected } else { &flat }, "{command}");
    }
    assert_eq!(send(&mut client, "SIGN.DEL s:7:%Y%m MONTHLY".into()).as_int(), 2);
    for command in [
        "SIGN.HELP",
        "SIGN.CALENDAR s:7:%Y%m MONTHLY ON 2026-03-02 AS GRID",
        "SIGN.RETENTION dau:%Y%m%d DAILY IN 2d ON 2026-03-02 AS GRID",
    ] {
        let reply = send(&mut client, command.into());
        let is_line = |line: &Reply| matches!(line, Reply::Status(text) if text.is_ascii());
        assert!(reply.as_array().len() > 1, "{command}: {reply}");
        assert!(reply.as_array().iter().all(is_line), "{command}: {reply}");
    }
}

#[test]
fn direct_calls_reply_in_resp2_and_resp3() {
    for resp3 in [false, true] {
        verify_replies(resp3, |client, command| client.call(command));
    }
}

#[test]
fn transactions_reply_in_resp2_and_resp3() {
    for resp3 in [false, true] {
        verify_replies(resp3, |client, command| client.call_in_multi(command));
    }
}

#[test]
fn scripts_receive_every_reply() {
    let eval = |script| Command::from(["EVAL", script, "0"]);
    verify_replies(false, |client, command| {
        client.call(eval("return redis.pcall(unpack(ARGV))").args(command))
    });

    // A Lua table keeps no order, so a map is read by field.
    let by_field = eval("redis.setresp(3) return redis.call(unpack(ARGV)).map.streak");
    let check_in = by_field.args("SIGN.IN s:%Y YEARLY ON 2026-03-02");
    let server = Server::start();
    server.connect().assert_reply(check_in, 1);
}

#[test]
fn keys_ids_and_notes_are_binary_safe() {
    let server = Server::start();
    let mut client = server.connect();
    let (binary, escaped) = (&b"\0\xff\r\n [*"[..], r"\x00\xff\r\n [*");
    let key = |middle: &[u8], end: &[u8]| [binary, b":", middle, b":", end].concat();
    let call =
        |name, middle| Command::from(name).arg(key(middle, b"%Y")).args("YEARLY ON 20260102");

    client.call_ok(call("SIGN.IN", binary).args("LOG log NOTE").arg(binary));
    assert_eq!(client.get_bytes(key(binary, b"2026")).as_bytes(), b"@");
    client.assert_reply(
        call("SIGN.LOCATE", binary),
        format!("{{date: 2026-01-02, key: {escaped}:{escaped}:2026, offset: 1}}"),
    );
    client.assert_reply(call("SIGN.TOP", b"%u"), format!("[[{escaped}, 1]]"));
    let entries = client.call_ok("XRANGE log - +");
    assert_eq!(entries.as_array()[0].as_array()[1].get_field("note").as_bytes(), binary);

    // Unescaped, these bytes would terminate the error line early.
    client.assert_error(call("SIGN.STREAK", binary).arg("IN").arg(binary), "ERR IN");
    client.assert_reply("PING", "PONG");
}

#[test]
fn int_encoded_string_is_read_as_a_bitmap() {
    let server = Server::start();
    let mut client = server.connect();
    // "7" is 00110111.
    client.call_ok("SET s:202603 7");
    client.assert_reply("OBJECT ENCODING s:202603", "int");
    client.assert_reply("SIGN.STREAK s:%Y%m MONTHLY ON 2026-03-08", 3);
    client.call_ok("SIGN.REVOKE s:%Y%m MONTHLY 2026-03-08 ON 2026-03-08");
    assert_eq!(client.get_bytes("s:202603").as_bytes(), b"6");
}
