//! Tests each limit at and above its value, with `maxmemory` set and CPU time measured.

use chrono::{Days, NaiveDate};

use crate::fixture::*;
use crate::mutation::{get_cpu_limit, parse_cpu_seconds};
use crate::support::{Client, Command, Reply, Server, ServerBuilder};

fn start_memory_limited_server() -> Server {
    ServerBuilder::default().config("maxmemory 200mb").start()
}

#[track_caller]
fn call_with_cpu_limit(client: &mut Client, call: impl Into<Command>) -> Reply {
    let (call, start) = (call.into(), parse_cpu_seconds(&client.call_ok("INFO cpu")));
    let reply = client.call(&call);
    let cpu_time = parse_cpu_seconds(&client.call_ok("INFO cpu")) - start;
    assert!(cpu_time < get_cpu_limit(), "{call} took {cpu_time} s");
    reply
}

/// Asserts that `call` succeeds at `limit`. Above it, the error must name the limit and nothing may
/// change.
#[track_caller]
fn assert_limit(client: &mut Client, limit: usize, call: impl Fn(usize) -> String) {
    let before = get_change_count(client);
    for size in [limit + 1, limit * 20] {
        let reply = call_with_cpu_limit(client, call(size)).to_string();
        let names_limit = reply.starts_with("-ERR") && reply.contains(&format!("limit of {limit}"));
        assert!(names_limit, "{size}: {reply:.200}");
    }
    assert_eq!(get_change_count(client), before);
    let reply = call_with_cpu_limit(client, call(limit));
    assert!(reply.as_error().is_none(), "{limit}: {reply}");
}

#[test]
fn argument_size_limits_are_enforced() {
    let server = start_memory_limited_server();
    let client = &mut server.connect();
    let on = "ON 2150-03-03";
    for call in [
        "IN @ DAILY 1",
        "IN a:%Y YEARLY ALSO @ DAILY 2",
        "STREAK k:%Y%m%d DAILY 1 FROZEN @",
        "ACTIVE @ DAILY IN 30d",
        "RETENTION k:%Y%m%d DAILY IN 30d COHORT @",
        "TOP @ DAILY",
    ] {
        let pattern = |bytes: usize| "k".repeat(bytes - 6) + "%Y%m%d";
        assert_limit(client, 1024, |bytes| {
            format!("SIGN.{} {on}", call.replace('@', &pattern(bytes)))
        });
    }
    for option in ["REST", "REST SUN WORK"] {
        assert_limit(client, 1000, |items| {
            let days: Vec<_> = (0..items as u64)
                .map(|index| get_test_date(index % 9000 * 2).to_string())
                .collect();
            format!("SIGN.STREAK k:%Y YEARLY ON 2199-12-31 {option} {}", days.join(","))
        });
    }
    assert_limit(client, 3000, |keys| {
        let names: String = (0..keys).map(|index| format!("month{index} ")).collect();
        format!("SIGN.CROSSSTREAK {keys} {names} MONTHLY ON 2199-12-31")
    });
    assert_limit(client, 4096, |bytes| {
        format!("SIGN.IN b:%Y YEARLY {on} LOG log NOTE {}", "n".repeat(bytes))
    });
    assert_limit(client, 8, |copies| {
        let also: String = (0..copies).map(|index| format!("ALSO c{index}:%Y YEARLY ")).collect();
        format!("SIGN.IN c:%Y YEARLY {on} {also}")
    });
    client.call_ok("SET cards 100000");
    for call in [
        "IMPORT imported:%Y%m%d DAILY 1 DAYS @",
        "EXCUSE excused:%Y%m MONTHLY @ FROZEN frozen:%Y%m",
        "MAKEUP signed:%Y%m%d DAILY 1 @ CARDS cards MADEUP made:%Y%m%d",
    ] {
        assert_limit(client, 3660, |days| {
            let range = format!(
                "{}..{}",
                get_test_date(0) - Days::new(days.min(60_000) as u64),
                get_test_date(0) - Days::new(1)
            );
            format!("SIGN.{} {on}", call.replace('@', &range))
        });
    }
    assert_limit(client, 400, |days| {
        format!("SIGN.RETENTION k:%Y%m%d DAILY IN {days}d {on} AS GRID")
    });
    client.call_ok(Command::from("SET k:21500303").arg([0xff; 2000]));
    for call in ["TOP", "SCAN 0"] {
        assert_limit(client, 10_000, |count| {
            format!("SIGN.{call} k:%Y%m%d DAILY COUNT {count} {on}")
        });
    }
}

#[test]
fn daily_keys_with_no_span_stay_within_the_keys_of_one_call() {
    let server = start_memory_limited_server();
    let client = &mut server.connect();
    let companion_options = "FROZEN f:%Y%m%d MADEUP m:%Y%m%d CYCLE 7";
    let boards = "BOARD a BOARD b LONGEST BOARD c TOTAL";
    client.call_ok(format!("SIGN.DEFINE s d:%Y%m%d DAILY TZ UTC {companion_options} {boards}"));
    let today = client.call_ok("SIGN.IN s USER 1").get_field("date").to_text();
    let today: NaiveDate = today.parse().unwrap();
    let (first, excused_day) = ("1970-01-01", today + Days::new(3650));
    client.call_ok(format!("SIGN.MAKEUP s USER 1 {first}"));
    client.call_ok(format!("SIGN.EXCUSE s USER 1 {excused_day}"));
    assert_eq!(client.call_ok("SIGN.STATS s USER 1 MARKS YEAR").get_field("total").as_int(), 2);

    let keys = "FROZEN e:%u:%Y MADEUP n:%u:%Y";
    client.call_ok(format!("SIGN.DEFINE t y:%u:%Y YEARLY TZ UTC {keys}"));
    for scheme in ["s", "t"] {
        let import = client.call_ok(format!("SIGN.IMPORT {scheme} USER 2 FROM s USER 1"));
        assert_eq!(import.get_field("days").as_int(), 2);
        let mut mark =
            |day: &str| client.call_ok(format!("SIGN.CALENDAR {scheme} USER 2 IN {day} AS MARKS"));
        assert_eq!([mark(first).to_text(), mark(&excused_day.to_string()).to_text()], ["m", "f"]);
    }
    client.call_ok("SETBIT d:21991231 1 1");
    let import = "SIGN.IMPORT late:%Y YEARLY FROM d:%Y%m%d DAILY 1 TZ UTC IN 1970-01-01..";
    assert_eq!(client.call_ok(import).get_field("days").as_int(), 2);
    assert_eq!(client.call_ok(format!("{import}2199-12-31")).get_field("days").as_int(), 1);
}

#[test]
fn sliced_marks_match_yearly_marks() {
    let server = start_memory_limited_server();
    let client = &mut server.connect();
    let user = "k:%Y%m%d DAILY 1";
    let rules = "FROZEN f:%Y%m%d FREEZES z MADEUP m:%Y%m%d REST SUN ON 2150-03-03";
    client.call_ok(format!("SIGN.MAKEUP {user} 1970-09-10..1970-09-20 {rules}"));
    client.call_ok(format!("SIGN.EXCUSE {user} 2199-01-01..2199-12-31 {rules}"));
    client.pipeline(["SETBIT k:21500225 1 1", "SET z 9"]);
    let marks = |span: &str| format!("SIGN.CALENDAR {user} {rules} AS MARKS IN {span}");
    let years = (1970..2200).map(|year| client.call_ok(marks(&year.to_string())).to_text());
    let expected = String::from_iter(years);
    assert!("01mfr".chars().all(|mark| expected.contains(mark)));
    for route in Route::ALL {
        assert!(
            route.call(client, marks("1970-01-01..2199-12-31")).to_text() == expected,
            "{route:?}"
        );
    }
}

#[test]
fn work_per_call_is_limited() {
    let server = start_memory_limited_server();
    let client = &mut server.connect();
    let on = "ON 2150-03-03";
    let mut assert_rejected = |call: String, limit: &str| {
        let before = get_change_count(client);
        let reply = call_with_cpu_limit(client, format!("SIGN.{call} {on}")).to_string();
        assert!(reply.starts_with("-ERR") && reply.contains(limit), "{call}: {reply:.200}");
        assert_eq!(get_change_count(client), before, "{call}");
    };
    assert_rejected(
        "IMPORT k:%Y YEARLY DAYS 2100-01-01..2105-12-31,2110-01-01..2115-12-31".into(),
        "3660",
    );
    assert_rejected("TOP k:%Y%m%d DAILY OFFSET 9991".into(), "10000");
    assert_rejected("TOP k:%Y%m%d DAILY OFFSET 5000 COUNT 5001".into(), "10000");
    assert_rejected("STREAK k:%Y YEARLY GRACE 367".into(), "1 to 366");
    let copies = "ALSO a:%Y%m%d DAILY 1 ALSO b:%Y%m%d DAILY 1";
    assert_rejected(
        format!("IMPORT k:%Y%m%d DAILY 1 DAYS 2100-01-01..2107-12-31 {copies}"),
        "7500",
    );
    let copy_with_keep = "ALSO a:%Y%m%d DAILY 1 KEEP 99999";
    assert_rejected(
        format!("IMPORT k:%Y%m%d DAILY 1 DAYS 2100-01-01..2105-12-31 {copy_with_keep}"),
        "3750",
    );
    assert_rejected(
        "IMPORT k:%Y%m%d DAILY 1 FROM g:%Y%m%d DAILY 1 IN 1970-01-01..2199-12-31 REST 1970-01-01..2199-12-31".into(),
        "more than 100000 keys",
    );
    client.assert_reply(format!("SIGN.TOP k:%Y%m%d DAILY OFFSET 9990 {on}"), "[]");

    // 3,664 days exceed the limit of one call, but IN can split the import.
    client.call_ok(Command::from("SET guest").arg([0xff; 458]));
    let merge = format!("SIGN.IMPORT k:%Y YEARLY FROM guest SINCE 2100-01-01 {on}");
    assert!(client.assert_error(&merge, "ERR").contains("limit of 3660"));
    assert_eq!(client.call_ok(format!("{merge} IN 2100")).get_field("days").as_int(), 365);
    assert_eq!(client.call_ok(merge).get_field("days").as_int(), 3664 - 365);

    client.pipeline(["SETBIT gap 0 1", "SET freezes 100000"]);
    let check_in = |gap: u64| {
        let rules = format!("FROZEN frozen FREEZES freezes ON {}", get_test_date(gap + 1));
        format!("gap SINCE {} {rules}", get_test_date(0))
    };
    client.assert_reply(format!("SIGN.STREAK {}", check_in(3661)), 0);
    assert_eq!(
        client.call_ok(format!("SIGN.IN {}", check_in(3660))).get_field("spent").as_int(),
        3660
    );
}

#[test]
fn total_key_growth_is_limited() {
    let server = start_memory_limited_server();
    let mut client = server.connect();
    // Each day of the gap needs a key of 62 MB.
    let user = "d:%Y%m%d DAILY 500000000";
    client.pipeline([format!("SIGN.IN {user} ON 2150-03-01"), "SET freezes 20".into()]);
    let before = get_change_count(&mut client);
    let rules = "FROZEN f:%Y%m%d FREEZES freezes";
    for (limit, today, error) in [
        ("128mb", "2150-03-16", "sign.max-key-bytes"),
        ("128mb", "2150-03-05", "sign.max-key-bytes"),
        ("512mb", "2150-03-07", "-OOM"),
    ] {
        client.call_ok(format!("CONFIG SET sign.max-key-bytes {limit}"));
        for (name, operand) in [
            ("IN", ""),
            ("GRANT", "1"),
            ("MAKEUP", "2150-03-02"),
            ("EXCUSE", "2150-03-02..2150-03-06"),
            ("IMPORT", "DAYS 2150-03-02..2150-03-06"),
        ] {
            let call = format!("SIGN.{name} {user} {operand} {rules} ON {today}");
            let reply = call_with_cpu_limit(&mut client, &call).to_string();
            assert!(reply.contains(error), "{call}: {reply}");
        }
    }
    assert_eq!(get_change_count(&mut client), before);
    assert_eq!(
        client
            .call_ok(format!("SIGN.IN {user} {rules} ON 2150-03-02"))
            .get_field("streak")
            .as_int(),
        2
    );
}

#[test]
fn out_of_memory_rejects_writes_but_allows_delete() {
    let (_server, mut client) = start_seeded_server(ServerBuilder::default());
    client.call_ok("CONFIG SET maxmemory 1");
    let before = client.take_snapshot();
    let rules = "FROZEN {t}:frozen:7:%Y%m FREEZES {t}:freezes:7 ON 2150-03-03";
    for (name, operand) in [("GRANT", "1"), ("EXCUSE", "2150-03-01"), ("IMPORT", "DAYS 2150-03-01")]
    {
        client.assert_error(format!("SIGN.{name} {{t}}:7:%Y%m MONTHLY {operand} {rules}"), "OOM");
    }
    assert_eq!(client.take_snapshot(), before);
    client.assert_reply("SIGN.DEL {t}:7:%Y%m MONTHLY", 2);
    client.assert_reply("SIGN.DEL {t}:day:%Y%m%d DAILY 7", 3);
}

#[test]
fn key_size_is_limited() {
    let server = start_memory_limited_server();
    let mut client = server.connect();
    let write = |id: u32| format!("SIGN.IN k:%Y%m%d DAILY {id} ON 2150-03-03");
    for id in [1 << 30, u32::MAX] {
        let error = call_with_cpu_limit(&mut client, write(id)).to_string();
        assert!(error.contains("sign.max-key-bytes"), "{error}");
    }
    client.assert_reply("DBSIZE", 0);
    client.call_ok(write((1 << 30) - 1));
    client.assert_reply("BITPOS k:21500303 1 -1 -1 BIT", (1 << 30) - 1);
    // The limit applies to growth: a key that already exceeds it can still be written.
    client.call_ok("CONFIG SET sign.max-key-bytes 1mb");
    assert_eq!(client.call_ok(write(1 << 29)).get_field("changed").as_int(), 1);
}

#[test]
fn server_side_error_leaves_no_partial_write() {
    let (_server, mut client) =
        start_seeded_server(ServerBuilder::default().config("proto-max-bulk-len 1mb"));
    client.call_ok("XADD full 18446744073709551615-18446744073709551615 last entry");
    let before = client.take_snapshot();
    let write = |id: u32, log| {
        format!("SIGN.IN s:%Y YEARLY ON 2150-03-03 ALSO d:%Y%m%d DAILY {id} LOG {log}")
    };
    for route in Route::ALL {
        for call in [write(1 << 23, "log"), write(1, "full")] {
            assert!(has_error_code(&route.call(&mut client, &call), &["ERR"]), "{call}");
            assert_eq!(client.take_snapshot(), before, "{call}");
        }
    }
    client.call_ok(write((1 << 23) - 1, "log"));
}

#[test]
fn full_date_range_stays_within_cpu_limit() {
    let server = start_memory_limited_server();
    let mut client = server.connect();
    client.call_ok(Command::from("SET all").arg([0xaa; 10_501]));
    client.pipeline(["SETBIT s:19700101 0 1", "SET freezes 100000", "SET gap:1 x"]);
    let clock = "IN 1970-01-01..2199-12-31 ON 2199-12-31";
    for call in [
        "CALENDAR all SINCE 1970-01-01",
        "CALENDAR all SINCE 1970-01-01 AS GRID",
        "RUNS all SINCE 1970-01-01",
        "STATS s:%Y%m%d DAILY 0 FROZEN f:%Y%m%d FREEZES freezes",
        "CALENDAR s:%Y%m%d DAILY 0 AS MARKS FROZEN f:%Y%m%d",
        "STATS all SINCE 1970-01-01 GRACE 30 MARKS 1970-01-01.. TZ UTC",
        "REVOKE all SINCE 1970-01-01 1970-01-03 GRACE 1 CYCLE 7",
        "ACTIVE s:%Y%m%d DAILY BY DAY",
        "TOP s:%Y%m%d DAILY REST 1970-01-02..2199-12-30",
        "IN gap:1 SINCE 1970-01-01 FROZEN frozen:1 FREEZES freezes",
    ] {
        let reply = call_with_cpu_limit(&mut client, format!("SIGN.{call} {clock}"));
        assert!(reply.as_error().is_none(), "{call}: {reply}");
    }
}
