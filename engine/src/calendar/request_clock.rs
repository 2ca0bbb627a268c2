//! The current time and time zone of one request.

use super::{Day, Zone, clock};
use crate::error::{ErrorReason, Result};

/// A time zone database.
pub trait ZoneRules {
    /// Returns the offset of `zone` in seconds east of UTC at the Unix time `instant`.
    fn get_utc_offset(&self, zone: Zone, instant: i64) -> i32;
}

/// The server's time and default zone, read once when a request starts.
#[derive(Clone, Copy)]
pub struct ServerClock {
    /// Unix seconds.
    pub time: i64,
    /// The setting `sign.timezone`.
    pub default_zone: Option<Zone>,
}

/// A request's clock. It does not advance, so a query that runs past midnight keeps its date.
#[derive(Clone, Copy, PartialEq)]
pub struct Clock {
    /// The server's time when the request started, in Unix seconds.
    pub server_time: i64,
    /// `ON`: the current date in every zone.
    pub on: Option<Day>,
    /// `AT`: Unix seconds that replace `server_time`.
    pub at: Option<i64>,
    /// The request's `TZ`. It overrides a user's stored zone.
    pub zone: Option<Zone>,
    /// The zone of a user with none stored: the scheme's `TZ`, or else the server's default.
    pub fallback_zone: Option<Zone>,
    /// `DAYSTART`, in seconds after midnight.
    pub day_start: i32,
}

/// Bounds the search for check-ins dated after today. The search ends `beyond` days after `until`,
/// or after the latest check-in that it finds.
#[derive(Clone, Copy)]
pub struct LookaheadLimit {
    pub until: Day,
    pub beyond: i32,
}

impl Clock {
    /// The clock of a request with no clock options.
    pub fn new(ServerClock { time: server_time, default_zone }: ServerClock) -> Self {
        Self {
            server_time,
            on: None,
            at: None,
            zone: None,
            fallback_zone: default_zone,
            day_start: 0,
        }
    }

    /// Whether the request has `ON` or `AT`, and so may be replaying a past event.
    pub fn is_overridden(&self) -> bool {
        self.on.is_some() || self.at.is_some()
    }

    /// The request's time in Unix seconds.
    pub fn now(&self) -> i64 {
        self.at.unwrap_or(self.server_time)
    }

    /// The zone of every user who has no stored zone.
    pub fn common_zone(&self) -> Option<Zone> {
        self.zone.or(self.fallback_zone)
    }

    /// Returns the current date in `zone`, or `None` if there is neither a zone nor `ON`.
    pub fn find_today(
        &self,
        rules: &(impl ZoneRules + ?Sized),
        zone: Option<Zone>,
    ) -> Result<Option<Day>> {
        let (None, Some(zone)) = (self.on, zone) else {
            return Ok(self.on);
        };
        let now = self.now();
        let today = clock::get_day_at(now, rules.get_utc_offset(zone, now), self.day_start);
        today.map(Some).map_err(|reason| reason.with_value("AT", now.to_string().as_bytes()))
    }

    /// Like [`Self::find_today`], but a missing zone is an error.
    pub fn get_today(&self, rules: &(impl ZoneRules + ?Sized), zone: Option<Zone>) -> Result<Day> {
        self.find_today(rules, zone)?.ok_or_else(|| ErrorReason::NoZone.into_error())
    }

    /// Returns the Unix second at which `day` begins in `zone`.
    pub fn find_day_start(&self, rules: &(impl ZoneRules + ?Sized), zone: Zone, day: Day) -> i64 {
        clock::find_day_start(day, self.day_start, |instant| rules.get_utc_offset(zone, instant))
    }

    /// Without `ON` or `AT`, only a check-in from another zone can be dated after `today`, by at
    /// most two days. With either, `today` may be any distance before the server's date.
    pub fn get_lookahead_limit(&self, today: Day) -> LookaheadLimit {
        if !self.is_overridden() {
            return LookaheadLimit { until: today, beyond: 2 };
        }
        let server_date = clock::get_day_at(self.server_time, 0, 0).unwrap_or(today);
        LookaheadLimit { until: today.max(server_date), beyond: 62 }
    }
}
