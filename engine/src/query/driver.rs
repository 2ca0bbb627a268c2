//! The loop that passes a source's blocks to an aggregator.

use super::aggregate::Aggregator;
use super::source::{Progress, UserSource};
use crate::error::Result;
use crate::host::Host;
use crate::streak::StreakConfig;

pub struct Query<A> {
    aggregator: A,
    /// `None` on a cluster node that has none of the users.
    source: Option<Box<dyn UserSource>>,
    has_block: bool,
}

impl<A: Aggregator> Query<A> {
    pub(super) fn new(aggregator: A, source: Option<Box<dyn UserSource>>) -> Self {
        Self { aggregator, source, has_block: false }
    }

    /// Does one step of work. The last step returns the result. `configs` are those that the
    /// planner was given.
    pub fn step(
        &mut self,
        configs: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<Option<A::Output>> {
        let Some(source) = self.source.as_deref_mut() else {
            return Ok(Some(self.aggregator.take_result()));
        };
        if self.has_block {
            self.has_block = !self.aggregator.reduce_block(source, configs, host)?;
            return Ok(None);
        }
        let aggregator = &self.aggregator;
        match source.load_next_block(configs, host, &|days| aggregator.get_max_block_bytes(days))? {
            Progress::Loading => {}
            Progress::BlockReady => self.has_block = true,
            Progress::Finished => return Ok(Some(self.aggregator.take_result())),
        }
        Ok(None)
    }

    /// The cursor of the next page, once this page is complete. It is 0 after the last page.
    pub fn get_next_cursor(&self) -> u64 {
        self.source.as_ref().map_or(0, |source| source.get_next_cursor())
    }

    /// See [`Job::scans_keyspace`](crate::host::Job::scans_keyspace).
    pub fn scans_keyspace(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.scans_keyspace())
    }
}
