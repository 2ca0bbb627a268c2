//! Applies the changes that an index had pending at one instant.

use super::scheme_index::SchemeIndex;
use super::user_table::Update;
use crate::error::Result;
use crate::host::{Host, ReadScope, with_read_scope};

const USERS_PER_STEP: usize = 16;

/// Ignores changes made after its creation, so it finishes however fast clients write.
#[derive(Clone, Copy)]
pub struct CatchUp {
    /// The value of `UserTable::dequeued_count` at which all initially dirty users have been read.
    target_count: u64,
    now_millis: i64,
}

impl CatchUp {
    pub fn new(index: &SchemeIndex, now_millis: i64) -> Self {
        let table = index.table.borrow();
        Self { target_count: table.dequeued_count + table.count_dirty() as u64, now_millis }
    }

    pub fn is_done(self, index: &SchemeIndex) -> bool {
        let table = index.table.borrow();
        self.count_remaining(index) == 0
            && self.now_millis < table.get_next_refresh_millis()
            && table.rankings.iter().all(|ranking| ranking.is_swept(self.now_millis / 1000))
    }

    /// The number of dirty users that are still to be read.
    pub(super) fn count_remaining(self, index: &SchemeIndex) -> u64 {
        self.target_count.saturating_sub(index.table.borrow().dequeued_count)
    }

    /// Does one step, if any is left. Returns whether the index has caught up.
    pub fn step(self, index: &SchemeIndex, host: &mut dyn Host) -> Result<bool> {
        if self.is_done(index) {
            return Ok(true);
        }
        with_read_scope(host, ReadScope::Server, |host| {
            for _ in 0..USERS_PER_STEP {
                let Some(update) = self.take_update(index) else {
                    index.table.borrow_mut().sweep_part(self.now_millis / 1000);
                    break;
                };
                index.update_user(&update, host)?;
            }
            Ok(self.is_done(index))
        })
    }

    fn take_update(self, index: &SchemeIndex) -> Option<Update> {
        match self.count_remaining(index) {
            0 => index.table.borrow_mut().take_due_user(self.now_millis),
            _ => index.table.borrow_mut().take_dirty_user(self.now_millis),
        }
    }
}
