//! The key pattern and layout of one logical bitmap.

use super::{Layout, Pattern, UserId};
use crate::calendar::Span;
use crate::error::{ErrorReason, Result};
use crate::host::Host;

#[derive(Clone, PartialEq)]
pub struct BitmapSpec {
    pub pattern: Pattern,
    pub layout: Layout,
}

impl BitmapSpec {
    /// Parses the pattern `text`. With `for_all` it describes every user's keys, so it must contain
    /// `%u` unless the layout is `DAILY`.
    #[inline(always)]
    pub fn parse(text: &[u8], layout: Layout, for_all: bool) -> Result<Self, ErrorReason> {
        let pattern = Pattern::parse(text, layout.unit(), for_all && !layout.is_daily())?;
        Ok(Self { pattern, layout })
    }

    /// The dates that the keys can store.
    pub fn extent(&self) -> Span {
        self.layout.extent().intersect(self.pattern.extent())
    }

    /// In a cluster, selects the slot of the user's keys. Returns whether this node serves it.
    pub fn try_select_user_slot(&self, id: &UserId, host: &mut dyn Host) -> Result<bool> {
        if !host.is_cluster() {
            return Ok(true);
        }
        host.try_select_slot(&self.pattern.format_key(self.extent().first, id))
    }

    /// Returns the bit offset of each key's first day for user `id`.
    pub fn get_base_offset(&self, id: &UserId) -> Result<u32> {
        match self.layout {
            Layout::Periodic { base, .. } | Layout::Daily { id: Some(base) } => Ok(base),
            Layout::Since { .. } => Ok(0),
            Layout::Daily { id: None } => id
                .to_bit_offset()
                .map_err(|reason| reason.with_value("USER", id.as_bytes(&mut itoa::Buffer::new()))),
        }
    }
}
