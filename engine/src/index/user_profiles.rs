//! Each user's zone and visibility, which a total from the day columns depends on.

use super::day_columns::BLOCK_USERS;
use crate::calendar::Zone;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum UserProfile {
    /// The user is not hidden, and has the query's common zone.
    #[default]
    Common,
    Own {
        /// `None` for the common zone.
        zone: Option<Zone>,
        is_hidden: bool,
    },
    /// The user has a damaged key or their own start of day, so a query must read their keys.
    Irregular,
}

/// Each distinct profile is stored once. There are at most about 4,400, two for each valid zone.
pub struct UserProfiles {
    distinct: Vec<UserProfile>,
    /// For each block and offset, the user's index into `distinct`. Trailing zeros may be omitted.
    blocks: Vec<Vec<u16>>,
}

impl UserProfiles {
    pub fn new() -> Self {
        Self { distinct: vec![UserProfile::Common], blocks: Vec::new() }
    }

    pub fn set_profile(&mut self, dense_id: u32, profile: UserProfile) {
        let (block, offset) = (dense_id as usize / BLOCK_USERS, dense_id as usize % BLOCK_USERS);
        let previous = self.get_positions(block).get(offset).copied().unwrap_or(0);
        if self.distinct[usize::from(previous)] == profile {
            return;
        }
        let position = self.distinct.iter().position(|&other| other == profile);
        let position = position.unwrap_or_else(|| {
            self.distinct.push(profile);
            self.distinct.len() - 1
        });
        self.blocks.resize_with(self.blocks.len().max(block + 1), Vec::new);
        let positions = &mut self.blocks[block];
        positions.resize(positions.len().max((offset + 1).next_power_of_two()), 0);
        positions[offset] = position as u16;
    }

    /// Later calls return the same profiles at the same positions, and possibly more.
    pub fn distinct(&self) -> &[UserProfile] {
        &self.distinct
    }

    /// Each user's index into [`Self::distinct`], by offset. It is 0 for an offset past the end.
    pub fn get_positions(&self, block: usize) -> &[u16] {
        self.blocks.get(block).map_or(&[], Vec::as_slice)
    }

    pub fn count_bytes(&self) -> usize {
        self.blocks.iter().map(|positions| size_of_val(&positions[..])).sum()
    }
}
