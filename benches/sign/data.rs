//! Seeded check-in histories, and the keys that hold them.
//!
//! In a key or a command, `#` stands for the user's id and `@` for the hash tag of their shard.

use std::collections::HashMap;

use chrono::{Datelike, Days, NaiveDate};
use fastrand::Rng;

use crate::support::{Client, Command};

/// A Friday. A streak of seven days that ends on it lies in one month.
pub const TODAY: NaiveDate = make_date(2026, 3, 20);
/// Bit 0 of a `SINCE` key.
const ORIGIN: NaiveDate = make_date(2016, 1, 1);
const FIRST_ID: u32 = 1001;
/// A year of public holidays.
pub const HOLIDAYS: &str = "2026-01-01..2026-01-03,2026-02-15..2026-02-23,2026-04-04..2026-04-06,\
    2026-05-01..2026-05-05,2026-06-19..2026-06-21,2026-09-25..2026-09-27,2026-10-01..2026-10-07";

pub const fn make_date(year: i32, month: u32, day: u32) -> NaiveDate {
    NaiveDate::from_ymd_opt(year, month, day).expect("a real date")
}

pub fn days_ago(days: u32) -> NaiveDate {
    TODAY - Days::new(days.into())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Since,
    Monthly,
    Yearly,
    Daily,
}

impl Layout {
    /// Returns the prefix of all of a user's keys.
    pub fn get_key_prefix(self) -> &'static str {
        if self == Self::Daily { "dau:@:" } else { "sign:@:#:" }
    }

    /// The key and layout arguments of a command.
    pub fn format_target(self) -> String {
        let prefix = self.get_key_prefix();
        match self {
            Self::Since => format!("{prefix} SINCE {ORIGIN}"),
            Self::Monthly => format!("{prefix}%Y%m MONTHLY"),
            Self::Yearly => format!("{prefix}%Y YEARLY"),
            Self::Daily => format!("{prefix}%Y%m%d DAILY #"),
        }
    }

    /// Returns the pattern and layout arguments of a query over all users.
    pub fn format_all_users_target(self) -> String {
        self.format_target().replace(" #", "").replace('#', "%u")
    }

    /// The number that ends the day's key.
    fn get_key_suffix(self, day: NaiveDate) -> Option<u32> {
        let year = day.year().unsigned_abs();
        match self {
            Self::Since => None,
            Self::Monthly => Some(year * 100 + day.month()),
            Self::Yearly => Some(year),
            Self::Daily => Some((year * 100 + day.month()) * 100 + day.day()),
        }
    }

    pub fn format_key(self, day: NaiveDate) -> String {
        let suffix = self.get_key_suffix(day).map(|suffix| suffix.to_string());
        self.get_key_prefix().to_owned() + &suffix.unwrap_or_default()
    }

    /// The day's bit, or `None` where it is the user's id.
    pub fn get_bit_offset(self, day: NaiveDate) -> Option<u32> {
        match self {
            Self::Since => Some((day - ORIGIN).num_days() as u32),
            Self::Monthly => Some(day.day0()),
            Self::Yearly => Some(day.ordinal0()),
            Self::Daily => None,
        }
    }

    /// The key and offset arguments of `GETBIT` and `SETBIT`.
    pub fn format_key_and_offset(self, day: NaiveDate) -> String {
        let offset = self.get_bit_offset(day).map_or("#".into(), |offset| offset.to_string());
        format!("{} {offset}", self.format_key(day))
    }

    pub fn format_setbit(self, day: NaiveDate, value: u8) -> String {
        format!("SETBIT {} {value}", self.format_key_and_offset(day))
    }
}

#[derive(Clone, Copy)]
pub enum History {
    /// No key at all.
    New,
    /// A streak of this length up to today, after a missed day and a month of gaps.
    Streak(u32),
    /// Every weekday of this many days.
    Weekdays(u32),
    /// This many days of runs and gaps of random length.
    Gaps(u32),
}

impl History {
    /// Returns the signed days of `calendar`, which is ordered from today backwards.
    fn generate_days(self, calendar: &[NaiveDate], random: &mut Rng) -> Vec<NaiveDate> {
        // A user continues a streak with probability 0.8 to 0.98 per day, and ends a gap with 0.4.
        let (continue_probability, mut signed) = (0.8 + 0.18 * random.f64(), random.bool());
        let is_signed = |(day, age): &(&NaiveDate, u32)| match self {
            Self::Streak(days) if *age <= days => *age < days,
            Self::Weekdays(_) => day.weekday().number_from_monday() <= 5,
            _ => {
                signed = random.f64() < if signed { continue_probability } else { 0.4 };
                signed
            }
        };
        calendar.iter().zip(0..).filter(is_signed).map(|(day, _)| *day).collect()
    }

    fn get_day_count(self) -> u64 {
        match self {
            Self::New => 0,
            Self::Streak(days) => u64::from(days) + 31,
            Self::Weekdays(days) | Self::Gaps(days) => days.into(),
        }
    }
}

#[derive(Clone)]
pub struct Dataset {
    pub layout: Layout,
    pub history: History,
    pub users: u32,
    pub shards: u32,
    /// The users' current dates, assigned round-robin.
    pub current_dates: Vec<NaiveDate>,
}

impl Dataset {
    pub fn new(layout: Layout, history: History, users: u32) -> Self {
        Self { layout, history, users, shards: 1, current_dates: vec![TODAY] }
    }

    pub fn ids(&self) -> std::ops::Range<u32> {
        FIRST_ID..FIRST_ID + self.users
    }

    /// Substitutes the id and hash tag of `user` into `template`.
    pub fn expand_template(&self, template: &str, user: u32) -> String {
        let tag = format!("{{{}}}", user % self.shards);
        template.replace('#', &user.to_string()).replace('@', &tag)
    }

    pub fn load(&self, client: &mut Client) {
        let (layout, mut random) = (self.layout, Rng::with_seed(2));
        let list_days = |today: &NaiveDate| {
            (0..self.history.get_day_count()).map(|age| *today - Days::new(age)).collect()
        };
        let calendars: Vec<Vec<_>> = self.current_dates.iter().map(list_days).collect();
        let mut keys = HashMap::<String, Vec<u8>>::new();
        for (user, calendar) in self.ids().zip(calendars.iter().cycle()) {
            let days = self.history.generate_days(calendar, &mut random);
            for days in days.chunk_by(|a, b| layout.get_key_suffix(*a) == layout.get_key_suffix(*b))
            {
                let bytes = keys
                    .entry(self.expand_template(&layout.format_key(days[0]), user))
                    .or_default();
                for day in days {
                    let offset = layout.get_bit_offset(*day).unwrap_or(user) as usize;
                    bytes.resize(bytes.len().max(offset / 8 + 1), 0);
                    bytes[offset / 8] |= 0x80 >> (offset % 8);
                }
            }
            // DAILY keys are shared, so they are complete only after the last user.
            if (keys.len() > 10_000 && layout != Layout::Daily) || user + 1 == self.ids().end {
                client.pipeline(keys.drain().map(|(key, bytes)| build_store_command(&key, &bytes)));
            }
        }
        finish_rehash(client);
    }
}

/// Completes any incremental rehash, which would slow every lookup. Each lookup advances it.
pub fn finish_rehash(client: &mut Client) {
    // DEBUG HTSTATS traverses the whole table, so run many lookups between two calls.
    while client.call_ok("DEBUG HTSTATS 0").to_text().contains("rehashing target") {
        client.pipeline((0..200).map(|_| Command::from("EXISTS").args(vec!["none"; 10_000])));
    }
}

/// Creates a key with the encoding that `SETBIT` gives it, which `SET` would not.
pub fn build_store_command(key: &str, bytes: &[u8]) -> Command {
    Command::from(["SETRANGE", key, "0"]).arg(bytes)
}
