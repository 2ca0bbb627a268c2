//! `TOP`, `RANK`, `SCAN` and `HISTOGRAM`. A board's ranking answers them where possible, and
//! otherwise a query.

mod board;
mod job;
mod reply;
mod request;

use self::board::{is_served_by_board, start_board_query};
use self::job::RankingJob;
use self::request::RankingRequest;
use super::context::{RequestContext, normalize_user_id};
use crate::Engine;
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Outcome};
use crate::query::RankedScore;

pub fn handle_top(
    context: &RequestContext,
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    let offset = context.call.offset.unwrap_or(0) as usize;
    let count = context.call.top_count.unwrap_or(10) as usize;
    start_query(&RankingRequest::Top { offset, count }, context, engine, host)
}

pub fn handle_rank(
    context: &RequestContext,
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    let request = match (context.scheme.zip(context.call.user.as_ref()), context.call.score) {
        (Some((scheme, id)), _) => RankingRequest::UserRank(normalize_user_id(scheme, "USER", id)?),
        (None, Some(score)) => RankingRequest::ScoreRank(RankedScore { score, is_hidden: false }),
        (None, None) => {
            return Err(ErrorReason::Requires("USER or SCORE").with_argument("SIGN.RANK"));
        }
    };
    start_query(&request, context, engine, host)
}

pub fn handle_scan(
    context: &RequestContext,
    cursor: u64,
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    start_query(&RankingRequest::Scan { cursor }, context, engine, host)
}

pub fn handle_histogram(
    context: &RequestContext,
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    start_query(&RankingRequest::Histogram, context, engine, host)
}

fn start_query(
    request: &RankingRequest,
    context: &RequestContext,
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    match context.scheme {
        Some(scheme) if is_served_by_board(scheme, context.call, host)? => {
            start_board_query(request, scheme, context, engine, host)
        }
        _ => {
            Ok(Outcome::Job(Box::new(RankingJob::scan_as_caller(request, context, engine, host)?)))
        }
    }
}
