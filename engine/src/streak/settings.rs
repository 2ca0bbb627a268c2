//! The value of a `SETTINGS` key: `SIGN.SETTINGS 1`, one user's rule changes, and `END`.

use std::rc::Rc;

use super::changes::RuleChanges;
use super::changes_text::ChangeOwner;
use crate::calendar::{Clock, Day};
use crate::error::ErrorReason;

const PREFIX: &str = "SIGN.SETTINGS 1 ";
const SUFFIX: &str = " END";
/// More than the longest valid value. A longer value is rejected without being parsed.
const MAX_BYTES: usize = 128 * 1024;

/// `None` for a user who has no changes.
#[derive(Clone, Default, PartialEq)]
pub struct Settings(Option<Rc<RuleChanges>>);

impl Settings {
    pub fn new(changes: RuleChanges) -> Self {
        Self((!changes.is_empty()).then(|| changes.into()))
    }

    pub fn parse(value: &[u8]) -> Result<Self, ErrorReason> {
        let text = value.strip_prefix(PREFIX.as_bytes()).filter(|_| value.len() <= MAX_BYTES);
        let text = text.and_then(|text| text.trim_ascii_end().strip_suffix(SUFFIX.as_bytes()));
        let changes = text.and_then(|text| RuleChanges::parse(text, ChangeOwner::User));
        changes.map(Self::new).ok_or(ErrorReason::DamagedSettings)
    }

    /// `None` if there is nothing to store.
    pub fn to_bytes(&self) -> Option<Vec<u8>> {
        Some(format!("{PREFIX}{}{SUFFIX}", self.changes()?.to_text()).into_bytes())
    }

    pub fn changes(&self) -> Option<&RuleChanges> {
        self.0.as_deref()
    }

    pub fn is_hidden(&self) -> bool {
        self.changes().is_some_and(|changes| changes.is_hidden)
    }

    /// Whether the user has their own `DAYSTART` on any date.
    pub fn has_day_start(&self) -> bool {
        self.changes().is_some_and(|it| it.iter_dated().any(|it| it.values.day_start.is_some()))
    }

    /// Returns `clock` with the time at which `day` begins for this user.
    pub fn adjust_clock(&self, clock: Clock, day: Day) -> Clock {
        let day_start = self.changes().and_then(|changes| changes.get_values_on(day).day_start);
        Clock { day_start: day_start.unwrap_or(clock.day_start), ..clock }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn value_round_trips_and_damage_is_rejected() {
        let value =
            b"SIGN.SETTINGS 1 HIDDEN FROM 2026-03-05 REST MON,SUN GOAL 3 WEEK GOAL 20 MONTH \
            FROM 2026-04-01 RESET REST NONE GRACE 366 DAYSTART 04:30 END";
        assert_eq!(Settings::parse(value).unwrap().to_bytes().unwrap(), value);
        assert!((0..value.len()).all(|len| Settings::parse(&value[..len]).is_err()));
        for changes in [
            "HOLIDAYS 2026-03-05",
            "GRACE 1",
            "FROM 2026-03-05 GRACE 367",
            "FROM 2026-03-05 GRACE 1 GRACE 2",
            "FROM 2026-03-05 GOAL 8 WEEK",
            "FROM 2026-03-05 REST MON,TUE,WED,THU,FRI,SAT,SUN",
            "FROM 2026-03-05 RESET FROM 2026-03-05 RESET",
        ] {
            assert!(Settings::parse(format!("{PREFIX}{changes} END").as_bytes()).is_err());
        }
    }
}
