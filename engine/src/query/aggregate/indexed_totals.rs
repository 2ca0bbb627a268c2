//! Scores users by `TOTAL` from the day columns of an index.
//!
//! A span such as `MONTH` depends on each user's date. So a block's users are grouped by their
//! date, and a day counts only for the groups whose span contains it.

use std::borrow::Cow;
use std::rc::Rc;

use smallvec::SmallVec;

use super::Aggregator;
use super::score_collector::ScoreCollector;
use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::Host;
use crate::index::{BLOCK_USERS, SchemeIndex, UserProfile};
use crate::query::columnar::BitSlicedCounter;
use crate::query::columnar::kernel::{self, GROUP_LEN};
use crate::query::input::QueryInput;
use crate::query::plan::{QueryPlan, SkipPolicy};
use crate::query::score_filter::{ScoreFilter, ScoreRow};
use crate::query::source::{ColumnReader, UserSource};
use crate::streak::StreakConfig;

const ROWS_PER_STEP: usize = 512;
const KEY_READS_PER_STEP: usize = 16;
/// The group of the users who are scored from their keys, and not from the columns.
const IRREGULAR_GROUP: usize = 0;
/// The group of the users whom the result omits.
const OMITTED_GROUP: usize = 1;

#[derive(Clone, Copy)]
enum Stage {
    GroupUsers,
    /// The columns from this day on are not counted yet.
    CountDays(Day),
    /// Selects the users with the highest total that is not collected yet.
    SelectUsers,
    /// Adds the rows of the selected users, from `offset` on.
    AddRows {
        score: u32,
        offset: usize,
    },
    /// Reads the keys of the irregular users, from this offset on.
    ReadKeys(usize),
}

struct UserGroup {
    /// The days that count for these users.
    days: Span,
    users: Vec<u8>,
}

pub struct IndexedTotalAggregator {
    index: Rc<SchemeIndex>,
    filter: ScoreFilter,
    stage: Stage,
    groups: Vec<UserGroup>,
    /// For each of the index's distinct profiles, its position in `groups`.
    group_by_profile: Vec<usize>,
    totals: BitSlicedCounter,
    selected: Vec<u8>,
    collector: ScoreCollector,
}

impl IndexedTotalAggregator {
    /// `index` must have the columns and profiles of `configs[0]`, whose clock must give a date.
    pub fn plan(
        index: Rc<SchemeIndex>,
        filter: ScoreFilter,
        collector: ScoreCollector,
        configs: &[StreakConfig],
        host: &dyn Host,
    ) -> Result<(Self, QueryPlan)> {
        let days = filter.find_candidate_days(&configs[0], host)?;
        let plan = QueryPlan::new(vec![QueryInput::from_signed(configs, 0, days)], 1);
        let groups = [IRREGULAR_GROUP, OMITTED_GROUP]
            .map(|_| UserGroup { days: Span::EMPTY, users: Vec::new() });
        let aggregator = Self {
            index: Rc::clone(&index),
            filter,
            stage: Stage::GroupUsers,
            groups: groups.into(),
            group_by_profile: Vec::new(),
            totals: BitSlicedCounter::default(),
            selected: Vec::new(),
            collector,
        };
        Ok((aggregator, QueryPlan { columns: Some(index), ..plan }))
    }

    fn find_or_add_group(
        &mut self,
        profile: UserProfile,
        config: &StreakConfig,
        host: &dyn Host,
    ) -> usize {
        let own_zone = match profile {
            UserProfile::Irregular => return IRREGULAR_GROUP,
            UserProfile::Own { is_hidden: true, .. } if self.collector.omits_hidden_users() => {
                return OMITTED_GROUP;
            }
            UserProfile::Own { zone, .. } => zone,
            UserProfile::Common => None,
        };
        let zone = config.clock.zone.or(own_zone).or(config.clock.fallback_zone);
        // Reading such a user's keys reports the error.
        let Ok(today) = config.clock.get_today(host, zone) else { return IRREGULAR_GROUP };
        let days = config.rules.for_date(today).elapsed_span();
        if days.is_empty() {
            return OMITTED_GROUP;
        }
        self.groups.iter().position(|group| group.days == days).unwrap_or_else(|| {
            self.groups.push(UserGroup { days, users: Vec::new() });
            self.groups.len() - 1
        })
    }

    fn group_users(&mut self, source: &dyn UserSource, config: &StreakConfig, host: &dyn Host) {
        let (index, block) = (Rc::clone(&self.index), source.get_block());
        let profiles = index.borrow_profiles();
        for &profile in &profiles.distinct()[self.group_by_profile.len()..] {
            let group = self.find_or_add_group(profile, config, host);
            self.group_by_profile.push(group);
        }
        for group in &mut self.groups {
            kernel::reset_column(&mut group.users, block.len, 0);
        }
        let positions = profiles.get_positions(block.start * 8 / BLOCK_USERS);
        let positions = &positions[..positions.len().min(block.len * 8)];
        let common_users = &mut self.groups[self.group_by_profile[0]].users;
        common_users.fill(0xff);
        kernel::clear_before(common_users, positions.len());
        for (offset, &position) in positions.iter().enumerate() {
            let group = self.group_by_profile[usize::from(position)];
            self.groups[group].users[offset / 8] |= 0x80 >> (offset % 8);
        }
        self.totals.reset(block.len);
    }

    /// Adds a few columns to the totals.
    fn count_days(
        &mut self,
        source: &dyn UserSource,
        mut next_day: Day,
        host: &dyn Host,
    ) -> Result<Stage> {
        let (reader, mut columns) =
            (ColumnReader::new(source, 0, host), SmallVec::<Cow<_>, GROUP_LEN>::new());
        while columns.len() < GROUP_LEN
            && let Some(day) = reader.find_first_day(Span::ALL.clamp_start(next_day))
        {
            let mut column = reader.block.pad_column(reader.read_column(day)?);
            for group in
                self.groups.iter().filter(|it| !it.days.is_empty() && !it.days.contains(day))
            {
                kernel::combine(column.to_mut(), &group.users, |users, group| users & !group);
            }
            columns.push(column);
            next_day = day + 1;
        }
        if !columns.is_empty() {
            let columns = columns.iter().map(|column| &column[..]);
            self.totals.add_days(&kernel::make_group(columns, reader.block.all_zeros()));
            return Ok(Stage::CountDays(next_day));
        }
        kernel::reset_column(&mut self.selected, reader.block.len, 0xff);
        source.apply_exclusions(&mut self.selected, host)?;
        for group in [IRREGULAR_GROUP, OMITTED_GROUP] {
            kernel::combine(&mut self.selected, &self.groups[group].users, |all, group| {
                all & !group
            });
        }
        self.totals.retain_users(&self.selected);
        Ok(Stage::SelectUsers)
    }

    fn select_users(&mut self) -> Stage {
        let score = self.totals.take_highest(&mut self.selected);
        if score < self.collector.get_min_score(false) {
            Stage::ReadKeys(0)
        } else if self.collector.try_add_count(score, kernel::count_users(&self.selected)) {
            Stage::SelectUsers
        } else {
            Stage::AddRows { score, offset: 0 }
        }
    }

    fn add_rows(&mut self, source: &dyn UserSource, score: u32, mut next_offset: usize) -> Stage {
        for _ in 0..ROWS_PER_STEP {
            let Some(offset) = kernel::find_next_user(&self.selected, next_offset) else {
                return Stage::SelectUsers;
            };
            if let Some(user) = source.get_user(offset) {
                self.collector.add_row(ScoreRow::new(user.id, score));
            }
            next_offset = offset + 1;
        }
        Stage::AddRows { score, offset: next_offset }
    }

    /// Returns `None` after the last irregular user.
    fn read_keys(
        &mut self,
        source: &dyn UserSource,
        mut next_offset: usize,
        config: &StreakConfig,
        host: &dyn Host,
    ) -> Result<Option<Stage>> {
        for _ in 0..KEY_READS_PER_STEP {
            let users = &self.groups[IRREGULAR_GROUP].users;
            let Some(offset) = kernel::find_next_user(users, next_offset) else { return Ok(None) };
            next_offset = offset + 1;
            let Some(user) = source.get_user(offset) else { continue };
            let earliest_day =
                self.index.find_first_key_day(user.id.as_bytes(&mut itoa::Buffer::new()));
            let row = self.filter.evaluate_user(
                &StreakConfig { earliest_day, ..*config },
                &user.id,
                1,
                host,
            );
            if let Some(row) = SkipPolicy::DamagedOrDenied.filter_error(row)?.flatten() {
                self.collector.add_row(row);
            }
        }
        Ok(Some(Stage::ReadKeys(next_offset)))
    }
}

impl Aggregator for IndexedTotalAggregator {
    type Output = ScoreCollector;

    fn reduce_block(
        &mut self,
        source: &mut dyn UserSource,
        configs: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<bool> {
        let next_stage = match self.stage {
            Stage::GroupUsers => {
                self.group_users(source, &configs[0], host);
                Some(Stage::CountDays(Day::MIN))
            }
            Stage::CountDays(day) => Some(self.count_days(source, day, host)?),
            Stage::SelectUsers => Some(self.select_users()),
            Stage::AddRows { score, offset } => Some(self.add_rows(source, score, offset)),
            Stage::ReadKeys(offset) => self.read_keys(source, offset, &configs[0], host)?,
        };
        self.stage = next_stage.unwrap_or(Stage::GroupUsers);
        Ok(next_stage.is_none())
    }

    fn take_result(&mut self) -> ScoreCollector {
        std::mem::take(&mut self.collector)
    }
}
