//! Reads one user's keys, and computes what the index stores for them and for how long it holds.

use std::ops::Range;

use smallvec::SmallVec;

use super::ranking::ScoreRecord;
use super::user_profiles::UserProfile;
use crate::calendar::{Day, Span, SpanSpec, Zone};
use crate::error::{ErrorKind, ErrorReason, Result};
use crate::host::Host;
use crate::keys::UserId;
use crate::streak::{
    DayBitmap, DayWord, Freezes, ScoreMetric, Settings, StreakConfig, UserDate, UserState,
};

/// What decides whether a streak is at risk.
#[derive(Clone, Copy)]
pub struct Deadline {
    /// The streak is not due before this day.
    pub earliest_due_date: Day,
    /// The user's zone, as [`Zone::to_number`] gives it, or `NO_ZONE`.
    pub zone_number: i32,
}

/// The `zone_number` of a user with their own `DAYSTART`, whose zone does not determine their date.
const NO_ZONE: i32 = i32::MAX;

/// When one user's days begin.
#[derive(Clone, Copy)]
struct UserCalendar<'a> {
    zone: Zone,
    settings: &'a Settings,
}

impl Default for Deadline {
    fn default() -> Self {
        Self { earliest_due_date: Day::MIN, zone_number: 0 }
    }
}

pub struct Evaluation {
    /// Covers all the user's bitmap keys. It is empty if they have none.
    pub key_days: Span,
    /// The signed days of the keys that were read again.
    pub words: SmallVec<DayWord, 4>,
    /// One for each requested metric.
    pub scores: SmallVec<ScoreRecord, 3>,
    pub deadline: Deadline,
    /// The Unix seconds during which `scores` and `deadline` hold.
    pub validity: Range<i64>,
    /// Whether a key has the wrong type or an invalid value.
    pub is_damaged: bool,
    pub is_hidden: bool,
    /// The user's zone, if the scheme has `ZONE`.
    own_zone: Option<Zone>,
    has_day_start: bool,
}

pub struct Evaluator<'a> {
    pub config: &'a StreakConfig<'a>,
    pub metrics: &'a [ScoreMetric],
    pub reads_words: bool,
    pub id: &'a UserId,
    pub host: &'a dyn Host,
}

impl Evaluation {
    /// Returns `None`, and marks the user as damaged, if `result` is an error in one of their keys.
    fn note_damage<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::BadKey => {
                self.is_damaged = true;
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    pub fn get_profile(&self) -> UserProfile {
        match (self.own_zone, self.is_hidden) {
            _ if self.is_damaged || self.has_day_start => UserProfile::Irregular,
            (None, false) => UserProfile::Common,
            (zone, is_hidden) => UserProfile::Own { zone, is_hidden },
        }
    }

    fn set_profile(&mut self, config: &StreakConfig, zone: Option<Zone>, settings: &Settings) {
        self.own_zone = zone.filter(|_| config.zone.is_some());
        (self.is_hidden, self.has_day_start) = (settings.is_hidden(), settings.has_day_start());
    }

    fn limit_validity(&mut self, end: i64) {
        self.validity.end = self.validity.end.min(end);
    }
}

impl Evaluator<'_> {
    /// `key_days` must cover the user's keys. Only those of `changed_days` are checked again.
    pub fn evaluate_user(&self, key_days: Span, changed_days: Span) -> Result<Evaluation> {
        let mut evaluation = Evaluation {
            key_days,
            words: SmallVec::new(),
            scores: self.metrics.iter().map(|_| ScoreRecord::default()).collect(),
            deadline: Deadline::default(),
            validity: i64::MIN..i64::MAX,
            is_damaged: false,
            is_hidden: false,
            own_zone: None,
            has_day_start: false,
        };
        self.read_changed_keys(changed_days, &mut evaluation)?;
        if evaluation.key_days.is_empty() {
            return Ok(evaluation);
        } else if self.metrics.is_empty() {
            let result = self.read_profile(&mut evaluation);
            evaluation.note_damage(result)?;
        } else {
            self.compute_scores(&mut evaluation)?;
        }
        Ok(evaluation)
    }

    /// Reads the user's `ZONE`, `SETTINGS` and `FREEZES`. A scan omits the user if one is damaged,
    /// so a total from the columns must too.
    fn read_profile(&self, evaluation: &mut Evaluation) -> Result<()> {
        let Self { config, id, host, .. } = *self;
        let (zone, settings) = (config.resolve_zone(host, id)?, config.read_settings(host, id)?);
        evaluation.set_profile(config, zone, &settings);
        StreakConfig::read_value(host, "FREEZES", config.freezes, id, Freezes::parse).map(drop)
    }

    fn read_changed_keys(&self, changed_days: Span, evaluation: &mut Evaluation) -> Result<()> {
        let Self { config, id, host, .. } = *self;
        let mut signed = DayBitmap::new(config.signed, id, host)?;
        let mut frozen = config.frozen.map(|it| DayBitmap::new(it, id, host)).transpose()?;
        let (layout, key_days) = (config.signed.layout, evaluation.key_days);
        let mut existing_days = Span::EMPTY;
        for days in layout.iter_key_spans(changed_days) {
            let has_signed_key = evaluation.note_damage(signed.has_key(days.first))?;
            if self.reads_words && has_signed_key == Some(true) {
                signed.for_each_tile(days, |word| evaluation.words.push(word))?;
            }
            let has_frozen_key = frozen.as_mut().map_or(Ok(false), |it| it.has_key(days.first));
            let has_frozen_key = evaluation.note_damage(has_frozen_key)?;
            if has_signed_key != Some(false) || has_frozen_key != Some(false) {
                existing_days = existing_days.enclose(days);
            }
        }
        if changed_days.is_empty() {
            return Ok(());
        }
        // The keys outside `changed_days` were not read, so their part of `key_days` is kept.
        let unchanged = [
            key_days.clamp_end(changed_days.first - 1),
            key_days.clamp_start(changed_days.last + 1),
        ];
        evaluation.key_days = unchanged.into_iter().fold(existing_days, Span::enclose);
        Ok(())
    }

    fn compute_scores(&self, evaluation: &mut Evaluation) -> Result<()> {
        let Self { config, id, host, .. } = *self;
        // An invalid zone or invalid settings omit the user until that key changes.
        let user_date = evaluation.note_damage(config.resolve_unchecked_today(host, id))?;
        let Some(UserDate { zone, date: today, ref settings }) = user_date else {
            return Ok(());
        };
        let zone = zone.ok_or_else(|| ErrorReason::NoZone.into_error())?;
        let calendar = UserCalendar { zone, settings };
        evaluation.set_profile(config, Some(zone), settings);
        evaluation.deadline.zone_number =
            if settings.has_day_start() { NO_ZONE } else { zone.to_number() };
        evaluation.validity.start = self.find_day_start(calendar, today);

        let mut changes_daily = matches!(config.rules.span_spec, Some(SpanSpec::LastDays(_)));
        for position in 0..self.metrics.len() {
            let earliest_day = evaluation.key_days.first;
            let mut compute_score = |config: &StreakConfig| {
                self.compute_score(config, position, calendar, today, evaluation)
            };
            // A streak stops at its first missed day, so as in a scan it needs no `earliest_day`.
            let result = match self.metrics[position] {
                ScoreMetric::Streak => compute_score(config),
                _ => StreakConfig { earliest_day, ..*config }.evaluate_history(
                    host,
                    id,
                    compute_score,
                ),
            };
            changes_daily |= evaluation.note_damage(result)? == Some(true);
        }
        let next_check_in = self.find_next_check_in(today, evaluation.key_days);
        let next_check_in = evaluation.note_damage(next_check_in)?.flatten();
        // Whether a damaged key is read, and so omits the user, depends on the date.
        let next_change =
            (changes_daily || evaluation.is_damaged).then(|| today + 1).or(next_check_in);
        if let Some(day) = next_change {
            evaluation.limit_validity(self.find_next_day_start(calendar, day));
        }
        self.exclude_date_reversals(calendar, today, evaluation);
        Ok(())
    }

    /// Returns whether the score can change every day without a write.
    fn compute_score(
        &self,
        config: &StreakConfig,
        position: usize,
        calendar: UserCalendar,
        today: Day,
        evaluation: &mut Evaluation,
    ) -> Result<bool> {
        let Self { id, host, .. } = *self;
        let metric = self.metrics[position];
        let (zone, settings) = (Some(calendar.zone), calendar.settings.clone());
        let user =
            &mut UserState::load(config, host, id, UserDate { zone, date: today, settings })?;
        let score = metric.compute(user)?;
        if score > 0 {
            // Stored first, because the score stands even if a key of a later date is damaged.
            evaluation.scores[position] = ScoreRecord { score, ends_at: ScoreRecord::NEVER };
            let end_date = if metric == ScoreMetric::Streak {
                evaluation.deadline.earliest_due_date =
                    user.find_due_date(Day::MAX)?.unwrap_or(today);
                user.find_end_date()?
            } else {
                let restarts = matches!(user.rules.span_spec, Some(SpanSpec::Current(_)));
                restarts.then(|| user.rules.span.last + 1)
            };
            if let Some(day) = end_date {
                let end = self.find_next_day_start(calendar, day);
                match u32::try_from(end) {
                    Ok(end) if self.find_date_reversal(calendar, day).is_none() => {
                        evaluation.scores[position].ends_at = end;
                    }
                    _ => evaluation.limit_validity(end),
                }
            }
        } else if metric == ScoreMetric::Streak
            && let Some(lost) = user.find_lost_streak(evaluation.key_days)?
        {
            let end = self.find_day_start(calendar, lost.end_date);
            evaluation.scores[position].ends_at = end.try_into().unwrap_or(ScoreRecord::NEVER);
        }
        // Under STRICT an unsigned today reads 0, and a freeze can restore the streak the next day.
        Ok(user.rules.strict && user.freezes.is_some_and(|freezes| freezes.count > 0))
    }

    /// The earliest signed day after `today`.
    fn find_next_check_in(&self, today: Day, key_days: Span) -> Result<Option<Day>> {
        let mut signed = DayBitmap::new(self.config.signed, self.id, self.host)?;
        let Some(latest) = signed.find_latest(key_days.clamp_start(today + 1))? else {
            return Ok(None);
        };
        Ok(signed.days(key_days.clamp_start(today + 1).clamp_end(latest))?.first().copied())
    }

    /// The instants after `day` has begun at which it is the previous day again, because the clocks
    /// were set back across `DAYSTART`.
    fn find_date_reversal(&self, calendar: UserCalendar, day: Day) -> Option<Range<i64>> {
        let day_start = calendar.settings.adjust_clock(self.config.clock, day).day_start;
        let get_offset = |instant| self.host.utc_offset(calendar.zone, instant);
        // With days that start at midnight there is no reversal: no zone sets its clocks back
        // across it.
        (day_start != 0)
            .then(|| crate::calendar::clock::find_date_reversal(day, day_start, get_offset))?
    }

    fn find_day_start(&self, calendar: UserCalendar, day: Day) -> i64 {
        let clock = calendar.settings.adjust_clock(self.config.clock, day);
        clock.find_day_start(self.host, calendar.zone, day)
    }

    /// The next instant at which `day` begins. After a date reversal it begins a second time.
    fn find_next_day_start(&self, calendar: UserCalendar, day: Day) -> i64 {
        let start = self.find_day_start(calendar, day);
        match start <= self.config.clock.now() {
            true => self.find_date_reversal(calendar, day).map_or(start, |reversal| reversal.end),
            false => start,
        }
    }

    fn exclude_date_reversals(
        &self,
        calendar: UserCalendar,
        today: Day,
        evaluation: &mut Evaluation,
    ) {
        let now = self.config.clock.now();
        let reversals = [today, today + 1].map(|day| self.find_date_reversal(calendar, day));
        for boundary in reversals.into_iter().flatten().flat_map(|it| [it.start, it.end]) {
            match boundary <= now {
                true => evaluation.validity.start = evaluation.validity.start.max(boundary),
                false => evaluation.limit_validity(boundary),
            }
        }
    }
}
