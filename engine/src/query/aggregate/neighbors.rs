//! The rows next to one user's in a ranking.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use crate::keys::UserId;
use crate::query::score_filter::ScoreRow;

/// Ascends in the order of `TOP`.
pub(super) type RankKey = (Reverse<u32>, UserId);

/// Adds `item` to a heap that keeps its `capacity` smallest items.
pub(super) fn push_bounded<T: Ord>(heap: &mut BinaryHeap<T>, item: T, capacity: usize) {
    if heap.len() < capacity {
        heap.push(item);
    } else if let Some(mut greatest) = heap.peek_mut().filter(|greatest| item < **greatest) {
        *greatest = item;
    }
}

#[derive(Clone, Debug)]
pub struct Neighbors {
    own_key: RankKey,
    /// The maximum number of rows on each side.
    side_len: usize,
    /// The number of users with the same score who precede the user.
    pub earlier_tie_count: u64,
    /// In each heap, the greatest element is the row farthest from the user's.
    earlier: BinaryHeap<Reverse<RankKey>>,
    later: BinaryHeap<RankKey>,
}

impl Neighbors {
    pub fn new(id: UserId, score: u32, side_len: usize) -> Self {
        let (earlier, later) = Default::default();
        Self { own_key: (Reverse(score), id), side_len, earlier_tie_count: 0, earlier, later }
    }

    /// Whether a row with `score` can change the result.
    pub(super) fn is_affected_by(&self, score: u32) -> bool {
        match Reverse(score).cmp(&self.own_key.0) {
            Ordering::Equal => true,
            Ordering::Less if self.earlier.len() < self.side_len => true,
            Ordering::Less => self.earlier.peek().is_some_and(|it| it.0.0 <= Reverse(score)),
            Ordering::Greater if self.later.len() < self.side_len => true,
            Ordering::Greater => self.later.peek().is_some_and(|it| Reverse(score) <= it.0),
        }
    }

    pub(super) fn add_row(&mut self, row: ScoreRow) {
        // A write during the query can give the user's own row another score.
        if row.id != self.own_key.1 {
            let key = (Reverse(row.score), row.id);
            self.earlier_tie_count += u64::from(key.0 == self.own_key.0 && key < self.own_key);
            self.add_key(key);
        }
    }

    fn add_key(&mut self, key: RankKey) {
        match key < self.own_key {
            true => push_bounded(&mut self.earlier, Reverse(key), self.side_len),
            false => push_bounded(&mut self.later, key, self.side_len),
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.earlier_tie_count += other.earlier_tie_count;
        let keys = other.earlier.into_iter().map(|Reverse(key)| key).chain(other.later);
        keys.for_each(|key| self.add_key(key));
    }

    /// The rows in rank order, with the user's own.
    pub fn into_rows(self) -> impl Iterator<Item = ScoreRow> {
        let earlier = self.earlier.into_sorted_vec().into_iter().rev().map(|Reverse(key)| key);
        let keys = earlier.chain([self.own_key]).chain(self.later.into_sorted_vec());
        keys.map(|(Reverse(score), id)| ScoreRow::new(id, score))
    }
}
