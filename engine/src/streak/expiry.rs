//! Predicts when a live streak is due and when it ends, assuming no further writes.

use super::bits::{WORD_DAYS, make_low_mask};
use super::freezes::{Freezes, MAX_DAYS};
use super::rules::Goal;
use super::run_scanner::GapGrace;
use super::user::UserState;
use crate::calendar::{Day, LookaheadLimit, Span, SpanSpec};
use crate::error::Result;

impl UserState<'_> {
    /// Returns the latest check-in after today, within the lookahead limit.
    pub fn find_latest_future_day(
        &mut self,
        LookaheadLimit { until, beyond }: LookaheadLimit,
    ) -> Result<Option<Day>> {
        let (mut future, mut latest) = (Span::new(self.rules.today + 1, until + beyond), None);
        while let Some(day) = self.signed.find_latest(future.intersect(self.signed.extent()))? {
            (future, latest) = (Span::new(future.last + 1, day + beyond), Some(day));
        }
        Ok(latest)
    }

    /// Returns the first day of `span` that is neither a rest day nor frozen. With
    /// `include_signed`, any signed day also qualifies.
    fn find_next_required_day(
        &mut self,
        mut span: Span,
        include_signed: bool,
    ) -> Result<Option<Day>> {
        if !self.schedule().has_rest_days() && self.frozen.is_none() {
            return Ok((!span.is_empty()).then_some(span.first));
        }
        while !span.is_empty() {
            // Stop at the key boundary, so that the next key is opened only if necessary.
            let last = self.signed.layout().get_key_span(span.first).last.max(span.first);
            let next = span.clamp_end(last.min(span.first + (WORD_DAYS as i32 - 1)));
            let mut days = !self.read_excused_mask(next)? & make_low_mask(next.len() as u32);
            if include_signed {
                days |= self.signed.read_mask(next)?;
            }
            if let Some(days_back) = days.checked_ilog2() {
                return Ok(Some(next.last - days_back as i32));
            }
            span.first = next.last + 1;
        }
        Ok(None)
    }

    /// The grace of the gap since the latest check-in. Returns `None` if the gap has exceeded it.
    fn find_current_grace(&mut self) -> Result<Option<GapGrace>> {
        match self.schedule().get_max_grace(self.rules.today) {
            0 => Ok(Some(GapGrace::default())),
            _ => self.scan_days(self.rules.elapsed_span()).skip_grace_gap(),
        }
    }

    /// Deducts the missed `day` from `grace`. Returns false if none is left.
    fn try_use_grace(&self, grace: &mut GapGrace, day: Day) -> bool {
        let remaining_days = grace.remaining_days.unwrap_or_else(|| self.schedule().get_grace(day));
        grace.remaining_days = Some(remaining_days.saturating_sub(1));
        remaining_days > 0
    }

    /// Returns the first day, up to `limit`, that the user must sign to keep the streak without
    /// using a freeze.
    pub fn find_due_date(&mut self, limit: Day) -> Result<Option<Day>> {
        let today = self.rules.today;
        if self.rules.goal.is_some() || !self.rules.contains_today() {
            return Ok(None);
        }
        let mut future = Span::new(today + i32::from(self.signed.is_set(today)?), limit);
        if future.is_empty() {
            return Ok(None);
        }
        let Some(mut grace) = self.find_current_grace()? else {
            return Ok(None);
        };
        loop {
            match self.find_next_required_day(future, false)? {
                Some(day) if self.try_use_grace(&mut grace, day) => future.first = day + 1,
                due_date => return Ok(due_date),
            }
        }
    }

    /// Returns the first date on which a live streak is 0. A sliding span such as `30d` only caps
    /// the streak, and is ignored.
    pub fn find_end_date(&mut self) -> Result<Option<Day>> {
        self.find_end(Day::MAX)
    }

    /// Like [`Self::find_end_date`], but returns `None` if that date is after `limit`.
    pub(super) fn find_end(&mut self, limit: Day) -> Result<Option<Day>> {
        let today = self.rules.today;
        let end_date = loop {
            let end_date = self.find_first_zero_date(limit)?;
            let restarts = matches!(self.rules.span_spec, Some(SpanSpec::Current(_)));
            let restart = self.rules.span.last + 1;
            if !restarts || restart > limit || end_date.is_some_and(|day| day < restart) {
                break end_date;
            }
            if !self.starts_streak_on(restart)? {
                break Some(restart);
            }
            self.set_today(restart)?;
        };
        if self.rules.today != today {
            self.set_today(today)?;
        }
        Ok(end_date.filter(|&day| day <= limit))
    }

    /// Returns the last date on which a check-in continues the streak, or `None` if it has ended.
    pub fn find_last_live_date(&mut self) -> Result<Option<Day>> {
        // Ignore STRICT, under which a streak that can still continue is 0 until today's check-in.
        let strict = std::mem::take(&mut self.rules.strict);
        let last = match self.compute_streak()?.len {
            0 => None,
            _ => Some(self.find_end(self.get_search_end())?.map_or(Day::MAX, |day| day - 1)),
        };
        self.rules.strict = strict;
        Ok(last)
    }

    /// Each day of `DAILY` keys costs a lookup, so a write treats a streak that outlasts `MAX_DAYS`
    /// as endless. That can only postpone an expiry.
    fn get_search_end(&self) -> Day {
        match self.signed.layout().is_daily() {
            true => Day::MAX.min(self.rules.today + MAX_DAYS as i32),
            false => Day::MAX,
        }
    }

    /// Whether a stored check-in on the future `day` gives a new streak of 1 on that same day.
    fn starts_streak_on(&mut self, day: Day) -> Result<bool> {
        let is_met_in_one_day = |goal| self.schedule().get_goal(goal, day).days == 1;
        Ok(self.rules.goal.is_none_or(is_met_in_one_day) && self.signed.is_set(day)?)
    }

    /// Returns the first date on which a miss within the current span makes the streak 0.
    fn find_first_zero_date(&mut self, limit: Day) -> Result<Option<Day>> {
        let last = match self.rules.span_spec {
            Some(SpanSpec::Fixed(_) | SpanSpec::Current(_)) => self.rules.span.last,
            _ => Day::MAX,
        };
        let future = Span::new(self.rules.today, last.min(limit));
        match self.rules.goal {
            _ if future.is_empty() => Ok(None),
            Some(goal) => self.find_first_missed_period(goal, future),
            None => self.find_first_break(future),
        }
    }

    /// Returns the first date on which a missed day in `future` makes the streak 0.
    fn find_first_break(&mut self, mut future: Span) -> Result<Option<Day>> {
        let from = self.freezes.and_then(|Freezes { from, .. }| from);
        let mut budget = self.get_freeze_budget() - self.pending_freeze_count;
        let mut grace = self.find_current_grace()?.unwrap_or(GapGrace { remaining_days: Some(0) });
        // Freezes reserved for the current gap, which no check-in has closed yet.
        let mut reserved = 0;
        let last_covered =
            self.covered_days.spans().last().filter(|_| self.pending_freeze_count > 0);
        if last_covered.is_some_and(|gap| gap.last + 1 == future.first) {
            reserved = self.last_gap_freeze_count;
        }
        while let Some(day) = self.find_next_required_day(future, true)? {
            future.first = day + 1;
            if self.signed.is_set(day)? {
                // Undated freezes cover only the gap after the latest check-in, so they are
                // released.
                budget += if from.is_none() { reserved } else { 0 };
                (grace, reserved) = (GapGrace::default(), 0);
            } else if self.rules.strict {
                return Ok(Some(day));
            } else if self.try_use_grace(&mut grace, day) {
                continue;
            } else if budget > 0 && from <= Some(day) {
                (budget, reserved) = (budget - 1, reserved + 1);
            } else if future.is_empty() || !self.signed.is_set(day + 1)? {
                return Ok(Some(day + 1));
            } else {
                // A new streak starts on the next day. The gap that ended this one consumes no
                // freezes.
                (budget, reserved) = (budget + reserved, 0);
            }
        }
        Ok((reserved > 0).then(|| future.last + 1))
    }

    /// Returns the first date on which a missed period in `future` makes the streak 0.
    fn find_first_missed_period(&mut self, goal: Goal, future: Span) -> Result<Option<Day>> {
        for days in goal.unit.split_span(future) {
            if self.rules.strict {
                // An open period is missed from its first day until it is met.
                if self.is_period_missed_on(goal, days.first)? {
                    return Ok(Some(days.first));
                }
            } else if self.is_period_missed_on(goal, days.last)?
                && (days.last == future.last || !self.starts_streak_on(days.last + 1)?)
            {
                return Ok(Some(days.last + 1));
            }
        }
        Ok(None)
    }

    /// Whether the period of `day` is neither excused nor met by the check-ins up to `day`.
    fn is_period_missed_on(&mut self, goal: Goal, day: Day) -> Result<bool> {
        let elapsed = goal.unit.get_period(day).clamp_start(self.rules.span.first).clamp_end(day);
        let goal = self.schedule().get_goal(goal, day);
        Ok(self.signed.count_days(elapsed)? < goal.days && !self.is_period_excused(goal, day)?)
    }
}
