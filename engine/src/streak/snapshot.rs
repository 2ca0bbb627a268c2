//! A copy of some users' bits in `DAILY` keys, transposed to one bitmap per user and pattern.

use super::bits;
use super::day_bitmap::DayBitmap;
use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::Host;
use crate::keys::{BitmapSpec, KeyNameBuffer, UserId};

#[derive(Default, PartialEq)]
pub struct DailySnapshot {
    patterns: Vec<PatternBitmaps>,
}

#[derive(PartialEq)]
struct PatternBitmaps {
    pattern: Vec<u8>,
    /// Each user's bit offset in the keys, and a bitmap of their days from the start of the extent.
    users: Vec<(u32, Vec<u8>)>,
}

impl DailySnapshot {
    /// Copies the bits of `ids` on `days`. Every call for one `spec` must pass the same `ids`.
    pub fn load_days(
        &mut self,
        spec: &BitmapSpec,
        ids: &[UserId],
        days: Span,
        host: &dyn Host,
    ) -> Result<()> {
        let (pattern, extent) = (&spec.pattern, spec.extent());
        let index = self.find_pattern(spec).unwrap_or(self.patterns.len());
        if index == self.patterns.len() {
            let users = ids.iter().map(|id| Ok((spec.get_base_offset(id)?, Vec::new())));
            let users = users.collect::<Result<_>>()?;
            self.patterns.push(PatternBitmaps { pattern: pattern.text().to_vec(), users });
        }
        let mut names = KeyNameBuffer::default();
        for day in days.intersect(extent).days() {
            let key = names.format_key(pattern, day, &UserId::InKeys);
            for (offset, bitmap) in &mut self.patterns[index].users {
                let byte_index = *offset as usize / 8;
                let Some(slice) = host.read_bitmap(key, byte_index..byte_index + 1)? else {
                    break;
                };
                if bits::is_set(slice.bytes, (*offset % 8).into()) {
                    set_day(bitmap, extent.first, day);
                }
            }
        }
        Ok(())
    }

    fn find_pattern(&self, spec: &BitmapSpec) -> Option<usize> {
        self.patterns.iter().position(|bitmaps| bitmaps.pattern == spec.pattern.text())
    }

    /// The read-only bitmap of `id` in `spec`, if it was loaded.
    pub(super) fn get_bitmap(&self, spec: &BitmapSpec, id: &UserId) -> Option<DayBitmap<'_>> {
        let offset = spec.get_base_offset(id).ok()?;
        let users = &self.patterns[self.find_pattern(spec)?].users;
        let (_, bitmap) = users.iter().find(|(user_offset, _)| *user_offset == offset)?;
        Some(DayBitmap::from_bitmap(spec.extent(), bitmap))
    }
}

fn set_day(bitmap: &mut Vec<u8>, first: Day, day: Day) {
    let index = (day - first) as usize;
    bitmap.resize(bitmap.len().max(index / 8 + 1), 0);
    bitmap[index / 8] |= 0x80 >> (index % 8);
}
