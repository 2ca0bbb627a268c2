//! The index of a million users in month keys, on the server's clock.

use std::time::Duration;

use chrono::{Datelike, Days, NaiveDate, TimeDelta, Timelike, Utc};

use crate::Bench;
use crate::cpu::{Case, Job};
use crate::data::Layout::{Daily, Monthly};
use crate::data::{Dataset, History, build_store_command, finish_rehash};
use crate::fixture::{BenchmarkFixture, find_noon_zone, get_info_number};
use crate::latency::{Implementation, measure_interference, measure_time, run_query};
use crate::report::format_number;
use crate::support::{Command, Server};

/// Nearly every offset that is in use.
const ZONES: &str = "Etc/GMT+12 Pacific/Pago_Pago Pacific/Honolulu Pacific/Marquesas \
    America/Anchorage America/Los_Angeles America/Denver America/Chicago America/New_York \
    America/Halifax America/St_Johns America/Sao_Paulo America/Noronha Atlantic/Azores \
    Europe/London Europe/Berlin Europe/Athens Europe/Moscow Asia/Tehran Asia/Dubai Asia/Kabul \
    Asia/Karachi Asia/Kolkata Asia/Kathmandu Asia/Dhaka Asia/Yangon Asia/Bangkok Asia/Shanghai \
    Australia/Eucla Asia/Tokyo Australia/Darwin Australia/Brisbane Australia/Adelaide \
    Pacific/Noumea Pacific/Fiji Pacific/Chatham Pacific/Tongatapu Pacific/Kiritimati";

/// An index serves every query on its keys, so the baselines run on a second server without one.
type Fixtures = [BenchmarkFixture; 2];
const INDEXED: usize = 0;
const PLAIN: usize = 1;

pub fn run(bench: &mut Bench) {
    let (zone, today) = find_noon_zone();
    // This month and the last, whichever day it is.
    let history = History::Gaps(today.day() + 28);
    let data = Dataset::new(Monthly, history, bench.options.scale_user_count(1_000_000));
    let data = Dataset { current_dates: vec![today], ..data };
    let definition = format!("{} TZ {zone}", Monthly.format_all_users_target());

    let mut fixtures = [(); 2].map(|()| BenchmarkFixture::new(Server::start(), &data));
    measure_build(bench, &mut fixtures, "one zone", &definition);
    measure_rankings(bench, &mut fixtures, "one zone");
    measure_ranking_pages(bench, &mut fixtures);
    measure_single_user_calls(bench, &mut fixtures, today);
    measure_counts(bench, &mut fixtures, &definition, today);
    measure_season(bench, &mut fixtures, "one zone");
    measure_reload(bench, &mut fixtures[INDEXED]);
    drop(fixtures);

    let mut fixtures = [(); 2].map(|()| load_users_in_zones(&data));
    let options = "ZONE tz:@:%u FROZEN frozen:@:%u:%Y%m FREEZES freezes:@:%u";
    measure_build(bench, &mut fixtures, "38 zones", &format!("{definition} {options}"));
    measure_rankings(bench, &mut fixtures, "38 zones");
    measure_reminders(bench, &mut fixtures);
    let define = format!("SIGN.DEFINE checkin:@ {definition} {options} INDEX");
    fixtures[INDEXED].call_ok(&define);
    measure_season(bench, &mut fixtures, "38 zones");
    drop(fixtures);

    measure_midnight(bench, &data, &definition);
}

/// Users in each of the zones. Half of them hold 1 to 52 freezes.
fn load_users_in_zones(data: &Dataset) -> BenchmarkFixture {
    let (server, zones) = (Server::start(), Vec::from_iter(ZONES.split_whitespace()));
    let locate = |zone| server.connect().call_ok(format!("SIGN.LOCATE k:%Y YEARLY TZ {zone}"));
    let get_today = |zone| locate(zone).get_field("date").to_text().parse().expect("a date");
    let data = Dataset { current_dates: zones.iter().map(get_today).collect(), ..data.clone() };
    let mut fixture = BenchmarkFixture::new(server, &data);
    let users = Vec::from_iter(data.ids().zip(zones.iter().zip(&data.current_dates).cycle()));
    for users in users.chunks(5000) {
        let mut command = Command::from("MSET");
        for &(user, (zone, today)) in users {
            let freezes = format!("{} {}", (user % 105).saturating_sub(52), *today - Days::new(1));
            command = command.arg(data.expand_template("tz:@:#", user)).arg(zone);
            command = command.arg(data.expand_template("freezes:@:#", user)).arg(freezes);
        }
        fixture.client.call_ok(command);
    }
    finish_rehash(&mut fixture.client);
    fixture
}

/// Runs `command`, and returns the growth of `used_memory` in bytes for each user.
fn measure_growth(fixture: &mut BenchmarkFixture, command: &str) -> f64 {
    let before = get_info_number(&mut fixture.client, "memory", "used_memory");
    fixture.call_ok(command);
    // The module frees a replaced index in the background.
    std::thread::sleep(Duration::from_secs(2));
    (get_info_number(&mut fixture.client, "memory", "used_memory") - before)
        / f64::from(fixture.data.users)
}

/// Defines the scheme `checkin` on both servers.
fn measure_build(bench: &mut Bench, fixtures: &mut Fixtures, kind: &str, definition: &str) {
    let define = format!("SIGN.DEFINE checkin:@ {definition}");
    fixtures[PLAIN].call_ok(&define);
    let bytes = measure_growth(&mut fixtures[INDEXED], &format!("{define} BOARD board:@"));
    bench.report.add_value(&format!("Memory of a board, {kind}"), &format!("{bytes:.0} bytes"), "");

    let build: Implementation = &|fixture| fixture.call_ok("SIGN.SYNC checkin:@");
    let scan: Implementation = &|fixture| fixture.call_ok("SIGN.TOP checkin:@");
    let times = bench.measure_best_times(fixtures, &[(INDEXED, true, build), (PLAIN, false, scan)]);
    let notes = [measure_interference(&mut fixtures[INDEXED], build)];
    let name = format!("Building a board, {kind}");
    bench.report.add_time(&name, times[0], vec![("a scan".into(), times[1])], &notes);

    let query = format!("SIGN.TOP checkin:@ COUNT 1000 AT {}", Utc::now().timestamp());
    let [indexed, scanned] = fixtures.each_mut().map(|fixture| fixture.call_ok(&query));
    assert!(indexed == scanned, "the board and the scan differ");
}

fn measure_rankings(bench: &mut Bench, fixtures: &mut Fixtures, kind: &str) {
    let fixtures = &mut fixtures[..=INDEXED];
    let (fixture, mut random) = (&mut fixtures[0], fastrand::Rng::with_seed(3));
    for users in fixture.users.chunks(5000) {
        let members =
            users.iter().flat_map(|user| [random.u32(1..40).to_string(), user.to_string()]);
        fixture.client.call_ok(Command::from("ZADD zset").args(Vec::from_iter(members)));
    }
    let friends = Vec::from_iter(fixture.users[..50].iter().map(u32::to_string));
    fixture.call_ok(&format!("SADD friends:@ {}", friends.join(" ")));
    let lines = friends.iter().map(|id| format!("SIGN.STREAK checkin:@ USER {id}")).collect();
    let streaks = Job { lines, ..Job::default() };
    for (name, call, baseline_name, baseline) in [
        ("`RANK`", "RANK checkin:@ USER #", "`ZREVRANK`", "ZREVRANK zset #".into()),
        ("`TOP`", "TOP checkin:@", "`ZREVRANGE`", "ZREVRANGE zset 0 9 WITHSCORES".into()),
        (
            "`TOP` among 50 friends",
            "TOP checkin:@ AMONG friends:@",
            "their `STREAK` calls",
            streaks,
        ),
    ] {
        let case = Case::new(format!("{name}, {kind}"), format!("SIGN.{call}"));
        bench.run_case_on(fixtures, case.with_baseline(baseline_name, baseline));
    }
}

fn measure_ranking_pages(bench: &mut Bench, fixtures: &mut Fixtures) {
    let fixtures = &mut fixtures[..=INDEXED];
    let ranked_count = fixtures[0].call_ok("SIGN.RANK checkin:@ SCORE 1").get_field("of").as_int();
    let offset = (ranked_count - 10).min(500_000);
    for (name, call) in [
        ("`RANK … AROUND 5`", "SIGN.RANK checkin:@ USER # AROUND 5".into()),
        ("`TOP … OFFSET 500000`", format!("SIGN.TOP checkin:@ OFFSET {offset}")),
    ] {
        let case = Case::new(name, call).with_baseline("`TOP`", "SIGN.TOP checkin:@");
        bench.run_case_on(fixtures, case);
    }
    let row_count = fixtures[0].call_ok("SIGN.HISTOGRAM checkin:@").as_array().len();
    let reads = Job { lines: vec!["GETBIT missing:@ 0".into(); 100], ..Job::default() };
    let case = Case::new("`HISTOGRAM` of streaks", "SIGN.HISTOGRAM checkin:@")
        .with_baseline("100 `GETBIT`s", reads)
        .with_baseline("as many rows of `TOP`", format!("SIGN.TOP checkin:@ COUNT {row_count}"));
    bench.run_case_on(fixtures, case);
}

/// Compares the day columns with a scan.
fn measure_season(bench: &mut Bench, fixtures: &mut Fixtures, kind: &str) {
    let query = format!("SIGN.TOP checkin:@ BY TOTAL IN MONTH AT {}", Utc::now().timestamp());
    let run: Implementation = &|fixture| fixture.call_ok(&query);
    let times = bench.measure_best_times(fixtures, &[(INDEXED, true, run), (PLAIN, true, run)]);
    let name = format!("`TOP … BY TOTAL IN MONTH`, {kind}");
    bench.report.add_time(&name, times[0], vec![("a scan".into(), times[1])], &[]);
}

fn measure_single_user_calls(bench: &mut Bench, fixtures: &mut Fixtures, today: NaiveDate) {
    let stats = format!("SIGN.STATS checkin:@ USER # IN {}..", today - Days::new(60));
    let case = Case::new("`STATS` with an index and no `IN`", "SIGN.STATS checkin:@ USER #");
    bench.run_case_on(&mut fixtures[..=INDEXED], case.with_equivalent("with `IN`", stats));

    let check_in = Job::from("SIGN.IN checkin:@ USER #").with_expected_reply("changed, 1");
    let check_in = check_in.with_reset(format!("SIGN.REVOKE checkin:@ USER # {today}"));
    // `SIGN.INFO` replies once the pending updates are applied.
    let check_in = Job { barrier: Some("SIGN.INFO checkin:@".into()), ..check_in };
    let costs = bench.measure_jobs(fixtures, &[(INDEXED, &check_in), (PLAIN, &check_in)]);
    let name = "Check-in with its index update";
    bench.report.add_time(name, costs[0], vec![("no index".into(), costs[1])], &[]);
    for fixture in fixtures {
        fixture.run_for_all_users(&check_in.lines);
    }
}

fn measure_counts(bench: &mut Bench, fixtures: &mut Fixtures, definition: &str, today: NaiveDate) {
    let (fixture, day_count) = (&mut fixtures[INDEXED], today.day() + 28);
    let bytes =
        measure_growth(fixture, &format!("SIGN.DEFINE checkin:@ {definition} BOARD board:@ INDEX"));
    let bits = format!("{} bits a day", format_number(bytes * 8.0 / f64::from(day_count)));
    bench.report.add_value("Memory that `INDEX` adds to a board", &bits, "");

    let mut random = fastrand::Rng::with_seed(4);
    for age in 0..day_count {
        let key = fixture.expand_template(&Daily.format_key(today - Days::new(age.into())), 0);
        let bytes = Vec::from_iter((0..fixture.data.users / 8).map(|_| random.u8(..)));
        fixture.client.call_ok(build_store_command(&key, &bytes));
    }
    for (name, query) in [
        ("`ACTIVE` by day", "SIGN.ACTIVE USERS IN 30d BY DAY"),
        ("`RETENTION`, 30 × 30", "SIGN.RETENTION USERS IN 30d"),
        ("`LIFECYCLE` by week", "SIGN.LIFECYCLE USERS IN 28d BY WEEK"),
        ("`SEGMENT`", "SIGN.SEGMENT USERS IN 28d MIN 10 NOT USERS IN 3d"),
    ] {
        let scheme: Implementation =
            &|fixture| fixture.call_ok(&query.replace("USERS", "checkin:@"));
        let daily_query = query.replace("USERS", &Daily.format_all_users_target());
        let daily: Implementation = &|fixture| fixture.call_ok(&daily_query);
        let runs = [(INDEXED, true, scheme), (PLAIN, true, scheme), (INDEXED, false, daily)];
        let times = bench.measure_best_times(fixtures, &runs);
        let baselines = vec![("a scan".into(), times[1]), ("`DAILY` keys".into(), times[2])];
        bench.report.add_time(&format!("{name}, with `INDEX`"), times[0], baselines, &[]);
    }
}

fn measure_reload(bench: &mut Bench, fixture: &mut BenchmarkFixture) {
    fixture.call_ok("UNLINK zset");
    let (_, load_time) = measure_time(|| fixture.call_ok("DEBUG RELOAD"));
    let query = fixture.expand_template("SIGN.TOP checkin:@", 0);
    let (_, time) = measure_time(|| while fixture.client.call(&query).as_error().is_some() {});
    let baselines = vec![("saving and loading".into(), load_time)];
    bench.report.add_time("From loading an RDB file to the first ranking", time, baselines, &[]);
}

fn measure_reminders(bench: &mut Bench, fixtures: &mut Fixtures) {
    let (now, shanghai_offset) = (Utc::now().timestamp(), 8 * 3600);
    let midnight = ((now + shanghai_offset) / 86_400 + 1) * 86_400 - shanghai_offset;
    for (option, until) in [("ENDS", midnight), ("LOST", midnight - 86_400)] {
        let after = until - 900;
        let query =
            format!("SIGN.SCAN CURSOR checkin:@ {option} {after} {until} COUNT 1000 AT {now}");
        let run: Implementation = &|fixture| run_query(fixture, &query);
        let times = bench.measure_best_times(fixtures, &[(INDEXED, true, run), (PLAIN, true, run)]);
        let notes = [measure_interference(&mut fixtures[INDEXED], run)];
        let name = format!("`{option}` for one zone of 38");
        bench.report.add_time(&name, times[0], vec![("a scan".into(), times[1])], &notes);
    }
}

/// A `DAYSTART` in the near future stands in for midnight.
fn measure_midnight(bench: &mut Bench, data: &Dataset, definition: &str) {
    let name = "Removing every streak at one midnight";
    if bench.options.quick || !bench.options.is_selected(name) {
        return;
    }
    let current_dates = vec![data.current_dates[0] - Days::new(2)];
    let data = Dataset { history: History::Streak(1), current_dates, ..data.clone() };
    let mut fixture = BenchmarkFixture::new(Server::start(), &data);
    let build_seconds = i64::from(data.users / 100_000);
    let midnight =
        (Utc::now() + TimeDelta::seconds(build_seconds + 60)).with_second(0).expect("a time");
    let zone: chrono_tz::Tz = find_noon_zone().0.parse().expect("a zone");
    let day_start = midnight.with_timezone(&zone).format("%H:%M");
    fixture
        .call_ok(&format!("SIGN.DEFINE checkin:@ {definition} DAYSTART {day_start} BOARD board:@"));

    let count_ranked = |fixture: &mut BenchmarkFixture| {
        fixture.call_ok("SIGN.RANK checkin:@ SCORE 1").get_field("of").as_int()
    };
    assert_eq!(count_ranked(&mut fixture), data.users.into());
    std::thread::sleep(
        (midnight - Utc::now() - TimeDelta::seconds(2)).to_std().unwrap_or_default(),
    );
    let mut max_latency = 0.0;
    while Utc::now() < midnight + TimeDelta::seconds(1) {
        max_latency = measure_time(|| fixture.call_ok("PING")).1.max(max_latency);
    }
    assert_eq!(count_ranked(&mut fixture), 0);
    bench.report.add_time(name, max_latency, Vec::new(), &["the slowest `PING` meanwhile".into()]);
}
