//! Statistics from one scan of a user's history.

use super::run_scanner::{DayClassifier, Run, RunScanner};
use super::user::UserState;
use crate::calendar::Day;
use crate::error::Result;

/// The value that users are ranked by.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ScoreMetric {
    #[default]
    Streak,
    Longest,
    Total,
}

impl ScoreMetric {
    pub fn compute(self, user: &mut UserState) -> Result<u32> {
        match self {
            Self::Streak => user.compute_streak().map(|run| run.len),
            Self::Longest => Stats::from_runs(user).map(|stats| stats.longest.len),
            Self::Total => user.signed.count_days(user.rules.elapsed_span()),
        }
    }
}

pub struct Stats {
    pub streak: Run,
    pub longest: Run,
    /// The latest run that has ended.
    pub lost: Run,
    pub total: u32,
    pub first: Option<Day>,
    pub last: Option<Day>,
}

impl Stats {
    pub fn compute(user: &mut UserState) -> Result<Self> {
        let stats = Self::from_runs(user)?;
        if user.rules.goal.is_none() {
            return Ok(stats);
        }
        // Under a goal the runs count periods, but `total`, `first` and `last` refer to days.
        let days = Self::from_scanner(user.scan_days(user.rules.elapsed_span()))?;
        Ok(Self { streak: stats.streak, longest: stats.longest, lost: stats.lost, ..days })
    }

    fn from_runs(user: &mut UserState) -> Result<Self> {
        match user.rules.goal {
            None => Self::from_scanner(user.scan_days(user.rules.elapsed_span())),
            Some(goal) => Self::from_scanner(user.scan_periods(user.rules.elapsed_span(), goal)),
        }
    }

    fn from_scanner(mut scanner: RunScanner<impl DayClassifier>) -> Result<Self> {
        let streak = scanner.scan_run()?;
        let (mut longest, mut newest, mut oldest, mut total) = (streak, streak, streak, streak.len);
        let mut lost = Run::default();
        scanner.for_each_run(Day::MIN, |run| {
            // Runs arrive newest first, so the newer run wins a tie.
            if run.len > longest.len {
                longest = run;
            }
            if newest.len == 0 {
                newest = run;
            }
            if lost.len == 0 {
                lost = run;
            }
            oldest = run;
            total += run.len;
        })?;
        Ok(Self {
            streak,
            longest,
            lost,
            total,
            first: oldest.first_day(),
            last: newest.last_day(),
        })
    }
}
