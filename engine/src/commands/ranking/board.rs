//! The requests that a `BOARD` serves: who may make them, and waiting for the index.

use std::rc::Rc;

use super::job::RankingJob;
use super::request::{RankingRequest, build_filter, resolve_common_date};
use crate::Engine;
use crate::calendar::Span;
use crate::commands::context::{OwnedRequest, RequestContext};
use crate::error::{Error, ErrorReason, Result};
use crate::host::{
    Host, Job, Key, Outcome, ReadScope, Reply, WriteHost, read_server_clock, with_read_scope,
};
use crate::index::{CatchUp, IndexState, SchemeIndex, registry};
use crate::parser::Options;
use crate::scheme::Scheme;

/// How long a request waits for a board's first build.
const BUILD_TIMEOUT_MILLIS: i64 = 1000;

/// Whether a board holds the scores that the call asks for. It is an error if one does and the
/// caller may not see it.
pub fn is_served_by_board(scheme: &Scheme, call: &Options, host: &dyn Host) -> Result<bool> {
    let has_own_rules =
        call.on.is_some() || call.tz.is_some() || call.span.is_some() || call.strict;
    // Under STRICT a freeze can restore a streak that read 0, so the stored `ends_at` may not be
    // the first instant at which it did.
    if call.lost.is_some() && scheme.options.strict {
        return Ok(false);
    }
    let board = scheme.find_board(call.metric.unwrap_or_default()).filter(|_| !has_own_rules);
    let Some(board) = board else { return Ok(false) };
    if !host.may_read_all(&scheme.access_globs) {
        // The right to read a board does not cover when a streak is due or has ended.
        if build_filter(call).at_risk || call.lost.is_some() {
            return Ok(false);
        }
        host.key_exists(Key::derived(board.name.text()))?;
        if !registry::is_registered(scheme, host) {
            return Err(ErrorReason::BoardNotRegistered.with_value("BOARD", board.name.text()));
        }
    }
    // The query runs without the caller's ACL, so access to `AMONG` is checked here.
    if let Some(among) = &call.among {
        host.key_exists(Key::derived(among.text()))?;
    }
    Ok(true)
}

pub fn start_board_query(
    request: &RankingRequest,
    scheme: &Rc<Scheme>,
    context: &RequestContext,
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    if !scheme.needs_index() {
        let scope = ReadScope::Server;
        let job = with_read_scope(host, scope, |host| {
            RankingJob::new(request, context, scope, None, engine, host)
        })?;
        return Ok(Outcome::Job(Box::new(job)));
    }
    let index = find_ranking(scheme, context.call, engine, host).or_else(|| {
        engine.indexes.ensure_index(scheme, host);
        find_ranking(scheme, context.call, engine, host)
    });
    let stage = match index {
        Some(index) => {
            let catch_up = CatchUp::new(&index, host.now_millis());
            if catch_up.step(&index, host)? {
                return answer_from_index(request, &index, context, engine, host);
            }
            Stage::CatchUp(index, catch_up)
        }
        None if host.can_block() => {
            Stage::WaitForBuild { deadline_millis: host.now_millis() + BUILD_TIMEOUT_MILLIS }
        }
        None => return Err(build_no_board_error(scheme, engine, host)),
    };
    let waits_for_build = matches!(stage, Stage::WaitForBuild { .. });
    let (request, scheme, context) = (request.clone(), Rc::clone(scheme), context.into());
    Ok(Outcome::Job(Box::new(BoardJob { request, scheme, context, stage, waits_for_build })))
}

fn find_ranking(
    scheme: &Rc<Scheme>,
    call: &Options,
    engine: &Engine,
    host: &dyn Host,
) -> Option<Rc<SchemeIndex>> {
    let index = engine.indexes.find_index(scheme, host);
    index.filter(|index| index.has_ranking(call.metric.unwrap_or_default()))
}

fn build_no_board_error(scheme: &Rc<Scheme>, engine: &Engine, host: &dyn Host) -> Error {
    let status = engine.indexes.get_status(scheme, host);
    let reason = match status.state {
        IndexState::OutOfMemory => ErrorReason::BoardOutOfMemory,
        _ => ErrorReason::BoardBuilding(status.progress),
    };
    reason.with_value("scheme", &scheme.key)
}

/// `index` must have caught up. Its definition applies, which may be the scheme's previous one.
fn answer_from_index(
    request: &RankingRequest,
    index: &Rc<SchemeIndex>,
    context: &RequestContext,
    engine: &Engine,
    host: &mut dyn Host,
) -> Result<Outcome> {
    let context = &RequestContext::from_scheme(&index.scheme, context.call, context.server_clock);
    let (call, instant) = (context.call, context.clock().now());
    // A scan rejects a date that the keys cannot store.
    if call.at.is_some() || context.signed.extent() != Span::ALL {
        resolve_common_date(context, host)?;
    }
    let try_answer = |request: &RankingRequest| {
        let ranking = index.view_ranking(call.metric.unwrap_or_default(), instant);
        request.answer_from_ranking(&ranking.filter(|_| call.among.is_none())?, call)
    };
    if let Some(reply) = try_answer(request) {
        return Ok(Outcome::Reply(reply));
    }
    with_read_scope(host, ReadScope::Server, |host| {
        let request = &request.resolve_user(context, host)?;
        if let Some(reply) = try_answer(request) {
            return Ok(Outcome::Reply(reply));
        }
        let ranking = Some(Rc::clone(index));
        let job = RankingJob::new(request, context, ReadScope::Server, ranking, engine, host)?;
        Ok(Outcome::Job(Box::new(job)))
    })
}

enum Stage {
    WaitForBuild { deadline_millis: i64 },
    CatchUp(Rc<SchemeIndex>, CatchUp),
    Query(Box<dyn Job>),
}

struct BoardJob {
    request: RankingRequest,
    scheme: Rc<Scheme>,
    context: OwnedRequest,
    stage: Stage,
    /// Whether the job started in `WaitForBuild`. It then runs build steps, which scan the
    /// keyspace.
    waits_for_build: bool,
}

impl Job for BoardJob {
    fn step(&mut self, engine: &Engine, host: &mut dyn WriteHost) -> Result<Option<Reply>> {
        // The clock is read again, because the index is current for the end of the wait, not its
        // start.
        let context =
            RequestContext { server_clock: read_server_clock(host), ..self.context.context() };
        match &mut self.stage {
            Stage::WaitForBuild { deadline_millis } => {
                let is_finished = engine.indexes.step_build(&self.scheme.key, host)?;
                if let Some(index) = find_ranking(&self.scheme, context.call, engine, host) {
                    let catch_up = CatchUp::new(&index, host.now_millis());
                    self.stage = Stage::CatchUp(index, catch_up);
                } else if is_finished || host.now_millis() >= *deadline_millis {
                    return Err(build_no_board_error(&self.scheme, engine, host));
                }
            }
            Stage::CatchUp(index, catch_up) if catch_up.step(index, host)? => {
                match answer_from_index(&self.request, index, &context, engine, host)? {
                    Outcome::Reply(reply) => return Ok(Some(reply)),
                    Outcome::Job(job) => self.stage = Stage::Query(job),
                }
            }
            Stage::CatchUp(..) => {}
            Stage::Query(job) => return job.step(engine, host),
        }
        Ok(None)
    }

    fn scans_keyspace(&self) -> bool {
        self.waits_for_build
    }

    fn holds_buffers(&self) -> bool {
        false
    }
}
