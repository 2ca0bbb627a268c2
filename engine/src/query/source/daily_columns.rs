//! The keys of one `DAILY` input, read one block of users at a time.

use std::cell::{Cell, RefCell};

use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::{Host, Key};
use crate::keys::{Pattern, UserId};
use crate::query::columnar::UserBlock;
use crate::query::input::QueryInput;

/// A day whose key ends before the current block is skipped, so the work follows the stored bytes.
pub struct DailyColumns {
    pattern: Pattern,
    requested_days: Vec<Span>,
    span: Span,
    /// A bit for each day, newest first, that is set if its key ends before the current block.
    exhausted: Vec<u64>,
    /// The same for the next block.
    exhausted_next: RefCell<Vec<u64>>,
    /// The length of the longest key read so far.
    pub max_key_len: Cell<usize>,
    /// Whether any key read so far is a native bitmap.
    pub has_native_key: Cell<bool>,
}

impl DailyColumns {
    pub fn new(input: &QueryInput) -> Self {
        Self {
            pattern: input.pattern().clone(),
            requested_days: input.days.clone(),
            span: input.span(),
            exhausted: Vec::new(),
            exhausted_next: RefCell::default(),
            max_key_len: Cell::new(0),
            has_native_key: Cell::new(false),
        }
    }

    /// The word of `exhausted` that holds `day`, and the position of the day's bit in it.
    fn locate_bit(&self, day: Day) -> (u64, usize) {
        let age = (self.span.last - day) as usize;
        (self.exhausted.get(age / 64).copied().unwrap_or(0), age % 64)
    }

    /// The first of `days` whose key may extend into the current block.
    pub fn find_first_day(&self, days: Span) -> Option<Day> {
        let mut days = days.intersect(self.span);
        while !days.is_empty() {
            let (word, bit) = self.locate_bit(days.first);
            match (word << (63 - bit)).leading_ones() {
                0 => return Some(days.first),
                skipped => days.first = days.first + skipped as i32,
            }
        }
        None
    }

    /// The last of `days` whose key may extend into the current block.
    pub fn find_last_day(&self, days: Span) -> Option<Day> {
        let mut days = days.intersect(self.span);
        while !days.is_empty() {
            let (word, bit) = self.locate_bit(days.last);
            match (word >> bit).trailing_ones() {
                0 => return Some(days.last),
                skipped => days.last = days.last - skipped as i32,
            }
        }
        None
    }

    /// The number of keys that may extend into the current block.
    pub fn count_remaining_days(&self) -> usize {
        self.span.len()
            - self.exhausted.iter().map(|word| word.count_ones() as usize).sum::<usize>()
    }

    pub fn read_column<'h>(
        &self,
        day: Day,
        block: UserBlock,
        host: &'h dyn Host,
    ) -> Result<&'h [u8]> {
        if self.find_last_day(Span::new(day, day)).is_none() {
            return Ok(&[]);
        }
        let next_span = self.requested_days.partition_point(|span| span.last < day);
        let read = |key: Key| host.read_bitmap(key, block.byte_range());
        let slice = match self.requested_days[next_span].contains(day) {
            true => self.pattern.with_key(day, &UserId::InKeys, read)?.unwrap_or_default(),
            false => Default::default(),
        };
        self.max_key_len.update(|len| len.max(slice.value_len));
        self.has_native_key.update(|has_native| has_native || slice.is_native);
        if slice.value_len <= block.byte_range().end {
            let (age, mut bits) =
                ((self.span.last - day) as usize, self.exhausted_next.borrow_mut());
            let word_count = bits.len().max(age / 64 + 1);
            bits.resize(word_count, 0);
            bits[age / 64] |= 1 << (age % 64);
        }
        Ok(slice.bytes)
    }

    pub fn finish_block(&mut self) {
        self.exhausted.clone_from(self.exhausted_next.get_mut());
    }
}
