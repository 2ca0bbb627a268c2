//! Writes as native commands with absolute values, which replicas and the AOF replay unchanged.

use super::KeyName;

pub enum WriteOp {
    /// `SETBIT`.
    SetBit { key: KeyName, offset: u64, on: bool },
    /// `BITFIELD`, with a `SET` for each field, in ascending order.
    SetBits { key: KeyName, fields: Vec<BitField> },
    /// `PEXPIREAT`.
    ExpireAt { key: KeyName, millis: i64 },
    /// `SET … KEEPTTL`.
    Set { key: KeyName, value: Vec<u8> },
    /// `UNLINK`.
    Delete { key: KeyName },
    /// `XADD`. The engine has not read this key, so the host checks its type. The caller needs only
    /// write permission.
    Append { key: KeyName, fields: Vec<(&'static str, KeyName)> },
    /// `HSET`, or `HDEL` if there is no `value`. The registry is the module's own key, so the
    /// caller's ACL does not apply. It is in the selected slot, under another hash tag. The host
    /// checks its type.
    UpdateRegistry { key: KeyName, field: KeyName, value: Option<Vec<u8>> },
    /// `UNLINK` of a board's sorted set from version 0.2. The caller's ACL does not apply.
    DeleteLegacyBoard { key: KeyName },
}

/// An unsigned field of `width` bits at the bit `offset`. `width` is below 64.
pub struct BitField {
    pub offset: u64,
    pub width: u32,
    pub value: u64,
}

impl WriteOp {
    pub fn key(&self) -> &[u8] {
        match self {
            Self::SetBit { key, .. }
            | Self::SetBits { key, .. }
            | Self::ExpireAt { key, .. }
            | Self::Set { key, .. }
            | Self::Delete { key }
            | Self::Append { key, .. }
            | Self::UpdateRegistry { key, .. }
            | Self::DeleteLegacyBoard { key } => key,
        }
    }
}
