//! Milestones, totals, cards, and the lost streak that `SIGN.STATS` reports.

use super::{Call, Day, DayStatus, Fields, MAX_DATE, MIN_DATE, Period, Rules, Span, User};
use super::{format_array, iter_days};

/// The option `TOTALS`.
#[derive(Clone, Debug)]
pub struct Totals {
    pub thresholds: Vec<usize>,
    pub period: Option<Period>,
}

pub fn join_numbers(numbers: &[usize]) -> String {
    Vec::from_iter(numbers.iter().map(usize::to_string)).join(",")
}

impl Totals {
    pub fn format_option(&self) -> String {
        let period = self.period.map(|period| period.to_string()).unwrap_or_default();
        format!("TOTALS {} {period}", join_numbers(&self.thresholds))
    }
}

impl User {
    /// The fields `milestones` and `totals` of a write that turned `before` into `self`.
    pub(super) fn list_reward_fields(&self, before: &Self, is_revoke: bool, call: &Call) -> Fields {
        let Call { rules, options, .. } = call;
        // A revoke takes back what the opposite write would earn.
        let (low, high, sign) = if is_revoke { (self, before, -1) } else { (before, self, 1) };
        let format = |mut numbers: Vec<usize>| {
            numbers.sort_unstable();
            format_array(numbers.into_iter().map(|number| sign * number as i64))
        };
        let milestones = options.milestones.as_ref().map(|lengths| {
            let is_reached = |&n: &usize| high.count_runs(n, rules) > low.count_runs(n, rules);
            ("milestones", format(lengths.iter().copied().filter(is_reached).collect()))
        });
        let totals = options.totals.as_ref().map(|totals| {
            let (mut user, mut reached) = (low.clone(), Vec::new());
            for &day in high.signed.difference(&low.signed) {
                user.signed.insert(day);
                let count = user.count_total(day, totals.period, rules);
                reached.extend(totals.thresholds.contains(&count).then_some(count));
            }
            ("totals", format(reached))
        });
        milestones.into_iter().chain(totals).collect()
    }

    fn count_runs(&self, min_length: usize, rules: &Rules) -> usize {
        let rules = self.advance_to_latest_check_in(rules);
        self.list_runs(&rules).filter(|run| run.length >= min_length).count()
    }

    /// Counts the signed days of the span that share a period with `day`, future ones too.
    fn count_total(&self, day: Day, period: Option<Period>, rules: &Rules) -> usize {
        let today = if matches!(rules.span, Some(Span::Current(_))) { day } else { MAX_DATE };
        let rules = Rules { today, ..rules.clone() };
        let (first, last) =
            period.map_or((MIN_DATE, MAX_DATE), |period| period.find_bounds(day, rules.week_start));
        self.signed.range(first..=last).filter(|day| rules.is_in_span(**day)).count()
    }

    pub(super) fn grant_cards(&mut self, n: i64) -> Fields {
        let granted = n.max(-self.cards);
        self.cards += granted;
        vec![("granted", granted.to_string()), ("cards", self.cards.to_string())]
    }

    /// The fields `lost`, `gap` and `gap_days`.
    pub(super) fn list_lost_fields(&self, rules: &Rules) -> Fields {
        let mut runs = Vec::from_iter(self.list_runs(rules));
        runs.pop_if(|_| self.compute_streak(rules) > 0);
        let statuses = self.classify_days(rules);
        let after_lost = runs.last().filter(|_| rules.goal.is_none());
        let days = after_lost.into_iter().flat_map(|lost| iter_days(lost.to, rules.today));
        let is_missed = |day: &Day| {
            statuses
                .binary_search_by_key(day, |status| status.0)
                .is_ok_and(|index| statuses[index].1 == DayStatus::Missed)
        };
        let missed = Vec::from_iter(days.filter(|day| *day < rules.today).filter(is_missed));
        let (gap, gap_days) = match missed.first().zip(missed.last()) {
            Some((first, last)) => (format!("{first}..{last}"), missed.len().to_string()),
            None => ("nil".into(), "nil".into()),
        };
        let lost = runs.last().map_or(0, |run| run.length);
        vec![("lost", lost.to_string()), ("gap", gap), ("gap_days", gap_days)]
    }
}
