//! Classifies weeks and months under a `GOAL` as met, excused or missed.

use super::bits::{WORD_DAYS, make_low_mask};
use super::day_bitmap::DayWord;
use super::rules::Goal;
use super::run_scanner::DayStatusBits;
use super::user::UserState;
use crate::calendar::{Day, Span};
use crate::error::Result;

impl UserState<'_> {
    /// Classifies the newest periods of `span`; `signed` marks those that meet the goal. Stops at
    /// the first missed period, so that no key before the streak is opened.
    pub(super) fn classify_periods(&mut self, goal: Goal, mut span: Span) -> Result<DayStatusBits> {
        let mut is_open = self.rules.is_open_period(span.last);
        let mut word = DayStatusBits::default();
        let (mut bits, mut buffered_len) = (0, 0);
        let mut period = goal.unit.get_period(span.last).intersect(span);
        while !period.is_empty() && word.missed == 0 && word.len < WORD_DAYS {
            let (mut remaining, mut signed) = (period.len() as u32, 0);
            while remaining > buffered_len {
                (signed, remaining) = (signed + u64::count_ones(bits), remaining - buffered_len);
                DayWord { bits, len: buffered_len, .. } = self.signed.read_word(span)?;
                span.last = span.last - buffered_len as i32;
            }
            signed += (bits & make_low_mask(remaining)).count_ones();
            (bits, buffered_len) = (bits >> remaining, buffered_len - remaining);

            let goal = self.schedule().get_goal(goal, period.first);
            if signed >= goal.days {
                word.signed |= 1 << word.len;
            } else if !is_open && !self.is_period_excused(goal, period.first)? {
                word.missed |= 1 << word.len;
            }
            word.len += 1;
            is_open = false;
            period = goal.unit.get_previous_period(period).clamp_start(span.first);
        }
        Ok(word)
    }

    /// Whether fewer than `goal.days` days of the period containing `day` are outside rest and
    /// leave. Check-ins do not count, so that one never turns an excused period into a missed one.
    pub(super) fn is_period_excused(&mut self, goal: Goal, day: Day) -> Result<bool> {
        if !self.schedule().may_excuse_period(goal.unit, day) && self.frozen.is_none() {
            return Ok(false);
        }
        let period = goal.unit.get_period(day);
        let len = period.len() as u32;
        let is_excused_by = |leave: u64| len - leave.count_ones() < goal.days;
        // Check rest days first: they may excuse every period since 1970, and need no key.
        Ok(is_excused_by(self.schedule().get_rest_mask(period.last) & make_low_mask(len))
            || is_excused_by(self.read_excused_mask(period)?))
    }
}
