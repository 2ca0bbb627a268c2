//! The sources of users: daily keys, a scan of per-user keys or of a set, and an index.

mod cursor;
mod daily_columns;
mod daily_keys;
mod id_scanner;
mod index_columns;
mod iterations;
mod key_bounds;
mod per_user_keys;
mod ranking;
mod transposed_batch;
mod user_reader;
mod visited_set;

use std::borrow::Cow;

pub use cursor::Cursor;
pub use daily_keys::DailyKeySource;
pub use index_columns::IndexColumnSource;
pub use iterations::IterationTable;
pub use per_user_keys::PerUserKeySource;
pub use ranking::RankingSource;

use super::columnar::UserBlock;
use super::score_filter::ScoreRow;
use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::Host;
use crate::keys::UserId;
use crate::streak::StreakConfig;

pub enum Progress {
    Loading,
    BlockReady,
    Finished,
}

/// Maps the number of days that the first input has in a block to the block's maximum bytes.
pub type BlockSizeLimit<'a> = &'a dyn Fn(usize) -> usize;

/// One user of the current block.
#[derive(Clone)]
pub struct SourceUser {
    pub id: UserId,
    /// The user has no key with an earlier day.
    pub first_key_day: Day,
    /// The user's row, if an index holds it. Otherwise the aggregator reads their keys.
    pub indexed_row: Option<ScoreRow>,
}

impl SourceUser {
    fn new(id: UserId) -> Self {
        Self { id, first_key_day: Day::MIN, indexed_row: None }
    }
}

/// Yields each user once, in blocks. A user is identified by their offset in the current block.
///
/// For each input and day, a block has a column: a bitmap with a bit for each offset. If the plan
/// scores users who have their own keys, blocks have users but no columns.
pub trait UserSource {
    /// Discards the current block, and does one step of loading the next.
    fn load_next_block(
        &mut self,
        configs: &[StreakConfig],
        host: &mut dyn Host,
        size_limit: BlockSizeLimit,
    ) -> Result<Progress>;

    fn get_block(&self) -> UserBlock;

    /// `None` if no user has this offset.
    fn get_user(&self, offset: usize) -> Option<SourceUser>;

    /// The first of `days` whose column of `input` may have a set bit.
    fn find_first_day(&self, _input: usize, _days: Span) -> Option<Day> {
        None
    }

    /// The last of `days` whose column of `input` may have a set bit.
    fn find_last_day(&self, _input: usize, _days: Span) -> Option<Day> {
        None
    }

    /// The column may be shorter than the block, or empty.
    fn read_column<'a>(
        &'a self,
        _input: usize,
        _day: Day,
        _host: &'a dyn Host,
    ) -> Result<Cow<'a, [u8]>> {
        Ok(Cow::default())
    }

    /// Clears the bits of the users who are in the block but must not be in the result: those
    /// outside `AMONG`, those before the cursor, and those with a damaged key.
    fn apply_exclusions(&self, _users: &mut [u8], _host: &dyn Host) -> Result<()> {
        Ok(())
    }

    /// Ends a full page before the user at `offset`. Returns false if the source cannot resume
    /// inside a block; the page then takes the rest of the block.
    fn try_end_page(&mut self, _offset: usize) -> bool {
        false
    }

    /// The cursor of the next page, or 0 after the last page.
    fn get_next_cursor(&self) -> u64;

    /// See [`Job::scans_keyspace`](crate::host::Job::scans_keyspace).
    fn scans_keyspace(&self) -> bool {
        false
    }
}

/// The columns of one input in the current block.
#[derive(Clone, Copy)]
pub struct ColumnReader<'a> {
    pub block: UserBlock,
    source: &'a dyn UserSource,
    input: usize,
    host: &'a dyn Host,
}

impl<'a> ColumnReader<'a> {
    pub fn new(source: &'a dyn UserSource, input: usize, host: &'a dyn Host) -> Self {
        Self { block: source.get_block(), source, input, host }
    }

    pub fn find_first_day(self, days: Span) -> Option<Day> {
        self.source.find_first_day(self.input, days)
    }

    pub fn find_last_day(self, days: Span) -> Option<Day> {
        self.source.find_last_day(self.input, days)
    }

    /// The column may be shorter than the block, or empty.
    pub fn read_column(self, day: Day) -> Result<Cow<'a, [u8]>> {
        self.source.read_column(self.input, day, self.host)
    }
}
