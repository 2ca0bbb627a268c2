//! One user's history, and its runs under the rules.

use std::fmt;

use super::{Day, Days, Freezes, Period, Rules, Zone, format_array, format_ranges, iter_days};

#[derive(Clone, Default, PartialEq)]
pub struct User {
    pub signed: Days,
    pub frozen: Days,
    pub made_up: Days,
    pub freezes: Option<Freezes>,
    pub cards: i64,
    pub zone: Option<Zone>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DayStatus {
    Counts,
    Excused,
    Missed,
}

#[derive(Clone, Copy)]
pub struct Run {
    pub from: Day,
    pub to: Day,
    pub length: usize,
}

impl User {
    /// Returns the signed days within the span and up to today, oldest first.
    pub fn list_check_ins(&self, rules: &Rules) -> Vec<Day> {
        let visible_days = rules.resolve_bounds().0..=rules.get_end_date();
        let days = self.signed.iter().copied();
        days.filter(|day| visible_days.contains(day)).collect()
    }

    /// A rest day, or one that is stored as frozen.
    pub fn is_excused(&self, day: Day, rules: &Rules) -> bool {
        rules.is_rest(day) || (rules.frozen && self.frozen.contains(&day))
    }

    /// Whether `day`, which is not after today, is missed before freezes and `GRACE` apply.
    pub fn is_missed(&self, day: Day, rules: &Rules) -> bool {
        let has_passed = day < rules.today || rules.strict;
        has_passed && !self.signed.contains(&day) && !self.is_excused(day, rules)
    }

    /// Returns the status of each day, or of each `GOAL` period, from the first check-in on.
    pub fn classify_days(&self, rules: &Rules) -> Vec<(Day, DayStatus)> {
        let Some(&first) = self.list_check_ins(rules).first() else {
            return Vec::new();
        };
        let Some((required_days, period)) = rules.goal else {
            let bridged = self.find_bridged_days(rules);
            let classify = |day| match day {
                _ if self.signed.contains(&day) => DayStatus::Counts,
                _ if self.is_missed(day, rules) && !bridged.contains(&day) => DayStatus::Missed,
                _ => DayStatus::Excused,
            };
            return iter_days(first, rules.get_end_date())
                .map(|day| (day, classify(day)))
                .collect();
        };
        let periods = period.split(first, rules.get_end_date(), rules.week_start);
        periods
            .iter()
            .map(|visible_days| self.classify_period(visible_days, required_days, period, rules))
            .collect()
    }

    /// `visible_days` is the part of the period that lies within the call's range.
    fn classify_period(
        &self,
        visible_days: &[Day],
        required_days: usize,
        period: Period,
        rules: &Rules,
    ) -> (Day, DayStatus) {
        let (start, end) = period.find_bounds(visible_days[0], rules.week_start);
        let required_days = rules.find_changed_goal(start).unwrap_or(required_days);
        let is_signed = |day: &Day| self.signed.contains(day) && visible_days.contains(day);
        let is_usable = |day: &Day| !self.is_excused(*day, rules);
        let is_open = visible_days.contains(&rules.today) && !rules.strict;
        let is_goal_unreachable = || {
            (rules.has_excused_days() || iter_days(start, end).any(|day| rules.is_rest(day)))
                && iter_days(start, end).filter(is_usable).count() < required_days
        };
        let status = if iter_days(start, end).filter(is_signed).count() >= required_days {
            DayStatus::Counts
        } else if is_open || is_goal_unreachable() {
            DayStatus::Excused
        } else {
            DayStatus::Missed
        };
        (start, status)
    }

    /// Returns the run, if any, between each pair of missed days, oldest first. The last is the
    /// current streak.
    fn split_at_missed_days(&self, rules: &Rules) -> Vec<Option<Run>> {
        let run = |segment: &[(Day, DayStatus)]| {
            let counted: Vec<_> = segment.iter().filter(|v| v.1 == DayStatus::Counts).collect();
            Some(Run { from: counted.first()?.0, to: counted.last()?.0, length: counted.len() })
        };
        let statuses = self.classify_days(rules);
        let segments = statuses.split(|(_, status)| *status == DayStatus::Missed);
        segments.map(run).collect()
    }

    pub fn list_runs(&self, rules: &Rules) -> impl Iterator<Item = Run> {
        self.split_at_missed_days(rules).into_iter().flatten()
    }

    pub fn find_current_run(&self, rules: &Rules) -> Option<Run> {
        self.split_at_missed_days(rules).pop().flatten()
    }

    pub fn find_longest_run(&self, rules: &Rules) -> Option<Run> {
        // On a tie `max_by_key` returns the last run, which is the newest.
        self.list_runs(rules).max_by_key(|run| run.length)
    }

    pub fn compute_streak(&self, rules: &Rules) -> usize {
        self.find_current_run(rules).map_or(0, |run| run.length)
    }

    /// Returns the score for the `BY` value `by`.
    pub fn compute_score(&self, by: &str, rules: &Rules) -> usize {
        match by {
            "STREAK" => self.compute_streak(rules),
            "LONGEST" => self.find_longest_run(rules).map_or(0, |run| run.length),
            "TOTAL" => self.list_check_ins(rules).len(),
            _ => panic!("unknown BY value {by}"),
        }
    }

    pub fn format_runs(&self, rules: &Rules) -> String {
        format_array(
            self.list_runs(rules).map(|run| format!("[{}, {}, {}]", run.from, run.to, run.length)),
        )
    }

    /// Returns the signed days of the span, including future ones.
    pub fn list_stored_days(&self, rules: &Rules) -> Vec<Day> {
        let (from, to) = rules.resolve_bounds();
        let days = iter_days(from, to);
        days.filter(|day| self.signed.contains(day)).collect()
    }
}

/// Prints days as ranges, to keep failure output readable.
impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [signed, frozen, made_up] =
            [&self.signed, &self.frozen, &self.made_up].map(format_ranges);
        let Self { freezes, cards, zone, .. } = self;
        write!(f, "signed [{signed}], frozen [{frozen}], made up [{made_up}], ")?;
        write!(f, "{freezes:?}, cards {cards}, zone {zone:?}")
    }
}
