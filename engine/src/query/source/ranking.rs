//! The source that enumerates the users of an index's ranking, in the order of their dense ids.
//!
//! It serves `SCAN`, and any other ranking query that the stored order cannot answer, as at an
//! instant at which some scores do not hold. The aggregator reads the keys of each user who has no
//! `indexed_row`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use foldhash::fast::RandomState;

use super::{BlockSizeLimit, Cursor, Progress, SourceUser, UserSource};
use crate::calendar::{Day, Zone};
use crate::error::Result;
use crate::host::Host;
use crate::index::{CatchUp, SchemeIndex};
use crate::keys::UserId;
use crate::query::columnar::UserBlock;
use crate::query::plan::PageRequest;
use crate::query::score_filter::{ScoreFilter, ScoreRow};
use crate::streak::{ScoreMetric, StreakConfig};

const DENSE_IDS_PER_STEP: u32 = 4096;
const MAX_BLOCK_USERS: usize = 256;

pub struct RankingSource {
    index: Rc<SchemeIndex>,
    filter: ScoreFilter,
    catch_up: CatchUp,
    next_dense_id: u32,
    max_block_users: usize,
    /// The users of the block, with their dense ids.
    users: Vec<(u32, SourceUser)>,
    /// By zone number: today in that zone, or `None` if it does not satisfy `ENDS`.
    selected_dates: HashMap<i32, Option<Day>, RandomState>,
    /// The first dense id of the next page, once this page is full.
    next_page_id: Option<u32>,
}

impl RankingSource {
    pub fn new(
        index: Rc<SchemeIndex>,
        filter: ScoreFilter,
        page: Option<PageRequest>,
        cursor: Cursor,
        host: &dyn Host,
    ) -> Result<Self> {
        let next_dense_id = cursor.to_dense_id(index.borrow_dictionary().get_epoch())?;
        Ok(Self {
            catch_up: CatchUp::new(&index, host.now_millis()),
            index,
            filter,
            next_dense_id,
            max_block_users: page.map_or(usize::MAX, |page| page.count + 1).min(MAX_BLOCK_USERS),
            users: Vec::new(),
            selected_dates: HashMap::default(),
            next_page_id: None,
        })
    }

    /// Whether a streak that is not due before `earliest_due_date` can satisfy the filter.
    fn may_be_at_risk(
        &mut self,
        zone: Zone,
        earliest_due_date: Day,
        config: &StreakConfig,
        host: &dyn Host,
    ) -> Result<bool> {
        let today = match self.selected_dates.entry(zone.to_number()) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                let today = config.clock.get_today(host, Some(zone))?;
                let is_selected =
                    self.filter.matches_day_end(config.clock, Some(zone), today, host)?;
                *entry.insert(is_selected.then_some(today))
            }
        };
        Ok(today.is_some_and(|today| earliest_due_date <= today))
    }
}

impl UserSource for RankingSource {
    fn load_next_block(
        &mut self,
        configs: &[StreakConfig],
        host: &mut dyn Host,
        _: BlockSizeLimit,
    ) -> Result<Progress> {
        let (index, config, metric) = (Rc::clone(&self.index), &configs[0], self.filter.metric);
        if !self.catch_up.step(&index, host)? {
            return Ok(Progress::Loading);
        }
        let (first, dictionary) = (self.next_dense_id, index.borrow_dictionary());
        if first >= dictionary.id_limit() || self.next_page_id.is_some() {
            return Ok(Progress::Finished);
        }
        self.users.clear();
        self.next_dense_id = first.saturating_add(DENSE_IDS_PER_STEP).min(dictionary.id_limit());
        index.visit_ranked_users(
            metric,
            config.clock.now(),
            self.filter.lost,
            first..self.next_dense_id,
            |user| {
                if let Some((zone, due_date)) = user.deadline.filter(|_| self.filter.at_risk)
                    && !self.may_be_at_risk(zone, due_date, config, host)?
                {
                    return Ok(true);
                }
                let id = UserId::from_bytes(dictionary.get_id(user.dense_id));
                let score =
                    user.score.filter(|_| !self.filter.at_risk && self.filter.lost.is_none());
                let indexed_row = score.map(|score| ScoreRow {
                    is_hidden: user.is_hidden,
                    ..ScoreRow::new(id.clone(), score)
                });
                let first_key_day =
                    if metric == ScoreMetric::Streak { Day::MIN } else { user.first_key_day };
                self.users.push((user.dense_id, SourceUser { id, first_key_day, indexed_row }));
                let is_full = self.users.len() == self.max_block_users;
                if is_full {
                    self.next_dense_id = user.dense_id + 1;
                }
                Ok(!is_full)
            },
        )?;
        Ok(if self.users.is_empty() { Progress::Loading } else { Progress::BlockReady })
    }

    fn get_block(&self) -> UserBlock {
        UserBlock { start: 0, len: self.users.len().div_ceil(8) }
    }

    fn get_user(&self, offset: usize) -> Option<SourceUser> {
        self.users.get(offset).map(|(_, user)| user.clone())
    }

    fn try_end_page(&mut self, offset: usize) -> bool {
        self.next_page_id = Some(self.users[offset].0);
        true
    }

    fn get_next_cursor(&self) -> u64 {
        let epoch = self.index.borrow_dictionary().get_epoch();
        self.next_page_id.map_or(0, |dense_id| Cursor::Index { epoch, dense_id }.encode())
    }
}
