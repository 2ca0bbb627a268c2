//! The source that reads day columns from indexes, in the order of dense ids.

use std::borrow::Cow;
use std::rc::Rc;

use super::user_reader::UserReader;
use super::{BlockSizeLimit, Cursor, Progress, SourceUser, UserSource};
use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::Host;
use crate::index::{BLOCK_USERS, CatchUp, Column, SchemeIndex};
use crate::keys::UserId;
use crate::query::columnar::{UserBlock, kernel};
use crate::query::plan::QueryPlan;
use crate::streak::StreakConfig;

struct IndexedInput {
    index: Rc<SchemeIndex>,
    catch_up: CatchUp,
    /// A snapshot of the current block's non-empty columns, oldest first.
    columns: Vec<(Day, Column)>,
}

pub struct IndexColumnSource {
    inputs: Vec<IndexedInput>,
    /// Decides, as a scan would, whether a user's damaged key omits them.
    reader: UserReader,
    first_dense_id: u32,
    /// The position of the next block among all blocks.
    next_block: usize,
    block: UserBlock,
    /// The dictionary's insert count when the snapshot was taken.
    snapshot_insert_count: u32,
    /// The dense ids of the block's damaged users who are not checked yet.
    unchecked_ids: Vec<u32>,
    omitted_offsets: Vec<usize>,
    /// The first dense id of the next page, once this page is full.
    next_page_id: Option<u32>,
}

impl IndexColumnSource {
    /// `indexes` has one element for each input of `plan`.
    pub fn new(
        plan: QueryPlan,
        indexes: Vec<Rc<SchemeIndex>>,
        cursor: Cursor,
        host: &dyn Host,
    ) -> Result<Self> {
        let first_dense_id = cursor.to_dense_id(indexes[0].borrow_dictionary().get_epoch())?;
        let create_input = |index: Rc<SchemeIndex>| {
            let catch_up = CatchUp::new(&index, host.now_millis());
            IndexedInput { index, catch_up, columns: Vec::new() }
        };
        Ok(Self {
            inputs: indexes.into_iter().map(create_input).collect(),
            reader: UserReader::new(plan.inputs, plan.driver_count),
            first_dense_id,
            next_block: first_dense_id as usize / BLOCK_USERS,
            block: UserBlock { start: 0, len: 0 },
            snapshot_insert_count: 0,
            unchecked_ids: Vec::new(),
            omitted_offsets: Vec::new(),
            next_page_id: None,
        })
    }

    fn get_first_block_id(&self) -> usize {
        self.block.start * 8
    }

    /// Returns false if there is no further block.
    fn take_snapshot(&mut self) -> bool {
        let dictionary = self.inputs[0].index.borrow_dictionary();
        let (id_limit, first_id) = (dictionary.id_limit() as usize, self.next_block * BLOCK_USERS);
        self.snapshot_insert_count = dictionary.insert_count();
        drop(dictionary);
        if first_id >= id_limit || self.next_page_id.is_some() {
            return false;
        }
        let len = (id_limit - first_id).min(BLOCK_USERS).next_multiple_of(512) / 8;
        self.block = UserBlock { start: first_id / 8, len };
        for (input, query_input) in self.inputs.iter_mut().zip(&self.reader.inputs) {
            input.columns = input.index.copy_columns(self.next_block, &query_input.days);
            self.unchecked_ids.extend(input.index.list_damaged_users(self.next_block));
        }
        self.omitted_offsets.clear();
        self.next_block += 1;
        true
    }

    /// Omits the user if the query needs their damaged key. Otherwise the columns are correct,
    /// because the index holds the days of all their valid keys.
    fn check_damaged_user(
        &mut self,
        dense_id: u32,
        configs: &[StreakConfig],
        host: &dyn Host,
    ) -> Result<()> {
        let offset = dense_id as usize - self.get_first_block_id();
        let Some(SourceUser { id, .. }) = self.get_user(offset) else { return Ok(()) };
        let get_bounds = |input: usize| {
            let id = id.as_bytes(&mut itoa::Buffer::new()).to_vec();
            Span::ALL.clamp_start(self.inputs[input].index.find_first_key_day(&id))
        };
        if !self.reader.read_bitmaps(&id, get_bounds, configs, host)? {
            self.omitted_offsets.push(offset);
        }
        Ok(())
    }

    fn get_columns(&self, input: usize, days: Span) -> &[(Day, Column)] {
        let columns = &self.inputs[input].columns;
        let columns = &columns[columns.partition_point(|(day, _)| *day < days.first)..];
        &columns[..columns.partition_point(|(day, _)| *day <= days.last)]
    }
}

impl UserSource for IndexColumnSource {
    fn load_next_block(
        &mut self,
        configs: &[StreakConfig],
        host: &mut dyn Host,
        _: BlockSizeLimit,
    ) -> Result<Progress> {
        for input in &self.inputs {
            if !input.catch_up.step(&input.index, host)? {
                return Ok(Progress::Loading);
            }
        }
        match self.unchecked_ids.pop() {
            Some(dense_id) => self.check_damaged_user(dense_id, configs, host)?,
            None if self.take_snapshot() => {}
            None => return Ok(Progress::Finished),
        }
        Ok(if self.unchecked_ids.is_empty() { Progress::BlockReady } else { Progress::Loading })
    }

    fn get_block(&self) -> UserBlock {
        self.block
    }

    fn get_user(&self, offset: usize) -> Option<SourceUser> {
        let dense_id = (self.get_first_block_id() + offset) as u32;
        let dictionary = self.inputs[0].index.borrow_dictionary();
        let id = dictionary.get_unchanged_id(dense_id, self.snapshot_insert_count)?;
        Some(SourceUser::new(UserId::from_bytes(id)))
    }

    fn find_first_day(&self, input: usize, days: Span) -> Option<Day> {
        self.get_columns(input, days).first().map(|(day, _)| *day)
    }

    fn find_last_day(&self, input: usize, days: Span) -> Option<Day> {
        self.get_columns(input, days).last().map(|(day, _)| *day)
    }

    fn read_column<'a>(&'a self, input: usize, day: Day, _: &'a dyn Host) -> Result<Cow<'a, [u8]>> {
        let column = self.get_columns(input, Span::new(day, day)).first();
        Ok(column.map_or_default(|(_, column)| column.to_bytes(self.block.len)))
    }

    fn apply_exclusions(&self, users: &mut [u8], _: &dyn Host) -> Result<()> {
        kernel::clear_before(
            users,
            (self.first_dense_id as usize).saturating_sub(self.get_first_block_id()),
        );
        for &offset in &self.omitted_offsets {
            if let Some(byte) = users.get_mut(offset / 8) {
                *byte &= !(0x80 >> (offset % 8));
            }
        }
        Ok(())
    }

    fn try_end_page(&mut self, offset: usize) -> bool {
        self.next_page_id = Some((self.get_first_block_id() + offset) as u32);
        true
    }

    fn get_next_cursor(&self) -> u64 {
        let epoch = self.inputs[0].index.borrow_dictionary().get_epoch();
        self.next_page_id.map_or(0, |dense_id| Cursor::Index { epoch, dense_id }.encode())
    }
}
