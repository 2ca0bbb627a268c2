//! The index of one definition of a scheme.

use std::cell::{Cell, Ref, RefCell};
use std::ops::Range;
use std::rc::Rc;

use super::day_columns::{BLOCK_USERS, Column};
use super::dictionary::UserDictionary;
use super::evaluation::Evaluator;
use super::ranking::Ranking;
use super::user_profiles::UserProfiles;
use super::user_table::{Update, UserTable};
use crate::calendar::{Day, ServerClock, Span, Zone};
use crate::error::Result;
use crate::host::Host;
use crate::keys::UserId;
use crate::query::aggregate::Histogram;
use crate::query::{InstantRange, RankedScore};
use crate::scheme::Scheme;
use crate::streak::ScoreMetric;

pub struct SchemeIndex {
    pub scheme: Rc<Scheme>,
    /// The metric of each of the table's rankings.
    metrics: Vec<ScoreMetric>,
    pub(super) dictionary: Rc<RefCell<UserDictionary>>,
    pub(super) table: RefCell<UserTable>,
    /// Set when the zone rules have changed. The stored scores are then not used.
    pub(super) has_stale_scores: Cell<bool>,
}

/// One user of a ranking, at one instant.
pub struct IndexedUser {
    pub dense_id: u32,
    /// `None` if the stored score does not hold at the instant, so the keys must be read.
    pub score: Option<u32>,
    /// Valid only with a stored score.
    pub is_hidden: bool,
    pub first_key_day: Day,
    /// The user's zone, and the earliest day on which their streak can be due. `None` unless
    /// `score` is a stored streak, and for a user with their own `DAYSTART`.
    pub deadline: Option<(Zone, Day)>,
}

impl SchemeIndex {
    pub(super) fn new(scheme: Rc<Scheme>, dictionary: Rc<RefCell<UserDictionary>>) -> Self {
        let metrics = scheme.list_board_metrics();
        let has_deadlines = metrics.contains(&ScoreMetric::Streak);
        let table = UserTable::new(metrics.len(), has_deadlines, scheme.options.index);
        Self {
            scheme,
            metrics,
            dictionary,
            table: table.into(),
            has_stale_scores: Cell::new(false),
        }
    }

    /// Records a change to a key of the user `id`. `changed_days` are those of a bitmap key, or
    /// empty for another key, which matters only to a user who has a bitmap key.
    pub(super) fn mark_dirty(&self, id: &[u8], changed_days: Span) {
        let (mut table, mut dictionary) = (self.table.borrow_mut(), self.dictionary.borrow_mut());
        let dense_id = match dictionary.find(id) {
            Some(dense_id) if table.get_entry(dense_id).is_some() => dense_id,
            _ if changed_days.is_empty() => return,
            dense_id => dense_id.unwrap_or_else(|| dictionary.insert(id)),
        };
        table.mark_dirty(dense_id, changed_days, &mut dictionary);
    }

    /// Reads the user's keys and stores the result. The host must be in `ReadScope::Server`.
    pub(super) fn update_user(&self, update: &Update, host: &dyn Host) -> Result<()> {
        let id = &UserId::from_bytes(self.dictionary.borrow().get_id(update.dense_id));
        let now_millis = host.now_millis();
        let config = &self
            .scheme
            .to_streak_config(ServerClock { time: now_millis / 1000, default_zone: None });
        let (metrics, reads_words) = (&self.metrics[..], self.scheme.options.index);
        host.take_earliest_expiry();
        let evaluator = Evaluator { config, metrics, reads_words, id, host };
        let result = evaluator.evaluate_user(update.key_days, update.changed_days);
        // The server treats a key as expired once the time is past its expiry.
        let key_expiry_millis = host.take_earliest_expiry().map(|millis| millis.saturating_add(1));

        let (mut table, dictionary) = (self.table.borrow_mut(), &mut self.dictionary.borrow_mut());
        match &result {
            Ok(it) => table.finish_update(update, it, key_expiry_millis, now_millis, dictionary),
            Err(_) => table.mark_dirty(update.dense_id, update.changed_days, dictionary),
        }
        result.map(drop)
    }

    /// Whether a build for `scheme` would store the same as this index does.
    pub(super) fn is_valid_for(&self, scheme: &Scheme) -> bool {
        let clock = ServerClock { time: 0, default_zone: None };
        let has_same_scores = || {
            !self.has_stale_scores.get()
                && self.scheme.to_streak_config(clock) == scheme.to_streak_config(clock)
        };
        self.scheme.signed == scheme.signed
            && self.scheme.options.index == scheme.options.index
            && self.metrics == scheme.list_board_metrics()
            && (!scheme.options.index || self.can_total(scheme))
            && (self.metrics.is_empty() || has_same_scores())
    }

    /// Whether this index has the columns and the profiles for the totals of `scheme`.
    pub fn can_total(&self, scheme: &Scheme) -> bool {
        let (own, other) = (&self.scheme.options, &scheme.options);
        own.index
            && self.scheme.signed == scheme.signed
            && (&own.zone, &own.settings, &own.freezes)
                == (&other.zone, &other.settings, &other.freezes)
            && (own.zone.is_none() || own.tz == other.tz)
            && (own.freezes.is_none() || own.frozen == other.frozen)
    }

    fn find_ranking(&self, metric: ScoreMetric) -> Option<usize> {
        self.metrics.iter().position(|&other| other == metric)
    }

    pub fn has_ranking(&self, metric: ScoreMetric) -> bool {
        self.find_ranking(metric).is_some()
    }

    fn are_scores_valid_from(&self, instant: i64) -> bool {
        !self.has_stale_scores.get() && self.table.borrow().valid_from <= instant
    }

    /// The ranking by `metric`, if every stored score holds at `instant`. The caller must have
    /// caught up, and must drop the view before the next host call.
    pub fn view_ranking(&self, metric: ScoreMetric, instant: i64) -> Option<RankingView<'_>> {
        let (position, table) = (self.find_ranking(metric)?, self.table.borrow());
        let is_valid = self.are_scores_valid_from(instant)
            && instant.saturating_mul(1000) < table.get_next_refresh_millis()
            && table.rankings[position].is_swept(instant);
        is_valid.then(|| RankingView {
            table,
            position,
            dictionary: self.dictionary.borrow(),
            instant,
        })
    }

    /// Visits the users among `dense_ids` who may score above 0 at `instant`. With `lost`, it
    /// instead visits those whose streak may have ended in that range. It stops when `visit`
    /// returns false. `visit` must not read a key.
    pub fn visit_ranked_users(
        &self,
        metric: ScoreMetric,
        instant: i64,
        lost: Option<InstantRange>,
        dense_ids: Range<u32>,
        mut visit: impl FnMut(IndexedUser) -> Result<bool>,
    ) -> Result<()> {
        let table = self.table.borrow();
        let ranking = self.find_ranking(metric).filter(|_| self.are_scores_valid_from(instant));
        let ranking = ranking.map(|position| &table.rankings[position]);
        let deadlines = table.deadlines.as_ref().filter(|_| metric == ScoreMetric::Streak);
        for dense_id in dense_ids {
            let Some(entry) = table.get_entry(dense_id) else { continue };
            let is_valid =
                !entry.is_damaged && instant.saturating_mul(1000) < entry.refresh_at_millis;
            let record = ranking.filter(|_| is_valid).map(|it| it.get_record(dense_id));
            let score = record.map(|record| record.get_score_at(instant));
            let is_excluded = match lost.zip(record) {
                Some((range, record)) => score != Some(0) || !range.contains(record.ends_at.into()),
                None => score == Some(0),
            };
            if is_excluded {
                continue;
            }
            let deadline = score.and(deadlines).and_then(|deadlines| deadlines.get(dense_id));
            let deadline = deadline
                .and_then(|it| Some((Zone::from_number(it.zone_number)?, it.earliest_due_date)));
            if !visit(IndexedUser {
                dense_id,
                score,
                is_hidden: entry.is_hidden,
                first_key_day: entry.key_days.first,
                deadline,
            })? {
                break;
            }
        }
        Ok(())
    }

    /// The first day of the user's oldest key, or `Day::MAX` if they have none. It needs no catch-up.
    pub fn find_first_key_day(&self, id: &[u8]) -> Day {
        let (dense_id, table) = (self.dictionary.borrow().find(id), self.table.borrow());
        let key_days = dense_id.and_then(|it| table.get_entry(it)).map(|entry| entry.key_days);
        key_days.filter(|days| !days.is_empty()).map_or(Day::MAX, |days| days.first)
    }

    /// A snapshot of a block's non-empty columns of `days`, oldest first.
    pub fn copy_columns(&self, block: usize, days: &[Span]) -> Vec<(Day, Column)> {
        let mut output = Vec::new();
        if let Some(columns) = &self.table.borrow().columns {
            days.iter().for_each(|&span| columns.copy_columns(block, span, &mut output));
        }
        output
    }

    /// The dense ids of a block's users who have a damaged key.
    pub fn list_damaged_users(&self, block: usize) -> Vec<u32> {
        let first = (block * BLOCK_USERS) as u32;
        self.table
            .borrow()
            .damaged_ids
            .range(first..=first + (BLOCK_USERS as u32 - 1))
            .copied()
            .collect()
    }

    /// The caller must drop the result before the next host call.
    pub fn borrow_dictionary(&self) -> Ref<'_, UserDictionary> {
        self.dictionary.borrow()
    }

    /// The caller must drop the result before it reads a key.
    pub fn borrow_profiles(&self) -> Ref<'_, UserProfiles> {
        Ref::map(self.table.borrow(), |table| &table.profiles)
    }

    /// Without the dictionary, which a database's indexes share.
    pub(super) fn count_own_bytes(&self) -> usize {
        self.table.borrow().count_bytes()
    }

    pub(super) fn count_bytes(&self) -> usize {
        self.count_own_bytes() + self.dictionary.borrow().count_bytes()
    }
}

/// A ranking in which every score holds at one instant.
pub struct RankingView<'a> {
    table: Ref<'a, UserTable>,
    position: usize,
    dictionary: Ref<'a, UserDictionary>,
    instant: i64,
}

impl RankingView<'_> {
    fn ranking(&self) -> &Ranking {
        &self.table.rankings[self.position]
    }

    /// The number of users who score above 0 and are not hidden.
    pub fn count_ranked(&self) -> u64 {
        self.ranking().len()
    }

    pub fn count_higher(&self, score: u32) -> u64 {
        self.ranking().count_higher(score)
    }

    /// `None` if the user is not indexed or has a damaged key, so their keys must be read.
    pub fn find_score(&self, id: &[u8]) -> Option<RankedScore> {
        let dense_id = self.dictionary.find(id)?;
        let score = self.ranking().get_record(dense_id).get_score_at(self.instant);
        let entry = self.table.get_entry(dense_id)?;
        (score > 0 || !entry.is_damaged)
            .then_some(RankedScore { score, is_hidden: entry.is_hidden })
    }

    /// The number of rows before the user's, or `None` if they have no row.
    pub fn find_position(&self, id: &[u8]) -> Option<u64> {
        self.ranking().find_position(self.dictionary.find(id)?, &self.dictionary)
    }

    pub fn compute_histogram(&self) -> Histogram {
        let mut histogram = Histogram::new();
        for (score, count) in self.ranking().iter_score_counts(self.instant) {
            *histogram.entry(score).or_default() += u64::from(count);
        }
        histogram
    }

    /// The ids and scores in rank order, after the first `offset` of them.
    pub fn iter_from(&self, offset: u64) -> impl Iterator<Item = (&[u8], u32)> {
        self.ranking()
            .iter_from(offset)
            .map(|(dense_id, score)| (self.dictionary.get_id(dense_id), score))
    }
}
