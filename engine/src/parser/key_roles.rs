//! The keys that a call or a scheme names, and the purpose of each.

use smallvec::SmallVec;

use super::option_table::{OptionId, Options, REWARD_OPTIONS};
use super::validation::iter_specs;
use crate::calendar::SpanSpec;
use crate::error::{ErrorReason, Result};
use crate::keys::{BitmapSpec, Pattern};

#[derive(Clone, Copy, PartialEq)]
pub enum KeyRole {
    /// The bitmap of signed days.
    Signed,
    /// The key of this option.
    Option(OptionId),
}

impl KeyRole {
    pub const FROZEN: Self = Self::Option(OptionId::Frozen);
    pub const MADE_UP: Self = Self::Option(OptionId::MadeUp);
    pub const ALSO: Self = Self::Option(OptionId::Also);

    /// The key's name in error messages.
    pub fn label(self) -> &'static str {
        match self {
            Self::Signed => "key",
            Self::Option(option) => option.spec().name,
        }
    }
}

/// Every key and pattern with its role, `signed` first.
pub fn list_key_roles<'a>(
    signed: &'a BitmapSpec,
    options: &'a Options,
) -> SmallVec<(KeyRole, &'a Pattern), 8> {
    let mut roles = SmallVec::new();
    roles.push((KeyRole::Signed, &signed.pattern));
    let mut add = |option, pattern| roles.push((KeyRole::Option(option), pattern));
    options.frozen.iter().for_each(|bitmap| add(OptionId::Frozen, &bitmap.pattern));
    options.made_up.iter().for_each(|bitmap| add(OptionId::MadeUp, &bitmap.pattern));
    options.also.iter().for_each(|bitmap| add(OptionId::Also, &bitmap.pattern));
    options.freezes.iter().for_each(|key| add(OptionId::Freezes, key));
    options.zone.iter().for_each(|key| add(OptionId::Zone, key));
    options.settings.iter().for_each(|key| add(OptionId::Settings, key));
    options.cards.iter().for_each(|key| add(OptionId::Cards, key));
    options.log.iter().for_each(|key| add(OptionId::Log, key));
    options.boards.iter().for_each(|board| add(OptionId::Board, &board.name));
    roles
}

/// Rejects the reward options where old days leave the streak, which would then earn the same
/// reward again.
pub fn check_cycle_options(signed: &BitmapSpec, options: &Options) -> Result<()> {
    let Some(spec) = iter_specs(options.given & REWARD_OPTIONS).next() else {
        return Ok(());
    };
    let other = match options.span {
        Some(SpanSpec::LastDays(_)) => "a span such as 30d",
        _ if options.keep.is_some() && signed.layout.unit().is_some() => {
            "a KEEP that drops old days"
        }
        _ => return Ok(()),
    };
    Err(ErrorReason::Conflict(other).with_argument(spec.name))
}
