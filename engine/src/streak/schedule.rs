//! The rest days, goal and grace in force on each date. The user's changes override the scheme's
//! changes, which override the definition.

use super::bits::{WORD_DAYS, iter_set_bits, make_low_mask};
use super::changes::{RuleChanges, RuleValues};
use super::rules::{Goal, Rules, iter_word_ends};
use crate::calendar::{Day, DaySet, Span, Unit};

#[derive(Clone, Copy)]
pub struct RuleSchedule<'a> {
    pub(super) rules: &'a Rules<'a>,
    pub(super) user_changes: Option<&'a RuleChanges>,
}

impl<'a> RuleSchedule<'a> {
    fn has_changes(self) -> bool {
        self.rules.changes.is_some() || self.user_changes.is_some()
    }

    /// In order of precedence.
    fn iter_changes(self) -> impl DoubleEndedIterator<Item = &'a RuleChanges> {
        self.user_changes.into_iter().chain(self.rules.changes)
    }

    fn find_value(self, day: Day, get_value: impl Fn(RuleValues) -> Option<u32>) -> Option<u32> {
        self.iter_changes().find_map(|changes| get_value(changes.get_values_on(day)))
    }

    /// False only if no date is a rest day.
    pub fn has_rest_days(self) -> bool {
        self.rules.rest.is_some() || self.iter_changes().any(RuleChanges::has_rest_days)
    }

    /// Returns a mask whose bit `i` is set if `newest - i` is a rest day.
    #[inline(always)]
    pub fn get_rest_mask(self, newest: Day) -> u64 {
        let Rules { rest, work, .. } = self.rules;
        match self.has_changes() {
            true => self.get_changed_rest_mask(newest),
            false => rest.map_or(0, |rest| {
                rest.to_mask(newest) & !work.map_or(0, |work| work.to_mask(newest))
            }),
        }
    }

    fn get_changed_rest_mask(self, newest: Day) -> u64 {
        let Rules { rest, work, changes, .. } = *self.rules;
        let mask_weekdays =
            |set: Option<&DaySet>| set.map_or(0, |it| it.weekdays().to_mask(newest));
        let mask_dates = |set: Option<&DaySet>| set.map_or(0, |it| it.to_date_mask(newest));
        // The weekdays in `WORK` limit only the definition's own `REST`.
        let working_weekdays = mask_weekdays(work);
        let apply = |weekly, changes: &RuleChanges| changes.apply_weekly_rest(weekly, newest);
        let weekly = self.iter_changes().rev().fold(mask_weekdays(rest) & !working_weekdays, apply);
        let defined = (weekly | mask_dates(rest) & !working_weekdays) & !mask_dates(work);
        (defined | mask_dates(changes.map(|it| &it.holidays)))
            & !mask_dates(changes.map(|it| &it.working_days))
    }

    /// Whether rest days can excuse the `unit` that contains `day`. If the definition has no
    /// `REST`, the period must contain a rest day. Otherwise any change would excuse every month
    /// that has fewer days than the goal.
    pub fn may_excuse_period(self, unit: Unit, day: Day) -> bool {
        self.rules.rest.is_some()
            || self.has_changes() && {
                let period = unit.get_period(day);
                self.get_rest_mask(period.last) & period.to_mask(period.last) != 0
            }
    }

    pub fn is_rest(self, day: Day) -> bool {
        self.get_rest_mask(day) & 1 == 1
    }

    /// Iterates over the days of `span` that are not rest days, newest first.
    pub fn iter_working_days(self, span: Span) -> impl Iterator<Item = Day> {
        iter_word_ends(span).flat_map(move |newest| {
            let working =
                !self.get_rest_mask(newest) & span.to_mask(newest) & make_low_mask(WORD_DAYS);
            iter_set_bits(working).map(move |days_back| newest - days_back)
        })
    }

    /// The goal of the period that contains `day`. `defined` is that of the definition.
    #[inline(always)]
    pub fn get_goal(self, defined: Goal, day: Day) -> Goal {
        if !self.has_changes() {
            return defined;
        }
        let days = self.find_value(defined.unit.get_period(day).first, |values| {
            if defined.unit == Unit::Month { values.monthly_goal } else { values.weekly_goal }
        });
        Goal { days: days.unwrap_or(defined.days), ..defined }
    }

    /// The number of missed days that are excused in a gap whose first missed day is `day`.
    pub fn get_grace(self, day: Day) -> u32 {
        let grace = self.find_value(day, |values| values.grace);
        grace.filter(|_| self.rules.allows_grace).unwrap_or(self.rules.defined_grace)
    }

    /// An upper bound on [`Self::get_grace`] for `day` and all earlier days.
    #[inline(always)]
    pub fn get_max_grace(self, day: Day) -> u32 {
        if !self.has_changes() || !self.rules.allows_grace {
            return self.rules.defined_grace;
        }
        self.iter_changes().map(|it| it.get_max_grace(day)).fold(self.rules.defined_grace, u32::max)
    }
}
