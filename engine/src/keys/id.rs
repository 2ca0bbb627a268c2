//! User ids.

use smallvec::SmallVec;

use crate::decimal::parse_digits;
use crate::error::ErrorReason;
use crate::host::Scalar;

const MAX_ID_BYTES: usize = 256;

/// The derived order breaks ties between equal scores.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum UserId {
    /// No separate id: the request's key names already identify the user.
    InKeys,
    /// A bit offset in `DAILY` keys.
    Number(u32),
    /// The text that replaces `%u`.
    Text(SmallVec<u8, 24>),
}

impl UserId {
    /// Wraps an id that needs no validation, such as one parsed from a key name.
    pub fn from_bytes(text: &[u8]) -> Self {
        Self::Text(SmallVec::from(text))
    }

    /// Validates an id from a client. Colons are rejected, so that an id cannot span several
    /// segments of a key name.
    pub fn parse(text: &[u8]) -> Result<Self, ErrorReason> {
        let is_valid = (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains(&b':');
        is_valid.then(|| Self::from_bytes(text)).ok_or(ErrorReason::NotAnId)
    }

    /// Returns the user's bit offset in `DAILY` keys. `07` is rejected, because it would alias `7`.
    pub fn to_bit_offset(&self) -> Result<u32, ErrorReason> {
        match self {
            Self::Number(bit) => Some(*bit),
            Self::Text(text) if !matches!(text[..], [b'0', _, ..]) => {
                parse_digits(text).and_then(|bit| bit.try_into().ok())
            }
            _ => None,
        }
        .ok_or(ErrorReason::NotADailyId)
    }

    pub fn as_bytes<'a>(&'a self, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        match self {
            Self::InKeys => b"",
            Self::Number(number) => digits.format(*number).as_bytes(),
            Self::Text(text) => text,
        }
    }
}

impl From<UserId> for Scalar {
    fn from(id: UserId) -> Self {
        match id {
            UserId::InKeys => Self::Nil,
            UserId::Number(number) => number.into(),
            UserId::Text(text) => Self::Bytes(text),
        }
    }
}
