//! A set of weekdays and date ranges, parsed from a comma-separated list.

use super::{Day, Span, WeekdaySet, parse_weekday};
use crate::error::{ErrorReason, Result};

#[derive(Clone, Default, PartialEq)]
pub struct DaySet {
    weekdays: WeekdaySet,
    /// Sorted and non-overlapping.
    spans: Vec<Span>,
}

impl DaySet {
    /// Parses a list of weekdays, dates and ranges. An error names `option` and the invalid item.
    pub fn parse(option: &str, list: &[u8], max_items: usize) -> Result<Self> {
        Self::parse_items(option, list, max_items, ErrorReason::NotADayItem)
    }

    /// Like [`Self::parse`], but a weekday is an error.
    pub fn parse_dates(option: &str, list: &[u8], max_items: usize) -> Result<Self> {
        let expected = ErrorReason::Expected("a date or date..date, as in 2026-03-01..2026-03-31");
        match Self::parse_items(option, list, max_items, expected)? {
            set if set.weekdays.is_empty() => Ok(set),
            _ => Err(ErrorReason::Expected("dates and date..date, not weekdays")
                .with_value(option, list)),
        }
    }

    fn parse_items(
        option: &str,
        list: &[u8],
        max_items: usize,
        unknown_item_reason: ErrorReason,
    ) -> Result<Self> {
        // A date takes about ten bytes of the list.
        let spans = Vec::with_capacity((list.len() / 10).min(max_items));
        let mut set = Self { weekdays: WeekdaySet::default(), spans };
        if list.trim_ascii().is_empty() {
            return Ok(set);
        }
        for (index, item) in list.split(|&byte| byte == b',').enumerate() {
            if index == max_items {
                return Err(
                    ErrorReason::Limit(max_items, "items in a day list").with_argument(option)
                );
            }
            set.add_item(item.trim_ascii(), unknown_item_reason)
                .map_err(|reason| reason.with_value(option, item))?;
        }
        set.merge_spans();
        Ok(set)
    }

    fn merge_spans(&mut self) {
        self.spans.sort_unstable();
        self.spans.dedup_by(|next, previous| {
            let overlaps = next.first <= previous.last + 1;
            if overlaps {
                previous.last = previous.last.max(next.last);
            }
            overlaps
        });
    }

    fn add_item(
        &mut self,
        item: &[u8],
        unknown_item_reason: ErrorReason,
    ) -> Result<(), ErrorReason> {
        if item.first().is_some_and(u8::is_ascii_digit) {
            let map_reason = |reason| {
                if reason == ErrorReason::NotADate { unknown_item_reason } else { reason }
            };
            self.spans.push(Span::parse(item).map_err(map_reason)?);
        } else {
            let weekday = parse_weekday(item).map_err(|_| unknown_item_reason)?;
            self.weekdays.insert(weekday);
        }
        Ok(())
    }

    /// Appends `span`, which must start after every date in the set.
    pub fn push(&mut self, span: Span) {
        self.spans.push(span);
    }

    /// The date ranges, oldest first. Weekdays are not included.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    pub fn is_empty(&self) -> bool {
        self.weekdays.is_empty() && self.spans.is_empty()
    }

    pub fn weekdays(&self) -> WeekdaySet {
        self.weekdays
    }

    /// Adds the date ranges of `other`.
    pub fn insert_dates(&mut self, other: &Self) {
        self.spans.extend(&other.spans);
        self.merge_spans();
    }

    /// Removes the date ranges of `other` from the date ranges.
    pub fn remove_dates(&mut self, other: &Self) {
        for mut span in std::mem::take(&mut self.spans) {
            let candidates = &other.spans[other.spans.partition_point(|it| it.last < span.first)..];
            for removed in candidates.iter().take_while(|it| it.first <= span.last) {
                self.spans.push(span.clamp_end(removed.first - 1));
                span.first = removed.last + 1;
            }
            self.spans.push(span);
        }
        self.spans.retain(|span| !span.is_empty());
    }

    /// The date ranges as a list that [`Self::parse_dates`] accepts.
    pub fn format_dates(&self) -> String {
        let format_span = |&Span { first, last }: &Span| {
            if first == last { first.to_string() } else { format!("{first}..{last}") }
        };
        Vec::from_iter(self.spans.iter().map(format_span)).join(",")
    }

    /// Returns a mask whose bit `i` is set if the set contains `newest - i`. Only the low 56 bits
    /// are valid.
    pub fn to_mask(&self, newest: Day) -> u64 {
        self.weekdays.to_mask(newest) | self.to_date_mask(newest)
    }

    /// Like [`Self::to_mask`], without the weekdays.
    pub fn to_date_mask(&self, newest: Day) -> u64 {
        let started_count = self.spans.partition_point(|span| span.first <= newest);
        let in_range =
            self.spans[..started_count].iter().rev().take_while(|span| newest - span.last < 56);
        in_range.fold(0, |mask, span| mask | span.to_mask(newest))
    }
}

#[cfg(test)]
mod tests {
    use chrono::Weekday;

    use super::*;

    #[test]
    fn mask_matches_per_day_membership() {
        let ranges = ["2026-10-03..2026-10-04", "2026-10-01..2026-10-07", "2026-10-09"];
        let list = format!("sat, {},Tuesday", ranges.join(","));
        let set = DaySet::parse("REST", list.as_bytes(), 9).unwrap();
        let ranges = ranges.map(|range| Span::parse(range.as_bytes()).unwrap());
        for newest in (-10..80).map(|offset| ranges[1].first + offset) {
            for days_back in 0..56 {
                let day = newest - days_back;
                let is_listed = [Weekday::Sat, Weekday::Tue]
                    .into_iter()
                    .any(|start| day.days_into_week(start) == 0)
                    || ranges.iter().any(|range| range.contains(day));
                assert_eq!(set.to_mask(newest) >> days_back & 1 == 1, is_listed, "{day}");
            }
        }
    }
}
