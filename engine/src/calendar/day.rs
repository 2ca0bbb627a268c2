//! A calendar date, and its accepted text formats.

use std::fmt;
use std::ops::{Add, Sub};

use chrono::{NaiveDate, Weekday};

use super::month;
use crate::decimal::{format_two_digits, parse_digits};
use crate::error::ErrorReason;

/// Days since 1970-01-01. Parsed dates are in `MIN..=MAX`; arithmetic may go slightly outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(pub(super) i32);

impl Day {
    pub const MIN: Self = Self(0);
    /// 2199-12-31.
    pub const MAX: Self = Self(84_005);
    pub const SECONDS: i64 = 86_400;
    /// The number of days from `MIN` to `MAX`.
    pub const LAST_NUMBER: i64 = Self::MAX.0 as i64;

    pub fn from_ymd(year: u64, month: u64, day: u64) -> Result<Self, ErrorReason> {
        if !(1970..=2199).contains(&year) {
            return Err(ErrorReason::DateRange);
        } else if !(1..=12).contains(&month) {
            return Err(ErrorReason::NoSuch("month"));
        }
        let month = ((year - 1970) * 12 + month - 1) as i32;
        let first = month::get_start(month);
        match day.wrapping_sub(1) < (month::get_start(month + 1) - first) as u64 {
            true => Ok(Self(first + day as i32 - 1)),
            false => Err(ErrorReason::NoSuch("day")),
        }
    }

    /// Returns `[year, month, day of month]`.
    pub fn to_ymd(self) -> [u32; 3] {
        let month = month::get_index(self.0);
        let since_year_0 = (month + 1970 * 12) as u32;
        [since_year_0 / 12, since_year_0 % 12 + 1, (self.0 - month::get_start(month)) as u32 + 1]
    }

    pub const fn from_date(date: NaiveDate) -> Self {
        Self(date.to_epoch_days())
    }

    pub fn parse(text: &[u8]) -> Result<Self, ErrorReason> {
        // Fast path: nearly every date is `YYYY-MM-DD`.
        if let [_, _, _, _, b'-', _, _, b'-', _, _] = text
            && let Some(year) = parse_digits(&text[..4])
            && let Some(month) = parse_digits(&text[5..7])
            && let Some(day) = parse_digits(&text[8..])
        {
            return Self::from_ymd(year, month, day);
        }
        match DateLiteral::parse(text)? {
            DateLiteral::Date(year, month, day) => Self::from_ymd(year, month, day),
            _ => Err(ErrorReason::NotADate),
        }
    }

    /// Returns the day's index, 0 to 6, in a week that begins on `start`.
    pub fn days_into_week(self, start: Weekday) -> i32 {
        (self.0 + Weekday::Thu.days_since(start) as i32).rem_euclid(7)
    }

    /// Unix seconds of 00:00 UTC.
    pub fn to_unix_seconds(self) -> i64 {
        i64::from(self.0) * Self::SECONDS
    }

    /// Formats as `YYYY-MM-DD` without allocating.
    pub fn to_iso(self) -> [u8; 10] {
        let [year, month, day] = self.to_ymd();
        let ([a, b], [c, d]) = (format_two_digits(year / 100), format_two_digits(year % 100));
        let ([e, f], [g, h]) = (format_two_digits(month), format_two_digits(day));
        [a, b, c, d, b'-', e, f, b'-', g, h]
    }
}

/// A year, month or date as written. Its fields are not range-checked yet.
pub(super) enum DateLiteral {
    Year(u64),
    Month(u64, u64),
    Date(u64, u64, u64),
}

impl DateLiteral {
    pub(super) fn parse(text: &[u8]) -> Result<Self, ErrorReason> {
        let text = text.trim_ascii();
        let (year, year_len, rest) = split_leading_number(text);
        match (year_len, rest) {
            (4, []) => Ok(Self::Year(year)),
            (6, []) => Ok(Self::Month(year / 100, year % 100)),
            (8, []) => Ok(Self::Date(year / 10_000, year / 100 % 100, year % 100)),
            (4, [separator @ (b'-' | b'/' | b'.'), rest @ ..]) => {
                match split_leading_number(rest) {
                    (month, 1 | 2, []) => Ok(Self::Month(year, month)),
                    (month, 1 | 2, [next, rest @ ..]) if next == separator => {
                        match split_leading_number(rest) {
                            (day, 1 | 2, []) => Ok(Self::Date(year, month, day)),
                            _ => Err(ErrorReason::NotADate),
                        }
                    }
                    _ => Err(ErrorReason::NotADate),
                }
            }
            (4, _) => Self::parse_chinese(year, rest).ok_or(ErrorReason::NotADate),
            (1 | 2, [b'-' | b'/' | b'.', ..]) => Err(ErrorReason::YearNotFirst),
            _ => Err(ErrorReason::NotADate),
        }
    }

    /// Parses the text after the year's digits in `2026年`, `2026年3月` or `2026年3月5日`.
    fn parse_chinese(year: u64, rest: &[u8]) -> Option<Self> {
        let number = |text: &str| parse_digits(text.trim().as_bytes());
        let rest = str::from_utf8(rest).ok()?.trim_start().strip_prefix('年')?;
        Some(match rest.split_once('月') {
            None => rest.is_empty().then_some(Self::Year(year))?,
            Some((month, "")) => Self::Month(year, number(month)?),
            Some((month, day)) => {
                let day = day.strip_suffix(['日', '号', '號']).unwrap_or(day);
                Self::Date(year, number(month)?, number(day)?)
            }
        })
    }
}

/// Reads up to nine leading digits. Returns their value, their count and the remaining text.
fn split_leading_number(text: &[u8]) -> (u64, usize, &[u8]) {
    let digits = text.iter().take(9).take_while(|byte| byte.is_ascii_digit());
    let (number, len) = digits
        .fold((0, 0), |(number, len), digit| (number * 10 + u64::from(digit - b'0'), len + 1));
    (number, len, &text[len..])
}

impl Add<i32> for Day {
    type Output = Self;
    fn add(self, days: i32) -> Self {
        Self(self.0 + days)
    }
}

impl Sub<i32> for Day {
    type Output = Self;
    fn sub(self, days: i32) -> Self {
        Self(self.0 - days)
    }
}

impl Sub for Day {
    type Output = i32;
    fn sub(self, earlier: Self) -> i32 {
        self.0 - earlier.0
    }
}

impl fmt::Display for Day {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.to_iso().escape_ascii().fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use chrono::Datelike;

    use super::*;

    #[test]
    fn every_day_round_trips_and_has_the_correct_weekday() {
        assert_eq!(&Day::MAX.to_iso(), b"2199-12-31");
        for day in (-7..=Day::MAX.0 + 7).map(Day) {
            let date = NaiveDate::from_epoch_days(day.0).unwrap();
            assert_eq!(day.to_string(), date.to_string());
            let in_range = (Day::MIN..=Day::MAX).contains(&day);
            assert_eq!(Day::parse(&day.to_iso()).ok(), in_range.then_some(day));
            let expected = date.weekday().days_since(Weekday::Sat);
            assert_eq!(day.days_into_week(Weekday::Sat), expected as i32);
        }
    }

    #[test]
    fn date_formats_parse_or_report_the_cause() {
        for text in [
            "2026-3-5",
            "2026/3/5",
            "2026.03.05",
            "20260305",
            " 2026-03-05\r\n",
            "2026年3月5日",
            "2026 年 03 月 05 号",
        ] {
            assert_eq!(Day::parse(text.as_bytes()), Day::from_ymd(2026, 3, 5), "{text}");
        }
        for (text, reason) in [
            ("03/05/2026", ErrorReason::YearNotFirst),
            ("26-03-05", ErrorReason::YearNotFirst),
            ("2100-02-29", ErrorReason::NoSuch("day")),
            ("1969-12-31", ErrorReason::DateRange),
            ("2026-03", ErrorReason::NotADate),
            ("2026-0:-05", ErrorReason::NotADate),
            ("2026-03-00", ErrorReason::NoSuch("day")),
            ("2026-03/05", ErrorReason::NotADate),
            ("2026-003-5", ErrorReason::NotADate),
            ("", ErrorReason::NotADate),
        ] {
            assert_eq!(Day::parse(text.as_bytes()), Err(reason), "{text}");
        }
    }
}
