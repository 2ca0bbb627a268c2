//! Pending changes to one bitmap key.

use smallvec::SmallVec;

use super::bits::{self, WORD_DAYS, make_low_mask};
use crate::calendar::{Day, Span};
use crate::host::{BitField, BitmapSlice, KeyName, WriteOp};

pub struct KeyEdit {
    /// The dates that the key stores.
    pub days: Span,
    /// The key's length in bytes, or `None` if it does not exist.
    pub stored: Option<usize>,
    /// The bit offset of `days.first` in the key.
    base: u32,
    /// The edited value, starting at the byte that contains bit `base`.
    bytes: SmallVec<u8, 48>,
    /// The days that changed, oldest first.
    changed: SmallVec<Day, 4>,
}

impl KeyEdit {
    /// `stored` starts at the byte that holds the bit `base`.
    pub(super) fn new(days: Span, base: u32, stored: Option<BitmapSlice>) -> Self {
        let bytes = SmallVec::from(stored.unwrap_or_default().bytes);
        let stored = stored.map(|slice| slice.value_len);
        Self { days, stored, base, bytes, changed: SmallVec::new() }
    }

    /// Returns the edited bytes, and the bit offset of `days.first` in them.
    pub(super) fn as_bitmap(&self) -> (&[u8], u32) {
        (&self.bytes, self.base % 8)
    }

    fn get_offset(&self, base: u32, day: Day) -> u64 {
        u64::from(base) + (day - self.days.first) as u64
    }

    /// Sets the day's bit to `on`, and returns whether it changed. An unchanged bit is not written,
    /// so a revoke never creates or grows a key.
    pub(super) fn set(&mut self, day: Day, on: bool) -> bool {
        let bit_offset = self.get_offset(self.base % 8, day);
        if bits::is_set(&self.bytes, bit_offset) == on {
            return false;
        }
        let byte = (bit_offset / 8) as usize;
        if self.bytes.len() <= byte {
            self.bytes.resize(byte + 1, 0);
        }
        self.bytes[byte] ^= 0x80 >> (bit_offset % 8);
        self.changed.insert(self.changed.partition_point(|&other| other < day), day);
        true
    }

    pub fn changes_key(&self) -> bool {
        !self.changed.is_empty()
    }

    /// The minimum key length, in bytes, that contains every changed bit.
    pub fn required_len(&self) -> u64 {
        self.changed.last().map_or(0, |&day| self.get_offset(self.base, day) / 8 + 1)
    }

    pub fn to_write_op(&self, key: KeyName) -> Option<WriteOp> {
        let word = |last| bits::read_word(&self.bytes, self.get_offset(self.base % 8, last));
        if let [day] = self.changed[..] {
            let (offset, on) = (self.get_offset(self.base, day), word(day) & 1 == 1);
            return Some(WriteOp::SetBit { key, offset, on });
        }
        let (mut fields, mut remaining) = (Vec::new(), &self.changed[..]);
        while let [first, ..] = *remaining {
            let day_count = remaining.partition_point(|&day| day - first < WORD_DAYS as i32);
            let (last, offset) = (remaining[day_count - 1], self.get_offset(self.base, first));
            let width = (last - first + 1) as u32;
            fields.push(BitField { offset, width, value: word(last) & make_low_mask(width) });
            remaining = &remaining[day_count..];
        }
        self.changes_key().then_some(WriteOp::SetBits { key, fields })
    }
}
