//! Reduces the columns of one period to the users who are set on enough of its days.

use smallvec::SmallVec;

use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::query::columnar::kernel::{self, ColumnGroup, GROUP_LEN};
use crate::query::columnar::{BitSlicedCounter, UserBlock};
use crate::query::source::ColumnReader;

/// Columns that one step may look up, including empty ones.
const LOOKUPS_PER_STEP: usize = 128;

#[derive(Default)]
pub struct PeriodReducer {
    counter: BitSlicedCounter,
    users: Vec<u8>,
    /// The next day to read, while a period is in progress.
    next_day: Option<Day>,
    /// Whether the period has had a non-empty column.
    has_column: bool,
}

impl PeriodReducer {
    /// Reads a few more days of `period`. After the last, returns the users with at least
    /// `min_days`, as a column that is empty or has the block's length.
    pub fn step(
        &mut self,
        reader: ColumnReader,
        period: Span,
        min_days: u32,
    ) -> Result<Option<&mut Vec<u8>>> {
        let (block, mut columns) = (reader.block, SmallVec::<_, GROUP_LEN>::new());
        self.next_day = self.next_day.or_else(|| reader.find_first_day(period));
        for _ in 0..LOOKUPS_PER_STEP {
            let Some(day) = self.next_day.filter(|_| columns.len() < GROUP_LEN) else { break };
            let column = reader.read_column(day)?;
            columns.extend((!column.is_empty()).then(|| block.pad_column(column)));
            self.next_day = reader.find_first_day(period.clamp_start(day + 1));
        }
        if !columns.is_empty() {
            let group = kernel::make_group(columns.iter().map(|it| &it[..]), block.all_zeros());
            self.add_group(&group, columns.len(), block, min_days);
        }
        if self.next_day.is_some() {
            return Ok(None);
        }
        if !std::mem::take(&mut self.has_column) {
            self.users.clear();
        } else if min_days > 1 {
            self.counter.select_at_least(min_days, &mut self.users);
        }
        Ok(Some(&mut self.users))
    }

    fn add_group(&mut self, days: &ColumnGroup, day_count: usize, block: UserBlock, min_days: u32) {
        let is_first = !std::mem::replace(&mut self.has_column, true);
        if min_days > 1 {
            if is_first {
                self.counter.reset(block.len);
            }
            self.counter.add_days(days);
        } else if is_first && day_count == 1 {
            days[0].clone_into(&mut self.users);
        } else {
            if is_first {
                kernel::reset_column(&mut self.users, block.len, 0);
            }
            kernel::union_assign(&mut self.users, days);
        }
    }
}
