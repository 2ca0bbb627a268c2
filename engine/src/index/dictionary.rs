//! Maps user ids to dense ids. A database's indexes share one dictionary, so that their columns
//! align and `SEGMENT` can combine them.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::chunked_vec::ChunkedVec;

/// Each shard is resized on its own, so no resize blocks the event loop for long.
const SHARD_COUNT: usize = 1024;

#[derive(Default)]
struct Record {
    id: SmallVec<u8, 24>,
    /// The number of indexes that have an entry for the user. It is 0 in a free record.
    reference_count: u32,
    /// The dictionary's `insert_count` when the record was assigned.
    serial: u32,
}

pub struct UserDictionary {
    records: ChunkedVec<Record>,
    /// One more than the highest dense id ever assigned.
    id_limit: u32,
    free_ids: Vec<u32>,
    shards: Vec<HashTable<u32>>,
    hasher: RandomState,
    insert_count: u32,
    /// The heap bytes of the shards and of long ids.
    heap_bytes: usize,
}

/// Uses bits of `hash` that `HashTable` ignores, so that the hashes within a shard stay uniform.
fn get_shard_index(hash: u64) -> usize {
    (hash >> 40) as usize % SHARD_COUNT
}

fn get_id(records: &ChunkedVec<Record>, dense_id: u32) -> &[u8] {
    records.get(dense_id).map_or(&[], |record| &record.id)
}

impl Record {
    fn count_heap_bytes(&self) -> usize {
        if self.id.spilled() { self.id.capacity() } else { 0 }
    }
}

impl UserDictionary {
    pub fn new() -> Self {
        Self {
            records: ChunkedVec::default(),
            id_limit: 0,
            free_ids: Vec::new(),
            shards: std::iter::repeat_with(HashTable::new).take(SHARD_COUNT).collect(),
            hasher: RandomState::default(),
            insert_count: 0,
            heap_bytes: SHARD_COUNT * size_of::<HashTable<u32>>(),
        }
    }

    /// A random number that identifies this dictionary, so that a cursor from another is rejected.
    pub fn get_epoch(&self) -> u32 {
        self.hasher.hash_one(0u8) as u32
    }

    pub fn id_limit(&self) -> u32 {
        self.id_limit
    }

    pub fn insert_count(&self) -> u32 {
        self.insert_count
    }

    pub fn find(&self, id: &[u8]) -> Option<u32> {
        let hash = self.hasher.hash_one(id);
        let is_match = |&dense_id: &u32| get_id(&self.records, dense_id) == id;
        self.shards[get_shard_index(hash)].find(hash, is_match).copied()
    }

    pub fn get_id(&self, dense_id: u32) -> &[u8] {
        get_id(&self.records, dense_id)
    }

    /// The user id at `dense_id`. Returns `None` if `dense_id` is free, or was assigned after
    /// `insert_count()` returned `earlier_insert_count`.
    pub fn get_unchanged_id(&self, dense_id: u32, earlier_insert_count: u32) -> Option<&[u8]> {
        let record = self.records.get(dense_id).filter(|record| record.reference_count > 0)?;
        let new_count = self.insert_count.wrapping_sub(earlier_insert_count);
        (record.serial.wrapping_sub(earlier_insert_count) >= new_count).then_some(&record.id)
    }

    /// Assigns a dense id to an `id` that has none. The caller must then retain it.
    pub fn insert(&mut self, id: &[u8]) -> u32 {
        let dense_id = self.free_ids.pop().unwrap_or(self.id_limit);
        self.id_limit = self.id_limit.max(dense_id + 1);
        let record = Record { id: id.into(), reference_count: 0, serial: self.insert_count };
        self.insert_count = self.insert_count.wrapping_add(1);
        self.heap_bytes += record.count_heap_bytes();
        *self.records.get_mut(dense_id) = record;

        let hash = self.hasher.hash_one(id);
        let shard = &mut self.shards[get_shard_index(hash)];
        self.heap_bytes -= shard.allocation_size();
        shard.insert_unique(hash, dense_id, |&other| {
            self.hasher.hash_one(get_id(&self.records, other))
        });
        self.heap_bytes += shard.allocation_size();
        dense_id
    }

    pub fn retain(&mut self, dense_id: u32) {
        self.records.get_mut(dense_id).reference_count += 1;
    }

    /// Frees the dense id when its last reference is released.
    pub fn release(&mut self, dense_id: u32) {
        let record = self.records.get_mut(dense_id);
        record.reference_count -= 1;
        if record.reference_count > 0 {
            return;
        }
        let record = std::mem::take(record);
        self.heap_bytes -= record.count_heap_bytes();
        let hash = self.hasher.hash_one(&record.id[..]);
        if let Ok(entry) = self.shards[get_shard_index(hash)].find_entry(hash, |&it| it == dense_id)
        {
            entry.remove();
        }
        self.free_ids.push(dense_id);
    }

    pub fn count_bytes(&self) -> usize {
        self.records.count_bytes() + self.heap_bytes + self.free_ids.capacity() * size_of::<u32>()
    }

    /// Frees part of a dictionary that is no longer used. Returns whether the rest is small.
    pub fn free_part(&mut self) -> bool {
        self.shards.truncate(self.shards.len().saturating_sub(16));
        self.records.pop_chunk().is_none() && self.shards.is_empty()
    }
}
