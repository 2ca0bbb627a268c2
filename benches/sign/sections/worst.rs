//! Server CPU of the most expensive single-user calls. For `DEL` and long reads of daily keys it is
//! the sum of all slices; other calls block the event loop for that long.

use chrono::TimeDelta;

use crate::Bench;
use crate::cpu::{Case, Job};
use crate::data::Layout::{self, Daily, Monthly, Since};
use crate::data::{Dataset, History, TODAY, days_ago, make_date};

const FROZEN: &str = "FROZEN frozen:@:%Y%m%d";
const FULL_RANGE: &str = "IN 1970-01-01..2199-12-31 ON 2199-12-31";

fn format_command(command_name: &str, layout: Layout, rest: &str) -> String {
    format!("SIGN.{command_name} {} {rest}", layout.format_target())
}

pub fn run(bench: &mut Bench) {
    measure_reads(bench);
    measure_writes(bench);
    measure_long_excuse(bench);
}

fn measure_reads(bench: &mut Bench) {
    // Rules that excuse nearly every day, so that no streak scan can stop early.
    let sundays = make_date(1970, 1, 4).iter_weeks().step_by(12).take(994);
    let listed = sundays.map(|day| format!(",{day}..{}", day + TimeDelta::days(77)));
    let rest = format!("{FULL_RANGE} REST MON,TUE,WED,THU,FRI,SAT{}", listed.collect::<String>());
    let all_rest = format!("{FULL_RANGE} REST 1970-01-02..2199-12-31");
    let (today, frozen) = (format!("ON {TODAY}"), format!("{FULL_RANGE} {FROZEN}"));
    for (name, layout, command_name, rest) in [
        ("`STATS` of all history, daily keys", Daily, "STATS", &today),
        ("`STATS` to 2199 with 1,000 rest items, month keys", Monthly, "STATS", &rest),
        ("`STATS` to 2199 with 1,000 rest items, daily keys", Daily, "STATS", &rest),
        ("`STREAK` to 2199 over rest days, daily keys", Daily, "STREAK", &all_rest),
        ("`STATS` to 2199 with `FROZEN`, daily keys", Daily, "STATS", &frozen),
        ("`STATS` of 100,000 daily keys", Daily, "STATS", &format!("{FULL_RANGE} MARKS 15000d")),
        (
            "`CALENDAR` of 25,000 marks, daily keys",
            Daily,
            "CALENDAR",
            &format!("IN 25000d {today} {FROZEN} MADEUP made:@:%Y%m%d AS MARKS"),
        ),
    ] {
        let data = Dataset::new(layout, History::Gaps(3650), 1);
        bench.run_case(&data, Case::new(name, format_command(command_name, layout, rest)));
    }

    // `U` is 0x55, which signs every other day.
    let fill = format!("SET sign:@:# {}", "U".repeat(10_500));
    for (name, command_name, form) in [
        ("`RUNS` of 42,000 runs", "RUNS", ""),
        ("`CALENDAR` of 42,000 dates", "CALENDAR", ""),
        ("`CALENDAR` of 230 years as a grid", "CALENDAR", "AS GRID"),
    ] {
        let call = format!("SIGN.{command_name} sign:@:# SINCE 1970-01-01 {FULL_RANGE} {form}");
        bench.run_case(
            &Dataset::new(Since, History::New, 1),
            Case::new(name, call).with_setup(&fill),
        );
    }

    let friends = String::from_iter((1..=16).map(|id| format!(" WITH {id}")));
    let shared = Job::from(format!("SIGN.STREAK checkin:@ USER #{friends} {today}"))
        .with_expected_reply(3650);
    let case = Case::new("Streak of 10 years with 16 friends, daily keys", shared)
        .with_setup(format!("SIGN.DEFINE checkin:@ {} {FROZEN}", Daily.format_all_users_target()));
    let import =
        |id| format!("SIGN.IMPORT checkin:@ USER {id} DAYS {}..{TODAY} {today}", days_ago(3649));
    bench.run_case(
        &Dataset::new(Daily, History::Streak(3650), 1),
        (1..=16).map(import).fold(case, Case::with_setup),
    );
}

fn measure_writes(bench: &mut Bench) {
    let days = format!("{}..{} ON {TODAY}", days_ago(3660), days_ago(1));
    let import = format_command("IMPORT", Daily, &format!("DAYS {days}"));
    let on_empty = |line: String| Job::from(line).with_reset("FLUSHALL");
    let all_days = |line: String| on_empty(line).with_expected_reply("days, 3660");

    let from =
        format_command("IMPORT", Monthly, &format!("FROM {} ON {TODAY}", Daily.format_target()));
    let freezes = format!("{FROZEN} FREEZES freezes:@:#");
    let freeze_job = on_empty(format_command("IN", Daily, &format!("{freezes} ON {TODAY}")))
        .with_reset(Daily.format_setbit(days_ago(3660), 1))
        .with_reset("SET freezes:@:# 3659");
    for (name, job) in [
        ("`IMPORT` of 3,660 days, daily keys", all_days(import.clone())),
        // Together the keys come close to the default `sign.max-key-bytes`.
        ("`IMPORT` of 3,660 days for the id 250,000", all_days(import.replace('#', "250000"))),
        (
            "`IMPORT` of 3,660 days with `ALSO`",
            all_days(format!("{import} ALSO all:@:%Y%m%d DAILY #")),
        ),
        ("`IMPORT` of 3,660 days with `KEEP`", all_days(format!("{import} KEEP 99999"))),
        ("`IMPORT` of 3,660 days from daily keys", all_days(from).with_reset(&import)),
        ("`MAKEUP` of 3,660 days, daily keys", all_days(format_command("MAKEUP", Daily, &days))),
        (
            "`EXCUSE` of 3,660 days, daily keys",
            all_days(format_command("EXCUSE", Daily, &format!("{days} {FROZEN}"))),
        ),
        (
            "Check-in that freezes 3,659 days, daily keys",
            freeze_job.with_expected_reply("spent, 3659"),
        ),
        (
            "`DEL` of 3,660 days, daily keys",
            Job::from(format_command("DEL", Daily, ""))
                .with_reset(&import)
                .with_expected_reply(3660),
        ),
    ] {
        bench.run_case(&Dataset::new(Daily, History::New, 1), Case::new(name, job));
    }
}

/// A user of daily keys with a live streak, and excused days from tomorrow until 2199.
fn measure_long_excuse(bench: &mut Bench) {
    let options = format!("{FROZEN} ON {TODAY} TZ UTC");
    let last = make_date(2199, 12, 30);
    let starts = TODAY.iter_days().skip(1).take_while(|day| *day <= last).step_by(3660);
    let excuses = Vec::from_iter(starts.map(|first| {
        format!(
            "SIGN.EXCUSE checkin:@ USER # {first}..{} ON {TODAY}",
            last.min(first + TimeDelta::days(3659))
        )
    }));
    let keep = format!("{options} ALSO all:@:# SINCE 1970-01-01 KEEP 99999");
    let check_in = Job::from(format_command("IN", Daily, &keep))
        .with_reset(format_command("REVOKE", Daily, &format!("{TODAY} {keep}")))
        .with_expected_reply("changed, 1");
    let delete = excuses.iter().fold(Job::from("SIGN.DEL checkin:@ USER #"), Job::with_reset);
    for (name, job) in [
        (
            "`STATS` with excused days until 2199, daily keys",
            format_command("STATS", Daily, &options).into(),
        ),
        ("Check-in with `KEEP` and excused days until 2199, daily keys", check_in),
        ("`DEL` with excused days until 2199, daily keys", delete),
    ] {
        let case = Case::new(name, job).with_setup(format!(
            "SIGN.DEFINE checkin:@ {} {FROZEN}",
            Daily.format_all_users_target()
        ));
        let data = Dataset::new(Daily, History::Streak(30), 1);
        bench.run_case(&data, excuses.iter().fold(case, Case::with_setup));
    }
}
