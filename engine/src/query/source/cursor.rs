//! The cursors of `SCAN` and `SEGMENT … LIST`. The high bits name the source that issued one.

use crate::error::{Error, ErrorReason, Result};

const TAG_SHIFT: u32 = 61;
const ITERATION_TAG: u64 = 1;
const INDEX_TAG: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cursor {
    Start,
    /// The next user id in daily keys.
    DailyId(u32),
    /// A page of an iteration whose state is in the `IterationTable`.
    Iteration {
        id: u32,
        page: u32,
    },
    /// The next dense id in the user dictionary that has this epoch.
    Index {
        epoch: u32,
        dense_id: u32,
    },
}

impl Cursor {
    /// The bits of an iteration id or an epoch that a cursor holds.
    pub const OWNER_MASK: u32 = (1 << (TAG_SHIFT - 32)) - 1;

    pub fn decode(cursor: u64) -> Result<Self> {
        let (owner, position) = ((cursor >> 32) as u32 & Self::OWNER_MASK, cursor as u32);
        Ok(match cursor >> TAG_SHIFT {
            0 if cursor == 0 => Self::Start,
            0 if owner == 0 => Self::DailyId(position),
            ITERATION_TAG => Self::Iteration { id: owner, page: position },
            INDEX_TAG => Self::Index { epoch: owner, dense_id: position },
            _ => return Err(make_unknown_error(cursor)),
        })
    }

    pub fn encode(self) -> u64 {
        let (tag, owner, position) = match self {
            Self::Start => (0, 0, 0),
            Self::DailyId(id) => (0, 0, id),
            Self::Iteration { id, page } => (ITERATION_TAG, id, page),
            Self::Index { epoch, dense_id } => (INDEX_TAG, epoch, dense_id),
        };
        tag << TAG_SHIFT | u64::from(owner & Self::OWNER_MASK) << 32 | u64::from(position)
    }

    /// The dense id at which a source resumes in the user dictionary that has `expected_epoch`.
    pub fn to_dense_id(self, expected_epoch: u32) -> Result<u32> {
        match self {
            Self::Start => Ok(0),
            Self::Index { epoch, dense_id } if epoch == expected_epoch & Self::OWNER_MASK => {
                Ok(dense_id)
            }
            _ => Err(self.to_unknown_error()),
        }
    }

    /// The error for a cursor that the query cannot resume from.
    pub fn to_unknown_error(self) -> Error {
        make_unknown_error(self.encode())
    }
}

fn make_unknown_error(cursor: u64) -> Error {
    ErrorReason::UnknownCursor.with_value("cursor", cursor.to_string().as_bytes())
}
