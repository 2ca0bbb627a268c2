//! Gaps between check-ins, and how freezes and `GRACE` bridge them.

use std::fmt;

use super::{Day, Days, Rules, User, add_days, iter_days};

/// The maximum number of days that freezes cover in one call.
const MAX_COVERED_DAYS: usize = 3660;

/// The value of a `FREEZES` key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Freezes {
    pub count: i64,
    /// The first day that the freezes may cover; `None` if the value is a plain integer.
    pub from: Option<Day>,
}

impl fmt::Display for Freezes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.from {
            Some(from) => write!(f, "{} {from}", self.count),
            None => write!(f, "{}", self.count),
        }
    }
}

/// The missed days that follow a signed day. Never empty.
pub(super) struct Gap {
    pub days: Vec<Day>,
    /// No signed day follows it.
    pub is_open: bool,
}

impl User {
    /// Returns the gaps, oldest first. No gap includes today.
    pub(super) fn find_gaps(&self, rules: &Rules) -> Vec<Gap> {
        let check_ins = self.list_check_ins(rules);
        let last = rules.get_end_date().min(add_days(rules.today, -1));
        let gap_after = |(i, signed): (usize, &Day)| {
            let next = check_ins.get(i + 1);
            let days_between =
                iter_days(add_days(*signed, 1), next.map_or(last, |next| add_days(*next, -1)));
            let days: Vec<_> = days_between.filter(|day| self.is_missed(*day, rules)).collect();
            (!days.is_empty()).then_some(Gap { days, is_open: next.is_none() })
        };
        check_ins.iter().enumerate().filter_map(gap_after).collect()
    }

    /// Returns the stored balance, without deducting pending freezes.
    pub fn get_stored_freeze_count(&self) -> i64 {
        self.freezes.map_or(0, |freezes| freezes.count.max(0))
    }

    pub fn count_remaining_freezes(&self, rules: &Rules) -> i64 {
        self.get_stored_freeze_count() - self.find_covered_days(rules, &Days::new()).len() as i64
    }

    /// Returns the days that freezes cover, given that `new_days` are about to be signed.
    pub fn find_covered_days(&self, rules: &Rules, new_days: &Days) -> Days {
        let Some(freezes) = self.freezes.filter(|_| rules.freezes) else {
            return Days::new();
        };
        let budget = MAX_COVERED_DAYS.min(self.get_stored_freeze_count() as usize);
        let (mut covered_without_write, mut covered) = (0, Days::new());
        for gap in self.find_gaps(rules) {
            let is_eligible = freezes.from.map_or(gap.is_open, |from| gap.days[0] >= from);
            if !is_eligible || (gap.is_open && rules.get_end_date() < rules.today) {
                continue;
            }
            let unsigned: Vec<_> = gap.days.iter().filter(|day| !new_days.contains(day)).collect();
            let fits = match gap.is_open {
                true => covered.len() + unsigned.len() <= budget,
                false => covered_without_write + gap.days.len() <= budget,
            };
            if fits {
                covered_without_write += gap.days.len();
                covered.extend(unsigned);
            }
        }
        covered
    }

    /// Returns the missed days that freezes or `GRACE` bridge.
    pub(super) fn find_bridged_days(&self, rules: &Rules) -> Days {
        if rules.freezes {
            return self.find_covered_days(rules, &Days::new());
        }
        let short_gaps = self
            .find_gaps(rules)
            .into_iter()
            .filter(|gap| gap.days.len() <= rules.get_grace(gap.days[0]));
        short_gaps.flat_map(|gap| gap.days).collect()
    }
}
