//! A set of weekdays.

use std::fmt;

use chrono::Weekday;

use super::{Day, parse_weekday};
use crate::error::ErrorReason;

/// Bits 0, 7, 14, … 63.
const WEEKLY: u64 = 0x8102_0408_1020_4081;

/// A mask over consecutive days, newest first, in which bit 0 is a Sunday.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WeekdaySet(u64);

impl WeekdaySet {
    /// Parses the format of `Display`.
    pub fn parse(list: &[u8]) -> Result<Self, ErrorReason> {
        let mut set = Self::default();
        for item in list.split(|&byte| byte == b',').filter(|_| list != b"NONE") {
            set.insert(parse_weekday(item)?);
        }
        Ok(set)
    }

    pub fn insert(&mut self, weekday: Weekday) {
        self.0 |= WEEKLY << Weekday::Sun.days_since(weekday);
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn is_whole_week(self) -> bool {
        self.0 == u64::MAX
    }

    /// Returns a mask whose bit `i` is set if the set contains the weekday of `newest - i`. Only
    /// the low 56 bits are valid.
    pub fn to_mask(self, newest: Day) -> u64 {
        self.0 >> (6 - newest.days_into_week(Weekday::Mon))
    }
}

/// A list such as `FRI,SAT`, or `NONE`.
impl fmt::Display for WeekdaySet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let names = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"].into_iter().enumerate();
        let names = names.filter(|(index, _)| self.0 >> (6 - index) & 1 == 1);
        match self.is_empty() {
            true => out.write_str("NONE"),
            false => out.write_str(&Vec::from_iter(names.map(|(_, name)| name)).join(",")),
        }
    }
}
