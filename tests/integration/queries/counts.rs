//! `ACTIVE`, `RETENTION` and `SEGMENT` with concurrent writes, under ACLs, and on keys of very
//! different lengths.

use crate::fixture::*;
use crate::support::{Client, Command, Server};

const USER_COUNT: usize = 12_000;

/// Returns a script call that sets a bit for each user. `#` in `key_and_offset` is the user id.
fn build_setbit_script(key_and_offset: &str) -> Command {
    let script =
        "for id = 1, ARGV[3] do redis.call('SETBIT', (ARGV[1]:gsub('#', id)), ARGV[2], 1) end";
    Command::from(["EVAL", script, "0"]).args(format!("{key_and_offset} {USER_COUNT}"))
}

#[test]
fn user_counts_once_when_a_new_key_appears_during_the_query() {
    let server = Server::start();
    let mut client = server.connect();
    let (a, b) = ("a:%u:%Y%m MONTHLY", "b:%u:%Y%m MONTHLY");
    // Each user has the first key from the start, and gets the second during the query.
    for (query, old, new, expected) in [
        (format!("ACTIVE {a} IN 7d"), "a:#:215002 27", "a:#:215003", USER_COUNT.to_string()),
        (
            format!("RETENTION {a} IN 2150-02-28 COHORT FIRST AFTER 1"),
            "a:#:215002 27",
            "a:#:215003",
            format!("[[2150-02-28, {USER_COUNT}, nil]]"),
        ),
        (
            format!("SEGMENT {a} IN 7d OR {b} IN 7d"),
            "b:#:215002 27",
            "a:#:215003",
            format!("[{USER_COUNT}]"),
        ),
        (
            format!("SEGMENT {a} IN 1d OR {b} IN 1d"),
            "b:#:215003 0",
            "a:#:215003",
            format!("[{USER_COUNT}]"),
        ),
        (
            format!("SEGMENT {a} IN 1d OR {b} IN 1d"),
            "a:#:215003 0",
            "b:#:215003",
            format!("[{USER_COUNT}]"),
        ),
    ] {
        client.call_ok("FLUSHALL");
        client.call_ok(build_setbit_script(old));
        let query = format!("SIGN.{query} ON 2150-03-01");
        run_during_query(&server, &mut client, &query, [build_setbit_script(&format!("{new} 0"))]);
        assert_eq!(client.receive().to_string(), expected, "{query}");
    }
}

fn log_in(server: &Server, rules: &str) -> Client {
    server.connect().call_ok(format!("ACL SETUSER caller reset on nopass +@all {rules}"));
    let mut client = server.connect();
    client.call_ok("AUTH caller any");
    client
}

#[test]
fn denied_key_skips_its_user_or_fails_the_query() {
    let server = Server::start();
    let mut admin = server.connect();
    for id in ["ann", "bob"] {
        admin.pipeline(["a", "b"].map(|name| format!("SETBIT {name}:{id}:215003 0 1")));
    }
    admin.pipeline([
        "SADD club ann bob",
        "SETBIT d:21500301 7 1",
        "SIGN.DEFINE s a:%u:%Y%m MONTHLY",
    ]);
    let [a, b] = ["a", "b"].map(|name| format!("{name}:%u:%Y%m MONTHLY IN 2150-03-01"));

    let mut client = log_in(&server, "%R~a:ann:* %R~b:*");
    client.assert_reply(format!("SIGN.ACTIVE {a}"), 1);
    client.assert_reply(format!("SIGN.RETENTION {a} COHORT FIRST"), "[[2150-03-01, 1]]");
    // If Bob's denied key were read as empty, NOT would wrongly keep him.
    client.assert_reply(format!("SIGN.SEGMENT {b} NOT {a}"), "[1, 0]");
    client.assert_reply(format!("SIGN.SEGMENT {b} NOT {a} LIST 0 COUNT 100"), "[\"0\", []]");
    for local in ["", "LOCAL"] {
        for query in [
            format!("ACTIVE {a} AMONG club"),
            format!("SEGMENT {a} NOT club IDS"),
            format!("SEGMENT club IDS NOT {a}"),
            format!("SEGMENT {b} AND s IN 2150"),
            "ACTIVE s IN 2150".into(),
        ] {
            client.assert_error(format!("SIGN.{query} {local}"), "NOPERM");
        }
    }

    // A daily key holds all users, so a denial fails the query.
    let mut client = log_in(&server, "%R~d:%* %R~d:2150030[2-9]");
    let days = "d:%Y%m%d DAILY IN 2150-03-02..2150-03-03";
    client.assert_reply(format!("SIGN.SEGMENT {days}"), "[0]");
    for query in [
        format!("SEGMENT {days} NOT d:%Y%m%d DAILY IN 2150-03-01"),
        format!("ACTIVE {days} BY DAY WINDOW 2"),
        format!("RETENTION {days} COHORT FIRST"),
    ] {
        client.assert_error(format!("SIGN.{query}"), "NOPERM");
    }
}

/// A query that visited every day for each block of the large key would exceed the test timeout.
#[test]
fn one_large_key_does_not_slow_down_other_days() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline([
        "SETBIT d:19700101 1 1",
        "SETBIT d:21000101 100000000 1",
        "SETBIT d:21991231 1 1",
    ]);
    let all = "d:%Y%m%d DAILY IN 1970-01-01..2199-12-31 ON 2199-12-31";
    for (options, total) in [("", 3), ("WINDOW 3660", 7321), ("WINDOW 9 MIN 2", 0)] {
        let rows = client.call_ok(format!("SIGN.ACTIVE {all} BY DAY {options}"));
        assert_eq!(
            rows.as_array().iter().map(|row| row.as_array()[1].as_int()).sum::<i64>(),
            total
        );
    }
    client.assert_reply(
        format!("SIGN.SEGMENT {all} NOT d:%Y%m%d DAILY IN 1970-01-01.. EVERY"),
        "[2, 2]",
    );
    client.assert_reply(format!("SIGN.TOP {all} BY TOTAL"), "[[1, 2], [100000000, 1]]");
    for rules in ["", "GRACE 30", "GOAL 1 WEEK"] {
        client
            .assert_reply(format!("SIGN.TOP {all} BY LONGEST {rules}"), "[[1, 1], [100000000, 1]]");
    }
    let first = "SIGN.RETENTION d:%Y%m%d DAILY IN 2100-01-01 COHORT FIRST AFTER 400 ON 2199-12-31";
    client.assert_reply(first, "[[2100-01-01, 1, 0]]");
}

#[test]
fn a_grid_fits_a_terminal() {
    let server = Server::start();
    let mut client = server.connect();
    seed_large_dataset(&mut client);
    let offsets = Vec::from_iter((1..=20).map(|later| later.to_string())).join(",");
    for options in [
        "IN 9d",
        "IN 10d",
        "IN 60d",
        "IN 400d",
        "IN 2149-01-01.. BY WEEK",
        &format!("IN 30d AFTER {offsets}"),
    ] {
        let grid = client.call_ok(format!(
            "SIGN.RETENTION {{t}}:large:%Y%m%d DAILY {options} ON 2150-04-10 AS GRID"
        ));
        let lines: Vec<_> = grid.as_array().iter().map(ToString::to_string).collect();
        assert!(lines.iter().all(|line| "400) ".len() + line.len() <= 80), "{}", lines.join("\n"));
        assert!(
            lines[lines.len() - 1].starts_with("all") && lines[lines.len() - 1].contains("100.0%")
        );
    }
}
