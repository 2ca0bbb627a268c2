//! Days, calendar periods and spans.

use std::collections::BTreeSet;
use std::fmt;

use chrono::{Datelike, NaiveDate, NaiveTime, TimeDelta, Weekday};

pub type Day = NaiveDate;
pub type Days = BTreeSet<Day>;

pub const MIN_DATE: Day = Day::from_ymd_opt(1970, 1, 1).unwrap();
pub const MAX_DATE: Day = Day::from_ymd_opt(2199, 12, 31).unwrap();

pub fn parse_date(text: &str) -> Day {
    text.parse().unwrap()
}

pub fn add_days(day: Day, days: i64) -> Day {
    day + TimeDelta::days(days)
}

pub fn iter_days(from: Day, to: Day) -> impl Iterator<Item = Day> {
    from.iter_days().take_while(move |day| *day <= to)
}

/// Parses a comma-separated list of dates and `date..date` ranges.
pub fn parse_days(text: &str) -> Days {
    let items = text.split(',').filter(|item| !item.is_empty());
    items
        .map(|item| item.split_once("..").unwrap_or((item, item)))
        .flat_map(|(from, to)| iter_days(parse_date(from), parse_date(to)))
        .collect()
}

/// The inverse of [`parse_days`].
pub fn format_ranges(days: &Days) -> String {
    let days = Vec::from_iter(days);
    let ranges = days.chunk_by(|day, next| add_days(**day, 1) == **next).map(|range| match range {
        [from, .., to] => format!("{from}..{to}"),
        _ => range[0].to_string(),
    });
    Vec::from_iter(ranges).join(",")
}

pub fn to_midnight_ms(day: Day) -> i64 {
    day.and_time(NaiveTime::MIN).and_utc().timestamp_millis()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Period {
    Day,
    Week,
    Month,
    Year,
}

impl Period {
    fn starts_on(self, day: Day, week_start: Weekday) -> bool {
        match self {
            Self::Day => true,
            Self::Week => day.weekday() == week_start,
            Self::Month => day.day() == 1,
            Self::Year => day.ordinal() == 1,
        }
    }

    /// The first and last days of the period that contains `day`.
    pub fn find_bounds(self, day: Day, week_start: Weekday) -> (Day, Day) {
        let starts = |day: &Day| self.starts_on(*day, week_start);
        let first = (0..).map(|back| add_days(day, -back)).find(starts).unwrap();
        let next = day.iter_days().skip(1).find(starts).unwrap();
        (first, add_days(next, -1))
    }

    /// Groups the days from `from` to `to` by period.
    pub fn split(self, from: Day, to: Day, week_start: Weekday) -> Vec<Vec<Day>> {
        let days: Vec<_> = iter_days(from, to).collect();
        let periods = days.chunk_by(|_, next| !self.starts_on(*next, week_start));
        periods.map(Vec::from).collect()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    /// The day, month or year that contains the date.
    Named(Period, Day),
    /// The week, month or year that contains today.
    Current(Period),
    Between(Day, Day),
    UpToToday(Day),
    LastDays(i64),
}

impl Span {
    pub fn resolve_bounds(self, today: Day, week_start: Weekday) -> (Day, Day) {
        let (from, to) = match self {
            Self::Named(period, day) => period.find_bounds(day, week_start),
            Self::Current(period) => period.find_bounds(today, week_start),
            Self::Between(from, to) => (from, to),
            Self::UpToToday(from) => (from, today),
            Self::LastDays(count) => (add_days(today, 1 - count), today),
        };
        (from.max(MIN_DATE), to.min(MAX_DATE))
    }

    pub fn needs_today(self) -> bool {
        !matches!(self, Self::Named(..) | Self::Between(..))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Named(Period::Year, day) => write!(f, "{}", day.year()),
            Self::Named(Period::Month, day) => write!(f, "{}", day.format("%Y-%m")),
            Self::Named(_, day) => write!(f, "{day}"),
            Self::Current(period) => write!(f, "{period}"),
            Self::Between(from, to) => write!(f, "{from}..{to}"),
            Self::UpToToday(from) => write!(f, "{from}.."),
            Self::LastDays(count) => write!(f, "{count}d"),
        }
    }
}
