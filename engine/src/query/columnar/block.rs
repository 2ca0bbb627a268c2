//! A block of users, one bit each.

use std::borrow::Cow;
use std::ops::Range;

static ALL_ZEROS: [u8; UserBlock::MAX_BYTES] = [0; _];
static ALL_ONES: [u8; UserBlock::MAX_BYTES] = [0xff; _];

/// Bytes `start..start + len` of every column. The kernels need `len` to be a multiple of 8.
#[derive(Clone, Copy)]
pub struct UserBlock {
    pub start: usize,
    pub len: usize,
}

impl UserBlock {
    /// Large enough to amortize opening a key, and small enough for a dozen columns to stay in cache.
    pub const MAX_BYTES: usize = 32 * 1024;

    pub fn byte_range(self) -> Range<usize> {
        self.start..self.start + self.len
    }

    /// A column with no user set.
    pub fn all_zeros(self) -> &'static [u8] {
        &ALL_ZEROS[..self.len]
    }

    /// A column with every user set.
    pub fn all_ones(self) -> &'static [u8] {
        &ALL_ONES[..self.len]
    }

    /// Extends a short column with zeros to the block's length.
    pub fn pad_column(self, column: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
        match column.len() {
            0 => self.all_zeros().into(),
            len if len == self.len => column,
            len => [&column, &self.all_zeros()[len..]].concat().into(),
        }
    }
}
