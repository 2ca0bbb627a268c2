//! The source for users who have their own keys and no usable index. It finds them by scanning
//! the keyspace or a set, and transposes each batch of them into columns.

use std::borrow::Cow;
use std::rc::Rc;

use super::id_scanner::{FoundUser, IdScanner, MAX_SCAN_COUNT, select_set_slot};
use super::iterations::{IterationScope, IterationTable, PageReader};
use super::key_bounds::KeyBounds;
use super::transposed_batch::TransposedBatch;
use super::user_reader::UserReader;
use super::{BlockSizeLimit, Cursor, Progress, SourceUser, UserSource};
use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::{Host, Key};
use crate::keys::{Pattern, UserId, find_fixed_tag};
use crate::query::columnar::UserBlock;
use crate::query::input::{BitmapRole, QueryInput};
use crate::query::plan::QueryPlan;
use crate::streak::bits::WORD_DAYS;
use crate::streak::{ScoreMetric, StreakConfig};

/// The target size of all columns of a block together.
const TARGET_BATCH_BYTES: usize = 1024 * 1024;
const MAX_COLUMN_BYTES: usize = 512;
/// Key lookups in one step, unless a single user needs more.
const LOOKUPS_PER_STEP: usize = 64;
/// A set membership test costs about as much as this many key lookups.
const LOOKUPS_PER_MEMBERSHIP: usize = 4;
/// Above this many keys per user, a pass to find `KeyBounds` costs less than the lookups it saves.
const MAX_UNBOUNDED_KEYS: usize = 24;

enum IdSupplier {
    Scanner(IdScanner),
    Page(PageReader),
}

pub struct PerUserKeySource {
    reader: UserReader,
    /// False if the aggregator scores users. A block is then only a list of ids.
    loads_columns: bool,
    /// For each input, the bounds of its keys if they are worth a pass.
    bounds: Vec<Option<KeyBounds>>,
    /// The number of leading elements of `bounds` that are complete.
    complete_bounds_count: usize,
    supplier: IdSupplier,
    is_exhausted: bool,
    scans_keyspace: bool,
    /// The sets that the supplier scans, until the caller's access to them has been checked.
    unchecked_sets: Vec<Pattern>,
    /// Users that the supplier has found and that are not in a block yet.
    pending: Vec<FoundUser>,
    ids: Vec<UserId>,
    batches: Vec<TransposedBatch>,
    block: UserBlock,
    is_block_complete: bool,
}

impl PerUserKeySource {
    pub fn new(
        mut plan: QueryPlan,
        cursor: Cursor,
        iterations: &Rc<IterationTable>,
        configs: &[StreakConfig],
        host: &dyn Host,
    ) -> Result<Self> {
        let input_count = plan.inputs.len();
        let drivers =
            if plan.among.is_some() { input_count..input_count + 1 } else { 0..plan.driver_count };
        plan.inputs.extend(plan.among.as_ref().map(QueryInput::from_ids));
        let driver_inputs = &plan.inputs[drivers.clone()];
        let sets = driver_inputs.iter().filter(|input| input.bitmap().is_none());
        let sets: Vec<_> = sets.map(|input| input.pattern().clone()).collect();
        let has_key_driver = sets.len() < driver_inputs.len();

        let scanner = IdScanner::new(&plan.inputs, drivers, configs);
        let supplier = match plan.page {
            None => IdSupplier::Scanner(scanner),
            Some(page) => {
                let patterns = driver_inputs.iter().map(|it| it.pattern().text().into()).collect();
                let scope = IterationScope { database: host.get_database(), patterns };
                IdSupplier::Page(PageReader::open(iterations, scope, scanner, page, cursor)?)
            }
        };

        // A streak reads only back to its first missed day, so it needs no bounds.
        let reads_all_days = plan.score_filter.is_none_or(|it| it.metric != ScoreMetric::Streak);
        let may_bound = has_key_driver && plan.page.is_none() && reads_all_days;
        let create_bounds = |input: &QueryInput| {
            let is_wide = may_bound && input.count_keys(Span::ALL) > MAX_UNBOUNDED_KEYS;
            Some(KeyBounds::new(input.signed_bitmap().filter(|_| is_wide)?, input.span()))
        };
        let first_bitmap = plan.iter_bitmaps().next();
        let spans_slots =
            first_bitmap.is_some_and(|it| find_fixed_tag(it.pattern.text()).is_none());
        Ok(Self {
            loads_columns: plan.score_filter.is_none(),
            bounds: plan.inputs.iter().map(create_bounds).collect(),
            complete_bounds_count: 0,
            supplier,
            is_exhausted: false,
            scans_keyspace: has_key_driver || spans_slots,
            unchecked_sets: sets,
            pending: Vec::new(),
            ids: Vec::new(),
            batches: Vec::new(),
            block: UserBlock { start: 0, len: 0 },
            is_block_complete: true,
            reader: UserReader::new(plan.inputs, plan.driver_count),
        })
    }

    /// Does one step of the preliminary work. Returns whether all of it is done.
    fn prepare(&mut self, host: &mut dyn Host) -> Result<bool> {
        // A repeated page comes from memory, but still needs the right to read the set.
        for set in std::mem::take(&mut self.unchecked_sets) {
            select_set_slot(&set, host)?;
            host.key_exists(Key::derived(set.text()))?;
        }
        while let Some(bounds) = self.bounds.get_mut(self.complete_bounds_count) {
            if !bounds.as_mut().map_or(Ok(true), |bounds| bounds.scan_batch(host))? {
                return Ok(false);
            }
            self.complete_bounds_count += 1;
        }
        Ok(true)
    }

    fn find_users(&mut self, host: &mut dyn Host) -> Result<()> {
        match &mut self.supplier {
            IdSupplier::Scanner(scanner) => {
                scanner.scan_batch(host, MAX_SCAN_COUNT, &mut self.pending)?;
                self.is_exhausted = scanner.is_finished();
            }
            IdSupplier::Page(reader) => {
                if let Some(users) = reader.read_page(host)? {
                    (self.pending, self.is_exhausted) = (users, true);
                }
            }
        }
        Ok(())
    }

    /// Each input, with the span that covers most users' keys in it.
    fn iter_typical_spans(&self) -> impl Iterator<Item = (&QueryInput, Span)> {
        let spans =
            self.bounds.iter().map(|it| it.as_ref().map_or(Span::ALL, KeyBounds::get_typical_span));
        self.reader.inputs.iter().zip(spans)
    }

    fn start_block(&mut self) {
        let count_columns = |(input, span): (&QueryInput, Span)| {
            let days =
                if input.has_role(BitmapRole::AnySigned) { Span::EMPTY } else { input.span() };
            days.intersect(span).len() + 2 * WORD_DAYS as usize
        };
        let column_count: usize = self.iter_typical_spans().map(count_columns).sum();
        self.block.len = (TARGET_BATCH_BYTES / column_count).clamp(8, MAX_COLUMN_BYTES) / 8 * 8;
        let create_batch = |_| TransposedBatch::new(self.block.len);
        self.batches = self.reader.inputs.iter().map(create_batch).collect();
        self.ids.clear();
    }

    /// Reads a few pending users into the block. Returns whether the block is full.
    fn load_columns(&mut self, configs: &[StreakConfig], host: &mut dyn Host) -> Result<bool> {
        let count_lookups = |(input, span): (&QueryInput, Span)| {
            input.bitmap().map_or(LOOKUPS_PER_MEMBERSHIP, |_| input.count_keys(span).max(1))
        };
        let lookups_per_user: usize = self.iter_typical_spans().map(count_lookups).sum();
        let free_offsets = self.block.len * 8 - self.ids.len();
        for _ in 0..(LOOKUPS_PER_STEP / lookups_per_user).clamp(1, free_offsets) {
            let Some(user) = self.pending.pop() else { break };
            self.load_user(user, configs, host)?;
        }
        // Users with stray keys can allocate tiles that `start_block` did not allow for.
        let batch_bytes: usize = self.batches.iter().map(TransposedBatch::count_bytes).sum();
        Ok(self.ids.len() == self.block.len * 8 || batch_bytes > 2 * TARGET_BATCH_BYTES)
    }

    fn load_user(
        &mut self,
        user: FoundUser,
        configs: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<()> {
        if let Some(bitmap) = self.reader.inputs.iter().find_map(QueryInput::bitmap)
            && !bitmap.try_select_user_slot(&user.id, host)?
        {
            return Ok(());
        }
        let get_bounds = |input: usize| get_user_span(&self.bounds[input], &user.id);
        if self.reader.read_bitmaps(&user.id, get_bounds, configs, host)? {
            self.reader.read_memberships(&user, host)?;
            for word in &self.reader.words {
                self.batches[word.input].set_days(self.ids.len(), word.word);
            }
            self.ids.push(user.id);
        }
        Ok(())
    }
}

fn get_user_span(bounds: &Option<KeyBounds>, id: &UserId) -> Span {
    bounds.as_ref().map_or(Span::ALL, |bounds| bounds.get_user_span(id))
}

impl UserSource for PerUserKeySource {
    fn load_next_block(
        &mut self,
        configs: &[StreakConfig],
        host: &mut dyn Host,
        _: BlockSizeLimit,
    ) -> Result<Progress> {
        if !self.prepare(host)? {
            return Ok(Progress::Loading);
        }
        if std::mem::take(&mut self.is_block_complete) {
            self.start_block();
        }
        let is_full = if self.pending.is_empty() && !self.is_exhausted {
            self.find_users(host)?;
            false
        } else if self.loads_columns {
            self.load_columns(configs, host)?
        } else {
            self.ids.extend(self.pending.drain(..).map(|user| user.id));
            self.block.len = self.ids.len().div_ceil(8);
            true
        };
        let is_last = self.pending.is_empty() && self.is_exhausted;
        self.is_block_complete = (is_full || is_last) && !self.ids.is_empty();
        Ok(match (self.is_block_complete, is_last) {
            (true, _) => Progress::BlockReady,
            (false, true) => Progress::Finished,
            (false, false) => Progress::Loading,
        })
    }

    fn get_block(&self) -> UserBlock {
        self.block
    }

    fn get_user(&self, offset: usize) -> Option<SourceUser> {
        let id = self.ids.get(offset)?.clone();
        let first_key_day = get_user_span(&self.bounds[0], &id).first;
        Some(SourceUser { first_key_day, ..SourceUser::new(id) })
    }

    fn find_first_day(&self, input: usize, days: Span) -> Option<Day> {
        self.batches[input].find_first_day(days)
    }

    fn find_last_day(&self, input: usize, days: Span) -> Option<Day> {
        self.batches[input].find_last_day(days)
    }

    fn read_column<'a>(&'a self, input: usize, day: Day, _: &'a dyn Host) -> Result<Cow<'a, [u8]>> {
        Ok(self.batches[input].get_column(day).into())
    }

    fn get_next_cursor(&self) -> u64 {
        match &self.supplier {
            IdSupplier::Page(reader) => reader.next_cursor.encode(),
            IdSupplier::Scanner(_) => 0,
        }
    }

    fn scans_keyspace(&self) -> bool {
        self.scans_keyspace
    }
}
