//! Finds the keys of a bitmap in the keyspace, and the user of each.

use super::{BitmapSpec, Pattern};
use crate::calendar::Span;
use crate::error::Result;
use crate::host::{Host, KeyName};

pub struct KeyScanner {
    bitmap: BitmapSpec,
    days: Span,
    glob: KeyName,
    /// Other patterns that can match the same keys. The one that yields the shorter id owns a key:
    /// beside `s:%u`, the key `s:7-frozen` belongs to `s:%u-frozen`.
    competitors: Vec<Pattern>,
}

impl KeyScanner {
    /// Finds only the keys that hold one of `days`. `other_patterns` are the rest of the call's.
    pub fn new<'a>(
        bitmap: &BitmapSpec,
        days: Span,
        other_patterns: impl Iterator<Item = &'a Pattern>,
    ) -> Self {
        let days = days.intersect(bitmap.extent());
        let is_one_key =
            !days.is_empty() && bitmap.layout.get_key_span(days.last).contains(days.first);
        let competitors = other_patterns.filter(|other| bitmap.pattern.competes_with(other));
        Self {
            bitmap: bitmap.clone(),
            days,
            glob: bitmap.pattern.to_glob(is_one_key.then_some(days.last)),
            competitors: competitors.cloned().collect(),
        }
    }

    /// Makes one `SCAN` call, and passes the user id and the days of each key to `visit`. Returns
    /// the next cursor.
    pub fn scan_batch(
        &self,
        host: &mut dyn Host,
        cursor: u64,
        count: usize,
        visit: &mut dyn FnMut(&[u8], Span),
    ) -> Result<u64> {
        if self.days.is_empty() {
            return Ok(0);
        }
        host.scan_keys(cursor, &self.glob, count, &mut |key| {
            let Some((id, day)) = self.bitmap.pattern.parse_key(key) else { return };
            let key_days = self.bitmap.layout.get_key_span(day);
            let mut other_ids = self.competitors.iter().filter_map(|other| other.parse_key(key));
            if !key_days.intersect(self.days).is_empty()
                && !other_ids.any(|(other_id, _)| other_id.len() < id.len())
            {
                visit(id, key_days);
            }
        })
    }
}
