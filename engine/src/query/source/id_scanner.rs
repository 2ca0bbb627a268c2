//! Enumerates the ids of users who have their own keys, each id once.
//!
//! There is one pass over each driving input: `SCAN` for a pattern, `SSCAN` for a set. Any key of
//! a user yields their id, and a set of visited ids drops the repeats. If that set cannot grow under
//! `maxmemory`, the remaining ids are split into partitions by hash, and the passes are repeated
//! for each partition.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use super::visited_set::VisitedSet;
use crate::calendar::{Day, Span};
use crate::error::{ErrorReason, Result};
use crate::host::Host;
use crate::keys::{KeyScanner, Pattern, UserId};
use crate::query::input::{InputKind, QueryInput};
use crate::streak::StreakConfig;

/// The maximum `COUNT` of one `SCAN` or `SSCAN` call.
pub const MAX_SCAN_COUNT: usize = 128;
/// This many visited ids are part of a query's fixed working memory, and need no headroom.
const UNCHECKED_ID_COUNT: usize = 16 * 1024;
const MAX_PARTITIONS: u64 = 64;

#[derive(Clone)]
pub struct FoundUser {
    pub id: UserId,
    /// The input whose pass found the user.
    pub input: usize,
}

pub struct IdScanner {
    passes: Vec<Pass>,
    pass_index: usize,
    cursor: u64,
    phase: Phase,
    hasher: RandomState,
    /// The ids that `Phase::Unpartitioned` has yielded.
    visited: VisitedSet,
    /// The size of the growing visited set at which the headroom is checked next.
    next_check_len: usize,
}

struct Pass {
    input: usize,
    target: PassTarget,
}

enum PassTarget {
    Keys(KeyScanner),
    Set(Pattern),
}

enum Phase {
    Unpartitioned,
    /// Counts the matches that are not visited, to choose the number of partitions.
    Counting {
        match_count: u64,
    },
    Partitioned {
        index: u64,
        count: u64,
        visited: VisitedSet,
    },
    Finished,
}

impl IdScanner {
    /// `drivers` are positions in `inputs`.
    pub fn new(
        inputs: &[QueryInput],
        drivers: impl Iterator<Item = usize>,
        configs: &[StreakConfig],
    ) -> Self {
        let create_pass = |input: usize| {
            let target = match &inputs[input].kind {
                InputKind::Ids(set) => PassTarget::Set(set.clone()),
                InputKind::Bitmap { bitmap, config_index, .. } => {
                    let config = &configs[*config_index];
                    let roles = [
                        config.frozen.map(|it| &it.pattern),
                        config.freezes,
                        config.zone,
                        config.settings,
                    ];
                    let bitmaps = inputs.iter().filter_map(QueryInput::bitmap);
                    let others = bitmaps.map(|it| &it.pattern).chain(roles.into_iter().flatten());
                    PassTarget::Keys(KeyScanner::new(bitmap, inputs[input].span(), others))
                }
            };
            Pass { input, target }
        };
        Self {
            passes: drivers.map(create_pass).collect(),
            pass_index: 0,
            cursor: 0,
            phase: Phase::Unpartitioned,
            hasher: RandomState::default(),
            visited: VisitedSet::default(),
            next_check_len: UNCHECKED_ID_COUNT,
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Finished)
    }

    /// Whether it holds more than a query's fixed working memory.
    pub fn is_large(&self) -> bool {
        self.visited.len() > UNCHECKED_ID_COUNT
    }

    /// Makes one `SCAN` or `SSCAN` call with `count`, and appends the new users to `found`.
    pub fn scan_batch(
        &mut self,
        host: &mut dyn Host,
        count: usize,
        found: &mut Vec<FoundUser>,
    ) -> Result<()> {
        self.check_headroom(host)?;
        let Pass { input, target } = &self.passes[self.pass_index];
        let mut visit = |id: &[u8]| {
            let hash = self.hasher.hash_one(id);
            let is_new = match &mut self.phase {
                Phase::Unpartitioned => self.visited.insert(hash),
                _ if self.visited.contains(hash) => false,
                Phase::Counting { match_count } => {
                    *match_count += 1;
                    false
                }
                Phase::Partitioned { index, count, visited } => {
                    (hash >> 32 & 0xffff) % *count == *index && visited.insert(hash)
                }
                Phase::Finished => false,
            };
            found.extend(is_new.then(|| FoundUser { id: UserId::from_bytes(id), input: *input }));
        };
        self.cursor = match target {
            PassTarget::Keys(scanner) => {
                scanner.scan_batch(host, self.cursor, count, &mut |id, _: Span| visit(id))?
            }
            PassTarget::Set(set) => {
                select_set_slot(set, host)?;
                let visit_member = &mut |member: &[u8]| {
                    if UserId::parse(member).is_ok() {
                        visit(member);
                    }
                };
                set.with_key(Day::MIN, &UserId::InKeys, |key| {
                    host.scan_set(key, self.cursor, count, visit_member)
                })?
            }
        };
        if self.cursor == 0 { self.finish_pass(host) } else { Ok(()) }
    }

    fn finish_pass(&mut self, host: &dyn Host) -> Result<()> {
        self.pass_index = (self.pass_index + 1) % self.passes.len();
        if self.pass_index > 0 {
            return Ok(());
        }
        let (index, count) = match self.phase {
            Phase::Counting { match_count } => (0, choose_partition_count(match_count, host)?),
            Phase::Partitioned { index, count, .. } if index + 1 < count => (index + 1, count),
            _ => {
                (self.phase, self.visited) = (Phase::Finished, VisitedSet::default());
                return Ok(());
            }
        };
        self.phase = Phase::Partitioned { index, count, visited: VisitedSet::default() };
        self.next_check_len = 2 * UNCHECKED_ID_COUNT;
        Ok(())
    }

    /// Ensures that the growing visited set has room to double.
    fn check_headroom(&mut self, host: &dyn Host) -> Result<()> {
        let len = match &self.phase {
            Phase::Unpartitioned => self.visited.len(),
            Phase::Partitioned { visited, .. } => visited.len(),
            Phase::Counting { .. } | Phase::Finished => 0,
        };
        if len < self.next_check_len {
            return Ok(());
        }
        self.next_check_len = len + len / 4;
        let required = len as u64 * VisitedSet::MAX_BYTES_PER_USER;
        let available = host.get_memory_headroom();
        match self.phase {
            // Half of the headroom is left for the partitions.
            Phase::Unpartitioned if 2 * required > available => {
                (self.pass_index, self.cursor) = (0, 0);
                self.phase = Phase::Counting { match_count: 0 };
            }
            Phase::Partitioned { .. } if required / 2 > available => {
                return Err(ErrorReason::NoQueryMemory { required, available }.into_error());
            }
            _ => {}
        }
        Ok(())
    }
}

fn choose_partition_count(match_count: u64, host: &dyn Host) -> Result<u64> {
    let available = host.get_memory_headroom();
    let capacity = (available / 2 / VisitedSet::MAX_BYTES_PER_USER).max(UNCHECKED_ID_COUNT as u64);
    match match_count.div_ceil(capacity).max(1) {
        count @ ..=MAX_PARTITIONS => Ok(count),
        _ => {
            let required = 2 * match_count * VisitedSet::MAX_BYTES_PER_USER / MAX_PARTITIONS;
            Err(ErrorReason::NoQueryMemory { required, available }.into_error())
        }
    }
}

/// Selects the slot of `set`, which must be on this node.
pub fn select_set_slot(set: &Pattern, host: &mut dyn Host) -> Result<()> {
    match host.try_select_slot(set.text())? {
        true => Ok(()),
        false => Err(ErrorReason::UntaggedUsers.with_value("key", set.text())),
    }
}
