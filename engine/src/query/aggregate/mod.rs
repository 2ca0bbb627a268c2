//! Aggregators. Each reduces a source's blocks of users into a result that can be merged.

mod active;
mod column_scorer;
mod daily_lost;
mod indexed_totals;
mod lifecycle;
mod neighbors;
mod offset_ranges;
mod period_reducer;
mod retention;
mod rolling;
mod score_collector;
mod scores;
mod segment;

pub use active::ActiveAggregator;
pub use daily_lost::DailyLostAggregator;
pub use indexed_totals::IndexedTotalAggregator;
pub use lifecycle::{LifecycleAggregator, LifecycleCounts, LifecycleRow};
pub use neighbors::Neighbors;
pub use offset_ranges::OffsetRange;
pub use retention::{RetentionAggregator, RetentionCounts, RetentionSpec};
pub use rolling::RollingAggregator;
pub use score_collector::{Histogram, ScoreCollector};
pub use scores::ScoreAggregator;
pub use segment::{Join, MAX_TERMS, SegmentAggregator, SegmentPredicate, SegmentTerm};

use super::columnar::UserBlock;
use super::source::UserSource;
use crate::error::Result;
use crate::host::Host;
use crate::streak::StreakConfig;

pub trait Aggregator {
    type Output: PartialResult;

    /// Does one step of work on the source's current block. Returns whether the block is finished.
    fn reduce_block(
        &mut self,
        source: &mut dyn UserSource,
        configs: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<bool>;

    /// The preferred maximum size of a block in which the first input has `day_count` days.
    fn get_max_block_bytes(&self, _day_count: usize) -> usize {
        UserBlock::MAX_BYTES
    }

    /// The result for the blocks so far.
    fn take_result(&mut self) -> Self::Output;
}

impl<A: Aggregator + ?Sized> Aggregator for Box<A> {
    type Output = A::Output;

    fn reduce_block(
        &mut self,
        source: &mut dyn UserSource,
        configs: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<bool> {
        A::reduce_block(self, source, configs, host)
    }

    fn get_max_block_bytes(&self, day_count: usize) -> usize {
        A::get_max_block_bytes(self, day_count)
    }

    fn take_result(&mut self) -> A::Output {
        A::take_result(self)
    }
}

/// The result of a query over some of the users.
pub trait PartialResult {
    /// Adds the result of the same query over other users.
    fn merge(&mut self, other: Self);
}

/// User counts by position. Trailing zeros are not stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts(Vec<u64>);

impl Counts {
    pub fn get(&self, position: usize) -> u64 {
        self.0.get(position).copied().unwrap_or(0)
    }

    pub fn add(&mut self, position: usize, count: u64) {
        if count > 0 {
            self.0.resize(self.0.len().max(position + 1), 0);
            self.0[position] += count;
        }
    }
}

impl PartialResult for Counts {
    fn merge(&mut self, other: Self) {
        other.0.into_iter().enumerate().for_each(|(position, count)| self.add(position, count));
    }
}
