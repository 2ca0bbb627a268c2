//! A preliminary pass that finds the dates between which each user's keys lie.
//!
//! Without it, a query over all history would look up a key for every month since 1970 for each
//! user. The few oldest and newest keys are recorded by user, so a stray key slows only its owner.

use std::collections::{BinaryHeap, HashMap};
use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::id_scanner::MAX_SCAN_COUNT;
use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::Host;
use crate::keys::{BitmapSpec, KeyScanner, UserId};

/// The number of oldest keys, and of newest, that are recorded by user. It grows by one for every
/// 32 scanned keys, up to `MAX_OUTLIERS`.
const MIN_OUTLIERS: usize = 1024;
const MAX_OUTLIERS: usize = 32 * 1024;

pub struct KeyBounds {
    scanner: KeyScanner,
    cursor: u64,
    key_count: usize,
    hasher: RandomState,
    /// By the number of days after `Day::MIN` on which a key starts.
    oldest: Outliers,
    /// By the number of days before `Day::MAX` on which a key ends.
    newest: Outliers,
}

/// The smallest of a stream of distances, each with the hash of its user's id.
#[derive(Default)]
struct Outliers {
    heap: BinaryHeap<(i32, u64)>,
    /// Every smaller distance is recorded. `None` while all distances are.
    threshold: Option<i32>,
    /// Each recorded user's smallest distance, once the pass has finished.
    by_user: HashMap<u64, i32, RandomState>,
}

impl Outliers {
    fn add(&mut self, distance: i32, user: u64, capacity: usize) {
        if self.threshold.is_none_or(|threshold| distance < threshold) {
            self.heap.push((distance, user));
            if self.heap.len() > capacity {
                self.threshold = self.heap.pop().map(|(distance, _)| distance);
            }
        }
    }

    fn finish(&mut self) {
        for (distance, user) in std::mem::take(&mut self.heap) {
            if self.threshold.is_none_or(|threshold| distance < threshold) {
                let smallest = self.by_user.entry(user).or_insert(distance);
                *smallest = distance.min(*smallest);
            }
        }
    }

    /// No key of `user` has a smaller distance. It is the maximum for a user who has no key.
    fn get_min_distance(&self, user: u64) -> i32 {
        self.by_user.get(&user).copied().or(self.threshold).unwrap_or(Day::MAX - Day::MIN)
    }

    /// The smallest distance of a user who is not an outlier.
    fn get_typical_distance(&self) -> i32 {
        self.threshold
            .or_else(|| self.by_user.values().copied().min())
            .unwrap_or(Day::MAX - Day::MIN)
    }
}

impl KeyBounds {
    pub fn new(bitmap: &BitmapSpec, days: Span) -> Self {
        let (hasher, oldest, newest) = Default::default();
        let scanner = KeyScanner::new(bitmap, days, std::iter::empty());
        Self { scanner, cursor: 0, key_count: 0, hasher, oldest, newest }
    }

    /// Makes one `SCAN` call. Returns whether the pass has finished.
    pub fn scan_batch(&mut self, host: &mut dyn Host) -> Result<bool> {
        let visit = &mut |id: &[u8], key_days: Span| {
            self.key_count += 1;
            let capacity = (MIN_OUTLIERS + self.key_count / 32).min(MAX_OUTLIERS);
            let user = self.hasher.hash_one(id);
            self.oldest.add(key_days.first - Day::MIN, user, capacity);
            self.newest.add(Day::MAX - key_days.last, user, capacity);
        };
        self.cursor = self.scanner.scan_batch(host, self.cursor, MAX_SCAN_COUNT, visit)?;
        if self.cursor == 0 {
            self.oldest.finish();
            self.newest.finish();
        }
        Ok(self.cursor == 0)
    }

    /// A span that covers all keys of the user that existed during the pass.
    pub fn get_user_span(&self, id: &UserId) -> Span {
        let user = self.hasher.hash_one(id.as_bytes(&mut itoa::Buffer::new()));
        let (oldest, newest) = (&self.oldest, &self.newest);
        Span::new(
            Day::MIN + oldest.get_min_distance(user),
            Day::MAX - newest.get_min_distance(user),
        )
    }

    /// The span that covers the keys of most users.
    pub fn get_typical_span(&self) -> Span {
        let (oldest, newest) = (&self.oldest, &self.newest);
        Span::new(
            Day::MIN + oldest.get_typical_distance(),
            Day::MAX - newest.get_typical_distance(),
        )
    }
}
