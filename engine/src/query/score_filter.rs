//! What `TOP`, `RANK` and `SCAN` compute for each user, and which users they select.

use crate::calendar::{Clock, Day, Span, Zone};
use crate::error::{ErrorReason, Result};
use crate::host::Host;
use crate::keys::UserId;
use crate::streak::{ScoreMetric, StreakConfig, UserState};

#[derive(Clone, Copy, Default)]
pub struct ScoreFilter {
    pub metric: ScoreMetric,
    /// Selects only users whose streak is due today.
    pub at_risk: bool,
    /// `ENDS`: selects only users whose today ends in this interval.
    pub day_end: Option<InstantRange>,
    /// `LOST`: selects only users whose streak ended in this interval, and scores them by its length.
    pub lost: Option<InstantRange>,
}

/// The Unix seconds after `after`, up to and including `until`.
#[derive(Clone, Copy)]
pub struct InstantRange {
    pub after: i64,
    pub until: i64,
}

impl InstantRange {
    pub fn contains(self, instant: i64) -> bool {
        self.after < instant && instant <= self.until
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScoreRow {
    pub id: UserId,
    pub score: u32,
    /// Under `ENDS` and `LOST`, the Unix second from which the streak reads 0.
    pub expires: Option<i64>,
    /// `TOP` and `RANK` omit such a user.
    pub is_hidden: bool,
}

/// The score whose rank is requested. A hidden user has a score and no rank.
#[derive(Clone, Copy, Debug, Default)]
pub struct RankedScore {
    pub score: u32,
    pub is_hidden: bool,
}

impl RankedScore {
    pub fn has_rank(self) -> bool {
        self.score > 0 && !self.is_hidden
    }
}

impl ScoreRow {
    pub fn new(id: UserId, score: u32) -> Self {
        Self { id, score, expires: None, is_hidden: false }
    }
}

impl ScoreFilter {
    /// Whether `today` in `zone` satisfies `ENDS`. `clock.day_start` must be that of `today + 1`.
    pub fn matches_day_end(
        &self,
        clock: Clock,
        zone: Option<Zone>,
        today: Day,
        host: &dyn Host,
    ) -> Result<bool> {
        let Some(range) = self.day_end else {
            return Ok(true);
        };
        let zone = zone.ok_or_else(|| ErrorReason::NoZone.into_error())?;
        Ok(range.contains(clock.find_day_start(host, zone, today + 1)))
    }

    /// Reads the user's keys. Returns their row if they are selected and score at least `min_score`.
    pub fn evaluate_user(
        &self,
        config: &StreakConfig,
        id: &UserId,
        min_score: u32,
        host: &dyn Host,
    ) -> Result<Option<ScoreRow>> {
        let compute_row = |config: &StreakConfig| self.compute_row(config, id, min_score, host);
        match self.metric {
            ScoreMetric::Streak => compute_row(config),
            _ => config.evaluate_history(host, id, compute_row),
        }
    }

    fn compute_row(
        &self,
        config: &StreakConfig,
        id: &UserId,
        min_score: u32,
        host: &dyn Host,
    ) -> Result<Option<ScoreRow>> {
        // Not validated: one user's today may lie outside the keys, and must not fail the query.
        let user_date = config.resolve_unchecked_today(host, id)?;
        let today = user_date.date;
        let clock = user_date.settings.adjust_clock(config.clock, today + 1);
        if !self.matches_day_end(clock, user_date.zone, today, host)? {
            return Ok(None);
        }
        let user = &mut UserState::load(config, host, id, user_date)?;
        if let Some(range) = self.lost {
            let row = compute_lost_row(range, config, id, user, host)?;
            return Ok(row.filter(|row| row.score >= min_score));
        } else if self.at_risk && user.find_due_date(today)? != Some(today) {
            return Ok(None);
        }
        let score = self.metric.compute(user)?;
        if score < min_score {
            return Ok(None);
        }
        let expires =
            if self.day_end.is_some() { config.compute_expiry(host, user)? } else { None };
        Ok(Some(ScoreRow { id: id.clone(), score, expires, is_hidden: user.settings.is_hidden() }))
    }

    /// Every selected user with a score above 0 has a key that holds one of the returned days.
    pub(super) fn find_candidate_days(
        &self,
        config: &StreakConfig,
        host: &dyn Host,
    ) -> Result<Span> {
        let (earliest, latest) = if config.zone.is_some() && config.clock.zone.is_none() {
            let get_today = |zone| config.clock.get_today(host, Some(zone));
            (
                get_today(Zone::WESTERNMOST).unwrap_or(Day::MIN),
                get_today(Zone::EASTERNMOST).unwrap_or(Day::MAX),
            )
        } else {
            config.resolve_today_in(host, config.clock.common_zone()).map(|today| (today, today))?
        };
        let earliest = self.lost.map_or(earliest, |range| {
            let has_own_zones = config.zone.is_some() && config.clock.zone.is_none();
            let zone =
                if has_own_zones { Some(Zone::WESTERNMOST) } else { config.clock.common_zone() };
            earliest.min(find_date_at(range.after, zone, config.clock, host))
        });
        // A user's own start of day moves their date by at most one day.
        let margin = i32::from(config.settings.is_some());
        let (earliest, latest) = (Day::MIN.max(earliest - margin), Day::MAX.min(latest + margin));
        let rules = config.rules.for_date(earliest);
        let days = Span::new(rules.span.first, config.rules.for_date(latest).elapsed_span().last);
        let schedule = rules.schedule();
        // Leave or a user's own rules can keep a streak alive whose last check-in is of any age.
        let has_leave = config.frozen.is_some()
            || config.settings.is_some()
            || rules.goal.is_some() && schedule.has_rest_days();
        if self.metric != ScoreMetric::Streak || has_leave || days.is_empty() {
            return Ok(days);
        }
        let first = match rules.goal {
            Some(goal) => {
                let open_period = goal.unit.get_period(rules.elapsed_span().last);
                Some(goal.unit.get_previous_period(open_period).first)
            }
            None => schedule
                .iter_working_days(rules.get_span_before_today())
                .nth(schedule.get_max_grace(latest) as usize),
        };
        Ok(first.map_or(days, |first| days.clamp_start(first)))
    }
}

/// The date at `instant` or, if there is none, the earliest date.
fn find_date_at(instant: i64, zone: Option<Zone>, clock: Clock, host: &dyn Host) -> Day {
    Clock { on: None, at: Some(instant), ..clock }.get_today(host, zone).unwrap_or(Day::MIN)
}

/// The row of the user's latest streak, if it ended in `range` and they have not signed since.
fn compute_lost_row(
    range: InstantRange,
    config: &StreakConfig,
    id: &UserId,
    user: &mut UserState,
    host: &dyn Host,
) -> Result<Option<ScoreRow>> {
    let zone = user.zone.ok_or_else(|| ErrorReason::NoZone.into_error())?;
    let margin = i32::from(user.settings.has_day_start());
    let live_date = Day::MIN.max(find_date_at(range.after, user.zone, config.clock, host) - margin);
    if user.compute_streak()?.len > 0 || !user.may_have_streak_since(live_date)? {
        return Ok(None);
    }
    let Some(lost) = user.find_lost_streak(Span::ALL)? else { return Ok(None) };
    let clock = user.settings.adjust_clock(config.clock, lost.end_date);
    let expires =
        Some(clock.find_day_start(host, zone, lost.end_date)).filter(|&it| range.contains(it));
    Ok(expires.map(|_| ScoreRow { expires, ..ScoreRow::new(id.clone(), lost.len) }))
}
