//! A user's latest lost streak: when it ended, and the missed days that ended it.

use super::run_scanner::Run;
use super::user::UserState;
use crate::calendar::{Day, Span, SpanSpec};
use crate::error::Result;

#[derive(Clone, Copy)]
pub struct LostGap {
    /// From the first to the last missed day.
    pub span: Span,
    pub missed_count: u32,
}

#[derive(Clone, Copy)]
pub struct LostStreak {
    pub len: u32,
    /// The first date on which the streak was 0.
    pub end_date: Day,
}

impl UserState<'_> {
    /// The missed days before today that follow the run `lost` and precede the current `streak`.
    /// `None` if there are none, and under a goal.
    pub fn find_lost_gap(&mut self, lost: Run, streak: Run) -> Result<Option<LostGap>> {
        let Some(last_signed) = lost.last_day().filter(|_| self.rules.goal.is_none()) else {
            return Ok(None);
        };
        let end = streak.first_day().unwrap_or(self.rules.today) - 1;
        let mut remaining = self.rules.span.intersect(Span::new(last_signed + 1, end));
        let mut gap = LostGap { span: Span::EMPTY, missed_count: 0 };
        while !remaining.is_empty() {
            let word = self.classify_days(remaining)?;
            if let Some(oldest) = word.missed.checked_ilog2() {
                let newest = remaining.last - word.missed.trailing_zeros() as i32;
                gap.span = gap.span.enclose(Span::new(remaining.last - oldest as i32, newest));
                gap.missed_count += word.missed.count_ones();
            }
            remaining.last = remaining.last - word.len as i32;
        }
        Ok((gap.missed_count > 0).then_some(gap))
    }

    /// The streak of the latest check-in, which must be in `days`. Today's streak must be 0.
    /// Returns `None` if that check-in belongs to no streak, as in a period that missed its goal.
    pub fn find_lost_streak(&mut self, days: Span) -> Result<Option<LostStreak>> {
        let today = self.rules.today;
        let Some(latest) = self.signed.find_latest(self.rules.elapsed_span().intersect(days))?
        else {
            return Ok(None);
        };
        self.evaluate_on(latest, |user| match user.compute_streak()?.len {
            0 => Ok(None),
            len => Ok(user.find_end(today)?.map(|end_date| LostStreak { len, end_date })),
        })
    }

    /// Returns false if the user has had no streak on or after `date`. It reads few keys before
    /// `date`, so it is a cheap test before [`Self::find_lost_streak`], which can look up a key for
    /// each month since 1970.
    pub fn may_have_streak_since(&mut self, date: Day) -> Result<bool> {
        let date = date.min(self.rules.today);
        Ok(self.signed.find_latest(self.rules.elapsed_span().clamp_start(date))?.is_some()
            || self.evaluate_on(date, |user| user.compute_streak())?.len > 0)
    }

    /// Calls `evaluate` as of an earlier `date`, with today's span.
    fn evaluate_on<T>(
        &mut self,
        date: Day,
        evaluate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let rules = self.rules;
        self.rules.span_spec = Some(SpanSpec::Fixed(rules.span));
        let result = self.set_today(date).and_then(|()| evaluate(self));
        self.rules = rules;
        self.recompute_covered_gaps().and(result)
    }
}
