//! The keys, rules and clock from which a request computes streaks.

use super::day_bitmap::DayBitmap;
use super::rules::Rules;
use super::settings::Settings;
use super::snapshot::DailySnapshot;
use super::user::UserState;
use crate::calendar::{Clock, Day, Zone};
use crate::error::{ErrorKind, ErrorReason, Result};
use crate::host::Host;
use crate::keys::{BitmapSpec, Pattern, UserId};

#[derive(Clone, Copy, PartialEq)]
pub struct StreakConfig<'a> {
    pub signed: &'a BitmapSpec,
    pub frozen: Option<&'a BitmapSpec>,
    pub freezes: Option<&'a Pattern>,
    pub zone: Option<&'a Pattern>,
    pub settings: Option<&'a Pattern>,
    /// [`UserState::load`] binds them to each user's current date.
    pub rules: Rules<'a>,
    pub clock: Clock,
    /// No user has a check-in before this date, so earlier keys are not read.
    pub earliest_day: Day,
    /// Replaces the `DAILY` keys in a sliced read.
    pub snapshot: Option<&'a DailySnapshot>,
}

/// A user's current date, with the zone and settings that it depends on. `ON` needs no zone.
#[derive(Clone)]
pub struct UserDate {
    pub zone: Option<Zone>,
    pub date: Day,
    pub settings: Settings,
}

impl<'a> StreakConfig<'a> {
    /// Reads and parses the user's undated key. Returns `None` if there is no `pattern` or no such
    /// key. An error names `role`.
    pub fn read_value<T>(
        host: &dyn Host,
        role: &str,
        pattern: Option<&Pattern>,
        id: &UserId,
        parse: impl FnOnce(&[u8]) -> Result<T, ErrorReason>,
    ) -> Result<Option<T>> {
        pattern.map_or(Ok(None), |pattern| {
            pattern.with_key(Day::MIN, id, |key| {
                host.read_string(key)?
                    .map(parse)
                    .transpose()
                    .map_err(|reason| reason.with_value(role, key.name))
            })
        })
    }

    /// Returns the first of: the request's `TZ`, the user's stored zone, the scheme's `TZ`, and the
    /// server's default.
    #[inline(always)]
    pub fn resolve_zone(&self, host: &dyn Host, id: &UserId) -> Result<Option<Zone>> {
        if self.zone.is_some()
            && self.clock.zone.is_none()
            && let Some(stored_zone) = self.read_stored_zone(host, id)?
        {
            return Ok(Some(stored_zone));
        }
        Ok(self.clock.common_zone())
    }

    fn read_stored_zone(&self, host: &dyn Host, id: &UserId) -> Result<Option<Zone>> {
        let parse = |value: &[u8]| {
            let zone = (!value.is_empty()).then(|| Zone::parse(value));
            zone.transpose().map_err(|_| ErrorReason::NotAStoredZone)
        };
        Self::read_value(host, "ZONE", self.zone, id, parse).map(Option::flatten)
    }

    #[inline(always)]
    pub fn read_settings(&self, host: &dyn Host, id: &UserId) -> Result<Settings> {
        if self.settings.is_none() {
            return Ok(Settings::default());
        }
        Self::read_value(host, "SETTINGS", self.settings, id, Settings::parse)
            .map(Option::unwrap_or_default)
    }

    /// Returns the current date in `zone`, for a user with no settings. A date that `signed` cannot
    /// store is an error.
    #[inline(always)]
    pub fn resolve_today_in(&self, host: &dyn Host, zone: Option<Zone>) -> Result<Day> {
        self.signed.extent().validate_date("today", self.clock.get_today(host, zone)?)
    }

    /// Returns the user's current date. A date that `signed` cannot store is an error.
    #[inline(always)]
    pub fn resolve_today(&self, host: &dyn Host, id: &UserId) -> Result<UserDate> {
        let today = self.resolve_unchecked_today(host, id)?;
        self.signed.extent().validate_date("today", today.date)?;
        Ok(today)
    }

    /// Like [`Self::resolve_today`], but the date may be outside the range of `signed`.
    #[inline(always)]
    pub fn resolve_unchecked_today(&self, host: &dyn Host, id: &UserId) -> Result<UserDate> {
        let (zone, settings) = (self.resolve_zone(host, id)?, self.read_settings(host, id)?);
        Ok(UserDate { zone, date: self.compute_today(host, zone, &settings)?, settings })
    }

    /// The current date of a user who has `zone` and `settings`.
    #[inline(always)]
    pub fn compute_today(
        &self,
        host: &dyn Host,
        zone: Option<Zone>,
        settings: &Settings,
    ) -> Result<Day> {
        let mut clock = self.clock;
        if settings.has_day_start() {
            // Today is the calendar date if that has begun, and otherwise the day before.
            let calendar_date = Clock { day_start: 0, ..clock }.get_today(host, zone);
            clock = settings.adjust_clock(clock, calendar_date.unwrap_or(Day::MAX));
        }
        clock.get_today(host, zone)
    }

    /// Calls `evaluate` with this configuration. If a key is damaged and there is a `FROZEN`
    /// bitmap, calls it again with `earliest_day` set to the user's first check-in. A scan and an
    /// index start from different values of `earliest_day`, and this makes them omit the same
    /// users.
    pub fn evaluate_history<T>(
        &self,
        host: &dyn Host,
        id: &UserId,
        mut evaluate: impl FnMut(&Self) -> Result<T>,
    ) -> Result<T> {
        evaluate(self).or_else(|error| {
            if error.kind() != ErrorKind::BadKey || self.frozen.is_none() {
                return Err(error);
            }
            let today = self.resolve_unchecked_today(host, id)?.date;
            let days = self.rules.for_date(today).elapsed_span().clamp_start(self.earliest_day);
            let mut earliest_day = today;
            DayBitmap::new(self.signed, id, host)?.for_each_tile(days, |word| {
                earliest_day = word.newest - word.bits.ilog2() as i32;
            })?;
            evaluate(&Self { earliest_day, ..*self })
        })
    }

    /// Returns the Unix second at which a live streak drops to 0, or `None` if it never does or the
    /// user has no zone.
    pub fn compute_expiry(&self, host: &dyn Host, user: &mut UserState) -> Result<Option<i64>> {
        let Some(zone) = user.zone else {
            return Ok(None);
        };
        let end_date = user.find_end_date()?;
        let get_clock = |day| user.settings.adjust_clock(self.clock, day);
        Ok(end_date.map(|day| get_clock(day).find_day_start(host, zone, day)))
    }
}
