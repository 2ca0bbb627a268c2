//! Calendar periods: days, weeks, months and years.

use chrono::Weekday;

use super::{Day, Span, month};
use crate::error::ErrorReason;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Unit {
    #[default]
    Day,
    /// A week that starts on this day.
    Week(Weekday),
    Month,
    Year,
}

impl Unit {
    /// Sets the first weekday of a `Week`. Other units are returned unchanged.
    pub fn with_week_start(self, start: Weekday) -> Self {
        if matches!(self, Self::Week(_)) { Self::Week(start) } else { self }
    }

    /// Returns the period that contains `day`.
    pub fn get_period(self, day: Day) -> Span {
        self.get_indexed_period(day).1
    }

    /// Returns the [index](Self::get_index) and the days of the period that contains `day`.
    #[inline(always)]
    pub fn get_indexed_period(self, day: Day) -> (i32, Span) {
        let index = self.get_index(day);
        (index, Span::new(self.get_start(index), self.get_start(index + 1) - 1))
    }

    /// Returns the period that ends on the day before `period` starts.
    pub fn get_previous_period(self, period: Span) -> Span {
        match self {
            Self::Week(_) => Span::new(period.first - 7, period.first - 1),
            _ => self.get_period(period.first - 1).clamp_end(period.first - 1),
        }
    }

    /// Returns the index of the period that contains `day`. Adjacent periods differ by one.
    #[inline(always)]
    pub fn get_index(self, day: Day) -> i32 {
        match self {
            Self::Day => day.0,
            Self::Week(start) => (day.0 + Weekday::Thu.days_since(start) as i32).div_euclid(7),
            Self::Month => month::get_index(day.0),
            Self::Year => month::get_index(day.0).div_euclid(12),
        }
    }

    /// Returns the first day of the period `index`.
    pub fn get_start(self, index: i32) -> Day {
        match self {
            Self::Day => Day(index),
            Self::Week(start) => Day(index * 7 - Weekday::Thu.days_since(start) as i32),
            Self::Month => Day(month::get_start(index)),
            Self::Year => Day(month::get_start(index * 12)),
        }
    }

    /// Splits `span` at period boundaries, oldest first.
    pub fn split_span(self, span: Span) -> impl Iterator<Item = Span> {
        let get_part =
            move |day: Day| span.contains(day).then(|| self.get_period(day).intersect(span));
        std::iter::successors(get_part(span.first), move |period| get_part(period.last + 1))
    }
}

/// Parses a weekday such as `SAT` or `saturday`, ignoring letter case.
pub fn parse_weekday(text: &[u8]) -> Result<Weekday, ErrorReason> {
    let name = str::from_utf8(text).ok().and_then(|name| name.parse().ok());
    name.ok_or(ErrorReason::Expected("a weekday, MON to SUN"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_are_contiguous_and_have_consecutive_indexes() {
        let weeks = [Weekday::Mon, Weekday::Thu, Weekday::Sun].map(Unit::Week);
        for unit in [Unit::Day, Unit::Month, Unit::Year].into_iter().chain(weeks) {
            let mut next = Day::MIN;
            for (index, period) in (0..).zip(unit.split_span(Span::ALL)) {
                assert_eq!(period.first, next);
                assert_eq!(
                    (unit.get_index(period.first), unit.get_index(period.last)),
                    (index, index)
                );
                assert_eq!(unit.get_start(index), unit.get_period(period.last).first);
                next = period.last + 1;
            }
            assert_eq!(next, Day::MAX + 1);
        }
    }
}
