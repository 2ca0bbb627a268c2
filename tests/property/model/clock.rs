//! Zones, and the instants at which days start in them.

use std::fmt;

use chrono::{DateTime, FixedOffset, TimeDelta};
use chrono_tz::Tz;

use super::{Day, to_midnight_ms};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    /// UTC offset in minutes.
    Fixed(i32),
    Named(Tz),
}

impl Zone {
    /// Returns the date at Unix time `second`, where days start `day_start` minutes after midnight.
    pub fn get_date_at(self, second: i64, day_start: i64) -> Day {
        let utc = DateTime::from_timestamp(second, 0).unwrap();
        let local_time = match self {
            Self::Fixed(minutes) => utc.naive_utc() + TimeDelta::minutes(minutes.into()),
            Self::Named(zone) => utc.with_timezone(&zone).naive_local(),
        };
        (local_time - TimeDelta::minutes(day_start)).date()
    }

    /// Returns the first Unix second of `day`. The UTC offset and `day_start` must be multiples of
    /// 15 minutes.
    pub fn find_day_start(self, day: Day, day_start: i64) -> i64 {
        let mut quarters = (to_midnight_ms(day) / 1000 - 15 * 3600..).step_by(900);
        quarters.find(|second| self.get_date_at(*second, day_start) >= day).unwrap()
    }
}

/// The format that `TZ` accepts and `ZONE` stores.
impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fixed(minutes) => FixedOffset::east_opt(minutes * 60).unwrap().fmt(f),
            Self::Named(zone) => zone.fmt(f),
        }
    }
}

/// The options that determine a call's current date.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub today: Day,
    /// The `AT` value, a Unix second within `today`. If `None`, the call uses `ON`.
    pub at: Option<i64>,
    /// The call's own `TZ`.
    pub tz: Option<Zone>,
    /// The effective zone, from `TZ`, the user's `ZONE` key or the default.
    pub zone: Option<Zone>,
    /// Minutes after midnight.
    pub day_start: i64,
}

impl Clock {
    pub fn on(today: Day) -> Self {
        Self { today, at: None, tz: None, zone: None, day_start: 0 }
    }

    /// Returns one string per option.
    pub fn format_options(&self) -> Vec<String> {
        let at =
            |second| format!("AT {}", DateTime::from_timestamp(second, 0).unwrap().to_rfc3339());
        let (hour, minute) = (self.day_start / 60, self.day_start % 60);
        let options = [
            Some(self.at.map_or(format!("ON {}", self.today), at)),
            self.tz.map(|zone| format!("TZ {zone}")),
            (self.day_start > 0).then(|| format!("DAYSTART {hour:02}:{minute:02}")),
        ];
        options.into_iter().flatten().collect()
    }
}
