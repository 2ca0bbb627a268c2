//! How days are distributed over keys and bits.

use crate::calendar::{Day, Span, Unit};
use crate::error::ErrorReason;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Layout {
    /// One key per month or year. The period's first day is bit `base`.
    Periodic { unit: Unit, base: u32 },
    /// One key per day, with one bit per user. Without `id` it describes all users.
    Daily { id: Option<u32> },
    /// A single key. The date `first` is bit 0.
    Since { first: Day, last: Option<Day> },
}

impl Layout {
    /// Parses a `SINCE` value: `date`, or `date..date` for a key with a last day.
    pub fn parse_since(text: &[u8]) -> Result<Self, ErrorReason> {
        let (first, last) = match Day::parse(text) {
            Ok(first) => (first, None),
            Err(reason) => Span::parse_range(text)?.ok_or(reason)?,
        };
        Ok(Self::Since { first, last })
    }

    /// The period that one key stores, or `None` if there is a single key.
    pub fn unit(self) -> Option<Unit> {
        match self {
            Self::Periodic { unit, .. } => Some(unit),
            Self::Daily { .. } => Some(Unit::Day),
            Self::Since { .. } => None,
        }
    }

    pub fn is_daily(self) -> bool {
        matches!(self, Self::Daily { .. })
    }

    pub fn is_open_ended(self) -> bool {
        matches!(self, Self::Since { last: None, .. })
    }

    /// Returns the dates stored in the key that contains `day`.
    pub fn get_key_span(self, day: Day) -> Span {
        self.unit().map_or_else(|| self.extent(), |unit| unit.get_period(day))
    }

    /// Iterates over the date range of each key that overlaps `span`, oldest first.
    pub fn iter_key_spans(self, span: Span) -> impl Iterator<Item = Span> {
        let span = span.intersect(self.extent());
        let find_key_span = move |day: Day| span.contains(day).then(|| self.get_key_span(day));
        std::iter::successors(find_key_span(span.first), move |days| find_key_span(days.last + 1))
    }

    /// The dates that the layout can store.
    pub fn extent(self) -> Span {
        match self {
            Self::Since { first, last } => Span::new(first, last.unwrap_or(Day::MAX)),
            _ => Span::ALL,
        }
    }
}
