//! Many users, as a set of ids for each day.

use std::collections::{BTreeMap, BTreeSet};

use super::{Day, MIN_DATE, Period, Rules, User, add_days, format_array, iter_days};

pub type Activity = BTreeMap<Day, BTreeSet<u32>>;

/// An item of `AFTER`: its first offset, and its last unless it is open.
pub type OffsetRange = (usize, Option<usize>);

/// The parameters that `SIGN.ACTIVE`, `SIGN.RETENTION` and `SIGN.LIFECYCLE` share.
pub struct ActivityQuery<'a> {
    pub activity: &'a Activity,
    pub rules: &'a Rules,
    pub among: Option<&'a BTreeSet<u32>>,
}

impl ActivityQuery<'_> {
    fn split_periods(&self, by: Period) -> Vec<Vec<Day>> {
        let (from, to) = self.rules.resolve_bounds();
        by.split(from, to, self.rules.week_start)
    }

    fn find_active_users(&self, activity: &Activity, days: &[Day], min: usize) -> BTreeSet<u32> {
        let mut day_counts = BTreeMap::<u32, usize>::new();
        for id in days.iter().filter_map(|day| activity.get(day)).flatten() {
            *day_counts.entry(*id).or_default() += 1;
        }
        day_counts.retain(|id, n| *n >= min && self.among.is_none_or(|among| among.contains(id)));
        day_counts.into_keys().collect()
    }

    pub fn format_active(&self, min: usize, by: Option<Period>) -> String {
        let count = |days: &[Day]| self.find_active_users(self.activity, days, min).len();
        let Some(by) = by else {
            let (from, to) = self.rules.resolve_bounds();
            return count(&Vec::from_iter(iter_days(from, to))).to_string();
        };
        let periods = self.split_periods(by).into_iter();
        format_array(periods.map(|days| format!("[{}, {}]", days[0], count(&days))))
    }

    /// `ACTIVE … BY DAY WINDOW length`.
    pub fn format_rolling_active(&self, min: usize, length: i64) -> String {
        let (from, to) = self.rules.resolve_bounds();
        format_array(iter_days(from, to).map(|day| {
            let days = Vec::from_iter(iter_days(add_days(day, 1 - length), day));
            format!("[{day}, {}]", self.find_active_users(self.activity, &days, min).len())
        }))
    }

    pub fn format_retention(
        &self,
        by: Period,
        cohorts: Option<&Activity>,
        after: Option<&[OffsetRange]>,
    ) -> String {
        let periods = self.split_periods(by);
        let active = periods.iter().map(|days| self.find_active_users(self.activity, days, 1));
        let active: Vec<_> = active.collect();
        format_array(periods.iter().enumerate().map(|(i, days)| {
            let cohort = self.find_active_users(cohorts.unwrap_or(self.activity), days, 1);
            let cell = |later: &BTreeSet<u32>| cohort.intersection(later).count().to_string();
            let mut row = vec![days[0].to_string(), cohort.len().to_string()];
            match after {
                None => row.extend(active[i + 1..].iter().map(cell)),
                Some(columns) => row.extend(columns.iter().map(|&range| {
                    self.find_later_active_users(by, days[0], range)
                        .map_or("nil".into(), |users| cell(&users))
                })),
            }
            format_array(row)
        }))
    }

    /// Returns the users active in a range of periods after the period of `day`, or `None` if the
    /// range's last period, or an open range's first, has not ended.
    fn find_later_active_users(
        &self,
        by: Period,
        day: Day,
        (first, last): OffsetRange,
    ) -> Option<BTreeSet<u32>> {
        let around = |day| by.find_bounds(day, self.rules.week_start);
        let find_period =
            |count| (0..count).fold(around(day), |(_, end), _| around(add_days(end, 1)));
        let (from, required_end) = (find_period(first).0, find_period(last.unwrap_or(first)).1);
        let days = Vec::from_iter(iter_days(from, last.map_or(self.rules.today, |_| required_end)));
        (required_end < self.rules.today).then(|| self.find_active_users(self.activity, &days, 1))
    }

    pub fn format_lifecycle(&self, by: Period) -> String {
        let find_users = |(from, to)| {
            self.find_active_users(self.activity, &Vec::from_iter(iter_days(from, to)), 1)
        };
        let first_check_ins = find_first_check_ins(self.activity);
        format_array(self.split_periods(by).iter().map(|days| {
            let (from, to) = by.find_bounds(days[0], self.rules.week_start);
            let active = find_users((from, to));
            let previous = find_users(by.find_bounds(add_days(from, -1), self.rules.week_start));
            let new =
                self.find_active_users(&first_check_ins, &Vec::from_iter(iter_days(from, to)), 1);
            let (returning, dormant) = (&active & &previous, &previous - &active);
            let resurrected = &(&active - &previous) - &new;
            let counts =
                [new, returning, resurrected, dormant].map(|users| users.len().to_string());
            format!("[{}, {}]", from.max(MIN_DATE), counts.join(", "))
        }))
    }
}

/// Keeps only each user's first check-in.
pub fn find_first_check_ins(activity: &Activity) -> Activity {
    let mut seen = BTreeSet::new();
    let new = |ids: &BTreeSet<u32>| ids.iter().copied().filter(|id| seen.insert(*id)).collect();
    activity.keys().copied().zip(activity.values().map(new)).collect()
}

impl User {
    /// `EVERY`, over the days from `from` to `to`.
    pub fn satisfies_every(&self, (from, to): (Day, Day), rules: &Rules) -> bool {
        let covered = self.find_covered_days(rules, &BTreeSet::new());
        let is_satisfied = |day| {
            self.signed.contains(&day) || self.is_excused(day, rules) || covered.contains(&day)
        };
        iter_days(from, to).all(is_satisfied)
            && iter_days(from, to).any(|day| self.signed.contains(&day))
    }
}

/// Returns the users that remain after each step of a segment. The first term's operator is `OR`.
pub fn evaluate_segment(terms: &[(&str, BTreeSet<u32>)]) -> Vec<BTreeSet<u32>> {
    let mut remaining: Vec<BTreeSet<u32>> = Vec::new();
    for step in terms.chunk_by(|_, (operator, _)| *operator == "OR") {
        let users = step.iter().flat_map(|(_, users)| users).copied().collect();
        remaining.push(match (remaining.last(), step[0].0) {
            (None, _) => users,
            (Some(remaining), "AND") => remaining & &users,
            (Some(remaining), _) => remaining - &users,
        });
    }
    remaining
}
