//! A ranking request, and its answer directly from a ranking.

use super::reply::{Rank, render_rank};
use crate::calendar::Clock;
use crate::commands::context::RequestContext;
use crate::commands::render::render_histogram;
use crate::error::Result;
use crate::host::{Host, Reply};
use crate::index::RankingView;
use crate::keys::UserId;
use crate::parser::Options;
use crate::query::{InstantRange, RankedScore, ScoreFilter};

#[derive(Clone)]
pub enum RankingRequest {
    Top { offset: usize, count: usize },
    UserRank(UserId),
    ScoreRank(RankedScore),
    Scan { cursor: u64 },
    Histogram,
}

pub fn build_filter(call: &Options) -> ScoreFilter {
    let [day_end, lost] = [call.ends, call.lost]
        .map(|range| range.map(|(after, until)| InstantRange { after, until }));
    let at_risk = call.at_risk || day_end.is_some();
    ScoreFilter { metric: call.metric.unwrap_or_default(), at_risk, day_end, lost }
}

fn read_rows(ranking: &RankingView, offset: u64, count: usize) -> Reply {
    let mut cells = Vec::with_capacity(2 * count);
    for (id, score) in ranking.iter_from(offset).take(count) {
        cells.extend([id.into(), score.into()]);
    }
    Reply::Rows { width: 2, cells }
}

/// The user's row number from 1, and their row with up to `side_len` rows on each side.
fn read_window(ranking: &RankingView, id: &[u8], side_len: u32) -> Option<(u64, Reply)> {
    let position = ranking.find_position(id)?;
    let (first, last) = (position.saturating_sub(side_len.into()), position + u64::from(side_len));
    Some((position + 1, read_rows(ranking, first, (last - first + 1) as usize)))
}

impl RankingRequest {
    /// Returns `None` if the request needs a query, or a user's keys.
    pub fn answer_from_ranking(&self, ranking: &RankingView, call: &Options) -> Option<Reply> {
        let (score, window) = match *self {
            Self::Top { offset, count } => return Some(read_rows(ranking, offset as u64, count)),
            Self::UserRank(ref id) => {
                let mut digits = itoa::Buffer::new();
                let id = id.as_bytes(&mut digits);
                let score = ranking.find_score(id)?;
                (score, call.around.and_then(|side_len| read_window(ranking, id, side_len)))
            }
            Self::ScoreRank(score) => (score, None),
            Self::Histogram => {
                return Some(render_histogram(&ranking.compute_histogram(), call.grid));
            }
            Self::Scan { .. } => return None,
        };
        let (higher_count, ranked_count) =
            (ranking.count_higher(score.score), ranking.count_ranked());
        Some(render_rank(Rank { score, higher_count, ranked_count, window }, call))
    }

    /// Converts `UserRank` to `ScoreRank` by reading the user's keys, unless `AROUND` needs their
    /// id.
    pub fn resolve_user(&self, context: &RequestContext, host: &dyn Host) -> Result<Self> {
        let Self::UserRank(id) = self else { return Ok(self.clone()) };
        let score = read_score(id, context, host)?;
        let needs_rows = score.has_rank() && context.call.around.is_some();
        Ok(if needs_rows { self.clone() } else { Self::ScoreRank(score) })
    }
}

pub fn read_score(id: &UserId, context: &RequestContext, host: &dyn Host) -> Result<RankedScore> {
    let row = build_filter(context.call).evaluate_user(&context.config(), id, 1, host)?;
    Ok(row.map_or_default(|row| RankedScore { score: row.score, is_hidden: row.is_hidden }))
}

/// Returns the request's clock. If all users share a zone, it validates today's date. Without
/// `SETTINGS`, which can give a user their own `DAYSTART`, it also stores that date in `on`.
pub fn resolve_common_date(context: &RequestContext, host: &dyn Host) -> Result<Clock> {
    let config = context.config();
    if config.zone.is_some() && config.clock.zone.is_none() {
        return Ok(config.clock);
    }
    let today = config.resolve_today_in(host, config.clock.common_zone())?;
    Ok(if config.settings.is_some() {
        config.clock
    } else {
        Clock { on: Some(today), ..config.clock }
    })
}
