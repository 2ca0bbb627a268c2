//! Computes the scores of a block of users from their days, newest first. With
//! `aggregate/column_scorer.rs`, it implements the rules of `streak/` for `DAILY` keys.

use std::borrow::Cow;

use super::block::UserBlock;
use super::counter::BitSlicedCounter;
use super::kernel::{self, ColumnGroup};
use crate::streak::ScoreMetric;

/// The columns of one day or, under `GOAL`, of one period. Both have the block's length.
pub struct DayMasks<'a> {
    /// The users who signed the day, or met the period's goal.
    pub signed: Cow<'a, [u8]>,
    pub excused: Cow<'a, [u8]>,
    /// The grace of a gap whose first missed day is this one.
    pub grace: u32,
}

#[derive(Clone, Copy, Default)]
pub struct GraceRule {
    /// An upper bound on the grace of every gap.
    pub max_days: u32,
    /// The grace of a gap whose first missed day is today.
    pub days_today: u32,
    /// Whether a gap's grace can be less than `max_days`.
    pub is_dated: bool,
}

#[derive(Default)]
pub struct ScoreAccumulator {
    pub metric: ScoreMetric,
    pub grace: GraceRule,
    pub scores: BitSlicedCounter,
    /// The users whose streak no day read so far has broken.
    unbroken: Vec<u8>,
    /// The length of each user's current run.
    run_lengths: BitSlicedCounter,
    /// The number of consecutive days that each user has missed.
    gap_lengths: BitSlicedCounter,
    /// Under `ATRISK`, the users whose streak may be due today.
    pub at_risk: Option<Vec<u8>>,
    /// Under `ATRISK`, the users with no signed day so far.
    never_signed: Vec<u8>,
    /// Under `ATRISK`, the users whose current gap has used all of its grace. This and `exceeded`
    /// assume that the oldest missed day read so far is the gap's first.
    exhausted: Vec<u8>,
    /// If `grace.is_dated`, the users whose current gap is longer than its grace.
    exceeded: Vec<u8>,
}

fn make_single_day_group(users: &[u8], block: UserBlock) -> ColumnGroup<'_> {
    kernel::make_group([users], block.all_zeros())
}

impl ScoreAccumulator {
    pub fn reset(&mut self, block: UserBlock) {
        for counter in [&mut self.scores, &mut self.run_lengths, &mut self.gap_lengths] {
            counter.reset(block.len);
        }
        for users in
            [&mut self.unbroken, &mut self.never_signed].into_iter().chain(&mut self.at_risk)
        {
            kernel::reset_column(users, block.len, 0xff);
        }
        if self.grace.max_days > 0 {
            let exhausted_byte = if self.grace.days_today == 0 { 0xff } else { 0 };
            kernel::reset_column(&mut self.exhausted, block.len, exhausted_byte);
            kernel::reset_column(&mut self.exceeded, block.len, 0);
        }
    }

    /// Whether an older day can add to any score.
    pub fn needs_older_days(&self) -> bool {
        kernel::has_any(&self.unbroken)
    }

    /// Whether a group of days takes one pass over the block, and not several for each day.
    pub fn is_single_pass(&self) -> bool {
        self.grace.max_days == 0 && self.metric != ScoreMetric::Longest
    }

    pub fn has_open_runs(&self) -> bool {
        self.run_lengths.has_nonzero_count()
    }

    pub fn end_all_runs(&mut self, block: UserBlock) {
        self.run_lengths.retain_users(block.all_zeros());
    }

    /// Adds up to [`kernel::GROUP_LEN`] days, newest first.
    pub fn add_days(&mut self, days: &mut [DayMasks], block: UserBlock) {
        if self.grace.max_days > 0 && self.grace.is_dated {
            for day in days {
                self.end_exceeded_gaps(&day.signed);
                self.apply_grace(day, block);
                self.add_classified_days(std::slice::from_ref(day), block);
            }
            return;
        } else if self.grace.max_days > 0 {
            days.iter_mut().for_each(|day| self.apply_grace(day, block));
        }
        self.add_classified_days(days, block);
    }

    fn add_classified_days(&mut self, days: &[DayMasks], block: UserBlock) {
        let signed = kernel::make_group(days.iter().map(|day| &day.signed[..]), block.all_zeros());
        match self.metric {
            ScoreMetric::Streak => {
                let excused = days.iter().map(|day| &day.excused[..]);
                let excused = kernel::make_group(excused, block.all_ones());
                self.scores.add_unbroken_days(&mut self.unbroken, &signed, &excused);
            }
            ScoreMetric::Total => self.scores.add_days(&signed),
            ScoreMetric::Longest => days.iter().for_each(|day| self.update_longest(day, block)),
        }
    }

    /// A gap's first missed day, and so its grace, is known only at the signed day before it. This
    /// ends the runs of the `signed` users whose gap turns out to be too long.
    fn end_exceeded_gaps(&mut self, signed: &[u8]) {
        let mut continuing = self.exceeded.clone();
        kernel::combine(&mut continuing, signed, |exceeded, signed| !(exceeded & signed));
        kernel::combine(&mut self.exceeded, signed, |exceeded, signed| exceeded & !signed);
        match self.metric {
            ScoreMetric::Streak => kernel::combine(&mut self.unbroken, &continuing, |a, b| a & b),
            ScoreMetric::Longest => self.run_lengths.retain_users(&continuing),
            ScoreMetric::Total => {}
        }
    }

    /// Excuses the day for each user whose gap is still at most `max_days` long.
    fn apply_grace(&mut self, day: &mut DayMasks, block: UserBlock) {
        let DayMasks { signed, excused, grace } = day;
        let mut users = Vec::from_iter(signed.iter().map(|signed| !signed));
        self.gap_lengths.retain_users(&users);
        kernel::combine(&mut users, excused, |unsigned, excused| unsigned & !excused);
        self.gap_lengths.add_days(&make_single_day_group(&users, block));

        // For the users who missed the day, stores whether their gap has at least `min_len` days.
        let update_column = |column: &mut [u8], min_len| {
            let mut is_long = Vec::new();
            self.gap_lengths.select_at_least(u32::max(min_len, 1), &mut is_long);
            kernel::combine(&mut is_long, &users, |is_long, missed| is_long & missed);
            kernel::combine(column, &users, |previous, missed| previous & !missed);
            kernel::combine(column, &is_long, |previous, is_long| previous | is_long);
        };
        if let Some(at_risk) = &mut self.at_risk {
            // Today is due only if the gap after the latest check-in has used all of its grace.
            let mut safe = self.exhausted.clone();
            kernel::combine(&mut safe, signed, |exhausted, signed| !exhausted & signed);
            kernel::combine(&mut safe, &self.never_signed, |safe, is_latest| safe & is_latest);
            kernel::combine(at_risk, &safe, |at_risk, safe| at_risk & !safe);
            kernel::combine(&mut self.never_signed, signed, |never, signed| never & !signed);
            update_column(&mut self.exhausted, *grace);
        }
        if self.grace.is_dated {
            update_column(&mut self.exceeded, *grace + 1);
        }
        self.gap_lengths.select_at_least(self.grace.max_days + 1, &mut users);
        kernel::combine(&mut users, excused, |too_long, excused| !too_long | excused);
        *excused = users.into();
    }

    /// A run grows by one day at a time, so the longest grows only where the two are equal.
    fn update_longest(&mut self, DayMasks { signed, excused, .. }: &DayMasks, block: UserBlock) {
        let mut users = signed.to_vec();
        self.scores.filter_equal(&self.run_lengths, &mut users);
        self.scores.add_days(&make_single_day_group(&users, block));
        self.run_lengths.add_days(&make_single_day_group(signed, block));
        users.copy_from_slice(signed);
        kernel::combine(&mut users, excused, |signed, excused| signed | excused);
        self.run_lengths.retain_users(&users);
    }
}
