//! The values of `FREEZES` and `CARDS` keys.

use crate::calendar::Day;
use crate::decimal::parse_digits;
use crate::error::ErrorReason;

/// The maximum number of days that one call writes. It also caps the days that freezes cover before
/// they are consumed.
pub const MAX_DAYS: u32 = 3660;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Freezes {
    pub count: u64,
    /// The earliest day that the freezes can cover. If `None`, they cover only the days after the
    /// latest check-in.
    pub from: Option<Day>,
}

impl Freezes {
    pub fn parse(value: &[u8]) -> Result<Self, ErrorReason> {
        let mut fields = value.splitn(2, |&byte| byte == b' ');
        let count = parse_count(fields.next().unwrap_or_default());
        match (count, fields.next().map(Day::parse).transpose()) {
            (Ok(count), Ok(from)) => Ok(Self { count, from }),
            _ => Err(ErrorReason::NotFreezes),
        }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let mut digits = itoa::Buffer::new();
        let count = digits.format(self.count).as_bytes();
        self.from.map_or_else(|| count.to_vec(), |from| [count, b" ", &from.to_iso()].concat())
    }
}

/// Parses a balance. An empty or negative value counts as 0.
pub fn parse_count(value: &[u8]) -> Result<u64, ErrorReason> {
    let count = match value {
        [] => Some(0),
        [b'-', magnitude @ ..] => parse_digits(magnitude).map(|_| 0),
        _ => parse_digits(value).filter(|&count| i64::try_from(count).is_ok()),
    };
    count.ok_or(ErrorReason::NotABalance)
}
