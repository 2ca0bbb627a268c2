//! The items of `AFTER`, and the retention counts of the items that are ranges, such as `1..3`.
//!
//! A block's periods are stored until all are read. The cells that start in one period then share
//! a running union, so the work is quadratic in the periods however many ranges there are.

use std::fmt;

use crate::query::columnar::kernel;

/// The periods from `first` to `last` after a cohort's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OffsetRange {
    pub first: usize,
    /// `None` for an open range, which runs to today.
    pub last: Option<usize>,
}

impl OffsetRange {
    pub fn from_offset(offset: usize) -> Self {
        Self { first: offset, last: Some(offset) }
    }

    pub fn is_single(self) -> bool {
        self.last == Some(self.first)
    }

    /// A cell is nil until the period at this offset is over.
    pub fn get_required_offset(self) -> usize {
        self.last.unwrap_or(self.first)
    }
}

impl fmt::Display for OffsetRange {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        match self.last {
            _ if self.is_single() => write!(output, "{}", self.first),
            Some(last) => write!(output, "{}..{last}", self.first),
            None => write!(output, "{}..", self.first),
        }
    }
}

/// Counts the retention cells of ranges. Period 0 is that of the first row.
pub struct RangeCounter {
    /// Each with its position in `AFTER`. They are sorted by length, open ranges last.
    ranges: Vec<(usize, OffsetRange)>,
    /// Only open ranges reach this period, so all later ones are merged into it.
    tail_period: usize,
    /// The block's active users in each period that has any, oldest first.
    periods: Vec<(usize, Vec<u8>)>,
    union: Vec<u8>,
}

impl RangeCounter {
    /// Returns `None` if all of `offsets` are single periods.
    pub fn new(offsets: &[OffsetRange], row_count: usize) -> Option<Self> {
        let ranges = offsets.iter().copied().enumerate().filter(|(_, range)| !range.is_single());
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_unstable_by_key(|(_, range)| {
            range.last.map_or(usize::MAX, |it| it - range.first)
        });
        let max_offset = ranges.iter().map(|(_, range)| range.get_required_offset()).max()?;
        let tail_period = row_count + max_offset;
        Some(Self { ranges, tail_period, periods: Vec::new(), union: Vec::new() })
    }

    /// The last period in which a cell can start. It also bounds the number of stored columns.
    pub fn tail_period(&self) -> usize {
        self.tail_period
    }

    pub fn clear(&mut self) {
        self.periods.clear();
    }

    /// Periods must be added in ascending order.
    pub fn add_period(&mut self, period: usize, users: &[u8]) {
        match self.periods.last_mut() {
            Some((last, tail)) if *last == self.tail_period => {
                kernel::combine(tail, users, |tail, users| tail | users);
            }
            _ => self.periods.push((period.min(self.tail_period), users.to_vec())),
        }
    }

    /// Counts the cells that start in `first_period`. `find_cohort` gives a row's users, and
    /// `add_count` receives a cell's position in `AFTER`, its row and its count.
    pub fn count_cells<'a>(
        &mut self,
        first_period: usize,
        find_cohort: impl Fn(usize) -> Option<&'a [u8]>,
        mut add_count: impl FnMut(usize, usize, u64),
    ) {
        let start = self.periods.partition_point(|(period, _)| *period < first_period);
        let mut periods = self.periods[start..].iter().peekable();
        self.union.clear();
        for &(position, range) in &self.ranges {
            let Some(row) = first_period.checked_sub(range.first) else { continue };
            let Some(cohort) = find_cohort(row) else { continue };
            let last_period = range.last.map_or(usize::MAX, |last| row + last);
            self.union.resize(cohort.len(), 0);
            while let Some((_, users)) = periods.next_if(|(period, _)| *period <= last_period) {
                kernel::combine(&mut self.union, users, |union, users| union | users);
            }
            add_count(position, row, kernel::count_intersection(cohort, &self.union));
        }
    }
}
