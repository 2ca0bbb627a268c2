//! The inputs and the job of `ACTIVE`, `RETENTION`, `LIFECYCLE` and `SEGMENT`. They use one date
//! for all users.

use chrono::Weekday;
use smallvec::SmallVec;

use super::all_users::check_query_keys;
use super::context::{OwnedRequest, RequestContext};
use crate::Engine;
use crate::calendar::{Clock, Day, ServerClock, Span, SpanSpec, Zone};
use crate::error::Result;
use crate::host::{Host, Job, Outcome, Reply, WriteHost};
use crate::keys::BitmapSpec;
use crate::query::aggregate::Aggregator;
use crate::query::{Query, QueryPlan};
use crate::streak::StreakConfig;

/// The bitmaps that a count reads, and its clock. A user's own zone has no effect on a count.
pub struct CountInputs {
    requests: Vec<OwnedRequest>,
    /// A further bitmap, which is read with the rules of the first request.
    pub cohort_bitmap: Option<BitmapSpec>,
    clock: Clock,
    pub week_start: Weekday,
}

impl CountInputs {
    /// The clock is that of the first scheme, or else that of the call.
    pub fn new(
        requests: Vec<OwnedRequest>,
        server_clock: ServerClock,
        engine: &Engine,
        host: &dyn Host,
    ) -> Result<Self> {
        let contexts = || requests.iter().map(OwnedRequest::context);
        for context in contexts() {
            check_query_keys(&context, host)?;
            context.scheme.inspect(|scheme| engine.indexes.ensure_permitted_index(scheme, host));
        }
        let first =
            contexts().find(|context| context.scheme.is_some()).or_else(|| contexts().next());
        let clock = first.map_or(Clock::new(server_clock), |context| context.clock());
        let week_start = first.map_or(Weekday::Mon, |context| context.week_start());
        Ok(Self { requests, cohort_bitmap: None, clock, week_start })
    }

    pub fn from_context(
        context: &RequestContext,
        engine: &Engine,
        host: &dyn Host,
    ) -> Result<Self> {
        Self::new(vec![context.into()], context.server_clock, engine, host)
    }

    /// One for each request, followed by that of `cohort_bitmap`.
    pub fn list_configs(&self) -> SmallVec<StreakConfig<'_>, 2> {
        let configs = self.requests.iter().map(|request| request.context().config());
        let mut configs: SmallVec<_, 2> =
            configs.map(|config| StreakConfig { clock: self.clock, ..config }).collect();
        if let Some(signed) = &self.cohort_bitmap {
            configs.push(StreakConfig { signed, ..configs[0] });
        }
        configs
    }

    pub fn get_today(&self, host: &dyn Host) -> Result<Day> {
        self.clock.get_today(host, self.clock.common_zone())
    }

    /// `None` if the call has no zone.
    pub fn find_today(&self, host: &dyn Host) -> Result<Option<Day>> {
        self.clock.find_today(host, self.clock.common_zone())
    }

    /// Today or, if the call has no zone, the earliest date that is current in any zone.
    pub fn get_earliest_today(&self, host: &dyn Host) -> Day {
        let zone = self.clock.common_zone().unwrap_or(Zone::WESTERNMOST);
        self.clock.get_today(host, Some(zone)).unwrap_or(Day::MIN)
    }

    /// A fixed span needs no zone.
    pub fn resolve_span(&self, span: SpanSpec, host: &dyn Host) -> Result<Span> {
        span.with_week_start(self.week_start).resolve_with(|| self.get_today(host))
    }

    /// Returns the job that runs `aggregator` over all users. `render` receives the result and the
    /// cursor of the next page.
    pub fn start_job<A: Aggregator + 'static>(
        self,
        (aggregator, plan): (A, QueryPlan),
        engine: &Engine,
        host: &mut dyn Host,
        render: impl Fn(A::Output, u64) -> Reply + 'static,
    ) -> Result<Outcome> {
        let query = engine.planner().create_query(aggregator, plan, &self.list_configs(), host)?;
        Ok(Outcome::Job(Box::new(CountJob { inputs: self, query, render })))
    }
}

struct CountJob<A, F> {
    inputs: CountInputs,
    query: Query<A>,
    render: F,
}

impl<A: Aggregator, F: Fn(A::Output, u64) -> Reply> Job for CountJob<A, F> {
    fn step(&mut self, _: &Engine, host: &mut dyn WriteHost) -> Result<Option<Reply>> {
        let result = self.query.step(&self.inputs.list_configs(), host)?;
        Ok(result.map(|result| (self.render)(result, self.query.get_next_cursor())))
    }

    fn scans_keyspace(&self) -> bool {
        self.query.scans_keyspace()
    }
}
