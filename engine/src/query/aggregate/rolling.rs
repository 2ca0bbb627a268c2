//! For each day, the number of users who signed in the window of days that ends on it.
//!
//! Rows are processed in batches of one window's length. Each row's window is a suffix of the days
//! before the batch plus a prefix of the batch. The union of every suffix is computed once going
//! backwards, and the union of the prefix grows going forwards, so each day is read twice at most.

use super::{Aggregator, Counts};
use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::Host;
use crate::query::columnar::{UserBlock, kernel};
use crate::query::source::{ColumnReader, UserSource};
use crate::streak::StreakConfig;

/// The target size of all suffix unions together, so that they stay in cache.
const TARGET_SUFFIX_BYTES: usize = 512 * 1024;

/// The users who signed from some day up to the start of the batch.
struct SuffixUnion {
    users: Vec<u8>,
    /// The first row whose window no longer includes that day.
    end_row: Day,
}

pub struct RollingAggregator {
    span: Span,
    window_days: i32,
    /// The rows of the batch that are not counted yet.
    remaining_rows: Span,
    /// The days before the batch that are not read yet.
    unread_days: Span,
    /// Shortest suffix first. Only the first `suffix_count` are in use.
    suffixes: Vec<SuffixUnion>,
    suffix_count: usize,
    /// The users of the batch's days so far. It is empty if there are none.
    prefix: Vec<u8>,
    counts: Counts,
}

impl RollingAggregator {
    /// The plan's only input must hold `span` and the `window_days - 1` days before it.
    pub fn new(span: Span, window_days: i32) -> Self {
        Self {
            span,
            window_days,
            remaining_rows: span.clamp_end(span.first - 1),
            unread_days: Span::EMPTY,
            suffixes: Vec::new(),
            suffix_count: 0,
            prefix: Vec::new(),
            counts: Counts::default(),
        }
    }

    /// Returns false if the block has no more rows with users.
    fn start_batch(&mut self, reader: ColumnReader) -> bool {
        let (next_row, lookback_days) = (self.remaining_rows.first, self.window_days - 1);
        let found = reader.find_first_day(Span::new(next_row - lookback_days, self.span.last));
        let Some(first) = found.map(|day| day.max(next_row)).filter(|&day| day <= self.span.last)
        else {
            self.remaining_rows = self.span.clamp_end(self.span.first - 1);
            return false;
        };
        self.remaining_rows = Span::new(first, first + lookback_days).intersect(self.span);
        (self.unread_days, self.suffix_count) = (Span::new(first - lookback_days, first - 1), 0);
        self.prefix.clear();
        true
    }

    /// Adds the suffix that starts on `day`, whose column is `users`, and returns its union.
    fn push_suffix(&mut self, day: Day, users: &[u8], block: UserBlock) -> &mut Vec<u8> {
        let end_row = (day + self.window_days).min(self.remaining_rows.last + 1);
        if self.suffix_count == self.suffixes.len() {
            self.suffixes.push(SuffixUnion { users: Vec::new(), end_row });
        }
        let (used, spare) = self.suffixes.split_at_mut(self.suffix_count);
        match used.last_mut() {
            Some(last) if last.end_row == end_row => {
                kernel::combine(&mut last.users, users, |a, b| a | b)
            }
            last => {
                let shorter = last.map_or(block.all_zeros(), |last| &last.users);
                spare[0].users.resize(block.len, 0);
                kernel::store_union(&mut spare[0].users, shorter, &block.pad_column(users.into()));
                spare[0].end_row = end_row;
                self.suffix_count += 1;
            }
        }
        &mut self.suffixes[self.suffix_count - 1].users
    }

    /// Counts the next row, and the following rows before `next_column_day` that have the same users.
    fn count_rows(&mut self, next_column_day: Day, block: UserBlock) {
        let (used, row) = (&self.suffixes[..self.suffix_count], self.remaining_rows.first);
        self.suffix_count = used.partition_point(|suffix| suffix.end_row > row);
        let suffix = used[..self.suffix_count].last();
        let end_row = suffix.map_or(next_column_day, |suffix| suffix.end_row.min(next_column_day));
        let suffix_users = suffix.map_or(block.all_zeros(), |suffix| &suffix.users);
        let count = kernel::count_union(suffix_users, &block.pad_column(self.prefix[..].into()));
        for row in self.remaining_rows.clamp_end(end_row - 1).days() {
            self.counts.add((row - self.span.first) as usize, count);
        }
        self.remaining_rows.first = end_row;
    }
}

impl Aggregator for RollingAggregator {
    type Output = Counts;

    fn reduce_block(
        &mut self,
        source: &mut dyn UserSource,
        _: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<bool> {
        let reader = ColumnReader::new(source, 0, host);
        if self.remaining_rows.is_empty() && !self.start_batch(reader) {
            return Ok(true);
        }
        if let Some(day) = reader.find_last_day(self.unread_days) {
            self.unread_days.last = day - 1;
            if let users @ [_, ..] = &reader.read_column(day)?[..] {
                source.apply_exclusions(self.push_suffix(day, users, reader.block), host)?;
            }
            return Ok(false);
        }
        self.unread_days = Span::EMPTY;
        let rows = self.remaining_rows;
        let next_column_day = reader.find_first_day(rows.clamp_start(rows.first + 1));
        if let users @ [_, ..] = &reader.read_column(rows.first)?[..] {
            self.prefix.resize(reader.block.len, 0);
            kernel::combine(&mut self.prefix, users, |a, b| a | b);
        }
        source.apply_exclusions(&mut self.prefix, host)?;
        self.count_rows(next_column_day.unwrap_or(rows.last + 1), reader.block);
        Ok(false)
    }

    fn get_max_block_bytes(&self, day_count: usize) -> usize {
        let suffix_count = day_count.min(self.window_days as usize).min(self.span.len());
        (TARGET_SUFFIX_BYTES / suffix_count.max(1)).clamp(256, UserBlock::MAX_BYTES)
    }

    fn take_result(&mut self) -> Counts {
        std::mem::take(&mut self.counts)
    }
}
