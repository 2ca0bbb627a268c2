//! The number of users of each period's cohort who were active in later periods. Each column is
//! read once, for all the cells that need it.

use super::offset_ranges::{OffsetRange, RangeCounter};
use super::period_reducer::PeriodReducer;
use super::{Aggregator, Counts, PartialResult};
use crate::calendar::{Day, Span, Unit};
use crate::error::Result;
use crate::host::Host;
use crate::query::columnar::{UserBlock, kernel};
use crate::query::input::{BitmapRole, QueryInput};
use crate::query::plan::QueryPlan;
use crate::query::source::{ColumnReader, UserSource};
use crate::streak::StreakConfig;

/// The target size of all cohort columns of a block together, so that they stay in cache.
const TARGET_COHORT_BYTES: usize = 512 * 1024;
/// The input that cohorts come from.
const COHORT_INPUT: usize = 0;

#[derive(Clone)]
pub struct RetentionSpec {
    pub span: Span,
    pub unit: Unit,
    /// The index of the `StreakConfig` whose bitmap gives the cohorts. Index 0 gives the activity.
    pub cohort_config: usize,
    /// Whether a user is only in the cohort of their first day ever in that bitmap.
    pub is_first_only: bool,
    /// `AFTER`: the only period offsets to count. They may reach past the span.
    pub offsets: Option<Vec<OffsetRange>>,
    pub today: Day,
}

impl RetentionSpec {
    fn count_rows(&self) -> usize {
        (self.unit.get_index(self.span.last) - self.unit.get_index(self.span.first) + 1).max(0)
            as usize
    }

    /// The days of the periods that `offsets` cover for any row, sorted and disjoint.
    fn list_offset_days(&self, offsets: &[OffsetRange]) -> Vec<Span> {
        let Self { span, unit, today, .. } = *self;
        let (first, last) = (unit.get_index(span.first), unit.get_index(span.last));
        let get_start = |index: i32| unit.get_start(index.min(unit.get_index(Day::MAX) + 1));
        let mut offsets = if span.is_empty() { Vec::new() } else { offsets.to_vec() };
        offsets.sort_unstable_by_key(|range| range.first);
        let (mut next_day, open_period_start) = (Day::MIN, unit.get_period(today).first);
        let get_days = |range: OffsetRange| {
            let start = get_start(first + range.first as i32).max(next_day);
            let end = range.last.map_or(today + 1, |offset| {
                get_start(last + offset as i32 + 1).min(open_period_start)
            });
            next_day = next_day.max(end);
            Span::new(start, end - 1)
        };
        offsets.into_iter().map(get_days).collect()
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct RetentionCounts {
    /// For each row: the cohort's size, and then how many of it were active 1, 2, … periods later.
    rows: CountTable,
    /// For each range of several periods, by its position in `AFTER`: the count of each row.
    ranges: CountTable,
}

impl RetentionCounts {
    pub fn get_size(&self, row: usize) -> u64 {
        self.rows.get(row, 0)
    }

    /// `position` is that of `range` in `AFTER`.
    pub fn get_cell(&self, row: usize, position: usize, range: OffsetRange) -> u64 {
        if range.is_single() {
            self.rows.get(row, range.first)
        } else {
            self.ranges.get(position, row)
        }
    }
}

impl PartialResult for RetentionCounts {
    fn merge(&mut self, other: Self) {
        self.rows.merge(other.rows);
        self.ranges.merge(other.ranges);
    }
}

#[derive(Debug, Default, PartialEq)]
struct CountTable(Vec<Counts>);

impl CountTable {
    fn get(&self, row: usize, position: usize) -> u64 {
        self.0.get(row).map_or(0, |counts| counts.get(position))
    }

    fn get_row_mut(&mut self, row: usize) -> &mut Counts {
        self.0.resize_with(self.0.len().max(row + 1), Counts::default);
        &mut self.0[row]
    }

    fn merge(&mut self, other: Self) {
        for (row, counts) in other.0.into_iter().enumerate() {
            self.get_row_mut(row).merge(counts);
        }
    }
}

#[derive(Clone, Copy)]
enum Stage {
    StartBlock,
    /// Finds the next period with a non-empty column, from this day on.
    FindPeriod(Day),
    ReadPeriod {
        input: usize,
        period: Span,
    },
    /// Counts the cells of the ranges that start in this period. Period 0 is that of the first row.
    CountRanges(usize),
}

#[derive(Default)]
struct Cohort {
    row: usize,
    users: Vec<u8>,
}

pub struct RetentionAggregator {
    spec: RetentionSpec,
    /// The input that shows who was active.
    activity_input: usize,
    /// Under `is_first_only`, the input of all days before the span.
    history_input: Option<usize>,
    /// The items of `AFTER` that are single periods, sorted.
    single_offsets: Option<Vec<usize>>,
    range_counter: Option<RangeCounter>,
    stage: Stage,
    reducer: PeriodReducer,
    /// The users of the block who signed before the current period.
    earlier_users: Vec<u8>,
    /// The block's non-empty cohorts. Only the first `cohort_count` are in use.
    cohorts: Vec<Cohort>,
    cohort_count: usize,
    counts: RetentionCounts,
}

impl RetentionAggregator {
    pub fn plan(spec: RetentionSpec, configs: &[StreakConfig]) -> (Self, QueryPlan) {
        let RetentionSpec { span, cohort_config, .. } = spec;
        let mut inputs = vec![QueryInput::from_signed(configs, cohort_config, span)];
        if let Some(offsets) = &spec.offsets {
            let days = spec.list_offset_days(offsets);
            inputs.push(QueryInput::from_bitmap(configs[0].signed, BitmapRole::Signed, 0, days));
        } else if cohort_config != 0 {
            inputs.push(QueryInput::from_signed(configs, 0, span));
        }
        let activity_input = inputs.len() - 1;
        let history_input = spec.is_first_only.then(|| {
            let (bitmap, days) =
                (configs[cohort_config].signed, [Span::ALL.clamp_end(span.first - 1)]);
            inputs.push(QueryInput::from_bitmap(
                bitmap,
                BitmapRole::AnySigned,
                cohort_config,
                days,
            ));
            inputs.len() - 1
        });
        let offsets = spec.offsets.as_deref();
        let single_offsets = offsets.map(|offsets| {
            let mut singles =
                Vec::from_iter(offsets.iter().filter(|it| it.is_single()).map(|it| it.first));
            singles.sort_unstable();
            singles
        });
        let aggregator = Self {
            range_counter: offsets.and_then(|it| RangeCounter::new(it, spec.count_rows())),
            single_offsets,
            spec,
            activity_input,
            history_input,
            stage: Stage::StartBlock,
            reducer: PeriodReducer::default(),
            earlier_users: Vec::new(),
            cohorts: Vec::new(),
            cohort_count: 0,
            counts: RetentionCounts::default(),
        };
        (aggregator, QueryPlan::new(inputs, 1))
    }

    fn start_block(&mut self, source: &dyn UserSource, host: &dyn Host) -> Result<Stage> {
        self.cohort_count = 0;
        self.range_counter.iter_mut().for_each(RangeCounter::clear);
        if let Some(input) = self.history_input {
            let reader = ColumnReader::new(source, input, host);
            let Some(users) = self.reducer.step(reader, Span::ALL, 1)? else {
                return Ok(Stage::StartBlock);
            };
            std::mem::swap(&mut self.earlier_users, users);
        }
        Ok(Stage::FindPeriod(Day::MIN))
    }

    /// A period is read in the activity input first, and then in the cohort input if that differs.
    fn read_period(
        &mut self,
        source: &dyn UserSource,
        host: &dyn Host,
        input: usize,
        period: Span,
    ) -> Result<Stage> {
        let Some(users) = self.reducer.step(ColumnReader::new(source, input, host), period, 1)?
        else {
            return Ok(Stage::ReadPeriod { input, period });
        };
        let RetentionSpec { span, unit, .. } = &self.spec;
        let row = (unit.get_index(period.first) - unit.get_index(span.first)) as usize;
        if input == self.activity_input && !users.is_empty() {
            self.range_counter.iter_mut().for_each(|counter| counter.add_period(row, users));
            for cohort in &self.cohorts[..self.cohort_count] {
                let offset = row - cohort.row;
                if self.single_offsets.as_ref().is_none_or(|all| all.binary_search(&offset).is_ok())
                {
                    let count = kernel::count_intersection(&cohort.users, users);
                    self.counts.rows.get_row_mut(cohort.row).add(offset, count);
                }
            }
        }
        if input != COHORT_INPUT {
            return Ok(Stage::ReadPeriod { input: COHORT_INPUT, period });
        }
        if self.history_input.is_some() && !users.is_empty() {
            self.earlier_users.resize(users.len(), 0);
            kernel::combine(users, &self.earlier_users, |users, earlier| users & !earlier);
            kernel::combine(&mut self.earlier_users, users, |earlier, users| earlier | users);
        }
        source.apply_exclusions(users, host)?;
        let size = kernel::count_users(users);
        if size > 0 {
            self.counts.rows.get_row_mut(row).add(0, size);
            self.cohorts
                .resize_with(self.cohorts.len().max(self.cohort_count + 1), Cohort::default);
            let cohort = &mut self.cohorts[self.cohort_count];
            cohort.row = row;
            std::mem::swap(&mut cohort.users, users);
            self.cohort_count += 1;
        }
        Ok(Stage::FindPeriod(period.last + 1))
    }

    /// Returns `None` if the block has no cell of a range from `first_period` on.
    fn count_ranges(&mut self, first_period: usize) -> Option<Stage> {
        let cohorts = &self.cohorts[..self.cohort_count];
        let counter = self.range_counter.as_mut().filter(|_| !cohorts.is_empty())?;
        let find_cohort = |row| {
            let position = cohorts.binary_search_by_key(&row, |cohort| cohort.row).ok()?;
            Some(&cohorts[position].users[..])
        };
        counter.count_cells(first_period, find_cohort, |position, row, count| {
            self.counts.ranges.get_row_mut(position).add(row, count);
        });
        (first_period < counter.tail_period()).then_some(Stage::CountRanges(first_period + 1))
    }
}

impl Aggregator for RetentionAggregator {
    type Output = RetentionCounts;

    fn reduce_block(
        &mut self,
        source: &mut dyn UserSource,
        _: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<bool> {
        let next_stage = match self.stage {
            Stage::StartBlock => Some(self.start_block(source, host)?),
            Stage::ReadPeriod { input, period } => {
                Some(self.read_period(source, host, input, period)?)
            }
            Stage::CountRanges(first_period) => self.count_ranges(first_period),
            Stage::FindPeriod(start) => {
                let find_day = |input| source.find_first_day(input, Span::ALL.clamp_start(start));
                let inputs = [COHORT_INPUT, self.activity_input].into_iter();
                match inputs.filter_map(find_day).min().map(|day| self.spec.unit.get_period(day)) {
                    Some(period) => {
                        Some(self.read_period(source, host, self.activity_input, period)?)
                    }
                    None => self.count_ranges(1),
                }
            }
        };
        self.stage = next_stage.unwrap_or(Stage::StartBlock);
        Ok(next_stage.is_none())
    }

    fn get_max_block_bytes(&self, day_count: usize) -> usize {
        let column_count = day_count.min(self.spec.count_rows()).max(1)
            + self.range_counter.as_ref().map_or(0, RangeCounter::tail_period);
        (TARGET_COHORT_BYTES / column_count).clamp(2048, UserBlock::MAX_BYTES / 2)
    }

    fn take_result(&mut self) -> RetentionCounts {
        std::mem::take(&mut self.counts)
    }
}
