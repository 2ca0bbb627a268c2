//! The source for `DAILY` keys. They are columns already, so they are read in place, in id order.

use std::borrow::Cow;

use super::daily_columns::DailyColumns;
use super::{BlockSizeLimit, Cursor, Progress, SourceUser, UserSource};
use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::{Host, Key};
use crate::keys::{Pattern, UserId};
use crate::query::columnar::{UserBlock, kernel};
use crate::query::plan::QueryPlan;
use crate::streak::StreakConfig;

/// The first block is small, so that a query over few users stays cheap.
const FIRST_BLOCK_BYTES: usize = 256;
/// The block size once a key is a native bitmap, which takes far longer to read than a string.
const MAX_NATIVE_BLOCK_BYTES: usize = 512;

pub struct DailyKeySource {
    inputs: Vec<DailyColumns>,
    driver_count: usize,
    among: Option<Pattern>,
    block: UserBlock,
    has_started: bool,
    first_id: u32,
    /// The first id of the next page, once this page is full.
    next_page_id: Option<u32>,
}

impl DailyKeySource {
    pub fn new(plan: &QueryPlan, cursor: Cursor) -> Result<Self> {
        let first_id = match cursor {
            Cursor::Start => 0,
            Cursor::DailyId(id) => id,
            _ => return Err(cursor.to_unknown_error()),
        };
        Ok(Self {
            inputs: plan.inputs.iter().map(DailyColumns::new).collect(),
            driver_count: plan.driver_count,
            among: plan.among.clone(),
            block: UserBlock { start: first_id as usize / 512 * 64, len: FIRST_BLOCK_BYTES },
            has_started: false,
            first_id,
            next_page_id: None,
        })
    }

    fn get_id(&self, offset: usize) -> u32 {
        (self.block.start * 8 + offset) as u32
    }
}

impl UserSource for DailyKeySource {
    fn load_next_block(
        &mut self,
        _: &[StreakConfig],
        host: &mut dyn Host,
        size_limit: BlockSizeLimit,
    ) -> Result<Progress> {
        // The lengths of the keys are unknown until the first block has been read.
        if !std::mem::replace(&mut self.has_started, true) {
            return Ok(Progress::BlockReady);
        }
        self.inputs.iter_mut().for_each(DailyColumns::finish_block);
        let drivers = self.inputs[..self.driver_count].iter();
        let mut end = drivers.map(|input| input.max_key_len.get()).max().unwrap_or(0);
        let mut has_native_key = self.inputs.iter().any(|input| input.has_native_key.get());
        if let Some(among) = &self.among {
            let among = host.read_bitmap(Key::derived(among.text()), 0..0)?.unwrap_or_default();
            end = end.min(among.value_len);
            has_native_key |= among.is_native;
        }
        let start = self.block.byte_range().end;
        if end <= start || self.next_page_id.is_some() {
            return Ok(Progress::Finished);
        }
        let mut max_len = size_limit(self.inputs[0].count_remaining_days());
        if has_native_key {
            max_len = max_len.min(MAX_NATIVE_BLOCK_BYTES);
        }
        let len = (self.block.len * 4).min(max_len).min(end - start).next_multiple_of(64);
        self.block = UserBlock { start, len };
        Ok(Progress::BlockReady)
    }

    fn get_block(&self) -> UserBlock {
        self.block
    }

    fn get_user(&self, offset: usize) -> Option<SourceUser> {
        Some(SourceUser::new(UserId::Number(self.get_id(offset))))
    }

    fn find_first_day(&self, input: usize, days: Span) -> Option<Day> {
        self.inputs[input].find_first_day(days)
    }

    fn find_last_day(&self, input: usize, days: Span) -> Option<Day> {
        self.inputs[input].find_last_day(days)
    }

    fn read_column<'a>(
        &'a self,
        input: usize,
        day: Day,
        host: &'a dyn Host,
    ) -> Result<Cow<'a, [u8]>> {
        self.inputs[input].read_column(day, self.block, host).map(Cow::Borrowed)
    }

    fn apply_exclusions(&self, users: &mut [u8], host: &dyn Host) -> Result<()> {
        kernel::clear_before(users, (self.first_id as usize).saturating_sub(self.block.start * 8));
        if let Some(among) = &self.among {
            let among = host.read_bitmap(Key::derived(among.text()), self.block.byte_range())?;
            let among = self.block.pad_column(among.unwrap_or_default().bytes.into());
            kernel::combine(users, &among, |users, among| users & among);
        }
        Ok(())
    }

    fn try_end_page(&mut self, offset: usize) -> bool {
        self.next_page_id = Some(self.get_id(offset));
        true
    }

    fn get_next_cursor(&self) -> u64 {
        self.next_page_id.map_or(Cursor::Start, Cursor::DailyId).encode()
    }
}
