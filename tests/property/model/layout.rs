//! Maps a date to a key and a bit offset.

use chrono::{Datelike, Weekday};

use super::{Day, MAX_DATE, MIN_DATE, Period, parse_date};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LayoutKind {
    Monthly { base: u32 },
    Yearly { base: u32 },
    Since { first: Day, last: Option<Day> },
    Daily { id: u32 },
}

/// A key is a name, which identifies one of a user's bitmaps, followed by `suffix`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub kind: LayoutKind,
    pub suffix: &'static str,
}

impl Layout {
    /// Returns a layout of each kind. All can store the years 2001 to 2098.
    pub fn list_all() -> [Self; 7] {
        let first = parse_date("2000-01-01");
        let last = Some(parse_date("2098-12-31"));
        [
            (LayoutKind::Monthly { base: 0 }, ":%Y%m"),
            (LayoutKind::Monthly { base: 1 }, ":%y-%-m"),
            (LayoutKind::Yearly { base: 0 }, ":%Y"),
            (LayoutKind::Yearly { base: 1 }, ":%y:x"),
            (LayoutKind::Since { first, last: None }, ""),
            (LayoutKind::Since { first, last }, ""),
            (LayoutKind::Daily { id: 1001 }, ":%Y%m%d"),
        ]
        .map(|(kind, suffix)| Self { kind, suffix })
    }

    pub fn format_pattern(&self, name: &str) -> String {
        format!("{name}{}", self.suffix)
    }

    /// Returns the layout keyword and its arguments.
    pub fn format_arguments(&self) -> String {
        match self.kind {
            LayoutKind::Monthly { base: 0 } => "MONTHLY".into(),
            LayoutKind::Monthly { base } => format!("MONTHLY BASE {base}"),
            LayoutKind::Yearly { base: 0 } => "YEARLY".into(),
            LayoutKind::Yearly { base } => format!("YEARLY BASE {base}"),
            LayoutKind::Since { first, last: None } => format!("SINCE {first}"),
            LayoutKind::Since { first, last } => format!("SINCE {first}..{}", last.unwrap()),
            LayoutKind::Daily { id } => format!("DAILY {id}"),
        }
    }

    /// Returns the `key layout` arguments of a command.
    pub fn format_target(&self, name: &str) -> String {
        format!("{} {}", self.format_pattern(name), self.format_arguments())
    }

    pub fn is_open_ended(&self) -> bool {
        matches!(self.kind, LayoutKind::Since { last: None, .. })
    }

    pub fn can_store(&self, day: Day) -> bool {
        match self.kind {
            LayoutKind::Since { first, last } => (first..=last.unwrap_or(MAX_DATE)).contains(&day),
            _ if self.suffix.contains("%y") => (2000..=2099).contains(&day.year()),
            _ => (MIN_DATE..=MAX_DATE).contains(&day),
        }
    }

    pub fn format_key(&self, name: &str, day: Day) -> String {
        if let LayoutKind::Since { .. } = self.kind {
            return self.format_pattern(name);
        }
        // `%!` represents any percent sign that does not start a token.
        let strftime = self.suffix.replace("%!", "%%!");
        format!("{name}{}", day.format(&strftime))
    }

    pub fn get_bit_offset(&self, day: Day) -> u32 {
        match self.kind {
            LayoutKind::Monthly { base } => day.day0() + base,
            LayoutKind::Yearly { base } => day.ordinal0() + base,
            LayoutKind::Since { first, .. } => (day - first).num_days() as u32,
            LayoutKind::Daily { id } => id,
        }
    }

    /// The first and last days of the key that holds `day`. An open-ended key ends today.
    pub fn get_key_date_range(&self, day: Day, today: Day) -> (Day, Day) {
        match self.kind {
            LayoutKind::Monthly { .. } => Period::Month.find_bounds(day, Weekday::Mon),
            LayoutKind::Yearly { .. } => Period::Year.find_bounds(day, Weekday::Mon),
            LayoutKind::Since { first, last } => (first, last.unwrap_or(today)),
            LayoutKind::Daily { .. } => (day, day),
        }
    }

    /// Returns offsets in the key of `day` that represent no day of this user.
    pub fn list_unused_bits(&self, day: Day) -> Vec<u32> {
        let (first, last) = self.get_key_date_range(day, MAX_DATE);
        let (first, last) = (self.get_bit_offset(first), self.get_bit_offset(last));
        match self.kind {
            LayoutKind::Since { last: None, .. } => Vec::new(),
            LayoutKind::Daily { id } => vec![id ^ 1, id ^ 7, id + 8],
            _ => (0..first).chain(last + 1..last + 70).collect(),
        }
    }
}
