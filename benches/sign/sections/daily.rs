//! Queries over 100 million ids in daily keys, compared with `BITOP` and `BITCOUNT`.

use fastrand::Rng;

use crate::Bench;
use crate::data::Layout::Daily;
use crate::data::{Dataset, History, TODAY, build_store_command, days_ago};
use crate::fixture::BenchmarkFixture;
use crate::latency::Baseline::{Equivalent, Reference};
use crate::support::Reply;

/// About half of the ids are signed each day, and one bit in eight flips from one day to the next.
fn load_daily_keys(fixture: &mut BenchmarkFixture, ids: u32, days: u32) {
    let mut random = Rng::with_seed(3);
    let mut words = Vec::from_iter((0..ids / 64).map(|_| random.u64(..)));
    for age in 0..days {
        for word in &mut words {
            *word ^= random.u64(..) & random.u64(..) & random.u64(..);
        }
        let bytes = Vec::from_iter(words.iter().map(|word| word.to_be_bytes()));
        fixture.client.call_ok(build_store_command(
            &fixture.expand_template(&Daily.format_key(days_ago(age)), 0),
            bytes.as_flattened(),
        ));
    }
}

/// The keys of the days with these ages.
fn format_keys(ages: std::ops::Range<u32>) -> String {
    Vec::from_iter(ages.map(|age| Daily.format_key(days_ago(age)))).join(" ")
}

/// Runs `chain` on temporary keys, and returns its `BITCOUNT` results.
fn run_bitop_chain(fixture: &mut BenchmarkFixture, chain: &[String]) -> Vec<i64> {
    let replies = fixture.client.pipeline(fixture.expand_commands(chain, &[0]));
    fixture.call_ok("DEL a b c");
    let counts = chain.iter().zip(replies).filter(|(line, _)| line.starts_with("BITCOUNT"));
    counts.map(|(_, count)| count.as_int()).collect()
}

/// Older servers have a fast path for up to 16 keys.
fn compute_active_by_bitop(fixture: &mut BenchmarkFixture) -> Reply {
    let chain = [
        format!("BITOP OR a {}", format_keys(0..16)),
        format!("BITOP OR a a {}", format_keys(16..30)),
        "BITCOUNT a".into(),
    ];
    Reply::Int(run_bitop_chain(fixture, &chain)[0])
}

fn compute_retention_by_bitop(fixture: &mut BenchmarkFixture) -> Reply {
    let row = |age| {
        let cohort = Daily.format_key(days_ago(age));
        let mut chain = vec![format!("BITCOUNT {cohort}")];
        for later in (0..age).rev() {
            chain.push(format!("BITOP AND a {cohort} {}", Daily.format_key(days_ago(later))));
            chain.push("BITCOUNT a".into());
        }
        let cells = run_bitop_chain(fixture, &chain).into_iter().map(Reply::Int);
        Reply::Array(
            [Reply::Bulk(days_ago(age).to_string().into())].into_iter().chain(cells).collect(),
        )
    };
    Reply::Array((0..30).rev().map(row).collect())
}

/// Counts the users of the last week, then intersects the week before, then subtracts the week
/// before that.
fn compute_segment_by_bitop(fixture: &mut BenchmarkFixture) -> Reply {
    let [first, second, third] = [0..7, 7..14, 14..21].map(format_keys);
    let mut chain = vec![format!("BITOP OR a {first}"), "BITCOUNT a".into()];
    // From Redis 8.2, a step is one operation.
    let has_set_operators = fixture.client.call("BITOP DIFF c b b").as_error().is_none();
    let rest = if has_set_operators {
        format!("BITOP ANDOR b a {second};BITCOUNT b;BITOP DIFF c b {third};BITCOUNT c")
    } else {
        format!(
            "BITOP OR b {second};BITOP AND b a b;BITCOUNT b;BITOP OR c {third};BITOP AND c b c;BITCOUNT c"
        )
    };
    chain.extend(rest.split(';').map(String::from));
    let mut remaining = run_bitop_chain(fixture, &chain);
    if !has_set_operators {
        remaining[2] = remaining[1] - remaining[2];
    }
    Reply::Array(remaining.into_iter().map(Reply::Int).collect())
}

fn compute_window_by_calls(fixture: &mut BenchmarkFixture) -> Reply {
    let row = |age| {
        let count = fixture.call_ok(&format_query(
            "ACTIVE",
            &format!("IN {}..{}", days_ago(age + 29), days_ago(age)),
        ));
        Reply::Array(vec![Reply::Bulk(days_ago(age).to_string().into()), count])
    };
    Reply::Array((0..30).rev().map(row).collect())
}

/// The cost should depend on the stored bytes, not on the highest id.
fn measure_outlier_id(bench: &mut Bench) {
    let name = "`RETENTION` of 400 days, with one id of a billion";
    if !bench.options.is_selected(name) {
        return;
    }
    let fixtures = &mut bench.start_fixtures(&Dataset::new(Daily, History::New, 0));
    for fixture in fixtures.iter_mut() {
        load_daily_keys(fixture, 10_000, 400);
        for key in (0..400).map(|age| Daily.format_key(days_ago(age))) {
            fixture.call_ok(&format!("COPY {key} clean:{key}"));
        }
        fixture.call_ok(&format!(
            "SETBIT {} {} 1",
            Daily.format_key(days_ago(200)),
            bench.options.scale_user_count(1000).min(1000) * 1_000_000
        ));
    }
    let retention = format_query("RETENTION", "IN 400d");
    let clean = retention.replace("dau:", "clean:dau:");
    bench.compare_latency(fixtures, name, &retention, &[Reference("without that id", &clean)]);
}

fn format_query(command_name: &str, rest: &str) -> String {
    format!("SIGN.{command_name} {} {rest} ON {TODAY}", Daily.format_all_users_target())
}

pub fn run(bench: &mut Bench) {
    measure_outlier_id(bench);
    let fixtures = &mut bench.start_fixtures(&Dataset::new(Daily, History::New, 0));
    fixtures.iter_mut().for_each(|fixture| {
        load_daily_keys(fixture, bench.options.scale_user_count(100_000_000), 59)
    });

    let active = format_query("ACTIVE", "IN 30d");
    bench.compare_latency(
        fixtures,
        "`ACTIVE` in 30 days",
        &active,
        &[Equivalent("`BITOP`", &compute_active_by_bitop)],
    );
    for (name, query) in [
        ("`ACTIVE` on 10 days of 30", format_query("ACTIVE", "IN 30d MIN 10")),
        ("`TOP` over daily keys", format_query("TOP", "IN 30d")),
    ] {
        bench.compare_latency(fixtures, name, &query, &[Reference("plain `ACTIVE`", &active)]);
    }
    let retention = format_query("RETENTION", "IN 30d");
    bench.compare_latency(
        fixtures,
        "`RETENTION`, 30 × 30",
        &retention,
        &[Equivalent("`BITOP`", &compute_retention_by_bitop)],
    );

    let week = |age| {
        format!("{} IN {}..{}", Daily.format_all_users_target(), days_ago(age + 6), days_ago(age))
    };
    let segment = format!("SIGN.SEGMENT {} AND {} NOT {}", week(0), week(7), week(14));
    bench.compare_latency(
        fixtures,
        "`SEGMENT` of three weeks",
        &segment,
        &[Equivalent("`BITOP`", &compute_segment_by_bitop)],
    );
    let window = format_query("ACTIVE", "IN 30d BY DAY WINDOW 30");
    let calls = Equivalent("30 `ACTIVE` calls", &compute_window_by_calls);
    bench.compare_latency(fixtures, "`ACTIVE` with `WINDOW 30`, for 30 days", &window, &[calls]);
}
