//! The values of the `IN` option.

use chrono::Weekday;

use super::day::DateLiteral;
use super::{Day, Span, Unit};
use crate::decimal;
use crate::error::ErrorReason;

/// A parsed `IN` value. Every variant except `Fixed` is relative to the current date.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum SpanSpec {
    Fixed(Span),
    From(Day),
    LastDays(u32),
    Current(Unit),
}

impl SpanSpec {
    pub fn parse(text: &[u8]) -> Result<Self, ErrorReason> {
        let text = text.trim_ascii();
        let is_keyword = |keyword: &[u8]| text.eq_ignore_ascii_case(keyword);
        match (Span::parse_range(text)?, text) {
            (Some((first, None)), _) => Ok(Self::From(first)),
            (Some((first, Some(last))), _) => Ok(Self::Fixed(Span::new(first, last))),
            (_, [count @ .., b'd' | b'D'])
                if !count.last().is_some_and(u8::is_ascii_alphabetic) =>
            {
                decimal::parse_in_range(count, 1, u32::MAX)
                    .map(Self::LastDays)
                    .map_err(|_| ErrorReason::Expected("1 or more days, as in 30d"))
            }
            _ if is_keyword(b"MONTH") => Ok(Self::Current(Unit::Month)),
            _ if is_keyword(b"WEEK") => Ok(Self::Current(Unit::Week(Weekday::Mon))),
            _ if is_keyword(b"YEAR") => Ok(Self::Current(Unit::Year)),
            _ => {
                let (unit, year, month, day) = match DateLiteral::parse(text) {
                    Ok(DateLiteral::Year(year)) => (Unit::Year, year, 1, 1),
                    Ok(DateLiteral::Month(year, month)) => (Unit::Month, year, month, 1),
                    Ok(DateLiteral::Date(year, month, day)) => (Unit::Day, year, month, day),
                    Err(ErrorReason::NotADate) => return Err(ErrorReason::NotASpan),
                    Err(reason) => return Err(reason),
                };
                Ok(Self::Fixed(unit.get_period(Day::from_ymd(year, month, day)?)))
            }
        }
    }

    pub fn with_week_start(self, start: Weekday) -> Self {
        match self {
            Self::Current(unit) => Self::Current(unit.with_week_start(start)),
            _ => self,
        }
    }

    pub fn resolve(self, today: Day) -> Span {
        match self {
            Self::Fixed(span) => span,
            Self::From(first) => Span::new(first, today),
            Self::LastDays(count) => {
                Span::new(today - (count - 1).min(today.0 as u32) as i32, today)
            }
            Self::Current(unit) => unit.get_period(today).intersect(Span::ALL),
        }
    }

    /// Like [`Self::resolve`], but calls `get_today` only if the span depends on the date.
    pub fn resolve_with<E>(self, get_today: impl FnOnce() -> Result<Day, E>) -> Result<Span, E> {
        match self {
            Self::Fixed(span) => Ok(span),
            _ => get_today().map(|today| self.resolve(today)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(text: &str) -> Result<Span, ErrorReason> {
        let span = SpanSpec::parse(text.as_bytes())?.with_week_start(Weekday::Sun);
        Ok(span.resolve(Day::parse(b"2024-02-14")?))
    }

    #[test]
    fn span_formats_resolve_to_date_ranges() {
        for (text, days) in [
            ("2024", "2024-01-01..2024-12-31"),
            ("202402", "2024-02-01..2024-02-29"),
            ("2024/2", "2024-02-01..2024-02-29"),
            ("month", "2024-02-01..2024-02-29"),
            ("Week", "2024-02-11..2024-02-17"),
            ("2024.2.1..2024.2.3", "2024-02-01..2024-02-03"),
            ("2024-02-01..", "2024-02-01..2024-02-14"),
            ("14D", "2024-02-01..2024-02-14"),
            ("4000000000d", "1970-01-01..2024-02-14"),
        ] {
            assert_eq!(resolve(text), Ok(Span::parse(days.as_bytes()).unwrap()), "{text}");
        }
        assert_eq!(resolve("2024-02-02..2024-02-01"), Err(ErrorReason::Reversed));
        assert_eq!(resolve("30"), Err(ErrorReason::NotASpan));
    }
}
