//! After an atomic slot migration, a replica can be told to delete (trim) a slot's keys before the
//! cluster bus tells it of the slot's new owner. Redis sends an event for the trim; Valkey does not.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use sign_engine::error::Result;

use super::slot_map::{SlotMap, SlotOwnership};
use crate::api::Context;

/// The cluster bus is much faster. A slot that is still owned after this time was only flushed.
const TRIM_NOTICE_TIMEOUT: Duration = Duration::from_secs(5);

struct Trim {
    /// The node's slots at the time of the trim.
    map: SlotMap,
    slots: Vec<u16>,
    time: Instant,
}

/// The slots that were trimmed while this node's slot map still listed them.
#[derive(Default)]
pub struct TrimTracker(RefCell<Option<Trim>>);

impl TrimTracker {
    pub fn record_trim(&self, context: Context, slots: impl Iterator<Item = u16>) -> Result<()> {
        if !context.is_replica() {
            return Ok(());
        }
        let map = SlotMap::fetch(context)?;
        let mut slots =
            Vec::from_iter(slots.filter(|&slot| map.get_ownership(slot) == SlotOwnership::Owned));
        if !slots.is_empty() {
            slots.extend(self.list_trimmed_slots(&map));
            self.0.replace(Some(Trim { map, slots, time: Instant::now() }));
        }
        Ok(())
    }

    pub(super) fn has_recent_trim(&self) -> bool {
        self.0.borrow().as_ref().is_some_and(|trim| trim.time.elapsed() < TRIM_NOTICE_TIMEOUT)
    }

    /// Returns the slots that `map` lists as owned only because it has not changed since their trim.
    pub(super) fn list_trimmed_slots(&self, map: &SlotMap) -> Vec<u16> {
        let mut last_trim = self.0.borrow_mut();
        last_trim.take_if(|trim| trim.map != *map || trim.time.elapsed() >= TRIM_NOTICE_TIMEOUT);
        last_trim.as_ref().map_or(Vec::new(), |trim| trim.slots.clone())
    }
}
