//! `SEGMENT`: the users who satisfy a combination of terms.

use super::context::OwnedRequest;
use super::count_job::CountInputs;
use super::render::render_page;
use crate::Engine;
use crate::calendar::SpanSpec;
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Outcome, read_server_clock};
use crate::parser::{Options, Term, TermFilter};
use crate::query::aggregate::{SegmentAggregator, SegmentPredicate, SegmentTerm};
use crate::query::{Join, PageRequest};
use crate::streak::StreakConfig;

pub fn handle_segment(
    terms: &[Term],
    call: &Options,
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    let server_clock = read_server_clock(host);
    let resolve = |target| OwnedRequest::resolve(target, call, server_clock, engine, host);
    let requests =
        terms.iter().filter_map(Term::target).map(resolve).collect::<Result<Vec<_>>>()?;
    check_same_layout_kind(&requests)?;
    let inputs = CountInputs::new(requests, server_clock, engine, host)?;

    let (mut resolved_terms, mut config_index) = (Vec::new(), 0);
    let configs = inputs.list_configs();
    for Term { join, filter } in terms {
        let predicate = resolve_predicate(filter, config_index, &configs, &inputs, host)?;
        config_index += usize::from(!matches!(predicate, SegmentPredicate::Ids(_)));
        resolved_terms.push(SegmentTerm { join: *join, predicate });
    }
    let count = call.page_count.unwrap_or(10) as usize;
    let page = call.list.map(|cursor| PageRequest { cursor, count });
    let query = SegmentAggregator::plan(resolved_terms, page, &configs);
    drop(configs);

    let clause_count = 1 + terms.iter().filter(|term| term.join != Join::Or).count();
    inputs.start_job(query, engine, host, move |result, cursor| match page {
        Some(_) => render_page(cursor, result.ids.into_iter().collect()),
        None => (0..clause_count).map(|clause| result.counts.get(clause)).collect(),
    })
}

fn check_same_layout_kind(requests: &[OwnedRequest]) -> Result<()> {
    let mut bitmaps = requests.iter().map(|request| request.context().signed);
    let is_daily = bitmaps.next().map(|first| first.layout.is_daily());
    bitmaps.find(|bitmap| Some(bitmap.layout.is_daily()) != is_daily).map_or(Ok(()), |bitmap| {
        let reason = ErrorReason::Expected("all terms to be DAILY, or none");
        Err(reason.with_value("pattern", bitmap.pattern.text()))
    })
}

fn resolve_predicate(
    filter: &TermFilter,
    config_index: usize,
    configs: &[StreakConfig],
    inputs: &CountInputs,
    host: &dyn Host,
) -> Result<SegmentPredicate> {
    Ok(match *filter {
        TermFilter::Ids(ref key) => SegmentPredicate::Ids(key.clone()),
        TermFilter::MinDays { span, min_days, .. } => {
            let days = inputs.resolve_span(span, host)?;
            SegmentPredicate::AtLeast { config_index, days, min_days }
        }
        TermFilter::EveryDay { span, .. } => {
            let mut days = inputs.resolve_span(span, host)?;
            // The gaps that freezes cover depend on today, so the call needs a zone.
            if configs[config_index].freezes.is_some() {
                inputs.get_today(host)?;
            }
            // No user has signed the future days of the current period.
            if matches!(span, SpanSpec::Current(_)) {
                days = days.clamp_end(inputs.get_today(host)?);
            }
            SegmentPredicate::Every { config_index, days }
        }
    })
}
