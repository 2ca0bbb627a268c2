//! Rewards for the length of runs. A user's cycle count is the sum of `run length / cycle length`,
//! rounded down for each run. Their count for a milestone is the number of runs at least that long.

use super::user::UserState;
use crate::calendar::{Day, LookaheadLimit, Span, SpanSpec};
use crate::error::Result;

pub struct RewardCounts<const N: usize> {
    pub cycles: [i64; N],
    pub milestones: Vec<i64>,
}

impl UserState<'_> {
    /// Returns a span that overlaps every run that a write to `first` or later can change. It
    /// includes check-ins after today, which exist when the write arrives late.
    pub fn find_cycle_span(&mut self, first: Day, lookahead: LookaheadLimit) -> Result<Span> {
        let (rules, unit) = (self.rules, self.rules.unit());
        // A revoked day can be in the future, but the backward search must start no later than
        // today.
        let first = first.min(rules.today + 1);
        let gap = self.covered_days.spans().first().filter(|_| self.pending_freeze_count > 0);
        let first = unit.get_period(gap.map_or(first, |gap| gap.first.min(first))).first;
        // The write may join the previous run across as many missed days as grace and freezes
        // cover.
        let max_missed = u64::from(self.schedule().get_max_grace(first) + self.get_freeze_budget());
        let before = match (rules.span.clamp_end(first - 1), rules.goal) {
            (span, None) => self.scan_days(span).skip_to_signed(max_missed)?,
            (span, Some(goal)) => self.scan_periods(span, goal).skip_to_signed(max_missed)?,
        };
        let mut last = self.find_latest_future_day(lookahead)?.unwrap_or(rules.today);
        if matches!(rules.span_spec, Some(SpanSpec::Current(_))) {
            last = last.min(rules.span.last);
        }
        Ok(Span::new(before.unwrap_or(first), last))
    }

    /// Counts the cycles of each of `lengths`, and each of `milestones`, in the runs that overlap `days`.
    pub fn count_rewards<const N: usize>(
        &mut self,
        days: Span,
        lengths: [u32; N],
        milestones: &[u32],
    ) -> Result<RewardCounts<N>> {
        let (today, mut sums) = (self.rules.today, [0; N]);
        let mut run_counts = vec![0; milestones.len()];
        if days.last > today {
            self.set_today(days.last)?;
        }
        self.for_each_run(days.first, |run| {
            sums.iter_mut()
                .zip(lengths)
                .for_each(|(sum, length)| *sum += i64::from(run.len / length));
            for (run_count, &length) in run_counts.iter_mut().zip(milestones) {
                *run_count += i64::from(run.len >= length);
            }
        })?;
        if days.last > today {
            self.set_today(today)?;
        }
        Ok(RewardCounts { cycles: sums, milestones: run_counts })
    }
}
