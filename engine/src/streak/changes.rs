//! The rule changes that `SIGN.ALTER` has made to a scheme or to one user.

use crate::calendar::{Day, DaySet, Span, WeekdaySet};

pub const MAX_GRACE: u32 = 366;
/// The maximum number of distinct `FROM` dates in the changes of one scheme or user.
pub const MAX_CHANGE_DATES: usize = 1000;
/// The maximum number of date ranges in `holidays`, and in `working_days`.
pub const MAX_DATE_RANGES: usize = 1000;

/// A value for some of the rules that can change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RuleValues {
    pub rest: Option<WeekdaySet>,
    /// Only the goal with the unit of the scheme's current definition applies.
    pub weekly_goal: Option<u32>,
    pub monthly_goal: Option<u32>,
    pub grace: Option<u32>,
    /// Seconds after midnight.
    pub day_start: Option<i32>,
}

impl RuleValues {
    fn or(self, fallback: Self) -> Self {
        Self {
            rest: self.rest.or(fallback.rest),
            weekly_goal: self.weekly_goal.or(fallback.weekly_goal),
            monthly_goal: self.monthly_goal.or(fallback.monthly_goal),
            grace: self.grace.or(fallback.grace),
            day_start: self.day_start.or(fallback.day_start),
        }
    }
}

/// All changes from one date.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DatedChange {
    pub from: Day,
    /// Whether the rules that `values` omits are inherited again.
    pub is_reset: bool,
    pub values: RuleValues,
}

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    change: DatedChange,
    /// The values that hold until the next entry. The other rules are inherited.
    in_force: RuleValues,
    /// The greatest `grace` of this and all earlier entries.
    max_grace: u32,
}

#[derive(Clone, Default, PartialEq)]
pub struct RuleChanges {
    /// By ascending date, one for each date.
    entries: Vec<Entry>,
    has_weekly_rest: bool,
    /// `holidays` and `working_days` are disjoint, and empty in a user's changes.
    pub(super) holidays: DaySet,
    pub(super) working_days: DaySet,
    /// Only a user can be hidden.
    pub is_hidden: bool,
}

impl RuleChanges {
    pub(super) fn with_capacity(date_count: usize) -> Self {
        Self { entries: Vec::with_capacity(date_count), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn iter_dated(&self) -> impl DoubleEndedIterator<Item = &DatedChange> {
        self.entries.iter().map(|entry| &entry.change)
    }

    /// Adds `change`. It replaces the values of the same rules from the same date.
    pub fn insert(&mut self, mut change: DatedChange) {
        let later = self.entries.split_off(self.list_until(change.from).len());
        if let Some(same_date) = self.entries.pop_if(|entry| entry.change.from == change.from)
            && !change.is_reset
        {
            let values = change.values.or(same_date.change.values);
            change = DatedChange { values, ..same_date.change };
        }
        self.push(change);
        later.into_iter().for_each(|entry| self.push(entry.change));
        self.has_weekly_rest = self.entries.iter().any(Entry::has_weekly_rest);
    }

    /// Appends `change`, which must be from a later date than all others.
    pub(super) fn push(&mut self, change: DatedChange) {
        let previous = self.entries.last();
        let inherited = previous.filter(|_| !change.is_reset).map_or_default(|it| it.in_force);
        let max_grace = previous.map_or(0, |it| it.max_grace).max(change.values.grace.unwrap_or(0));
        let entry = Entry { change, in_force: change.values.or(inherited), max_grace };
        self.has_weekly_rest |= entry.has_weekly_rest();
        self.entries.push(entry);
    }

    pub fn add_holidays(&mut self, dates: &DaySet) {
        self.holidays.insert_dates(dates);
        self.working_days.remove_dates(dates);
    }

    pub fn add_working_days(&mut self, dates: &DaySet) {
        self.working_days.insert_dates(dates);
        self.holidays.remove_dates(dates);
    }

    /// Returns the limit that the changes exceed, and the name of what it counts.
    pub fn find_exceeded_limit(&self) -> Option<(usize, &'static str)> {
        let limits = [
            (self.entries.len(), MAX_CHANGE_DATES, "dates with rule changes"),
            (self.holidays.spans().len(), MAX_DATE_RANGES, "added REST date ranges"),
            (self.working_days.spans().len(), MAX_DATE_RANGES, "added WORK date ranges"),
        ];
        limits.into_iter().find(|(len, limit, _)| len > limit).map(|(_, limit, name)| (limit, name))
    }

    pub(super) fn has_rest_days(&self) -> bool {
        self.has_weekly_rest || !self.holidays.is_empty()
    }

    /// The entries from `day` or earlier.
    fn list_until(&self, day: Day) -> &[Entry] {
        &self.entries[..self.entries.partition_point(|entry| entry.change.from <= day)]
    }

    pub(super) fn get_values_on(&self, day: Day) -> RuleValues {
        self.list_until(day).last().map_or_default(|entry| entry.in_force)
    }

    /// The greatest grace that a change has set by `day`.
    pub(super) fn get_max_grace(&self, day: Day) -> u32 {
        self.list_until(day).last().map_or(0, |entry| entry.max_grace)
    }

    /// Returns the mask of weekly rest days, in which bit `i` is the day `newest - i`. `inherited`
    /// supplies the days on which no change is in force.
    pub(super) fn apply_weekly_rest(&self, inherited: u64, newest: Day) -> u64 {
        let (mut mask, mut earlier_days) = (0, u64::MAX);
        for Entry { change, in_force, .. } in self.list_until(newest).iter().rev() {
            let days = Span::new(change.from, newest).to_mask(newest) & earlier_days;
            mask |= days & in_force.rest.map_or(inherited, |rest| rest.to_mask(newest));
            earlier_days &= !days;
            if earlier_days == 0 {
                break;
            }
        }
        mask | inherited & earlier_days
    }
}

impl Entry {
    fn has_weekly_rest(&self) -> bool {
        self.in_force.rest.is_some_and(|rest| !rest.is_empty())
    }
}
