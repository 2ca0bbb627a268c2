//! A range of days.

use super::Day;
use crate::error::{Error, ErrorReason, Result};

/// The days `first..=last`; empty when `last` is earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub first: Day,
    pub last: Day,
}

impl Span {
    pub const ALL: Self = Self::new(Day::MIN, Day::MAX);
    pub const EMPTY: Self = Self::new(Day(0), Day(-1));

    pub const fn new(first: Day, last: Day) -> Self {
        Self { first, last }
    }

    /// Returns the smallest span that contains all of `spans`, which are sorted oldest first.
    pub fn enclosing(spans: &[Self]) -> Self {
        let ends = spans.first().zip(spans.last());
        ends.map_or(Self::EMPTY, |(oldest, newest)| Self::new(oldest.first, newest.last))
    }

    /// Returns the smallest span that contains both.
    pub fn enclose(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (_, true) => self,
            (true, false) => other,
            (false, false) => Self::new(self.first.min(other.first), self.last.max(other.last)),
        }
    }

    /// Parses `date..date`, or a single date.
    pub fn parse(text: &[u8]) -> Result<Self, ErrorReason> {
        match Self::parse_range(text)? {
            Some((first, Some(last))) => Ok(Self::new(first, last)),
            Some((_, None)) => Err(ErrorReason::NotARange),
            None => Day::parse(text).map(|day| Self::new(day, day)),
        }
    }

    /// Parses the endpoints of `date..date` or `date..`. Returns `None` if `text` has no `..`.
    pub fn parse_range(text: &[u8]) -> Result<Option<(Day, Option<Day>)>, ErrorReason> {
        let Some(index) = text.windows(2).position(|pair| pair == b"..") else {
            return Ok(None);
        };
        let parse_endpoint = |text| {
            Day::parse(text).map_err(|reason| {
                if reason == ErrorReason::NotADate { ErrorReason::NotARange } else { reason }
            })
        };
        let (first, last) = (parse_endpoint(&text[..index])?, &text[index + 2..]);
        match (!last.is_empty()).then(|| parse_endpoint(last)).transpose()? {
            Some(last) if last < first => Err(ErrorReason::Reversed),
            last => Ok(Some((first, last))),
        }
    }

    /// `YYYY-MM-DD..YYYY-MM-DD`.
    pub fn to_iso(self) -> Vec<u8> {
        [&self.first.to_iso()[..], b"..", &self.last.to_iso()].concat()
    }

    pub fn contains(self, day: Day) -> bool {
        self.first <= day && day <= self.last
    }

    /// Checks that `day` is in this span, which is a bitmap's extent. An error names `argument`.
    pub fn validate_date(self, argument: &str, day: Day) -> Result<Day> {
        if self.contains(day) { Ok(day) } else { Err(self.make_range_error(argument, day)) }
    }

    #[cold]
    fn make_range_error(self, argument: &str, day: Day) -> Error {
        ErrorReason::OutsideKey(self.first.to_iso(), self.last.to_iso())
            .with_value(argument, &day.to_iso())
    }

    pub fn is_empty(self) -> bool {
        self.last < self.first
    }

    pub fn len(self) -> usize {
        (self.last - self.first + 1).max(0) as usize
    }

    /// Iterates over the days, oldest first.
    pub fn days(self) -> impl DoubleEndedIterator<Item = Day> {
        (self.first.0..self.last.0 + 1).map(Day)
    }

    pub fn intersect(self, other: Self) -> Self {
        Self::new(self.first.max(other.first), self.last.min(other.last))
    }

    pub fn clamp_start(self, first: Day) -> Self {
        Self::new(self.first.max(first), self.last)
    }

    pub fn clamp_end(self, last: Day) -> Self {
        Self::new(self.first, self.last.min(last))
    }

    /// Returns a mask whose bit `i` is set if the span contains `newest - i`.
    pub fn to_mask(self, newest: Day) -> u64 {
        let make_mask_through =
            |day: Day| u64::MAX.checked_shl((newest - day).max(0) as u32).unwrap_or(0);
        make_mask_through(self.last) & !make_mask_through(self.first - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mask_contains_exactly_the_days_of_the_span() {
        let newest = Day(100);
        for (first, last) in (20..120).flat_map(|a| (20..120).map(move |b| (a, b))) {
            let span = Span::new(Day(first), Day(last));
            let expected =
                (0..64).map(|days_back| u64::from(span.contains(newest - days_back)) << days_back);
            assert_eq!(span.to_mask(newest), expected.sum::<u64>());
        }
    }
}
