//! `ACTIVE`, `RETENTION` and `LIFECYCLE`.

use super::context::RequestContext;
use super::count_job::CountInputs;
use super::render::{RetentionTable, render_lifecycle};
use crate::Engine;
use crate::calendar::{Span, SpanSpec, Unit};
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Outcome, Reply};
use crate::keys::BitmapSpec;
use crate::parser::Options;
use crate::query::aggregate::{
    ActiveAggregator, Counts, LifecycleAggregator, RetentionAggregator, RetentionSpec,
    RollingAggregator,
};
use crate::query::{QueryInput, QueryPlan};

const MAX_RETENTION_PERIODS: usize = 400;

pub fn handle_active(
    context: &RequestContext,
    span: SpanSpec,
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    let (call, inputs) = (context.call, CountInputs::from_context(context, engine, host)?);
    let span = inputs.resolve_span(span, host)?;
    let unit = call.period.map(|unit| unit.with_week_start(inputs.week_start));
    let min_days = call.min_days.unwrap_or(1);
    let lookback_days = call.window.map_or(0, |days| days as i32 - 1);

    let days = Span::new(span.first - lookback_days, span.last);
    let input = QueryInput::from_signed(&inputs.list_configs(), 0, days);
    let plan = QueryPlan { among: call.among.clone(), ..QueryPlan::new(vec![input], 1) };
    let render = move |counts: Counts, _| {
        let Some(unit) = unit else { return counts.get(0).into() };
        let to_cells = |(row, days): (usize, Span)| [days.first.into(), counts.get(row).into()];
        Reply::Rows {
            width: 2,
            cells: unit.split_span(span).enumerate().flat_map(to_cells).collect(),
        }
    };
    if lookback_days > 0 && min_days == 1 {
        let aggregator = RollingAggregator::new(span, lookback_days + 1);
        return inputs.start_job((aggregator, plan), engine, host, render);
    }
    let aggregator = ActiveAggregator::new(span, unit, lookback_days, min_days);
    inputs.start_job((aggregator, plan), engine, host, render)
}

pub fn handle_retention(
    context: &RequestContext,
    span: SpanSpec,
    span_text: &[u8],
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    let (call, mut inputs) = (context.call, CountInputs::from_context(context, engine, host)?);
    let (span, unit) = resolve_rows(call, span, &inputs, host)?;
    if unit.split_span(span).nth(MAX_RETENTION_PERIODS).is_some() {
        return Err(
            ErrorReason::Limit(MAX_RETENTION_PERIODS, "periods").with_value("IN", span_text)
        );
    }
    if let Some(text) = call.cohort.as_ref().and_then(|cohort| cohort.pattern.as_ref()) {
        let bitmap = BitmapSpec::parse(text, context.signed.layout, true);
        inputs.cohort_bitmap = Some(bitmap.map_err(|reason| reason.with_value("COHORT", text))?);
    }
    let today = match call.after {
        Some(_) => inputs.get_today(host)?,
        None => inputs.get_earliest_today(host),
    };
    let spec = RetentionSpec {
        span,
        unit,
        cohort_config: usize::from(inputs.cohort_bitmap.is_some()),
        is_first_only: call.cohort.as_ref().is_some_and(|cohort| cohort.is_first_only),
        offsets: call.after.clone(),
        today,
    };
    let (aggregator, plan) = RetentionAggregator::plan(spec.clone(), &inputs.list_configs());
    let (plan, as_grid) = (QueryPlan { among: call.among.clone(), ..plan }, call.grid);
    inputs.start_job((aggregator, plan), engine, host, move |counts, _| {
        let table = RetentionTable::new(&spec, &counts);
        if as_grid { Reply::Lines(table.render_grid()) } else { table.render_rows() }
    })
}

pub fn handle_lifecycle(
    context: &RequestContext,
    span: SpanSpec,
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    let (call, inputs) = (context.call, CountInputs::from_context(context, engine, host)?);
    let (span, unit) = resolve_rows(call, span, &inputs, host)?;
    let (aggregator, plan) = LifecycleAggregator::plan(span, unit, &inputs.list_configs());
    let (plan, as_grid) = (QueryPlan { among: call.among.clone(), ..plan }, call.grid);
    inputs.start_job((aggregator, plan), engine, host, move |counts, _| {
        render_lifecycle(span, unit, &counts, as_grid)
    })
}

/// The span and the period of a table's rows. A grid stops at today, because a future day would
/// read as the loss of all users.
fn resolve_rows(
    call: &Options,
    span: SpanSpec,
    inputs: &CountInputs,
    host: &dyn Host,
) -> Result<(Span, Unit)> {
    let mut span = inputs.resolve_span(span, host)?;
    if call.grid
        && let Some(today) = inputs.find_today(host)?.filter(|&day| span.contains(day))
    {
        span.last = today;
    }
    Ok((span, call.period.unwrap_or(Unit::Day).with_week_start(inputs.week_start)))
}
