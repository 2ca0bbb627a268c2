//! A map whose scan cursor behaves like that of a Redis hash table.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// Entries are ordered by hash, so a bucket is the range of hashes that share their high bits.
#[derive(Clone, PartialEq)]
pub struct Dict<V>(BTreeMap<(u64, Vec<u8>), V>);

impl<V> Default for Dict<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

fn hash_key(key: &[u8]) -> (u64, Vec<u8>) {
    (FixedState::default().hash_one(key), key.to_vec())
}

impl<V> Dict<V> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, key: &[u8]) -> Option<&V> {
        self.0.get(&hash_key(key))
    }

    pub fn get_mut(&mut self, key: &[u8]) -> Option<&mut V> {
        self.0.get_mut(&hash_key(key))
    }

    pub fn get_or_insert(&mut self, key: &[u8], value: V) -> &mut V {
        self.0.entry(hash_key(key)).or_insert(value)
    }

    pub fn insert(&mut self, key: &[u8], value: V) -> Option<V> {
        self.0.insert(hash_key(key), value)
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<V> {
        self.0.remove(&hash_key(key))
    }

    pub fn retain(&mut self, mut predicate: impl FnMut(&V) -> bool) {
        self.0.retain(|_, value| predicate(value));
    }

    /// Visits whole buckets until it has visited `count` keys, and returns the next cursor.
    ///
    /// As in Redis, a key that exists throughout an iteration is visited at least once, and one
    /// that is added or deleted during it may not be. A key can be visited again after the table
    /// shrinks, which this table does as early as possible.
    pub fn scan(&self, cursor: u64, count: usize, mut visit: impl FnMut(&[u8])) -> u64 {
        let bucket_mask = !(u64::MAX >> self.0.len().max(4).next_power_of_two().ilog2());
        let mut bucket = cursor.reverse_bits() & bucket_mask;
        for (visited_count, (hash, key)) in
            self.0.range((bucket, Vec::new())..).map(|(key, _)| key).enumerate()
        {
            if visited_count >= count.max(1) && hash & bucket_mask != bucket {
                return (hash & bucket_mask).reverse_bits();
            }
            bucket = hash & bucket_mask;
            visit(key);
        }
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scan_visits_every_stable_key_and_repeats_only_after_shrinking() {
        const STABLE_COUNT: u8 = 20;
        let mut duplicate_count = 0;
        for seed in 0..200 {
            let (mut random, mut dict) = (fastrand::Rng::with_seed(seed), Dict::default());
            let shrinks = seed % 2 == 0;
            for key in 0..STABLE_COUNT {
                dict.insert(&[key], true);
            }
            let (mut cursor, mut visit_counts) = (0, [0; STABLE_COUNT as usize]);
            loop {
                cursor = dict.scan(cursor, 3, |key| {
                    if let &[key] = key {
                        visit_counts[usize::from(key)] += 1;
                    }
                });
                if cursor == 0 {
                    break;
                } else if shrinks && random.bool() {
                    dict.retain(|&is_stable| is_stable);
                } else if dict.0.len() < 200 {
                    for _ in 0..random.usize(..80) {
                        dict.insert(&random.u32(..).to_be_bytes(), false);
                    }
                }
            }
            assert!(visit_counts.iter().all(|&count| count == 1 || shrinks && count > 1));
            duplicate_count += visit_counts.iter().filter(|&&count| count > 1).count();
        }
        assert!(duplicate_count > 0);
    }
}
