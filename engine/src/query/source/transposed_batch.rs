//! The days of a batch of users, transposed into a column of users for each day.

use std::collections::BTreeMap;

use crate::calendar::{Day, Span};
use crate::streak::bits::{WORD_DAYS, iter_set_bits};
use crate::streak::{DayWord, get_tile_span};

const TILE_DAYS: i32 = WORD_DAYS as i32;

/// The columns of one aligned word of days, newest first.
struct Tile {
    /// A bit for each day whose column has a set bit.
    nonempty_days: u64,
    columns: Vec<u8>,
}

pub struct TransposedBatch {
    column_bytes: usize,
    /// By their newest day. A tile is allocated when its first bit is set.
    tiles: BTreeMap<Day, Tile>,
}

impl TransposedBatch {
    pub fn new(column_bytes: usize) -> Self {
        Self { column_bytes, tiles: BTreeMap::new() }
    }

    pub fn count_bytes(&self) -> usize {
        self.tiles.len() * self.column_bytes * WORD_DAYS as usize
    }

    /// Sets the user at `offset` on the days of `word`, which must all be in one tile.
    pub fn set_days(&mut self, offset: usize, word: DayWord) {
        let newest = get_tile_span(word.newest).last;
        let days = word.bits << (newest - word.newest);
        let tile_bytes = self.column_bytes * WORD_DAYS as usize;
        let create_tile = || Tile { nonempty_days: 0, columns: vec![0; tile_bytes] };
        let tile = self.tiles.entry(newest).or_insert_with(create_tile);
        tile.nonempty_days |= days;
        for age in iter_set_bits(days) {
            tile.columns[age as usize * self.column_bytes + offset / 8] |= 0x80 >> (offset % 8);
        }
    }

    /// For each tile with a non-empty column in `days`: its newest day, and those columns as bits.
    fn iter_nonempty_days(&self, days: Span) -> impl DoubleEndedIterator<Item = (Day, u64)> {
        let tiles = self.tiles.range(days.first..days.last.max(days.first) + TILE_DAYS);
        let words =
            tiles.map(move |(&newest, it)| (newest, it.nonempty_days & days.to_mask(newest)));
        words.filter(|&(_, bits)| bits != 0)
    }

    pub fn find_first_day(&self, days: Span) -> Option<Day> {
        let (newest, bits) = self.iter_nonempty_days(days).next()?;
        Some(newest - bits.ilog2() as i32)
    }

    pub fn find_last_day(&self, days: Span) -> Option<Day> {
        let (newest, bits) = self.iter_nonempty_days(days).next_back()?;
        Some(newest - bits.trailing_zeros() as i32)
    }

    /// The column is empty if its tile is not allocated.
    pub fn get_column(&self, day: Day) -> &[u8] {
        let newest = get_tile_span(day).last;
        let start = (newest - day) as usize * self.column_bytes;
        self.tiles.get(&newest).map_or(&[], |tile| &tile.columns[start..][..self.column_bytes])
    }
}
