//! Single-user calls with explicit keys and rules.

use chrono::{Datelike, Months};

use crate::Bench;
use crate::cpu::{Case, Job};
use crate::data::History::{self, Gaps, New, Streak, Weekdays};
use crate::data::Layout::{self, Daily, Monthly, Since, Yearly};
use crate::data::{Dataset, HOLIDAYS, TODAY, days_ago};
use crate::fixture::find_noon_zone;

pub fn run(bench: &mut Bench) {
    measure_streaks(bench);
    measure_rules(bench);
    measure_reports(bench);
    measure_writes(bench);
    // With `--against`, this shows what the loaded module costs a native write.
    let data = Dataset::new(Monthly, History::Streak(7), 1000);
    bench.run_case(&data, Case::new("`SETBIT` with no index", Monthly.format_setbit(TODAY, 1)));
}

/// Few enough users to fit in the CPU cache, with more where their histories are random.
fn make_read_dataset(layout: Layout, history: History) -> Dataset {
    Dataset::new(layout, history, if matches!(history, New | Gaps(_)) { 256 } else { 8 })
}

/// A pipeline writes each user once, so it needs many.
pub fn make_write_dataset(layout: Layout, history: History) -> Dataset {
    Dataset::new(layout, history, 1000)
}

pub fn make_job(command_name: &str, layout: Layout, rest: &str) -> Job {
    format!("SIGN.{command_name} {} {rest} ON {TODAY}", layout.format_target()).into()
}

/// Adds the Lua equivalents of a streak read, or of a check-in if `date` is not empty.
pub fn add_lua_baselines(case: Case, layout: Layout, date: &str) -> Case {
    let (prefix, day) = (layout.get_key_prefix(), TODAY.format("%Y %-m %-d"));
    let month = TODAY.year_ce().1 * 12 + TODAY.month0();
    match layout {
        Since if date.is_empty() => case.with_equivalent(
            "Lua script",
            format!("EVALSHA since 1 {}", Since.format_key_and_offset(TODAY)),
        ),
        Monthly => case
            .with_equivalent("Lua script", format!("EVALSHA monthly 1 {prefix} {day} {date}"))
            .with_equivalent(
                "tuned Lua",
                format!("FCALL tuned 1 {prefix} {month} {} {date}", TODAY.day()),
            ),
        _ => case,
    }
}

pub fn make_check_in_job(layout: Layout) -> Job {
    make_job("IN", layout, "")
        .with_reset(layout.format_setbit(TODAY, 0))
        .with_expected_reply("changed, 1")
}

fn measure_streaks(bench: &mut Bench) {
    for (name, layout, days) in [
        ("7 days, one key", Since, 7),
        ("10 years, one key", Since, 3650),
        ("7 days, month keys", Monthly, 7),
        ("a year, month keys", Monthly, 365),
        ("10 years, month keys", Monthly, 3650),
        ("7 days, year keys", Yearly, 7),
        ("10 years, year keys", Yearly, 3650),
        ("7 days, daily keys", Daily, 7),
        ("a year, daily keys", Daily, 365),
    ] {
        let case = Case::new(
            format!("Streak of {name}"),
            make_job("STREAK", layout, "").with_expected_reply(days),
        );
        bench.run_case(
            &make_read_dataset(layout, Streak(days)),
            add_lua_baselines(case, layout, ""),
        );
    }
    for (name, layout, history) in [
        ("Streak of a new user, one key", Since, New),
        ("Streak of a new user, month keys", Monthly, New),
        ("Streak after gaps, month keys", Monthly, Gaps(365)),
    ] {
        let case = Case::new(name, make_job("STREAK", layout, ""));
        bench.run_case(&make_read_dataset(layout, history), add_lua_baselines(case, layout, ""));
    }

    let keys = (0..13).map(|months_ago| Monthly.format_key(TODAY - Months::new(months_ago)));
    let keys = Vec::from_iter(keys).join(" ");
    let cross = Job::from(format!("SIGN.CROSSSTREAK 13 {keys} MONTHLY ON {TODAY}"))
        .with_expected_reply(365);
    bench.run_case(
        &make_read_dataset(Monthly, Streak(365)),
        Case::new("`CROSSSTREAK` of a year", cross),
    );

    let (year, (zone, today)) = (make_read_dataset(Since, Streak(365)), find_noon_zone());
    let offset =
        format!("SIGN.STREAK {}", Since.format_key_and_offset(TODAY).replace(' ', " OFFSET "));
    bench.run_case(
        &year,
        Case::new("Streak by `OFFSET`", Job::from(offset).with_expected_reply(365)),
    );
    for (name, today, clock) in [
        ("the server's clock", today, String::new()),
        ("`TZ`", today, format!("TZ {zone}")),
        ("`AT` in seconds", TODAY, "AT 1773979200 TZ Asia/Shanghai".into()),
        ("`AT` as a timestamp", TODAY, format!("AT {TODAY}T04:00:00Z TZ +08:00")),
    ] {
        let job = Job::from(format!("SIGN.STREAK {} {clock}", Since.format_target()))
            .with_expected_reply(365);
        let data = Dataset { current_dates: vec![today], ..year.clone() };
        bench.run_case(&data, Case::new(format!("Streak by {name}"), job));
    }
}

fn measure_rules(bench: &mut Bench) {
    for (name, rules) in [
        ("weekends off", "REST SAT,SUN".to_owned()),
        ("weekends and holidays off", format!("REST SAT,SUN,{HOLIDAYS}")),
        ("a weekly goal", "GOAL 3 WEEK".to_owned()),
    ] {
        let case = Case::new(format!("A year with {name}"), make_job("STREAK", Since, &rules));
        bench.run_case(
            &make_read_dataset(Since, Weekdays(365)),
            case.with_baseline("no rule", make_job("STREAK", Since, "")),
        );
    }
    let frozen = |day, value| Since.format_setbit(day, value).replace("sign:", "frozen:");
    let read = make_job("STREAK", Since, "FROZEN frozen:@:#:").with_expected_reply(364);
    let read = Case::new("A year with a frozen day", read);
    let read =
        read.with_setup(Since.format_setbit(days_ago(100), 0)).with_setup(frozen(days_ago(100), 1));
    bench.run_case(&make_read_dataset(Since, Streak(365)), read);

    let freeze_job = make_job("IN", Since, "FROZEN frozen:@:#: FREEZES freezes:@:#")
        .with_expected_reply("spent, 1");
    let reset = [
        Since.format_setbit(TODAY, 0),
        Since.format_setbit(days_ago(1), 0),
        frozen(days_ago(1), 0),
    ];
    let freeze_job = Job { reset: reset.into(), ..freeze_job }.with_reset("SET freezes:@:# 2");
    bench.run_case(
        &make_write_dataset(Since, Streak(365)),
        Case::new("Check-in that spends a freeze", freeze_job),
    );
}

fn measure_reports(bench: &mut Bench) {
    for (name, layout, history, command_name, rest) in [
        ("`CHECK`, one key", Since, Streak(365), "CHECK", ""),
        ("`CHECK`, month keys", Monthly, Gaps(30), "CHECK", ""),
        ("`CHECK`, daily keys", Daily, Gaps(30), "CHECK", ""),
        ("`LOCATE`", Monthly, Gaps(30), "LOCATE", ""),
        ("`COUNT` of a year, one key", Since, Streak(365), "COUNT", "IN 365d"),
        ("`COUNT` of a year, month keys", Monthly, Gaps(730), "COUNT", "IN 2025"),
        ("`STATS` of a year, one key", Since, Gaps(365), "STATS", "IN 365d"),
        ("`STATS` of all history, one key", Since, Streak(365), "STATS", ""),
        ("`STATS` with a weekly goal", Since, Streak(365), "STATS", "GOAL 3 WEEK"),
        ("`STATS` of a year, month keys", Monthly, Gaps(365), "STATS", "IN 365d"),
        ("`STATS` of a new user, month keys", Monthly, New, "STATS", "IN 365d"),
        ("`STATS` of 10 years, year keys", Yearly, Gaps(3650), "STATS", "IN 3650d"),
        ("`CALENDAR` of a month as marks", Monthly, Gaps(20), "CALENDAR", "AS MARKS"),
        ("`CALENDAR` of a year as marks", Since, Streak(365), "CALENDAR", "IN 365d AS MARKS"),
        ("`CALENDAR` of a month as dates", Monthly, Gaps(20), "CALENDAR", ""),
        ("`CALENDAR` of a year as dates", Since, Gaps(365), "CALENDAR", "IN 365d"),
        ("`CALENDAR` of a month as a grid", Monthly, Gaps(30), "CALENDAR", "AS GRID"),
        ("`RUNS` of a year, one key", Since, Gaps(365), "RUNS", "IN 365d"),
        ("`RUNS` of a year, month keys", Monthly, Gaps(365), "RUNS", "IN 365d"),
    ] {
        let (case, getbit) = (
            Case::new(name, make_job(command_name, layout, rest)),
            layout.format_key_and_offset(TODAY),
        );
        bench.run_case(
            &make_read_dataset(layout, history),
            case.with_baseline("`GETBIT`", format!("GETBIT {getbit}")),
        );
    }
}

fn measure_writes(bench: &mut Bench) {
    let today = TODAY.to_string();
    for (name, layout, days) in [
        ("Check-in, month keys", Monthly, 7),
        ("Check-in on a year's streak, month keys", Monthly, 365),
        ("Check-in, one key", Since, 7),
        ("Check-in, year keys", Yearly, 7),
        ("Check-in, daily keys", Daily, 7),
    ] {
        let case = add_lua_baselines(Case::new(name, make_check_in_job(layout)), layout, &today);
        let setbit =
            Job::from(layout.format_setbit(TODAY, 1)).with_reset(layout.format_setbit(TODAY, 0));
        bench.run_case(
            &make_write_dataset(layout, Streak(days)),
            case.with_baseline("`SETBIT`", setbit),
        );
    }
    for (name, layout) in [("month keys", Monthly), ("one key", Since)] {
        let repeated_check_in = make_job("IN", layout, "").with_expected_reply("changed, 0");
        let case = Case::new(format!("Repeated check-in, {name}"), repeated_check_in);
        bench.run_case(
            &make_read_dataset(layout, Streak(7)),
            add_lua_baselines(case, layout, &today),
        );
    }

    let day = days_ago(3);
    let delete_keys =
        format!("DEL {} {} log:@:#", Monthly.format_key(TODAY), Yearly.format_key(TODAY));
    let logged = format!("ALSO {} KEEP 9000 LOG log:@:#", Yearly.format_target());
    let card_makeup = make_job("MAKEUP", Monthly, &format!("{day} WITHIN 7 CARDS cards:@:#"));
    let edit = |command_name, layout, initial_bit| {
        make_job(command_name, layout, &day.to_string())
            .with_reset(layout.format_setbit(day, initial_bit))
    };
    for (name, layout, history, job) in [
        (
            "A user's first check-in",
            Monthly,
            New,
            make_job("IN", Monthly, "").with_reset(&delete_keys),
        ),
        (
            "Check-in with `ALSO`, `KEEP`, `LOG`",
            Monthly,
            New,
            make_job("IN", Monthly, &logged).with_reset(&delete_keys),
        ),
        ("`MAKEUP`, month keys", Monthly, Streak(7), edit("MAKEUP", Monthly, 0)),
        ("`MAKEUP`, one key", Since, Streak(365), edit("MAKEUP", Since, 0)),
        (
            "`MAKEUP` with a card",
            Monthly,
            Streak(7),
            card_makeup.with_reset(Monthly.format_setbit(day, 0)).with_reset("SET cards:@:# 3"),
        ),
        ("`REVOKE`, month keys", Monthly, Streak(7), edit("REVOKE", Monthly, 1)),
        ("`REVOKE`, one key", Since, Streak(365), edit("REVOKE", Since, 1)),
    ] {
        bench.run_case(
            &make_write_dataset(layout, history),
            Case::new(name, job.with_expected_reply("changed, 1")),
        );
    }
}
