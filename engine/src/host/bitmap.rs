//! The result of reading a byte range of a bitmap.

use std::ops::Range;

#[derive(Clone, Copy, Default)]
pub struct BitmapSlice<'a> {
    /// The requested range, cut at the end of the value.
    pub bytes: &'a [u8],
    /// The length of the whole value, in bytes.
    pub value_len: usize,
    /// Whether the value is a native bitmap, whose bytes are decoded on every read. That is far
    /// slower than borrowing a string, so a job reads smaller ranges of one.
    pub is_native: bool,
}

impl<'a> BitmapSlice<'a> {
    #[inline]
    pub fn from_string(value: &'a [u8], range: Range<usize>) -> Self {
        let bytes = value.get(range.start..range.end.min(value.len())).unwrap_or_default();
        Self { bytes, value_len: value.len(), is_native: false }
    }
}
