//! The stored format of rule changes, in a scheme and in a `SETTINGS` key:
//!
//! ```text
//! [HIDDEN] [HOLIDAYS dates] [WORKDAYS dates]
//! [FROM date [RESET] [REST weekdays] [GOAL n WEEK] [GOAL n MONTH] [GRACE n] [DAYSTART HH:MM]] ...
//! ```

use super::changes::{
    DatedChange, MAX_CHANGE_DATES, MAX_DATE_RANGES, MAX_GRACE, RuleChanges, RuleValues,
};
use crate::calendar::{Day, DaySet, WeekdaySet, clock};
use crate::decimal::parse_in_range;

/// The shortest dated change, `FROM 2026-03-05 RESET `.
const MIN_CHANGE_BYTES: usize = 22;

/// Whose changes a text holds.
#[derive(Clone, Copy, PartialEq)]
pub enum ChangeOwner {
    Scheme,
    User,
}

impl RuleChanges {
    /// Returns `None` if `text` is not valid for `owner`.
    pub fn parse(text: &[u8], owner: ChangeOwner) -> Option<Self> {
        let mut tokens = text.split(|&byte| byte == b' ').peekable();
        let mut changes =
            Self::with_capacity((text.len() / MIN_CHANGE_BYTES + 1).min(MAX_CHANGE_DATES));
        if owner == ChangeOwner::User {
            changes.is_hidden = tokens.next_if_eq(&&b"HIDDEN"[..]).is_some();
        } else {
            let parse_dates = |list| DaySet::parse_dates("", list, MAX_DATE_RANGES).ok();
            if tokens.next_if_eq(&&b"HOLIDAYS"[..]).is_some() {
                changes.add_holidays(&parse_dates(tokens.next()?)?);
            }
            if tokens.next_if_eq(&&b"WORKDAYS"[..]).is_some() {
                changes.add_working_days(&parse_dates(tokens.next()?)?);
            }
        }
        for _ in 0..MAX_CHANGE_DATES {
            if tokens.next_if_eq(&&b"FROM"[..]).is_none() {
                break;
            }
            let from = Day::parse(tokens.next()?).ok()?;
            let is_reset = tokens.next_if_eq(&&b"RESET"[..]).is_some();
            let mut values = RuleValues::default();
            while let Some(keyword) = tokens.next_if(|&token| token != b"FROM") {
                parse_value(keyword, &mut tokens, owner, &mut values)?;
            }
            if changes.iter_dated().next_back().is_some_and(|previous| previous.from >= from) {
                return None;
            }
            changes.push(DatedChange { from, is_reset, values });
        }
        (tokens.next().is_none() && !changes.is_empty()).then_some(changes)
    }

    pub fn to_text(&self) -> String {
        let mut parts = Vec::from_iter(self.is_hidden.then(|| "HIDDEN".to_owned()));
        for (keyword, dates) in [("HOLIDAYS", &self.holidays), ("WORKDAYS", &self.working_days)] {
            parts
                .extend((!dates.is_empty()).then(|| format!("{keyword} {}", dates.format_dates())));
        }
        for &DatedChange { from, is_reset, values } in self.iter_dated() {
            let format_time = |seconds| format!("{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
            let fields = [
                Some(format!("FROM {from}")),
                is_reset.then(|| "RESET".to_owned()),
                values.rest.map(|weekdays| format!("REST {weekdays}")),
                values.weekly_goal.map(|days| format!("GOAL {days} WEEK")),
                values.monthly_goal.map(|days| format!("GOAL {days} MONTH")),
                values.grace.map(|days| format!("GRACE {days}")),
                values.day_start.map(|seconds| format!("DAYSTART {}", format_time(seconds))),
            ];
            parts.extend(fields.into_iter().flatten());
        }
        parts.join(" ")
    }
}

/// Consumes the value of the rule `keyword`. Returns `None` if it is invalid or repeated.
fn parse_value<'a>(
    keyword: &[u8],
    tokens: &mut impl Iterator<Item = &'a [u8]>,
    owner: ChangeOwner,
    values: &mut RuleValues,
) -> Option<()> {
    let text = tokens.next()?;
    let parse_number = |min, max| parse_in_range(text, min, max).ok();
    let is_new = match keyword {
        b"REST" => {
            let weekdays = WeekdaySet::parse(text).ok().filter(|set| !set.is_whole_week())?;
            values.rest.replace(weekdays).is_none()
        }
        b"GOAL" => match tokens.next()? {
            b"WEEK" => values.weekly_goal.replace(parse_number(1, 7)?).is_none(),
            b"MONTH" => values.monthly_goal.replace(parse_number(1, 31)?).is_none(),
            _ => false,
        },
        b"GRACE" => values.grace.replace(parse_number(0, MAX_GRACE)?).is_none(),
        b"DAYSTART" if owner == ChangeOwner::User => {
            values.day_start.replace(clock::parse_day_start(text).ok()?).is_none()
        }
        _ => false,
    };
    is_new.then_some(())
}
