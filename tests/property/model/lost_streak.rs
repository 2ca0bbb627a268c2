//! `SCAN … LOST`, by reading the streak on each day after the latest check-in.

use super::{Day, Rules, Span, User, iter_days};

impl User {
    /// Returns the length of the latest run and the first day on which it read 0, if the user has
    /// not signed since.
    pub fn find_lost_streak(&self, rules: &Rules) -> Option<(usize, Day)> {
        let (from, to) = rules.resolve_bounds();
        let span = Some(Span::Between(from, to));
        let is_zero =
            |&today: &Day| self.compute_streak(&Rules { today, span, ..rules.clone() }) == 0;
        let latest = *self.list_check_ins(rules).last().filter(|_| is_zero(&rules.today))?;
        let end = iter_days(latest, rules.today).find(is_zero).filter(|&end| end > latest)?;
        Some((self.list_runs(rules).last()?.length, end))
    }
}
