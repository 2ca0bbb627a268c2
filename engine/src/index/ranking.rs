//! The users with a score above 0, ordered by descending score and then by id.
//!
//! Each score has a bucket, and a bucket is a sorted list of leaves. An item holds the instant at
//! which its score becomes 0, so the streaks that end at one midnight are removed by one sequential
//! sweep that reads no key.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::chunked_vec::ChunkedVec;
use super::dictionary::UserDictionary;

const MAX_LEAF_LEN: usize = 512;
const LEAVES_PER_SWEEP_STEP: usize = 32;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct ScoreRecord {
    pub score: u32,
    /// The Unix second from which the score is 0, or `NEVER`. If `score` is 0, this is when the
    /// user's latest streak ended, or 0 if there is no such streak.
    pub ends_at: u32,
}

impl ScoreRecord {
    pub const NEVER: u32 = u32::MAX;

    pub fn get_score_at(self, instant: i64) -> u32 {
        if is_before(instant, self.ends_at) { self.score } else { 0 }
    }
}

fn is_before(instant: i64, ends_at: u32) -> bool {
    instant < i64::from(ends_at) || ends_at == ScoreRecord::NEVER
}

#[derive(Clone, Copy)]
struct Item {
    dense_id: u32,
    ends_at: u32,
}

struct Leaf {
    /// A lower bound on the ids in this leaf, and an upper bound on those in the previous one.
    separator: SmallVec<u8, 24>,
    items: Vec<Item>,
    /// A lower bound on the items' `ends_at`.
    earliest_end: u32,
}

struct Bucket {
    score: u32,
    len: u32,
    /// A lower bound on the leaves' `earliest_end`.
    earliest_end: u32,
    leaves: Vec<Leaf>,
}

pub struct Ranking {
    /// By dense id. A hidden record, or one whose `ends_at` has been swept, has no item.
    records: ChunkedVec<ScoreRecord>,
    /// By descending score. No bucket and no leaf is empty between calls.
    buckets: Vec<Bucket>,
    len: u64,
    /// A lower bound on the buckets' `earliest_end`.
    earliest_end: u32,
    /// The index of the leaf at which the sweep resumes, in the first bucket that is not swept.
    sweep_position: usize,
    /// The number of hidden users for each `(ends_at, score)` with a score above 0.
    hidden_counts: BTreeMap<(u32, u32), u32>,
}

impl Bucket {
    fn find_leaf(&self, id: &[u8]) -> usize {
        self.leaves[1..].partition_point(|leaf| &leaf.separator[..] <= id)
    }

    fn insert(&mut self, item: Item, dictionary: &UserDictionary) {
        let id = dictionary.get_id(item.dense_id);
        let leaf_index = self.find_leaf(id);
        let leaf = &mut self.leaves[leaf_index];
        let position = leaf.items.partition_point(|other| dictionary.get_id(other.dense_id) < id);
        if leaf.items.len() == leaf.items.capacity() {
            // Doubling would leave half of a large ranking's memory unused.
            leaf.items.reserve_exact(4 + leaf.items.len() / 4);
        }
        leaf.items.insert(position, item);
        leaf.earliest_end = leaf.earliest_end.min(item.ends_at);
        self.earliest_end = self.earliest_end.min(item.ends_at);
        self.len += 1;
        if leaf.items.len() > MAX_LEAF_LEN {
            let items = leaf.items.split_off(MAX_LEAF_LEN / 2);
            leaf.items.shrink_to_fit();
            let separator = dictionary.get_id(items[0].dense_id).into();
            let right = Leaf { separator, items, earliest_end: leaf.earliest_end };
            self.leaves.insert(leaf_index + 1, right);
        }
    }

    /// Returns whether the user had an item.
    fn remove(&mut self, dense_id: u32, dictionary: &UserDictionary) -> bool {
        let leaf_index = self.find_leaf(dictionary.get_id(dense_id));
        let leaf = &mut self.leaves[leaf_index];
        let Some(position) = leaf.items.iter().position(|item| item.dense_id == dense_id) else {
            return false;
        };
        leaf.items.remove(position);
        leaf.release_spare_capacity();
        self.len -= 1;
        if leaf.items.is_empty() {
            self.leaves.remove(leaf_index);
        }
        true
    }
}

impl Leaf {
    fn release_spare_capacity(&mut self) {
        if self.items.len() < self.items.capacity() / 2 {
            self.items.shrink_to_fit();
        }
    }

    /// Removes the items that have ended by `instant`, and returns their number.
    fn sweep(&mut self, instant: i64) -> u32 {
        let previous_len = self.items.len();
        self.items.retain(|item| is_before(instant, item.ends_at));
        self.release_spare_capacity();
        self.earliest_end = find_earliest(self.items.iter().map(|item| item.ends_at));
        (previous_len - self.items.len()) as u32
    }
}

fn find_earliest(ends: impl Iterator<Item = u32>) -> u32 {
    ends.min().unwrap_or(ScoreRecord::NEVER)
}

impl Ranking {
    pub fn new() -> Self {
        let (records, buckets, hidden_counts) = Default::default();
        Self {
            records,
            buckets,
            len: 0,
            earliest_end: ScoreRecord::NEVER,
            sweep_position: 0,
            hidden_counts,
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn get_record(&self, dense_id: u32) -> ScoreRecord {
        self.records.get(dense_id).copied().unwrap_or_default()
    }

    /// Whether no item has ended by `instant`.
    pub fn is_swept(&self, instant: i64) -> bool {
        is_before(instant, self.earliest_end)
    }

    /// The number of buckets with a higher score, which is also the position of `score`'s bucket.
    fn count_higher_buckets(&self, score: u32) -> usize {
        self.buckets.partition_point(|bucket| bucket.score > score)
    }

    pub fn set_record(&mut self, dense_id: u32, record: ScoreRecord, dictionary: &UserDictionary) {
        let previous = self.get_record(dense_id);
        if previous == record {
            return;
        }
        *self.records.get_mut(dense_id) = record;
        let position = self.count_higher_buckets(previous.score);
        if let Some(bucket) = self.buckets.get_mut(position).filter(|it| it.score == previous.score)
        {
            self.len -= u64::from(bucket.remove(dense_id, dictionary));
            if bucket.len == 0 {
                self.buckets.remove(position);
            }
        }
        let ScoreRecord { score: score @ 1.., ends_at } = record else { return };
        let position = self.count_higher_buckets(score);
        if self.buckets.get(position).is_none_or(|bucket| bucket.score != score) {
            let leaf =
                Leaf { separator: SmallVec::new(), items: Vec::new(), earliest_end: ends_at };
            self.buckets.insert(
                position,
                Bucket { score, len: 0, earliest_end: ends_at, leaves: vec![leaf] },
            );
        }
        self.buckets[position].insert(Item { dense_id, ends_at }, dictionary);
        self.earliest_end = self.earliest_end.min(ends_at);
        self.len += 1;
    }

    /// Stores the score of a user who is left out of the order.
    pub fn set_hidden_record(
        &mut self,
        dense_id: u32,
        record: ScoreRecord,
        dictionary: &UserDictionary,
    ) {
        self.set_record(dense_id, ScoreRecord::default(), dictionary);
        *self.records.get_mut(dense_id) = record;
        if record.score > 0 {
            *self.hidden_counts.entry((record.ends_at, record.score)).or_default() += 1;
        }
    }

    /// Removes a record stored by [`Self::set_hidden_record`]. Call it before setting another.
    pub fn clear_hidden_record(&mut self, dense_id: u32) {
        let ScoreRecord { score, ends_at } = std::mem::take(self.records.get_mut(dense_id));
        if let Some(count) = self.hidden_counts.remove(&(ends_at, score)).filter(|&it| it > 1) {
            self.hidden_counts.insert((ends_at, score), count - 1);
        }
    }

    /// Removes some of the items that have ended by `instant`.
    pub fn sweep_part(&mut self, instant: i64) {
        let (mut budget, mut position) = (LEAVES_PER_SWEEP_STEP, 0);
        while let Some(bucket) = self.buckets.get_mut(position) {
            if is_before(instant, bucket.earliest_end) {
                position += 1;
                continue;
            }
            while let Some(leaf) = bucket.leaves.get_mut(self.sweep_position) {
                if !is_before(instant, leaf.earliest_end) {
                    if budget == 0 {
                        return;
                    }
                    budget -= 1;
                    let removed_count = leaf.sweep(instant);
                    bucket.len -= removed_count;
                    self.len -= u64::from(removed_count);
                }
                self.sweep_position += 1;
            }
            // An update between steps can shift a leaf past the sweep. The bucket is then swept again.
            self.sweep_position = 0;
            bucket.leaves.retain(|leaf| !leaf.items.is_empty());
            bucket.earliest_end = find_earliest(bucket.leaves.iter().map(|leaf| leaf.earliest_end));
            if bucket.len == 0 {
                self.buckets.remove(position);
            }
        }
        self.earliest_end = find_earliest(self.buckets.iter().map(|bucket| bucket.earliest_end));
    }

    /// The number of users who score above `score`.
    pub fn count_higher(&self, score: u32) -> u64 {
        let higher = &self.buckets[..self.count_higher_buckets(score)];
        higher.iter().map(|bucket| u64::from(bucket.len)).sum()
    }

    /// The number of users before this one in the order, or `None` if they are not in it.
    pub fn find_position(&self, dense_id: u32, dictionary: &UserDictionary) -> Option<u64> {
        let score = self.get_record(dense_id).score;
        let bucket = self.buckets.get(self.count_higher_buckets(score))?;
        let leaf_index = bucket.find_leaf(dictionary.get_id(dense_id));
        let offset =
            bucket.leaves[leaf_index].items.iter().position(|it| it.dense_id == dense_id)?;
        let earlier: usize = bucket.leaves[..leaf_index].iter().map(|leaf| leaf.items.len()).sum();
        Some(self.count_higher(score) + (earlier + offset) as u64)
    }

    /// Scores with their user counts at `instant`, which must be swept. Hidden users are included,
    /// so a score can occur several times.
    pub fn iter_score_counts(&self, instant: i64) -> impl Iterator<Item = (u32, u32)> {
        let hidden = self.hidden_counts.iter().rev();
        let hidden = hidden.take_while(move |&(&(ends_at, _), _)| is_before(instant, ends_at));
        let visible = self.buckets.iter().rev().map(|bucket| (bucket.score, bucket.len));
        visible.chain(hidden.map(|(&(_, score), &count)| (score, count)))
    }

    /// The dense ids and scores in rank order, after the first `offset` of them.
    pub fn iter_from(&self, offset: u64) -> impl Iterator<Item = (u32, u32)> {
        let (buckets, offset) = skip_groups(&self.buckets, offset as usize, |it| it.len as usize);
        let offsets = std::iter::once(offset).chain(std::iter::repeat(0));
        buckets.iter().zip(offsets).flat_map(|(bucket, offset)| {
            let (leaves, offset) = skip_groups(&bucket.leaves, offset, |leaf| leaf.items.len());
            let items = leaves.iter().flat_map(|leaf| &leaf.items).skip(offset);
            items.map(|item| (item.dense_id, bucket.score))
        })
    }

    /// An estimate that needs no pass over the leaves.
    pub fn count_bytes(&self) -> usize {
        let item_bytes = self.len as usize * size_of::<Item>();
        let bucket_bytes = self.buckets.capacity() * (size_of::<Bucket>() + size_of::<Leaf>());
        self.records.count_bytes() + item_bytes + item_bytes / 3 + bucket_bytes
    }

    /// Frees part of a ranking that is no longer used. Returns whether the rest is small.
    pub fn free_part(&mut self) -> bool {
        if let Some(bucket) = self.buckets.last_mut() {
            bucket.leaves.truncate(bucket.leaves.len().saturating_sub(256));
        }
        self.buckets.pop_if(|bucket| bucket.leaves.is_empty());
        self.records.pop_chunk().is_none() && self.buckets.is_empty()
    }
}

/// Skips the groups that lie wholly before `offset`. Returns the rest, and the offset in the first.
fn skip_groups<T>(
    mut groups: &[T],
    mut offset: usize,
    get_len: impl Fn(&T) -> usize,
) -> (&[T], usize) {
    while let [first, rest @ ..] = groups
        && get_len(first) <= offset
    {
        (groups, offset) = (rest, offset - get_len(first));
    }
    (groups, offset)
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;

    #[test]
    fn order_and_counts_match_a_sorted_list_under_updates_and_partial_sweeps() {
        const USER_COUNT: u32 = 30_000;
        let mut random = fastrand::Rng::with_seed(7);
        let (mut dictionary, mut ranking) = (UserDictionary::new(), Ranking::new());
        for _ in 0..USER_COUNT {
            dictionary.insert(random.u64(..).to_string().as_bytes());
        }
        for now in 1..6 {
            for _ in 0..USER_COUNT {
                let score = [0, 1, 1, 1, 1, 1, 2, random.u32(..50)][random.usize(..8)];
                let record = ScoreRecord { score, ends_at: now + random.u32(1..3) };
                ranking.set_record(random.u32(..USER_COUNT), record, &dictionary);
            }
            let now = i64::from(now + 1);
            while !ranking.is_swept(now) {
                ranking.sweep_part(now);
                for _ in 0..200 {
                    let record =
                        ScoreRecord { score: random.u32(..3), ends_at: ScoreRecord::NEVER };
                    ranking.set_record(random.u32(..USER_COUNT), record, &dictionary);
                }
            }
            let scores = (0..USER_COUNT).map(|it| (it, ranking.get_record(it).get_score_at(now)));
            let mut expected = Vec::from_iter(scores.filter(|&(_, score)| score > 0));
            expected
                .sort_by_key(|&(dense_id, score)| (Reverse(score), dictionary.get_id(dense_id)));
            assert_eq!(ranking.len(), expected.len() as u64);
            for offset in [0, random.usize(..expected.len()), expected.len()] {
                assert!(ranking.iter_from(offset as u64).eq(expected[offset..].iter().copied()));
            }
            for (position, &(dense_id, _)) in (0..).zip(&expected).step_by(97) {
                assert_eq!(ranking.find_position(dense_id, &dictionary), Some(position));
            }
            assert_eq!(ranking.count_higher(1), expected.partition_point(|it| it.1 > 1) as u64);
        }
    }
}
