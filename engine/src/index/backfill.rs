//! Builds an index from the keys that exist. A scan marks each key's user as dirty, exactly as a
//! notification does, and then the index catches up.

use std::cell::Cell;
use std::rc::Rc;

use super::catch_up::CatchUp;
use super::scheme_index::SchemeIndex;
use crate::calendar::Span;
use crate::error::{ErrorReason, Result};
use crate::host::Host;
use crate::keys::KeyScanner;
use crate::streak::ScoreMetric;

const SCAN_COUNT: usize = 128;
/// The headroom under `maxmemory` is checked each time the index has grown by this much.
const BYTES_PER_CHECK: usize = 256 * 1024;
/// The headroom that a build needs: `BYTES_PER_CHECK`, plus the largest allocation of one step.
const REQUIRED_HEADROOM: u64 = 1024 * 1024;

#[derive(Clone, Copy)]
enum Stage {
    Scan { pass: usize, cursor: u64, scanned_count: u64 },
    Evaluate { catch_up: CatchUp, user_count: u64 },
}

pub struct Backfill {
    pub index: Rc<SchemeIndex>,
    passes: Vec<KeyScanner>,
    stage: Cell<Stage>,
    next_check_bytes: Cell<usize>,
}

impl Backfill {
    pub fn new(index: Rc<SchemeIndex>) -> Self {
        let scheme = &index.scheme;
        // A damaged `FROZEN` key must be detected. A streak's evaluation reads the keys that it
        // depends on, but any other metric needs a scan to find them.
        let has_other_metric =
            scheme.list_board_metrics().iter().any(|&it| it != ScoreMetric::Streak);
        // So does a total from the columns: with `FREEZES`, a damaged `FROZEN` key omits the user.
        let reads_frozen_for_totals = scheme.options.index && scheme.options.freezes.is_some();
        let frozen =
            scheme.options.frozen.as_ref().filter(|_| has_other_metric || reads_frozen_for_totals);
        let bitmaps = std::iter::once(&scheme.signed).chain(frozen);
        Self {
            passes: bitmaps.map(|it| KeyScanner::new(it, Span::ALL, std::iter::empty())).collect(),
            stage: Cell::new(Stage::Scan { pass: 0, cursor: 0, scanned_count: 0 }),
            next_check_bytes: Cell::new(0),
            index,
        }
    }

    /// Returns whether the index is complete.
    pub fn step(&self, host: &mut dyn Host) -> Result<bool> {
        self.check_headroom(host)?;
        let (pass, cursor, scanned_count) = match self.stage.get() {
            Stage::Evaluate { catch_up, .. } => return catch_up.step(&self.index, host),
            Stage::Scan { pass, cursor, scanned_count } => (pass, cursor, scanned_count),
        };
        let mark_dirty = &mut |id: &[u8], days| self.index.mark_dirty(id, days);
        let cursor = self.passes[pass].scan_batch(host, cursor, SCAN_COUNT, mark_dirty)?;
        let pass = pass + usize::from(cursor == 0);
        self.stage.set(if pass < self.passes.len() {
            Stage::Scan { pass, cursor, scanned_count: scanned_count + SCAN_COUNT as u64 }
        } else {
            let catch_up = CatchUp::new(&self.index, host.now_millis());
            Stage::Evaluate { catch_up, user_count: catch_up.count_remaining(&self.index) }
        });
        Ok(false)
    }

    fn check_headroom(&self, host: &dyn Host) -> Result<()> {
        let byte_count = self.index.count_bytes();
        if byte_count < self.next_check_bytes.get() {
            return Ok(());
        }
        self.next_check_bytes.set(byte_count + BYTES_PER_CHECK);
        match host.get_memory_headroom() {
            REQUIRED_HEADROOM.. => Ok(()),
            _ => Err(ErrorReason::NoIndexMemory.with_value("scheme", &self.index.scheme.key)),
        }
    }

    /// From 0 to 99. The scan and the evaluation count as half each.
    pub fn estimate_progress(&self, host: &dyn Host) -> u32 {
        let scale_to_half = |done: u64, total: u64| (50 * done / total.max(1)).min(49) as u32;
        match self.stage.get() {
            Stage::Scan { scanned_count, .. } => {
                scale_to_half(scanned_count, host.count_keys() * self.passes.len() as u64)
            }
            Stage::Evaluate { catch_up, user_count } => {
                50 + scale_to_half(user_count - catch_up.count_remaining(&self.index), user_count)
            }
        }
    }
}
