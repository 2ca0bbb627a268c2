//! For each period, how many users are new, returning, resurrected and dormant.

use super::period_reducer::PeriodReducer;
use super::{Aggregator, Counts, PartialResult};
use crate::calendar::{Day, Span, Unit};
use crate::error::Result;
use crate::host::Host;
use crate::query::columnar::kernel;
use crate::query::input::{BitmapRole, QueryInput};
use crate::query::plan::QueryPlan;
use crate::query::source::{ColumnReader, UserSource};
use crate::streak::StreakConfig;

/// The days of the rows' periods, and of the period before them.
const ACTIVITY_INPUT: usize = 0;
/// All days before those.
const HISTORY_INPUT: usize = 1;

pub struct LifecycleRow {
    pub new: u64,
    pub returning: u64,
    pub resurrected: u64,
    pub dormant: u64,
}

/// Position 0 is the period before the first row's.
#[derive(Debug, Default, PartialEq)]
pub struct LifecycleCounts {
    active: Counts,
    new: Counts,
    returning: Counts,
}

impl LifecycleCounts {
    pub fn get_row(&self, row: usize) -> LifecycleRow {
        let (new, returning) = (self.new.get(row + 1), self.returning.get(row + 1));
        let resurrected = self.active.get(row + 1) - new - returning;
        LifecycleRow { new, returning, resurrected, dormant: self.active.get(row) - returning }
    }
}

impl PartialResult for LifecycleCounts {
    fn merge(&mut self, other: Self) {
        self.active.merge(other.active);
        self.new.merge(other.new);
        self.returning.merge(other.returning);
    }
}

pub struct LifecycleAggregator {
    unit: Unit,
    /// The index of the period before the first row's.
    first_period_index: i32,
    /// The first day whose period is not counted for this block. `None` until the history is read.
    next_day: Option<Day>,
    reducer: PeriodReducer,
    /// The users who signed before `next_day`.
    earlier_users: Vec<u8>,
    /// The users who signed in the period that ends before `next_day`.
    previous_users: Vec<u8>,
    counts: LifecycleCounts,
}

impl LifecycleAggregator {
    /// There is a row for each period of `unit` that overlaps `span`.
    pub fn plan(span: Span, unit: Unit, configs: &[StreakConfig]) -> (Self, QueryPlan) {
        let first_period_index = unit.get_index(span.first) - 1;
        let first = unit.get_start(first_period_index);
        let last = if span.is_empty() { first - 1 } else { unit.get_period(span.last).last };
        let history = [Span::ALL.clamp_end(first - 1)];
        let inputs = vec![
            QueryInput::from_signed(configs, 0, Span::new(first, last)),
            QueryInput::from_bitmap(configs[0].signed, BitmapRole::AnySigned, 0, history),
        ];
        let (reducer, earlier_users, previous_users, counts) = Default::default();
        let aggregator = Self {
            unit,
            first_period_index,
            next_day: None,
            reducer,
            earlier_users,
            previous_users,
            counts,
        };
        (aggregator, QueryPlan::new(inputs, 1))
    }
}

impl Aggregator for LifecycleAggregator {
    type Output = LifecycleCounts;

    fn reduce_block(
        &mut self,
        source: &mut dyn UserSource,
        _: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<bool> {
        let Some(next_day) = self.next_day else {
            let history = ColumnReader::new(source, HISTORY_INPUT, host);
            if let Some(users) = self.reducer.step(history, Span::ALL, 1)? {
                std::mem::swap(&mut self.earlier_users, users);
                self.earlier_users.resize(history.block.len, 0);
                self.previous_users.clear();
                self.next_day = Some(Day::MIN);
            }
            return Ok(false);
        };
        let activity = ColumnReader::new(source, ACTIVITY_INPUT, host);
        let Some(day) = activity.find_first_day(Span::ALL.clamp_start(next_day)) else {
            self.next_day = None;
            return Ok(true);
        };
        let (index, period) = self.unit.get_indexed_period(day);
        let Some(users) = self.reducer.step(activity, period, 1)? else { return Ok(false) };
        source.apply_exclusions(users, host)?;
        if period.first > next_day {
            self.previous_users.clear();
        }
        let position = (index - self.first_period_index) as usize;
        let active_count = kernel::count_users(users);
        let known_count = kernel::count_intersection(users, &self.earlier_users);
        self.counts.active.add(position, active_count);
        self.counts.new.add(position, active_count - known_count);
        self.counts
            .returning
            .add(position, kernel::count_intersection(users, &self.previous_users));
        kernel::combine(&mut self.earlier_users, users, |earlier, users| earlier | users);
        std::mem::swap(&mut self.previous_users, users);
        self.next_day = Some(period.last + 1);
        Ok(false)
    }

    fn take_result(&mut self) -> LifecycleCounts {
        std::mem::take(&mut self.counts)
    }
}
