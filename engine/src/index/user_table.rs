//! All that one index stores about its users, and which of them must be read again.

use std::collections::{BTreeSet, VecDeque};

use super::chunked_vec::ChunkedVec;
use super::day_columns::DayColumns;
use super::dictionary::UserDictionary;
use super::evaluation::{Deadline, Evaluation};
use super::ranking::Ranking;
use super::user_profiles::UserProfiles;
use crate::calendar::Span;

const NEVER: i64 = i64::MAX;

#[derive(Clone, Copy)]
pub struct UserEntry {
    /// Covers all the user's bitmap keys.
    pub key_days: Span,
    /// Covers the bitmap keys that have changed since they were read.
    changed_days: Span,
    /// No key that was read expires before this Unix millisecond.
    key_expiry_millis: i64,
    /// When the user must be read again even without a write.
    pub refresh_at_millis: i64,
    pub is_present: bool,
    pub is_damaged: bool,
    pub is_hidden: bool,
    is_dirty: bool,
}

impl Default for UserEntry {
    fn default() -> Self {
        Self {
            key_days: Span::EMPTY,
            changed_days: Span::EMPTY,
            key_expiry_millis: NEVER,
            refresh_at_millis: NEVER,
            is_present: false,
            is_damaged: false,
            is_hidden: false,
            is_dirty: false,
        }
    }
}

/// A user who is about to be read.
pub struct Update {
    pub dense_id: u32,
    pub key_days: Span,
    pub changed_days: Span,
}

pub struct UserTable {
    /// By dense id, as are `deadlines`.
    pub entries: ChunkedVec<UserEntry>,
    pub user_count: u64,
    /// One for each of the index's metrics.
    pub rankings: Vec<Ranking>,
    pub deadlines: Option<ChunkedVec<Deadline>>,
    pub columns: Option<DayColumns>,
    /// Kept only with `columns`.
    pub profiles: UserProfiles,
    pub damaged_ids: BTreeSet<u32>,
    /// The Unix second from which the stored scores hold.
    pub valid_from: i64,
    /// The dirty users, oldest change first. Each is queued once.
    dirty_ids: VecDeque<u32>,
    /// The number of users ever taken from `dirty_ids`.
    pub dequeued_count: u64,
    /// Each `refresh_at_millis` that is not `NEVER`, with its user.
    timers: BTreeSet<(i64, u32)>,
}

impl UserTable {
    pub fn new(ranking_count: usize, has_deadlines: bool, has_columns: bool) -> Self {
        Self {
            entries: ChunkedVec::default(),
            user_count: 0,
            rankings: std::iter::repeat_with(Ranking::new).take(ranking_count).collect(),
            deadlines: has_deadlines.then(ChunkedVec::default),
            columns: has_columns.then(DayColumns::default),
            profiles: UserProfiles::new(),
            damaged_ids: BTreeSet::new(),
            valid_from: i64::MIN,
            dirty_ids: VecDeque::new(),
            dequeued_count: 0,
            timers: BTreeSet::new(),
        }
    }

    pub fn get_entry(&self, dense_id: u32) -> Option<&UserEntry> {
        self.entries.get(dense_id).filter(|entry| entry.is_present)
    }

    pub fn count_dirty(&self) -> usize {
        self.dirty_ids.len()
    }

    /// The earliest Unix millisecond at which a user must be read again.
    pub fn get_next_refresh_millis(&self) -> i64 {
        self.timers.first().map_or(NEVER, |&(millis, _)| millis)
    }

    /// Queues the user. `changed_days` are those of the changed bitmap key, or empty for another key.
    pub fn mark_dirty(
        &mut self,
        dense_id: u32,
        changed_days: Span,
        dictionary: &mut UserDictionary,
    ) {
        let entry = self.entries.get_mut(dense_id);
        if !std::mem::replace(&mut entry.is_present, true) {
            dictionary.retain(dense_id);
            self.user_count += 1;
        }
        entry.key_days = entry.key_days.enclose(changed_days);
        entry.changed_days = entry.changed_days.enclose(changed_days);
        if !std::mem::replace(&mut entry.is_dirty, true) {
            self.dirty_ids.push_back(dense_id);
        }
    }

    /// Takes the user who has been dirty longest.
    pub fn take_dirty_user(&mut self, now_millis: i64) -> Option<Update> {
        let dense_id = self.dirty_ids.pop_front()?;
        self.dequeued_count += 1;
        if self.dirty_ids.is_empty() {
            self.dirty_ids.shrink_to(1024);
        }
        self.entries.get_mut(dense_id).is_dirty = false;
        Some(self.begin_update(dense_id, now_millis))
    }

    /// Takes a user whose refresh is due at `now_millis`.
    pub fn take_due_user(&mut self, now_millis: i64) -> Option<Update> {
        let &(_, dense_id) = self.timers.first().filter(|(millis, _)| *millis <= now_millis)?;
        Some(self.begin_update(dense_id, now_millis))
    }

    fn begin_update(&mut self, dense_id: u32, now_millis: i64) -> Update {
        let entry = self.entries.get_mut(dense_id);
        // The entry does not record which key is damaged or has expired.
        let reads_all_keys = entry.is_damaged || entry.key_expiry_millis <= now_millis;
        let mut changed_days = std::mem::replace(&mut entry.changed_days, Span::EMPTY);
        if reads_all_keys || changed_days == entry.key_days {
            (changed_days, entry.key_expiry_millis) = (entry.key_days, NEVER);
        }
        Update { dense_id, key_days: entry.key_days, changed_days }
    }

    /// Stores what was read for `update` at `now_millis`. `key_expiry_millis` is the first
    /// millisecond at which one of the keys that were read is gone.
    pub fn finish_update(
        &mut self,
        update: &Update,
        evaluation: &Evaluation,
        key_expiry_millis: Option<i64>,
        now_millis: i64,
        dictionary: &mut UserDictionary,
    ) {
        let dense_id = update.dense_id;
        let was_hidden =
            std::mem::replace(&mut self.entries.get_mut(dense_id).is_hidden, evaluation.is_hidden);
        for (ranking, &record) in self.rankings.iter_mut().zip(&evaluation.scores) {
            if was_hidden {
                ranking.clear_hidden_record(dense_id);
            }
            match evaluation.is_hidden {
                true => ranking.set_hidden_record(dense_id, record, dictionary),
                false => ranking.set_record(dense_id, record, dictionary),
            }
        }
        if let Some(deadlines) = &mut self.deadlines {
            *deadlines.get_mut(dense_id) = evaluation.deadline;
        }
        if let Some(columns) = &mut self.columns {
            columns.replace_days(dense_id, update.changed_days, &evaluation.words);
            self.profiles.set_profile(dense_id, evaluation.get_profile());
        }
        self.valid_from = self.valid_from.max(evaluation.validity.start);

        let entry = self.entries.get_mut(dense_id);
        // A notification during the read may have added to `changed_days`.
        entry.key_days = evaluation.key_days.enclose(entry.changed_days);
        entry.key_expiry_millis = entry.key_expiry_millis.min(key_expiry_millis.unwrap_or(NEVER));
        if std::mem::replace(&mut entry.is_damaged, evaluation.is_damaged) {
            self.damaged_ids.remove(&dense_id);
        }
        self.damaged_ids.extend(entry.is_damaged.then_some(dense_id));

        // The server's expiry clock is frozen during a command, so a key can still be readable
        // after its expiry. A timer in the past would then fire repeatedly, and `CatchUp` would
        // never finish.
        let score_change_millis = evaluation.validity.end.saturating_mul(1000);
        let mut refresh_at = entry.key_expiry_millis.min(score_change_millis).max(now_millis + 1);
        let previous_refresh_at = entry.refresh_at_millis;
        if entry.key_days.is_empty() && !entry.is_dirty {
            (*entry, refresh_at) = (UserEntry::default(), NEVER);
            self.user_count -= 1;
            dictionary.release(dense_id);
        }
        entry.refresh_at_millis = refresh_at;
        if refresh_at != previous_refresh_at {
            self.timers.remove(&(previous_refresh_at, dense_id));
            self.timers.extend((refresh_at != NEVER).then_some((refresh_at, dense_id)));
        }
    }

    /// Removes some of the scores that have ended by `now`.
    pub fn sweep_part(&mut self, now: i64) {
        if let Some(ranking) = self.rankings.iter_mut().find(|ranking| !ranking.is_swept(now)) {
            ranking.sweep_part(now);
            self.valid_from = self.valid_from.max(now);
        }
    }

    pub fn count_bytes(&self) -> usize {
        // B-tree nodes are about two thirds full.
        let timer_bytes = self.timers.len() * size_of::<(i64, u32)>() * 3 / 2;
        self.entries.count_bytes()
            + self.rankings.iter().map(Ranking::count_bytes).sum::<usize>()
            + self.deadlines.as_ref().map_or(0, ChunkedVec::count_bytes)
            + self.columns.as_ref().map_or(0, DayColumns::count_bytes)
            + self.profiles.count_bytes()
            + self.dirty_ids.capacity() * size_of::<u32>()
            + timer_bytes
    }

    /// Frees part of a table that is no longer used, and releases those users in `dictionary`.
    /// Returns whether the rest is small.
    pub fn free_part(&mut self, mut dictionary: Option<&mut UserDictionary>) -> bool {
        let mut is_done = self.columns.as_mut().is_none_or(DayColumns::free_part);
        is_done &= self.deadlines.as_mut().is_none_or(|deadlines| deadlines.pop_chunk().is_none());
        self.rankings.iter_mut().for_each(|ranking| is_done &= ranking.free_part());
        for (dense_id, entry) in self.entries.pop_chunk().into_iter().flatten() {
            is_done = false;
            self.timers.pop_last();
            if let Some(dictionary) = dictionary.as_mut().filter(|_| entry.is_present) {
                dictionary.release(dense_id);
            }
        }
        is_done
    }
}
