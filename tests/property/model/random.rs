//! Seeded input generators, biased towards boundary dates and long streaks.

use std::{env, thread};

use chrono::Weekday;
use fastrand::Rng;

use super::random_calls::generate_zone;
use super::{
    Day, DayList, Freezes, Layout, LayoutKind, MAX_DATE, MIN_DATE, Period, Rules, Span, User,
};
use super::{add_days, iter_days, parse_date};
use crate::support::Command;

/// Runs `case` with `case_count` seeds. The environment variables `FIRST_SEED` and `CASES` override
/// the range.
pub fn for_each_seed(case_count: u64, mut case: impl FnMut(&mut Rng)) {
    let get_env_number = |name| env::var(name).ok().map(|text| text.parse().expect(name));
    let first = get_env_number("FIRST_SEED").unwrap_or(0);
    for seed in first..first + get_env_number("CASES").unwrap_or(case_count) {
        let _failure_context = PrintOnFailure(format!("repeat with FIRST_SEED={seed} CASES=1"));
        case(&mut Rng::with_seed(seed));
    }
}

/// Printed if the test fails while this is in scope.
pub struct PrintOnFailure(pub String);

impl Drop for PrintOnFailure {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn one_in(rng: &mut Rng, n: u32) -> bool {
    rng.u32(..n) == 0
}

/// A valid date from `before` days before `day` to `after` days after it.
pub fn pick_date_near(rng: &mut Rng, day: Day, before: i64, after: i64) -> Day {
    add_days(day, rng.i64(-before..=after)).clamp(MIN_DATE, MAX_DATE)
}

pub fn generate_today(rng: &mut Rng) -> Day {
    let edges = "1970-01-01 2000-01-01 2000-02-29 2013-03-10 2013-10-20 2024-02-29 2025-01-01 2026-03-01 2027-01-01 \
                 2038-01-19 2100-01-01 2100-03-01 2101-01-01 2199-12-31";
    let edges: Vec<_> = edges.split(' ').map(parse_date).collect();
    let edge = pick(rng, &edges);
    match rng.u8(..4) {
        0 => add_days(MIN_DATE, rng.i64(..).rem_euclid((MAX_DATE - MIN_DATE).num_days())),
        1 => pick_date_near(rng, edge, 2, 2),
        _ => pick_date_near(rng, edge, 10, 70),
    }
}

pub const DAILY_SUFFIXES: [&str; 4] = [":%Y%m%d", ":%Y-%-m-%-d", ":%d.%m.%y", ":%-d/%Y%m:%%"];

/// Returns a layout that can store `today`. A `SINCE` key starts at most `2 * history_days` days
/// earlier.
pub fn generate_layout(rng: &mut Rng, today: Day, history_days: i64) -> Layout {
    loop {
        let base = rng.u32(0..2);
        let (kind, suffixes): (_, &[_]) = match rng.u8(..7) {
            0..=2 => (
                LayoutKind::Monthly { base },
                &[":%Y%m", ":%Y-%-m:x", ":%y%m", ":%m/%Y", ":%-m.%y", ":%%%Y%!\0é%m"],
            ),
            3 => (LayoutKind::Yearly { base }, &[":%Y", ":%y:x", ":%%d%Y%%"]),
            4 | 5 => {
                let first = pick_date_near(rng, today, history_days * 2, 0);
                let last = rng.bool().then(|| pick_date_near(rng, today, 0, 20));
                (LayoutKind::Since { first, last }, &["", ":{7}", ":100%"])
            }
            _ => {
                let id = pick(rng, &[0, 7, 8, 63, 64, 1001]);
                (LayoutKind::Daily { id }, &DAILY_SUFFIXES)
            }
        };
        let suffix = pick(rng, suffixes);
        let layout = Layout { kind, suffix };
        if layout.can_store(today) {
            return layout;
        }
    }
}

pub fn generate_span(rng: &mut Rng, today: Day, history_days: i64) -> Span {
    let day = pick_date_near(rng, today, history_days, 3);
    let other = match rng.bool() {
        true => pick_date_near(rng, today, 3, 12),
        false => pick_date_near(rng, today, history_days, 0),
    };
    match rng.u8(..8) {
        0 => Span::Named(pick(rng, &[Period::Day, Period::Month, Period::Year]), day),
        1 | 2 => Span::Current(pick(rng, &[Period::Week, Period::Month, Period::Year])),
        3 => Span::UpToToday(day),
        4 => Span::LastDays(rng.i64(1..=history_days * 2)),
        _ => Span::Between(day.min(other), day.max(other)),
    }
}

fn generate_weekday(rng: &mut Rng) -> Weekday {
    Weekday::try_from(rng.u8(..7)).unwrap()
}

fn generate_day_list(
    rng: &mut Rng,
    today: Day,
    history_days: i64,
    max_weekday_count: usize,
) -> DayList {
    let mut list = DayList::default();
    for _ in 0..rng.usize(..=max_weekday_count) {
        list.weekdays.push(generate_weekday(rng));
    }
    for _ in 0..rng.u8(..5) {
        let before = pick(rng, &[6, history_days]);
        let from = pick_date_near(rng, today, before, 6);
        let max_length = pick(rng, &[0, 0, 8, 150]);
        list.ranges.push((from, pick_date_near(rng, from, 0, max_length)));
    }
    list
}

/// Returns a valid combination of rules.
pub fn generate_rules(rng: &mut Rng, today: Day, history_days: i64) -> Rules {
    let mut rules = Rules::on(today);
    rules.span = rng.bool().then(|| generate_span(rng, today, history_days));
    rules.week_start = generate_weekday(rng);
    rules.strict = one_in(rng, 4);
    if one_in(rng, 6) {
        return rules;
    }
    if rng.bool() {
        rules.rest = generate_day_list(rng, today, history_days, 6);
        if rng.bool() {
            let max_weekday_count = rules.rest.ranges.len().min(1);
            rules.work = generate_day_list(rng, today, history_days, max_weekday_count);
        }
    }
    rules.frozen = rng.bool();
    match rng.u8(..8) {
        0 => {}
        1 => rules.goal = Some((rng.usize(1..=7), Period::Week)),
        2 => rules.goal = Some((pick(rng, &[1, 2, 10, 20, 28, 31]), Period::Month)),
        3 => (rules.grace, rules.strict) = (Some(pick(rng, &[1, 1, 2, 5, 30])), false),
        _ => (rules.frozen, rules.freezes) = (true, !one_in(rng, 5)),
    }
    rules
}

fn generate_freezes(rng: &mut Rng, today: Day, history_days: i64) -> Option<Freezes> {
    let count = if one_in(rng, 40) { 100_000 } else { pick(rng, &[0, 1, 2, 3, 5, 40]) };
    let before = pick(rng, &[3, 12, history_days]);
    match rng.u8(..12) {
        0 => None,
        1 => Some(Freezes { count: -1, from: None }),
        2..=4 => Some(Freezes { count, from: None }),
        _ => Some(Freezes { count, from: Some(pick_date_near(rng, today, before, 1)) }),
    }
}

/// Returns a user who mostly follows `rules`, from up to `history_days` before today to a few days
/// after it. Some users have a long absence.
pub fn generate_user(rng: &mut Rng, layout: &Layout, rules: &Rules, history_days: i64) -> User {
    let skip_probability = pick(rng, &[0.0, 0.0, 0.002, 0.03, 0.2, 0.6]);
    let frozen_probability = pick(rng, &[0.0, 0.0, 0.7, 1.0]);
    let recent_gap = add_days(rules.today, -pick(rng, &[-1, -1, 0, 0, 1, 2, 3, 6]))..=rules.today;
    let mut user = User {
        freezes: generate_freezes(rng, rules.today, history_days),
        cards: pick(rng, &[0, 1, 3, 20]),
        zone: rng.bool().then(|| generate_zone(rng, rules.today)),
        ..User::default()
    };
    let (from, to) =
        (pick_date_near(rng, rules.today, history_days, 0), pick_date_near(rng, rules.today, 0, 9));
    let absence_start = pick_date_near(rng, rules.today, history_days, 0);
    let absence = absence_start..if one_in(rng, 4) {
        pick_date_near(rng, absence_start, 0, history_days)
    } else {
        absence_start
    };
    for day in iter_days(from, to).filter(|day| layout.can_store(*day) && !absence.contains(day)) {
        let skipped = rng.f64() < if rules.is_rest(day) { 0.7 } else { skip_probability };
        if !skipped && !recent_gap.contains(&day) {
            user.signed.insert(day);
        }
        if (skipped && rng.f64() < frozen_probability) || one_in(rng, 12) {
            user.frozen.insert(day);
        }
        if one_in(rng, 25) {
            user.made_up.insert(day);
        }
    }
    user
}

/// Returns `ON` or `AT` options for `today` in a random format.
pub fn generate_clock_options(rng: &mut Rng, today: Day) -> String {
    let formats = [
        "ON %Y-%m-%d",
        "ON %Y%m%d",
        "ON %Y/%-m/%-d",
        "ON %Y.%m.%d",
        "AT %Y-%m-%dT12:00:00Z TZ UTC+8",
    ];
    today.format(pick(rng, &formats)).to_string()
}

/// Appends `options` to `prefix` in random order, with some keywords in lower case.
pub fn shuffle_into_command(rng: &mut Rng, prefix: String, mut options: Vec<String>) -> Command {
    rng.shuffle(&mut options);
    options.into_iter().fold(prefix.into(), |command, option| {
        let mut arguments = Command::from(option);
        if one_in(rng, 4) {
            arguments.0[0].make_ascii_lowercase();
        }
        command.args(arguments)
    })
}
