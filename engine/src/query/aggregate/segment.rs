//! The users who satisfy a combination of terms.

use std::ops::Range;

use super::period_reducer::PeriodReducer;
use super::{Aggregator, Counts, PartialResult};
use crate::calendar::Span;
use crate::error::Result;
use crate::host::Host;
use crate::keys::{Pattern, UserId};
use crate::query::columnar::kernel;
use crate::query::input::QueryInput;
use crate::query::plan::{PageRequest, QueryPlan};
use crate::query::source::{ColumnReader, UserSource};
use crate::streak::StreakConfig;

pub const MAX_TERMS: usize = 16;
const IDS_PER_STEP: usize = 1024;

/// How a term is combined with those before it. Terms joined by `Or` form one clause.
#[derive(Clone, Copy, PartialEq)]
pub enum Join {
    Or,
    /// Starts a clause whose users are kept.
    And,
    /// Starts a clause whose users are removed.
    Not,
}

pub enum SegmentPredicate {
    /// The user signed on at least `min_days` of `days`.
    AtLeast {
        config_index: usize,
        days: Span,
        min_days: u32,
    },
    /// The user signed on all of `days` that are not excused, and on at least one.
    Every {
        config_index: usize,
        days: Span,
    },
    Ids(Pattern),
}

pub struct SegmentTerm {
    /// `Or` for the first term.
    pub join: Join,
    pub predicate: SegmentPredicate,
}

#[derive(Debug, Default, PartialEq)]
pub struct SegmentResult {
    /// The number of users who remain after each clause.
    pub counts: Counts,
    /// Under `LIST`, the page of users who remain after the last clause.
    pub ids: Vec<UserId>,
}

impl PartialResult for SegmentResult {
    fn merge(&mut self, other: Self) {
        self.counts.merge(other.counts);
        self.ids.extend(other.ids);
    }
}

pub struct SegmentAggregator {
    /// Each term reads the input at its own position.
    terms: Vec<SegmentTerm>,
    /// For each `Every` term, the inputs of each user's own excused days.
    excused_inputs: Vec<Range<usize>>,
    page_size: Option<usize>,
    /// The term being evaluated. Past the last, the remaining users are being listed.
    term_index: usize,
    reducer: PeriodReducer,
    /// Under `Every`, the days that are not checked yet.
    unchecked_days: Option<Span>,
    /// The next offset to list.
    list_offset: usize,
    // Each of these columns is empty or has the block's length.
    term_users: Vec<u8>,
    clause_users: Vec<u8>,
    remaining_users: Vec<u8>,
    result: SegmentResult,
}

impl SegmentAggregator {
    pub fn plan(
        terms: Vec<SegmentTerm>,
        page: Option<PageRequest>,
        configs: &[StreakConfig],
    ) -> (Self, QueryPlan) {
        let create_input = |term: &SegmentTerm| match term.predicate {
            SegmentPredicate::AtLeast { config_index, days, .. }
            | SegmentPredicate::Every { config_index, days } => {
                QueryInput::from_signed(configs, config_index, days)
            }
            SegmentPredicate::Ids(ref key) => QueryInput::from_ids(key),
        };
        let mut inputs: Vec<_> = terms.iter().map(create_input).collect();
        let add_excused_inputs = |term: &SegmentTerm| {
            let SegmentPredicate::Every { config_index, days } = term.predicate else {
                return 0..0;
            };
            let first = inputs.len();
            inputs.extend(QueryInput::from_frozen(configs, config_index, days));
            inputs.extend(QueryInput::from_rest(configs, config_index, days));
            first..inputs.len()
        };
        let excused_inputs = terms.iter().map(add_excused_inputs).collect();
        let driver_count = terms.iter().take_while(|term| term.join == Join::Or).count();
        let aggregator = Self {
            terms,
            excused_inputs,
            page_size: page.map(|page| page.count),
            term_index: 0,
            reducer: PeriodReducer::default(),
            unchecked_days: None,
            list_offset: 0,
            term_users: Vec::new(),
            clause_users: Vec::new(),
            remaining_users: Vec::new(),
            result: SegmentResult::default(),
        };
        (aggregator, QueryPlan { page, ..QueryPlan::new(inputs, driver_count) })
    }

    /// Does one step of the current term. Returns whether `term_users` is complete.
    fn evaluate_term(
        &mut self,
        source: &dyn UserSource,
        configs: &[StreakConfig],
        host: &dyn Host,
    ) -> Result<bool> {
        let (min_days, required_days) =
            match (&self.terms[self.term_index].predicate, self.unchecked_days.take()) {
                (&SegmentPredicate::Every { config_index, .. }, Some(days)) => {
                    return self.check_required_day(source, &configs[config_index], days, host);
                }
                (&SegmentPredicate::Every { days, .. }, None) => (1, Some(days)),
                (&SegmentPredicate::AtLeast { min_days, .. }, _) => (min_days, None),
                (SegmentPredicate::Ids(_), _) => (1, None),
            };
        let reader = ColumnReader::new(source, self.term_index, host);
        let Some(users) = self.reducer.step(reader, Span::ALL, min_days)? else {
            return Ok(false);
        };
        std::mem::swap(&mut self.term_users, users);
        self.unchecked_days = required_days;
        Ok(required_days.is_none())
    }

    /// Removes the users who missed the newest working day of `days`. Returns true if there is no
    /// such day or no user left.
    fn check_required_day(
        &mut self,
        source: &dyn UserSource,
        config: &StreakConfig,
        days: Span,
        host: &dyn Host,
    ) -> Result<bool> {
        let day = match config.settings {
            // Any day can be a working day for some user.
            Some(_) => days.days().next_back(),
            None => config.rules.schedule().iter_working_days(days).next(),
        };
        let Some(day) = day.filter(|_| kernel::has_any(&self.term_users)) else {
            return Ok(true);
        };
        let mut missed = self.term_users.clone();
        for input in
            std::iter::once(self.term_index).chain(self.excused_inputs[self.term_index].clone())
        {
            let covered = source.read_column(input, day, host)?;
            kernel::combine(&mut missed, &covered, |missed, covered| missed & !covered);
        }
        kernel::combine(&mut self.term_users, &missed, |users, missed| users & !missed);
        self.unchecked_days = Some(days.clamp_end(day - 1));
        Ok(false)
    }

    /// Adds the current term to its clause, and applies the clause after its last term.
    fn apply_term(&mut self, source: &dyn UserSource, host: &dyn Host) -> Result<()> {
        let (done, rest) = self.terms.split_at(self.term_index + 1);
        let starts_clause = self.term_index == 0 || done[self.term_index].join != Join::Or;
        if starts_clause || self.clause_users.is_empty() {
            std::mem::swap(&mut self.clause_users, &mut self.term_users);
        } else {
            kernel::combine(&mut self.clause_users, &self.term_users, |a, b| a | b);
        }
        if rest.first().is_some_and(|term| term.join == Join::Or) {
            return Ok(());
        }
        let clause_joins = done.iter().map(|term| term.join).filter(|&join| join != Join::Or);
        let (remaining, clause) = (&mut self.remaining_users, &mut self.clause_users);
        match clause_joins.clone().next_back() {
            None => {
                std::mem::swap(remaining, clause);
                source.apply_exclusions(remaining, host)?;
            }
            Some(Join::Not) => kernel::combine(remaining, clause, |a, b| a & !b),
            Some(_) if clause.is_empty() => remaining.clear(),
            Some(_) => kernel::combine(remaining, clause, |a, b| a & b),
        }
        self.result.counts.add(clause_joins.count(), kernel::count_users(remaining));
        Ok(())
    }

    /// Adds some of the remaining users to the page. Returns whether the block is finished.
    fn list_users(&mut self, source: &mut dyn UserSource, page_size: usize) -> bool {
        for _ in 0..IDS_PER_STEP {
            let Some(offset) = kernel::find_next_user(&self.remaining_users, self.list_offset)
            else {
                return true;
            };
            if self.result.ids.len() >= page_size && source.try_end_page(offset) {
                return true;
            }
            self.result.ids.extend(source.get_user(offset).map(|user| user.id));
            self.list_offset = offset + 1;
        }
        false
    }
}

impl Aggregator for SegmentAggregator {
    type Output = SegmentResult;

    fn reduce_block(
        &mut self,
        source: &mut dyn UserSource,
        configs: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<bool> {
        if self.term_index < self.terms.len() {
            if self.evaluate_term(source, configs, host)? {
                self.apply_term(source, host)?;
                self.term_index += 1;
            }
            return Ok(false);
        }
        let is_finished = self.page_size.is_none_or(|page_size| self.list_users(source, page_size));
        if is_finished {
            (self.term_index, self.list_offset) = (0, 0);
        }
        Ok(is_finished)
    }

    fn take_result(&mut self) -> SegmentResult {
        std::mem::take(&mut self.result)
    }
}
