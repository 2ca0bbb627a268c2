//! One bit for each user and day, stored as the columns that the query kernels read.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use smallvec::SmallVec;

use crate::calendar::{Day, Span};
use crate::streak::bits::{WORD_DAYS, iter_set_bits};
use crate::streak::{DayWord, get_tile_span};

/// The number of consecutive dense ids that share their columns.
pub const BLOCK_USERS: usize = 32 * 1024;
const COLUMN_BYTES: usize = BLOCK_USERS / 8;
const MAX_SPARSE_USERS: usize = 64;

/// The users of one block who signed one day.
#[derive(Clone)]
pub enum Column {
    /// The users' offsets in the block. This keeps a small scheme, or a rarely signed day, small.
    Sparse(SmallVec<u16, 8>),
    /// Copied on write, so that a query can keep a snapshot between its steps.
    Dense { bits: Rc<[u8; COLUMN_BYTES]>, user_count: u32 },
}

impl Default for Column {
    fn default() -> Self {
        Self::Sparse(SmallVec::new())
    }
}

fn get_bit_mask(offset: u16) -> u8 {
    0x80 >> (offset % 8)
}

fn to_bitmap(offsets: &[u16]) -> [u8; COLUMN_BYTES] {
    let mut bits = [0; COLUMN_BYTES];
    offsets.iter().for_each(|&offset| bits[usize::from(offset / 8)] |= get_bit_mask(offset));
    bits
}

impl Column {
    /// The first `len` bytes as a bitmap.
    pub fn to_bytes(&self, len: usize) -> Cow<'_, [u8]> {
        match self {
            Self::Sparse(offsets) => to_bitmap(offsets)[..len].to_vec().into(),
            Self::Dense { bits, .. } => bits[..len].into(),
        }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Self::Sparse(offsets) if offsets.is_empty())
    }

    fn count_heap_bytes(&self) -> usize {
        match self {
            Self::Sparse(offsets) => usize::from(offsets.spilled()) * offsets.capacity() * 2,
            Self::Dense { .. } => COLUMN_BYTES,
        }
    }

    fn set_user(&mut self, offset: u16, is_set: bool) {
        match self {
            Self::Sparse(offsets) => {
                offsets.retain(|other| *other != offset);
                offsets.extend(is_set.then_some(offset));
                if offsets.len() > MAX_SPARSE_USERS {
                    let user_count = offsets.len() as u32;
                    *self = Self::Dense { bits: Rc::new(to_bitmap(offsets)), user_count };
                }
            }
            Self::Dense { bits, user_count } => {
                let (byte, mask) = (usize::from(offset / 8), get_bit_mask(offset));
                if (bits[byte] & mask != 0) != is_set {
                    Rc::make_mut(bits)[byte] ^= mask;
                    *user_count = if is_set { *user_count + 1 } else { *user_count - 1 };
                }
                if *user_count == 0 {
                    *self = Self::default();
                }
            }
        }
    }
}

/// The columns of one aligned word of days, newest first.
struct Tile {
    nonempty_days: u64,
    columns: [Column; WORD_DAYS as usize],
}

#[derive(Default)]
pub struct DayColumns {
    /// Each block's tiles, by their newest day.
    blocks: Vec<BTreeMap<Day, Box<Tile>>>,
    byte_count: usize,
}

/// The keys of the tiles that hold a day of `days`, which must not be empty.
fn get_tile_range(days: Span) -> std::ops::RangeInclusive<Day> {
    days.first..=get_tile_span(days.last).last
}

impl DayColumns {
    /// Makes `words` the user's signed days within `days`, and clears the rest of `days`. Each word
    /// must lie in one tile.
    pub fn replace_days(&mut self, dense_id: u32, days: Span, words: &[DayWord]) {
        if days.is_empty() {
            return;
        }
        let (block, offset) =
            (dense_id as usize / BLOCK_USERS, (dense_id as usize % BLOCK_USERS) as u16);
        self.blocks.resize_with(self.blocks.len().max(block + 1), BTreeMap::new);
        let tiles = &mut self.blocks[block];

        let mut signed_by_tile = SmallVec::<(Day, u64), 8>::new();
        for word in words {
            let newest = get_tile_span(word.newest).last;
            signed_by_tile.push((newest, word.bits << (newest - word.newest)));
            tiles.entry(newest).or_insert_with(|| {
                self.byte_count += size_of::<Tile>();
                Box::new(Tile {
                    nonempty_days: 0,
                    columns: std::array::from_fn(|_| Column::default()),
                })
            });
        }
        signed_by_tile.sort_unstable();
        let mut signed_by_tile = signed_by_tile.into_iter().peekable();

        let emptied_tiles = tiles.extract_if(get_tile_range(days), |&newest, tile| {
            let mut signed = 0;
            while let Some((_, bits)) = signed_by_tile.next_if(|&(other, _)| other == newest) {
                signed |= bits;
            }
            for age in iter_set_bits(signed | tile.nonempty_days & days.to_mask(newest)) {
                let column = &mut tile.columns[age as usize];
                self.byte_count -= column.count_heap_bytes();
                column.set_user(offset, signed >> age & 1 == 1);
                self.byte_count += column.count_heap_bytes();
                tile.nonempty_days =
                    tile.nonempty_days & !(1 << age) | u64::from(!column.is_empty()) << age;
            }
            tile.nonempty_days == 0
        });
        let count_tile_bytes = |(_, tile): (Day, Box<Tile>)| {
            size_of::<Tile>() + tile.columns.iter().map(Column::count_heap_bytes).sum::<usize>()
        };
        let freed_bytes: usize = emptied_tiles.map(count_tile_bytes).sum();
        self.byte_count -= freed_bytes;
    }

    /// Appends the block's non-empty columns of `days` to `output`, oldest first.
    pub fn copy_columns(&self, block: usize, days: Span, output: &mut Vec<(Day, Column)>) {
        let Some(tiles) = self.blocks.get(block).filter(|_| !days.is_empty()) else { return };
        for (&newest, tile) in tiles.range(get_tile_range(days)) {
            let start = output.len();
            let ages = iter_set_bits(tile.nonempty_days & days.to_mask(newest));
            output.extend(ages.map(|age| (newest - age, tile.columns[age as usize].clone())));
            output[start..].reverse();
        }
    }

    pub fn count_bytes(&self) -> usize {
        self.byte_count
    }

    /// Frees part of columns that are no longer used. Returns whether none is left.
    pub fn free_part(&mut self) -> bool {
        if let Some(tiles) = self.blocks.last_mut() {
            tiles.pop_last();
        }
        self.blocks.pop_if(|tiles| tiles.is_empty());
        self.blocks.is_empty()
    }
}
