//! The users that a scan has yielded, as 64-bit hashes of their ids.

use hashbrown::HashTable;

/// Each shard is resized on its own, so no resize blocks the event loop for long.
const SHARD_COUNT: usize = 64;

#[derive(Default)]
pub struct VisitedSet {
    shards: Vec<HashTable<u64>>,
    len: usize,
}

/// Uses bits of `hash` that `HashTable` ignores, so that the hashes within a shard stay uniform.
fn get_shard_index(hash: u64) -> usize {
    (hash >> 48) as usize % SHARD_COUNT
}

impl VisitedSet {
    /// A table has 9 bytes a slot, and is at least 7/16 full.
    pub const MAX_BYTES_PER_USER: u64 = 21;

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn contains(&self, hash: u64) -> bool {
        let shard = self.shards.get(get_shard_index(hash));
        shard.is_some_and(|shard| shard.find(hash, |&other| other == hash).is_some())
    }

    /// Returns whether `hash` is new.
    pub fn insert(&mut self, hash: u64) -> bool {
        if self.contains(hash) {
            return false;
        }
        self.shards.resize_with(SHARD_COUNT, HashTable::new);
        self.shards[get_shard_index(hash)].insert_unique(hash, hash, |&hash| hash);
        self.len += 1;
        true
    }
}
