//! Seeded clocks, options and writes.

use chrono::Datelike;
use chrono_tz::Tz;
use fastrand::Rng;

use super::iter_days;
use super::random::{self, one_in, pick, pick_date_near};
use super::{
    Call, Clock, Day, Days, Layout, LayoutKind, MAX_DATE, MIN_DATE, Options, Period, Rules, Span,
    Totals, User, Write, Zone,
};

/// Zones with daylight saving time, a transition at midnight, a fractional offset or a skipped day.
pub const ZONES: [Tz; 9] = [
    Tz::Europe__Berlin,
    Tz::America__New_York,
    Tz::America__Sao_Paulo,
    Tz::America__Havana,
    Tz::America__St_Johns,
    Tz::Australia__Lord_Howe,
    Tz::Asia__Kathmandu,
    Tz::Pacific__Kiritimati,
    Tz::Pacific__Apia,
];

/// Returns a named zone only in years on which all tzdata versions agree.
pub fn generate_zone(rng: &mut Rng, today: Day) -> Zone {
    match (2012..2015).contains(&today.year()) {
        true => Zone::Named(pick(rng, &ZONES)),
        false => Zone::Fixed(pick(rng, &[-720, -210, 60, 345, 480, 840])),
    }
}

/// `fallback` is the zone of a call that has no `TZ`.
pub fn generate_clock(rng: &mut Rng, today: Day, fallback: Option<Zone>) -> Clock {
    let tz = one_in(rng, 3).then(|| generate_zone(rng, today));
    let mut clock = Clock { tz, zone: tz.or(fallback), ..Clock::on(today) };
    if let Some(zone) = clock.zone {
        clock.day_start = pick(rng, &[0, 0, 240, 780]);
        let at = zone.find_day_start(today, clock.day_start) + pick(rng, &[0, 40_000, 86_399]);
        let is_today =
            zone.get_date_at(at, clock.day_start) == today && MIN_DATE < today && today < MAX_DATE;
        clock.at = (is_today && rng.bool()).then_some(at);
    }
    clock
}

/// Returns options that are valid with `rules`. Set `allow_keep` only for far-future dates, so that
/// no key expires.
pub fn generate_options(
    rng: &mut Rng,
    layout: &Layout,
    rules: &Rules,
    allow_keep: bool,
) -> Options {
    let keep = (allow_keep && !one_in(rng, 3)).then(|| pick(rng, &[0, 30, 400]));
    let expires_days = keep.is_some() && !matches!(layout.kind, LayoutKind::Since { .. });
    let has_cycles = !expires_days && !matches!(rules.span, Some(Span::LastDays(_)));
    let cycle = |rng: &mut Rng| (has_cycles && rng.bool()).then(|| pick(rng, &[1, 2, 3, 7]));
    let (made_up, log) = (rng.bool(), rng.bool());
    let copy = |rng: &mut Rng, i| {
        // A copy's name determines its layout, because a key must keep one layout across calls.
        let layouts = Layout::list_all().into_iter().enumerate();
        let mut usable = layouts.filter(|(_, layout)| layout.can_store(rules.today)).skip(i);
        let (i, layout) = usable.next().filter(|_| one_in(rng, 6))?;
        Some((format!("copy{i}"), layout))
    };
    let also = (0..7).filter_map(|i| copy(rng, i)).collect();
    Options {
        cap: (rules.freezes && rng.bool()).then(|| pick(rng, &[1, 2, 5])),
        earn: cycle(rng).filter(|_| rules.freezes),
        cycle: cycle(rng),
        milestones: (has_cycles && rng.bool()).then(|| vec![7, 1, 2, 3, 12]),
        totals: (has_cycles && rng.bool()).then(|| generate_totals(rng, rules)),
        within: one_in(rng, 4).then(|| rng.i64(0..8)),
        cards: one_in(rng, 3),
        made_up,
        quota: (made_up && rng.bool()).then(|| pick(rng, &[1, 3, 12])),
        zone: one_in(rng, 3),
        keep,
        also,
        log,
        note: (log && rng.bool()).then(|| pick(rng, &["LOG", "ALSO", "签到"]).into()),
    }
}

fn generate_totals(rng: &mut Rng, rules: &Rules) -> Totals {
    // A call has `WEEKSTART` only if its rules use weeks.
    let week = rules.has_weeks().then_some(Period::Week);
    let period = pick(rng, &[None, week, week, Some(Period::Month), Some(Period::Year)]);
    let max = if period == Some(Period::Week) { 7 } else { 31 };
    Totals { thresholds: (1..=max).filter(|&n| n == 2 || rng.bool()).collect(), period }
}

/// Returns a call on `user`, with a random clock and options that are valid with `rules`.
pub fn generate_call(
    rng: &mut Rng,
    layout: Layout,
    rules: Rules,
    user: &User,
    allow_keep: bool,
) -> Call {
    let options = generate_options(rng, &layout, &rules, allow_keep);
    let clock = generate_clock(rng, rules.today, user.zone.filter(|_| options.zone));
    Call { layout, rules, options, clock }
}

/// One to three short ranges, mostly before today.
pub fn generate_days(rng: &mut Rng, today: Day) -> Days {
    let mut days = Days::new();
    for _ in 0..rng.u8(1..=3) {
        let (before, max_length) = (pick(rng, &[4, 12, 40]), pick(rng, &[0, 2, 9]));
        let from = pick_date_near(rng, today, before, 2);
        days.extend(iter_days(from, pick_date_near(rng, from, 0, max_length)));
    }
    days
}

/// Returns a random write, which is occasionally invalid.
pub fn generate_write(rng: &mut Rng, call: &Call) -> Write {
    let (today, before) = (call.rules.today, pick(rng, &[3, 8, 40]));
    let day = pick_date_near(rng, today, before, 0);
    match rng.u8(..18) {
        0..=2 => Write::Makeup(day),
        3 | 4 => Write::MakeupRange(pick_date_near(rng, day, 6, 0), day),
        5 | 6 => Write::Revoke(pick_date_near(rng, today, before, 2)),
        7..=9 if call.rules.freezes || one_in(rng, 20) => {
            Write::Grant(pick(rng, &[-9, -1, 0, 1, 1, 2, 6]))
        }
        10 if call.rules.frozen || one_in(rng, 20) => Write::Excuse(generate_days(rng, today)),
        11 => Write::Import(generate_days(rng, today)),
        12 => {
            let (layout, mut days) =
                (random::generate_layout(rng, today, 40), generate_days(rng, today));
            days.retain(|day| layout.can_store(*day) && call.layout.can_store(*day));
            Write::ImportFrom(format!("source{}", rng.u64(..)), layout, days)
        }
        13 if call.options.cards || one_in(rng, 20) => {
            Write::GrantCards(pick(rng, &[-9, -1, 0, 2]))
        }
        14 if call.rules.frozen || one_in(rng, 20) => {
            Write::ClearExcused(generate_days(rng, today))
        }
        _ => Write::In,
    }
}
