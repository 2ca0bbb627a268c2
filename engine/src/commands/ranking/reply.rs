//! The replies of `TOP`, `RANK` and `SCAN`.

use crate::host::{Reply, Scalar};
use crate::parser::Options;
use crate::query::{RankedScore, ScoreRow};

pub struct Rank {
    pub score: RankedScore,
    pub higher_count: u64,
    pub ranked_count: u64,
    /// Under `AROUND`, if the user has a rank: their row number from 1, and the rows around it.
    pub window: Option<(u64, Reply)>,
}

pub fn render_rank(
    Rank { score, higher_count, ranked_count, window }: Rank,
    call: &Options,
) -> Reply {
    let fields: [(_, Scalar); _] = [
        ("rank", score.has_rank().then_some(higher_count + 1).into()),
        ("score", score.score.into()),
        ("of", ranked_count.into()),
    ];
    if call.around.is_none() {
        return Reply::Map(fields.into());
    }
    let (position, rows) = window.unzip();
    let rows = rows.unwrap_or(Reply::Rows { width: 2, cells: Vec::new() });
    let fields = fields.into_iter().map(|(name, value)| (name, Reply::One(value)));
    Reply::NestedMap(fields.chain([("position", position.into()), ("rows", rows)]).collect())
}

pub fn render_rows(rows: impl Iterator<Item = ScoreRow>, has_expiry: bool) -> Reply {
    let width = if has_expiry { 3 } else { 2 };
    let to_cells = |row: ScoreRow| [row.id.into(), row.score.into(), row.expires.into()];
    Reply::Rows {
        width,
        cells: rows.flat_map(|row| to_cells(row).into_iter().take(width)).collect(),
    }
}
