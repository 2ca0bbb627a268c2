//! The choice of a query's source.

use std::rc::Rc;

use super::aggregate::Aggregator;
use super::driver::Query;
use super::input::QueryInput;
use super::plan::QueryPlan;
use super::source::{
    Cursor, DailyKeySource, IndexColumnSource, IterationTable, PerUserKeySource, RankingSource,
    UserSource,
};
use crate::error::{ErrorReason, Result};
use crate::host::Host;
use crate::index::{IndexCatalog, SchemeIndex};
use crate::keys::{Pattern, UserId, find_fixed_tag, get_hashed_part};
use crate::streak::StreakConfig;

pub struct Planner<'a> {
    pub indexes: &'a IndexCatalog,
    pub iterations: &'a Rc<IterationTable>,
}

impl Planner<'_> {
    /// Each input of `plan` refers to its configuration by position in `configs`.
    pub fn create_query<A: Aggregator>(
        &self,
        aggregator: A,
        plan: QueryPlan,
        configs: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<Query<A>> {
        let cursor = Cursor::decode(plan.page.map_or(0, |page| page.cursor))?;
        let source = match (select_slot(&plan, host)?, cursor) {
            (true, _) => Some(self.select_source(plan, cursor, configs, host)?),
            (false, Cursor::Start) => None,
            // This node served the earlier pages, so the slot has moved since.
            (false, _) => return Err(ErrorReason::SlotMoving.with_argument("cursor")),
        };
        Ok(Query::new(aggregator, source))
    }

    fn select_source(
        &self,
        plan: QueryPlan,
        cursor: Cursor,
        configs: &[StreakConfig],
        host: &dyn Host,
    ) -> Result<Box<dyn UserSource>> {
        if plan.is_daily() {
            return Ok(Box::new(DailyKeySource::new(&plan, cursor)?));
        }
        // An iteration that began on the keys stays there, even if an index is ready by now.
        if plan.among.is_none() && !matches!(cursor, Cursor::Iteration { .. }) {
            if let Some((index, filter)) = plan.ranking.clone().zip(plan.score_filter) {
                return Ok(Box::new(RankingSource::new(index, filter, plan.page, cursor, host)?));
            } else if let Some(indexes) = self.find_column_indexes(&plan, host) {
                return Ok(Box::new(IndexColumnSource::new(plan, indexes, cursor, host)?));
            }
        }
        Ok(Box::new(PerUserKeySource::new(plan, cursor, self.iterations, configs, host)?))
    }

    /// The index that holds the day columns of each input, if all inputs have one.
    fn find_column_indexes(
        &self,
        plan: &QueryPlan,
        host: &dyn Host,
    ) -> Option<Vec<Rc<SchemeIndex>>> {
        if let Some(index) = &plan.columns {
            return Some(vec![Rc::clone(index)]);
        }
        let find_index =
            |input: &QueryInput| self.indexes.find_columns(input.signed_bitmap()?, host);
        let indexes = plan.inputs.iter().map(find_index).collect::<Option<_>>()?;
        // If two patterns match a key, a scan assigns it to one and an index to both. Their results
        // could differ, so such a plan uses the scan.
        let patterns = plan.inputs.iter().map(QueryInput::pattern);
        let is_ambiguous =
            |pattern: &Pattern| patterns.clone().any(|other| pattern.competes_with(other));
        (plan.score_filter.is_none() && !patterns.clone().any(is_ambiguous)).then_some(indexes)
    }
}

/// In a cluster, rejects a plan in which one user's keys could be in two slots. Returns whether
/// this node has any of the users.
fn select_slot(plan: &QueryPlan, host: &mut dyn Host) -> Result<bool> {
    if !host.is_cluster() {
        return Ok(true);
    }
    let bitmaps = plan.iter_bitmaps().map(|bitmap| &bitmap.pattern);
    let first_bitmap = bitmaps.clone().next();
    let first_pattern = first_bitmap.unwrap_or(plan.inputs[0].pattern()).text();
    // Where each user has their own hash tag, a set of ids may be in any local slot.
    let spans_slots = first_bitmap.is_some() && find_fixed_tag(first_pattern).is_none();
    let sets = plan.inputs.iter().filter(|input| input.bitmap().is_none()).map(QueryInput::pattern);
    for pattern in bitmaps.chain(sets.chain(&plan.among).filter(|_| !spans_slots)) {
        check_hash_tag("key", pattern, first_pattern)?;
    }
    Ok(spans_slots || host.try_select_slot(first_pattern)?)
}

/// Rejects `pattern` if a user's key could be in a different slot from their key of the pattern
/// `first_pattern`. An error names `argument`.
pub fn check_hash_tag(argument: &str, pattern: &Pattern, first_pattern: &[u8]) -> Result<()> {
    let key = pattern.format_undated_key(&UserId::from_bytes(b"%u"));
    if get_hashed_part(&key) != get_hashed_part(first_pattern) {
        return Err(ErrorReason::UntaggedUsers.with_value(argument, pattern.text()));
    }
    Ok(())
}
