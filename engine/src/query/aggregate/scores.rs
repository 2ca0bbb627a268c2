//! The general aggregator of `TOP`, `RANK`, `SCAN` and `HISTOGRAM`. It scores each user, and adds
//! their row to a `ScoreCollector`.

use super::Aggregator;
use super::column_scorer::ColumnScorer;
use super::score_collector::ScoreCollector;
use crate::error::Result;
use crate::host::Host;
use crate::query::columnar::{UserBlock, kernel};
use crate::query::input::QueryInput;
use crate::query::plan::{QueryPlan, SkipPolicy};
use crate::query::score_filter::{ScoreFilter, ScoreRow};
use crate::query::source::UserSource;
use crate::streak::{StreakConfig, UserState};

/// One step adds this many rows whose scores are known.
const ROWS_PER_STEP: usize = 256;
/// Reading a user's keys counts as this many rows.
const ROWS_PER_KEY_READ: usize = 16;

pub struct ScoreAggregator {
    filter: ScoreFilter,
    /// `Some` for `DAILY` keys. Other users are scored one at a time by the streak engine.
    column_scorer: Option<ColumnScorer>,
    next_offset: usize,
    /// The column of the users who score at least `selected_min_score`.
    selected: Vec<u8>,
    selected_min_score: Option<u32>,
    collector: ScoreCollector,
}

impl ScoreAggregator {
    /// `configs` has one element.
    pub fn plan(
        filter: ScoreFilter,
        collector: ScoreCollector,
        configs: &[StreakConfig],
        host: &dyn Host,
    ) -> Result<(Self, QueryPlan)> {
        let (column_scorer, inputs) = if configs[0].signed.layout.is_daily() {
            let (scorer, inputs) = ColumnScorer::plan(filter, configs, host)?;
            (Some(scorer), inputs)
        } else {
            let days = filter.find_candidate_days(&configs[0], host)?;
            (None, vec![QueryInput::from_signed(configs, 0, days)])
        };
        let aggregator = Self {
            filter,
            column_scorer,
            next_offset: 0,
            selected: Vec::new(),
            selected_min_score: None,
            collector,
        };
        // The frozen keys are drivers too. The source finds the highest id from the lengths of the
        // keys read so far, and an older signed key is read only once a streak reaches it. Until
        // then, a user on leave occurs only in the frozen keys.
        let driver_count = inputs.len();
        let plan = QueryPlan { score_filter: Some(filter), ..QueryPlan::new(inputs, driver_count) };
        Ok((aggregator, plan))
    }

    /// Scores some users of the block one at a time. Returns whether the block is finished.
    fn collect_users(
        &mut self,
        source: &mut dyn UserSource,
        config: &StreakConfig,
        host: &mut dyn Host,
    ) -> Result<bool> {
        let mut cost = 0;
        while cost < ROWS_PER_STEP {
            let Some(user) = source.get_user(self.next_offset) else { return Ok(true) };
            if self.collector.is_full_page() && source.try_end_page(self.next_offset) {
                return Ok(true);
            }
            self.next_offset += 1;
            cost += if user.indexed_row.is_some() { 1 } else { ROWS_PER_KEY_READ };
            let min_score = self.collector.get_min_score(false);
            let row = match user.indexed_row {
                Some(row) => Some(row).filter(|row| row.score >= min_score),
                None if config.signed.try_select_user_slot(&user.id, host)? => {
                    let config = &StreakConfig { earliest_day: user.first_key_day, ..*config };
                    let row = self.filter.evaluate_user(config, &user.id, min_score, host);
                    SkipPolicy::DamagedOrDenied.filter_error(row)?.flatten()
                }
                None => None,
            };
            if let Some(row) = row {
                self.collector.add_row(row);
            }
        }
        Ok(false)
    }

    /// Adds some of the rows that the column scorer has computed. Returns whether the block is
    /// finished.
    fn collect_column(
        &mut self,
        source: &mut dyn UserSource,
        config: &StreakConfig,
        host: &dyn Host,
    ) -> Result<bool> {
        let Some(scorer) = &mut self.column_scorer else { return Ok(true) };
        if !scorer.score_block(source, config, host)? {
            return Ok(false);
        }
        let min_score = self.collector.get_min_score(true);
        if self.selected_min_score.replace(min_score) != Some(min_score) {
            scorer.select_users(min_score, &mut self.selected);
            source.apply_exclusions(&mut self.selected, host)?;
        }
        let row_cost = if self.filter.day_end.is_some() { ROWS_PER_KEY_READ } else { 1 };
        for _ in 0..ROWS_PER_STEP / row_cost {
            let Some(offset) = kernel::find_next_user(&self.selected, self.next_offset) else {
                return Ok(true);
            };
            if self.collector.is_full_page() && source.try_end_page(offset) {
                return Ok(true);
            }
            self.next_offset = offset + 1;
            let Some(user) = source.get_user(offset) else { continue };
            let mut row = ScoreRow::new(user.id, scorer.get_score(offset));
            if self.filter.day_end.is_some() {
                let user = &mut UserState::load_on(config, host, &row.id, scorer.today)?;
                row.expires = config.compute_expiry(host, user)?;
            }
            self.collector.add_row(row);
        }
        Ok(false)
    }
}

impl Aggregator for ScoreAggregator {
    type Output = ScoreCollector;

    fn reduce_block(
        &mut self,
        source: &mut dyn UserSource,
        configs: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<bool> {
        let is_finished = match self.column_scorer {
            Some(_) => self.collect_column(source, &configs[0], host)?,
            None => self.collect_users(source, &configs[0], host)?,
        };
        if is_finished {
            (self.next_offset, self.selected_min_score) = (0, None);
            self.column_scorer.iter_mut().for_each(ColumnScorer::finish_block);
        }
        Ok(is_finished)
    }

    fn get_max_block_bytes(&self, _: usize) -> usize {
        self.column_scorer.as_ref().map_or(UserBlock::MAX_BYTES, ColumnScorer::get_max_block_bytes)
    }

    fn take_result(&mut self) -> ScoreCollector {
        std::mem::take(&mut self.collector)
    }
}
