//! What a change of signed days earns or takes back: `CYCLE`, `EARN`, `MILESTONES` and `TOTALS`.

use super::log::LogEvent;
use super::transaction::WriteTransaction;
use crate::calendar::{Day, LookaheadLimit};
use crate::error::Result;
use crate::parser::{REWARD_OPTIONS, Totals};

/// The rewards of one write. Those of a revoke are negative.
#[derive(Default)]
pub struct RewardDelta {
    /// Freezes.
    pub spent: u32,
    /// Freezes.
    pub earned: i64,
    pub cycles: i64,
    pub milestones: Vec<i64>,
    pub totals: Vec<i64>,
}

impl WriteTransaction<'_, '_> {
    /// Runs `modify`, which signs or clears `days` and returns the freezes spent, and computes the
    /// rewards. `days` is ascending and not empty.
    pub(super) fn apply_with_rewards(
        &mut self,
        event: LogEvent,
        days: &[Day],
        modify: impl FnOnce(&mut Self) -> Result<u32>,
    ) -> Result<RewardDelta> {
        (self.has_changes, self.event) = (true, Some(event));
        let options = self.context.rules;
        if options.given & REWARD_OPTIONS == 0 {
            return modify(self).map(|spent| RewardDelta { spent, ..RewardDelta::default() });
        }
        let sign = if event == LogEvent::Revoke { -1 } else { 1 };
        let lookahead = self.config.clock.get_lookahead_limit(self.today());
        let mut rewards = match (options.cycle, options.earn, &options.milestones) {
            (None, None, None) => RewardDelta { spent: modify(self)?, ..RewardDelta::default() },
            _ => self.apply_with_streak_rewards(days[0], sign, lookahead, modify)?,
        };
        if let Some(totals) = &options.totals {
            rewards.totals = self.list_crossed_totals(totals, days, sign, lookahead)?;
        }
        Ok(rewards)
    }

    /// `sign` is 1 if `modify` signs days from `first` on, and -1 if it clears one.
    fn apply_with_streak_rewards(
        &mut self,
        first: Day,
        sign: i64,
        lookahead: LookaheadLimit,
        modify: impl FnOnce(&mut Self) -> Result<u32>,
    ) -> Result<RewardDelta> {
        let options = self.context.rules;
        let lengths = [options.cycle, options.earn].map(|days| days.unwrap_or(u32::MAX));
        let milestones = options.milestones.as_deref().unwrap_or_default();
        let days = self.user.find_cycle_span(first, lookahead)?;
        let before = self.user.count_rewards(days, lengths, milestones)?;
        let spent = modify(self)?;
        let after = self.user.count_rewards(days, lengths, milestones)?;
        // A write can join or split runs and move freezes between gaps, which can change a count in
        // the opposite direction. Only `cycles` reports that.
        let due = sign * (sign * (after.cycles[1] - before.cycles[1])).max(0);
        let changes = after.milestones.iter().zip(&before.milestones).map(|(new, old)| new - old);
        let crossed = milestones.iter().zip(changes).filter(|&(_, change)| sign * change > 0);
        Ok(RewardDelta {
            spent,
            earned: self.user.add_freezes(due, options.cap)?,
            cycles: after.cycles[0] - before.cycles[0],
            milestones: crossed.map(|(&length, _)| sign * i64::from(length)).collect(),
            totals: Vec::new(),
        })
    }

    /// The thresholds that signing (`sign` 1) or clearing (-1) `days` has crossed, once for each
    /// period in which it did.
    fn list_crossed_totals(
        &mut self,
        totals: &Totals,
        days: &[Day],
        sign: i64,
        lookahead: LookaheadLimit,
    ) -> Result<Vec<i64>> {
        let unit = totals.unit.map(|unit| unit.with_week_start(self.context.week_start()));
        let get_period_index = |day: &Day| unit.map(|unit| unit.get_index(*day));
        let mut crossed = Vec::new();
        for days in days.chunk_by(|a, b| get_period_index(a) == get_period_index(b)) {
            let after = i64::from(self.user.count_total(days[0], unit, lookahead)?);
            let before = after - sign * days.len() as i64;
            let range = before.min(after) + 1..=before.max(after);
            let thresholds = totals.thresholds.iter().map(|&threshold| i64::from(threshold));
            crossed.extend(thresholds.filter(|threshold| range.contains(threshold)));
        }
        crossed.sort_unstable();
        Ok(crossed.into_iter().map(|threshold| sign * threshold).collect())
    }
}
