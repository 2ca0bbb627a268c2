//! Answers a ranking request with a query over users.

use std::rc::Rc;

use super::reply::{Rank, render_rank, render_rows};
use super::request::{RankingRequest, build_filter, read_score, resolve_common_date};
use crate::Engine;
use crate::calendar::Clock;
use crate::commands::all_users::check_query_keys;
use crate::commands::context::{OwnedRequest, RequestContext};
use crate::commands::render::{render_histogram, render_page};
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Job, ReadScope, Reply, WriteHost, with_read_scope};
use crate::index::SchemeIndex;
use crate::query::aggregate::{
    Aggregator, DailyLostAggregator, Histogram, IndexedTotalAggregator, Neighbors, ScoreAggregator,
    ScoreCollector,
};
use crate::query::{PageRequest, Query, QueryPlan, ScoreFilter};
use crate::streak::{ScoreMetric, StreakConfig};

/// A query keeps the rows that `OFFSET` skips in memory, and sorts them in one step.
const MAX_QUERY_ROWS: usize = 10_000;

type BoxedAggregator = Box<dyn Aggregator<Output = ScoreCollector>>;

/// The index whose day columns give the scores that `context` asks for, if the caller may use it.
fn find_totals_index(
    context: &RequestContext,
    engine: &Engine,
    host: &dyn Host,
) -> Option<Rc<SchemeIndex>> {
    let (call, clock) = (context.call, context.clock());
    let scheme = context.scheme.filter(|scheme| {
        call.metric == Some(ScoreMetric::Total)
            && call.among.is_none()
            && scheme.options.index
            && clock.get_today(host, clock.common_zone()).is_ok()
            && host.may_read_all(&scheme.access_globs)
    })?;
    engine.indexes.ensure_permitted_index(scheme, host);
    engine.indexes.find_index(scheme, host).filter(|index| index.can_total(scheme))
}

fn plan_query(
    totals_index: Option<Rc<SchemeIndex>>,
    filter: ScoreFilter,
    collector: ScoreCollector,
    configs: &[StreakConfig],
    host: &dyn Host,
) -> Result<(BoxedAggregator, QueryPlan)> {
    fn erase_type(
        (aggregator, plan): (impl Aggregator<Output = ScoreCollector> + 'static, QueryPlan),
    ) -> (BoxedAggregator, QueryPlan) {
        (Box::new(aggregator), plan)
    }
    if filter.lost.is_some()
        && configs[0].clock.common_zone().is_none()
        && configs[0].zone.is_none()
    {
        Err(ErrorReason::NoZone.into_error())
    } else if let Some(index) = totals_index {
        IndexedTotalAggregator::plan(index, filter, collector, configs, host).map(erase_type)
    } else if filter.lost.is_some() && configs[0].signed.layout.is_daily() {
        DailyLostAggregator::plan(filter, collector, configs, host).map(erase_type)
    } else {
        ScoreAggregator::plan(filter, collector, configs, host).map(erase_type)
    }
}

pub struct RankingJob {
    request: OwnedRequest,
    clock: Clock,
    scope: ReadScope,
    query: Query<BoxedAggregator>,
}

impl RankingJob {
    /// A query over the users whose keys the caller may read.
    pub fn scan_as_caller(
        request: &RankingRequest,
        context: &RequestContext,
        engine: &Engine,
        host: &mut dyn Host,
    ) -> Result<Self> {
        check_query_keys(context, host)?;
        Self::new(request, context, ReadScope::Caller, None, engine, host)
    }

    /// The host must be in `scope`. `ranking` is the index that supplies the users, if any.
    pub fn new(
        request: &RankingRequest,
        context: &RequestContext,
        scope: ReadScope,
        ranking: Option<Rc<SchemeIndex>>,
        engine: &Engine,
        host: &mut dyn Host,
    ) -> Result<Self> {
        let (call, mut page) = (context.call, None);
        let collector = match *request {
            RankingRequest::Top { offset, count } if offset + count > MAX_QUERY_ROWS => {
                let reason = ErrorReason::Limit(
                    MAX_QUERY_ROWS,
                    "users unless a board's ranking serves the call",
                );
                return Err(reason.with_argument("OFFSET and COUNT"));
            }
            RankingRequest::Top { offset, count } => ScoreCollector::for_top(offset + count),
            RankingRequest::UserRank(ref id) => {
                let score = read_score(id, context, host)?;
                let side_len = call.around.filter(|_| score.has_rank());
                let neighbors =
                    side_len.map(|len| Neighbors::new(id.clone(), score.score, len as usize));
                ScoreCollector::for_rank(score, neighbors)
            }
            RankingRequest::ScoreRank(score) => ScoreCollector::for_rank(score, None),
            RankingRequest::Histogram => ScoreCollector::Histogram(Histogram::new()),
            RankingRequest::Scan { cursor } => {
                let count = call.page_count.unwrap_or(10) as usize;
                page = Some(PageRequest { cursor, count });
                ScoreCollector::for_page(count, call.min_streak.unwrap_or(1))
            }
        };
        let clock = resolve_common_date(context, host)?;
        let configs = &[StreakConfig { clock, ..context.config() }];
        let totals_index = if scope == ReadScope::Caller {
            find_totals_index(context, engine, host)
        } else {
            None
        };
        let (aggregator, plan) =
            plan_query(totals_index, build_filter(call), collector, configs, host)?;
        let plan = QueryPlan { among: call.among.clone(), page, ranking, ..plan };
        let query = engine.planner().create_query(aggregator, plan, configs, host)?;
        Ok(Self { request: context.into(), clock, scope, query })
    }
}

impl Job for RankingJob {
    fn step(&mut self, _: &Engine, host: &mut dyn WriteHost) -> Result<Option<Reply>> {
        let context = self.request.context();
        let configs = &[StreakConfig { clock: self.clock, ..context.config() }];
        let result = with_read_scope(host, self.scope, |host| self.query.step(configs, host))?;
        Ok(result.map(|collector| match collector {
            ScoreCollector::Rank { score, higher_count, ranked_count, neighbors } => {
                let window = neighbors.map(|it| {
                    (higher_count + it.earlier_tie_count + 1, render_rows(it.into_rows(), false))
                });
                render_rank(Rank { score, higher_count, ranked_count, window }, context.call)
            }
            ScoreCollector::Histogram(histogram) => render_histogram(&histogram, context.call.grid),
            ScoreCollector::Top { .. } => {
                let offset = context.call.offset.unwrap_or(0) as usize;
                render_rows(collector.into_rows().into_iter().skip(offset), false)
            }
            ScoreCollector::Page { rows, .. } => {
                let has_expiry = context.call.ends.or(context.call.lost).is_some();
                let rows = render_rows(rows.into_iter(), has_expiry);
                render_page(self.query.get_next_cursor(), rows)
            }
        }))
    }

    fn scans_keyspace(&self) -> bool {
        self.query.scans_keyspace()
    }
}
