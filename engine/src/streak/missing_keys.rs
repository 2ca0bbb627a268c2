//! Caches failed key lookups, because one call may scan the years before a user's first check-in
//! several times.

use std::ops::Range;

/// Two ranges of period indexes whose keys do not exist: the most recently found range, and the
/// longest of those found earlier.
#[derive(Default)]
pub struct MissingKeys {
    latest: Range<i32>,
    longest: Range<i32>,
}

impl MissingKeys {
    pub fn contains(&self, index: i32) -> bool {
        self.latest.contains(&index) || self.longest.contains(&index)
    }

    pub fn insert(&mut self, index: i32) {
        if index + 1 == self.latest.start {
            self.latest.start = index;
        } else if !self.contains(index) {
            let previous = std::mem::replace(&mut self.latest, index..index + 1);
            if previous.len() > self.longest.len() {
                self.longest = previous;
            }
        }
    }
}
