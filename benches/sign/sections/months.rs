//! A million users in month keys: calls that miss the cache, and scans of the keyspace.

use std::cmp::Reverse;

use chrono::{Datelike, Days};

use super::calls::{add_lua_baselines, make_check_in_job, make_job};
use crate::Bench;
use crate::cpu::Case;
use crate::data::Layout::Monthly;
use crate::data::{Dataset, History, TODAY};
use crate::fixture::BenchmarkFixture;
use crate::latency::Baseline::{Equivalent, Reference};
use crate::latency::sort_rows;
use crate::support::{Command, Reply};

type Streaks = Vec<(String, u32)>;

pub fn make_dataset(bench: &Bench) -> Dataset {
    Dataset::new(Monthly, History::Gaps(45), bench.options.scale_user_count(1_000_000))
}

pub fn format_query(command_name: &str, rest: &str) -> String {
    format!("SIGN.{command_name} {} {rest} ON {TODAY}", Monthly.format_all_users_target())
}

/// Computes the streaks of one page of users, with one `MGET` per month.
fn extend_streaks(
    fixture: &mut BenchmarkFixture,
    mut unfinished: Streaks,
    found: &mut Streaks,
    min: u32,
) {
    let mut day = TODAY;
    while !unfinished.is_empty() {
        let key = fixture.expand_template(&Monthly.format_key(day).replace('#', "*"), 0);
        let keys = Vec::from_iter(unfinished.iter().map(|(id, _)| key.replace('*', id)));
        let bitmaps = fixture.client.call_ok(Command::from("MGET").args(keys));
        for ((id, streak), bitmap) in
            std::mem::take(&mut unfinished).into_iter().zip(bitmaps.as_array())
        {
            let (mut word, mut days) = ([0; 4], day.day());
            if let Reply::Bulk(bytes) = bitmap {
                word[..bytes.len()].copy_from_slice(bytes);
            }
            let mut bits = u32::from_be_bytes(word) >> (32 - days);
            if day == TODAY && bits & 1 == 0 {
                (bits, days) = (bits >> 1, days - 1);
            }
            let streak = streak + bits.trailing_ones();
            if bits.trailing_ones() == days {
                unfinished.push((id, streak));
            } else if streak >= min {
                found.push((id, streak));
            }
        }
        day = day - Days::new(day.day().into());
    }
}

/// Today is not the 1st, so every live streak has a key this month.
fn scan_by_client(fixture: &mut BenchmarkFixture, min: u32) -> Streaks {
    let glob = Monthly.format_key(TODAY).replace('#', "*");
    let (mut cursor, mut found) = ("0".to_owned(), Vec::new());
    loop {
        let page = fixture.call_ok(&format!("SCAN {cursor} MATCH {glob} COUNT 1000"));
        let id = |key: &Reply| (key.to_text().split(':').nth(2).expect("an id").to_owned(), 0);
        extend_streaks(
            fixture,
            page.as_array()[1].as_array().iter().map(id).collect(),
            &mut found,
            min,
        );
        cursor = page.as_array()[0].to_text();
        if cursor == "0" {
            return found;
        }
    }
}

fn to_rows(streaks: Streaks) -> Vec<Reply> {
    let row = |(id, streak): (String, u32)| vec![Reply::Bulk(id.into()), Reply::Int(streak.into())];
    streaks.into_iter().map(row).map(Reply::Array).collect()
}

fn compute_top_by_client(fixture: &mut BenchmarkFixture) -> Reply {
    let mut found = scan_by_client(fixture, 1);
    let order =
        |a: &(String, u32), b: &(String, u32)| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0));
    found.select_nth_unstable_by(10, order);
    found.truncate(10);
    found.sort_by(order);
    Reply::Array(to_rows(found))
}

pub fn run(bench: &mut Bench) {
    let fixtures = &mut bench.start_fixtures(&make_dataset(bench));
    let (top, client) = (format_query("TOP", ""), "a client's `SCAN` and `MGET`");
    bench.compare_latency(
        fixtures,
        "`TOP` by a scan",
        &top,
        &[Equivalent(client, &compute_top_by_client)],
    );
    let by_client = |fixture: &mut BenchmarkFixture| sort_rows(to_rows(scan_by_client(fixture, 7)));
    let scan = format_query("SCAN CURSOR", "MIN 7 COUNT 1000");
    bench.compare_latency(
        fixtures,
        "`SCAN` for streaks of 7 days",
        &scan,
        &[Equivalent(client, &by_client)],
    );
    let churn = format!("IN 2026-02 NOT {} IN 2026-03", Monthly.format_all_users_target());
    for (name, query) in [
        ("`ACTIVE` by day, month keys", format_query("ACTIVE", "IN 30d BY DAY")),
        ("`RETENTION`, 30 × 30, month keys", format_query("RETENTION", "IN 30d")),
        (
            "`RETENTION` of new users, month keys",
            format_query("RETENTION", "IN 2026-02 COHORT FIRST AFTER 1,7,30"),
        ),
        ("`SEGMENT` of churned users, month keys", format_query("SEGMENT", &churn)),
    ] {
        bench.compare_latency(fixtures, name, &query, &[Reference("`TOP` by a scan", &top)]);
    }

    let streak = Case::new("Streak, out of cache", make_job("STREAK", Monthly, ""));
    let getbit = format!("GETBIT {}", Monthly.format_key_and_offset(TODAY));
    bench.run_case_on(
        fixtures,
        add_lua_baselines(streak, Monthly, "").with_baseline("`GETBIT`", getbit),
    );
    let sign = Case::new("Check-in, out of cache", make_check_in_job(Monthly));
    bench.run_case_on(fixtures, add_lua_baselines(sign, Monthly, &TODAY.to_string()));
}
