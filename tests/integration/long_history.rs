//! Calls on one user whose history spans tens of thousands of `DAILY` keys.

use std::fs;

use chrono::{Days, NaiveDate};

use crate::fixture::*;
use crate::support::{Client, Server, ServerBuilder};

const CLOCK: &str = "ON 2100-01-10 TZ UTC";
const EXCUSED_DAY_COUNT: u64 = 36_000;
/// The budget of an atomic read, in lookups of missing keys. An existing key counts as four.
const READ_BUDGET: i64 = 50_000;

/// Writes the same history for user 1 of the `DAILY` scheme `daily` and the `YEARLY` scheme
/// `yearly`: ten years of check-ins, then excused days until 2198.
fn seed_history(client: &mut Client) {
    for (scheme, keys) in [("daily", "%Y%m%d DAILY"), ("yearly", "%u:%Y YEARLY")] {
        let (date, layout) = keys.split_once(' ').unwrap();
        client.call_ok(format!(
            "SIGN.DEFINE {scheme} s:{date} {layout} FROZEN f:{date} MADEUP m:{date}"
        ));
        let user = format!("{scheme} USER 1");
        client.call_ok(format!("SIGN.IMPORT {user} DAYS 2090-01-08..2100-01-07 ON 2100-01-07"));
        client.call_ok(format!("SIGN.MAKEUP {user} 2100-01-08..2100-01-09 ON 2100-01-10"));
        let first = NaiveDate::from_ymd_opt(2100, 1, 10).unwrap();
        for start in (0..EXCUSED_DAY_COUNT).step_by(3600) {
            let [from, to] = [start, start + 3599].map(|offset| first + Days::new(offset));
            client.call_ok(format!("SIGN.EXCUSE {user} {from}..{to} ON 1980-01-01"));
        }
    }
}

/// The cost of the lookups that `call` makes before it yields. A job's lookups are not in `INFO`.
fn measure_atomic_cost(client: &mut Client, call: &str) -> i64 {
    client.call_ok("CONFIG RESETSTAT");
    client.call_ok(call);
    let [hit_count, miss_count] = ["keyspace_hits", "keyspace_misses"]
        .map(|field| client.get_info_field("stats", field).parse::<i64>().unwrap());
    4 * hit_count + miss_count
}

#[test]
fn long_reads_are_sliced_and_match_yearly_keys() {
    let server = Server::start();
    let client = &mut server.connect();
    seed_history(client);
    let friends = String::from_iter((2..18).map(|id| format!(" WITH {id}")));
    for (scheme, id) in (2..18).flat_map(|id| [("daily", id), ("yearly", id)]) {
        let days = format!("{}-01-01..2100-01-09", 2091 + id % 2);
        client.call_ok(format!("SIGN.IMPORT {scheme} USER {id} DAYS {days} ON 1980-01-01"));
    }
    for call in [
        format!("STATS @ USER 1 MARKS 40000d {CLOCK}"),
        format!("STREAK @ USER 1{friends} {CLOCK}"),
        "STREAK @ USER 1 ON 2198-01-01".into(),
        "RUNS @ USER 1 ON 2198-01-01".into(),
        "COUNT @ USER 1 IN 1970-01-01..2199-12-31".into(),
        "CALENDAR @ USER 1 IN 1970-01-01..2199-12-31".into(),
        format!("CALENDAR @ USER 1 IN 2000-01-01..2199-12-31 AS MARKS {CLOCK}"),
    ] {
        let [daily, yearly] =
            ["daily", "yearly"].map(|scheme| format!("SIGN.{}", call.replace('@', scheme)));
        client.call_ok(&yearly);
        for route in Route::ALL {
            let expected = route.call(client, &yearly);
            assert!(route.call(client, &daily) == expected, "{route:?}: {daily}");
        }
        // The scheme's key, and the lookup that exhausts the budget, are in addition.
        let cost = measure_atomic_cost(client, &daily);
        assert!(cost <= READ_BUDGET + 8, "{daily}: cost {cost}");
    }
}

#[test]
fn sliced_read_sees_a_concurrent_transaction_atomically() {
    let server = Server::start();
    let client = &mut server.connect();
    seed_history(client);
    // A single pass has read 1970 before these writes, and reads 2199 after them.
    let writes = ["SETBIT s:19700101 1 1", "SETBIT s:21991231 1 1"];
    let count = "SIGN.COUNT daily USER 1 IN 1970-01-01..2199-12-31";
    let before = client.call_ok(count).as_int();
    run_during_query(&server, client, count, writes);
    assert_eq!(client.receive().as_int(), before + 2);
}

#[test]
fn sliced_read_fails_only_on_a_wrong_type_that_it_needs() {
    let server = Server::start();
    let client = &mut server.connect();
    client.pipeline(["SETBIT s:20000101 1 1", "RPUSH s:21991231 item"]);
    client.assert_reply("SIGN.COUNT s:%Y%m%d DAILY 1 IN 1970-01-01..2199-12-30", 1);
    client.call_ok("RENAME s:21991231 s:19700101");
    client.assert_error("SIGN.COUNT s:%Y%m%d DAILY 1 IN 1970-01-01..2199-12-31", "WRONGTYPE");
}

#[test]
fn delete_clears_a_long_history_in_several_transactions() {
    let server = ServerBuilder::default().config("appendonly yes\nappendfsync always").start();
    let client = &mut server.connect();
    seed_history(client);
    client.call_ok(format!("SIGN.IN daily USER 2 {CLOCK}"));

    client
        .call_ok("SIGN.DEFINE daily s:%Y%m%d DAILY FROZEN f:%Y%m%d MADEUP m:%Y%m%d CARDS cards:%u");
    client.call_ok("RPUSH cards:1 item");
    let change_count = get_change_count(client);
    client.assert_error("SIGN.DEL daily USER 1 ALL", "WRONGTYPE");
    assert_eq!(get_change_count(client), change_count);

    let aof_path = server.dir().join("appendonlydir/appendonly.aof.1.incr.aof");
    let start = fs::read(&aof_path).unwrap().len();
    let signed_count = client.call_ok("SIGN.COUNT daily USER 1 IN 2090-01-01..2100-12-31").as_int();
    let bit_count = signed_count + 2 + EXCUSED_DAY_COUNT as i64;
    client.assert_reply("SIGN.DEL daily USER 1", bit_count);
    let log = String::from_utf8_lossy(&fs::read(&aof_path).unwrap()[start..]).to_uppercase();
    let sizes = Vec::from_iter(log.split("MULTI").map(|part| part.matches("SETBIT").count()));
    assert_eq!(sizes.iter().sum::<usize>() as i64, bit_count);
    // The last transaction shares its slice with the batches before it.
    assert!(sizes.iter().all(|&size| size < 2 * 3660), "transaction sizes {sizes:?}");
    client.assert_reply("SIGN.DEL daily USER 1", 0);
    client.assert_reply(format!("SIGN.CHECK daily USER 2 {CLOCK}"), 1);
}

#[test]
fn keep_looks_ahead_a_bounded_number_of_days() {
    let server = Server::start();
    let client = &mut server.connect();
    seed_history(client);
    let options = "FROZEN f:%Y%m%d ALSO all SINCE 2090-01-01 KEEP 30";
    let check_in = format!("SIGN.IN s:%Y%m%d DAILY 1 {options} {CLOCK}");
    // The streak's 3,654 keys, twice, and two keys for each of 3,660 days ahead.
    let cost = measure_atomic_cost(client, &check_in);
    assert!(cost < READ_BUDGET, "cost {cost}");
    let calendar_end = NaiveDate::from_ymd_opt(2199, 12, 31).unwrap().and_hms_opt(0, 0, 0).unwrap();
    assert!(client.call_ok("EXPIRETIME all").as_int() > calendar_end.and_utc().timestamp());
}
