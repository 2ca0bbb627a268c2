//! The cost of a home screen, an import and a scheme, compared with the calls that they replace.

use super::calls::{make_job, make_write_dataset};
use crate::Bench;
use crate::cpu::{Case, Job};
use crate::data::History::{Gaps, New, Streak};
use crate::data::Layout::Monthly;
use crate::data::{Dataset, HOLIDAYS, TODAY, days_ago};
use crate::fixture::find_noon_zone;

const FREEZES: &str = "FROZEN frozen:@:#:%Y%m FREEZES freezes:@:#";

pub fn run(bench: &mut Bench) {
    for (name, span) in [("a year", "IN 365d"), ("all history", "")] {
        let home = make_job("STATS", Monthly, &format!("{span} {FREEZES} MARKS WEEK"))
            .with_expected_reply("marks");
        let case = Case::new(format!("Home screen of {name}, month keys"), home)
            .with_setup(format!(
                "SIGN.GRANT {} 2 {FREEZES} ON {}",
                Monthly.format_target(),
                days_ago(3)
            ))
            .with_baseline("plain `STATS`", make_job("STATS", Monthly, span));
        bench.run_case(&Dataset::new(Monthly, Gaps(365), 256), case);
    }

    let keys = Vec::from_iter((0..=300).step_by(25).map(|age| Monthly.format_key(days_ago(age))));
    let delete_keys = format!("DEL {}", keys.join(" "));
    let import = make_job("IMPORT", Monthly, &format!("DAYS {}..{TODAY}", days_ago(299)));
    let import = import.with_reset(delete_keys).with_expected_reply("streak, 300");
    let sign = |age| format!("SIGN.IN {} ON {}", Monthly.format_target(), days_ago(age));
    let check_ins = Job { lines: (0..300).rev().map(sign).collect(), ..import.clone() };
    let case = Case::new("`IMPORT` of 300 days", import).with_baseline("300 check-ins", check_ins);
    bench.run_case(&make_write_dataset(Monthly, New), case);

    measure_schemes(bench);
    measure_rule_changes(bench);
}

/// The ten changes lie within the streak, so every word of it is read under several of them.
fn measure_rule_changes(bench: &mut Bench) {
    let (zone, today) = find_noon_zone();
    let keys = Monthly.format_target().replace('#', "%u");
    let data = Dataset { current_dates: vec![today], ..make_write_dataset(Monthly, Streak(100)) };
    for (owner, scheme, user) in [("scheme", "dated", ""), ("user", "own", "USER #")] {
        let settings =
            |name| if user.is_empty() { String::new() } else { format!("SETTINGS {name}:%u") };
        let define =
            |name| format!("SIGN.DEFINE {name} {keys} TZ {zone} REST SUN {}", settings(name));
        let streak = |name| format!("SIGN.STREAK {name} USER #");
        let name = format!("Streak of 100 days, ten rule changes in the {owner}");
        let mut case = Case::new(name, streak(scheme))
            .with_setup(define(scheme))
            .with_setup(define("unchanged"))
            .with_equivalent("no changes", streak("unchanged"));
        for (index, change) in (1..=10).zip(["REST FRI,SAT", "GRACE 1"].iter().cycle()) {
            let from = today - chrono::Days::new(9 * index);
            case = case.with_setup(format!("SIGN.ALTER {scheme} {user} {change} FROM {from}"));
        }
        bench.run_case(&data, case);
    }
}

/// These read the server's clock, as an app's calls do.
fn measure_schemes(bench: &mut Bench) {
    let (zone, today) = find_noon_zone();
    for (kind, shards, rules) in [
        ("a scheme", 1, String::new()),
        ("a scheme with freezes", 1, FREEZES.into()),
        ("a scheme with holidays", 1, format!("REST {HOLIDAYS}")),
        ("256 schemes", 256, String::new()),
        ("256 schemes with holidays", 256, format!("REST {HOLIDAYS}")),
    ] {
        let arguments = format!("{} TZ {zone} {rules}", Monthly.format_target());
        let define = format!("SIGN.DEFINE checkin:@ {}", arguments.replace('#', "%u"));
        let data = Dataset {
            shards,
            current_dates: vec![today],
            ..make_write_dataset(Monthly, Streak(7))
        };
        for (name, command_name, rest) in
            [("Streak", "STREAK", ""), ("Check-in", "IN", ""), ("`STATS`", "STATS", "IN 365d")]
        {
            let mut job = Job::from(format!("SIGN.{command_name} checkin:@ USER # {rest}"));
            if command_name == "IN" {
                job = job
                    .with_reset(Monthly.format_setbit(today, 0))
                    .with_expected_reply("changed, 1");
            }
            let case = Case::new(format!("{name} through {kind}"), job).with_setup(&define);
            bench.run_case(
                &data,
                case.with_equivalent(
                    "explicit arguments",
                    format!("SIGN.{command_name} {arguments} {rest}"),
                ),
            );
        }
    }
}
