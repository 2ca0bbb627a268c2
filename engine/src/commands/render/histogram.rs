//! The replies of `HISTOGRAM`: rows of counts, or a bar chart that fits a terminal.

use super::{TERMINAL_WIDTH, format_percent};
use crate::host::Reply;
use crate::query::aggregate::Histogram;

const SHARE_WIDTH: usize = "100.0%".len();

pub fn render_histogram(histogram: &Histogram, as_grid: bool) -> Reply {
    if !as_grid {
        let cells = histogram.iter().flat_map(|(&score, &count)| [score.into(), count.into()]);
        return Reply::Rows { width: 2, cells: cells.collect() };
    }
    let user_count: u64 = histogram.values().sum();
    let count_width = user_count.to_string().len().max("users".len());
    let format_cells = |score: &str, count: &str, share: &str| {
        format!("{score:>5}  {count:>count_width$}  {share:>SHARE_WIDTH$}")
    };
    let heading = format_cells("score", "users", "share");
    // redis-cli numbers the lines, as in `12) `.
    let margin_width = (histogram.len() + 2).to_string().len() + 2;
    let max_bar_width = (TERMINAL_WIDTH - margin_width - heading.len() - 2) as u64;
    let max_count = histogram.values().copied().max().unwrap_or(1);
    let lines = histogram.iter().map(|(score, &count)| {
        let share = format_percent(count, user_count);
        let bar = "#".repeat((count * max_bar_width).div_ceil(max_count) as usize);
        format!("{}  {bar}", format_cells(&score.to_string(), &count.to_string(), &share))
    });
    let total = format_cells("all", &user_count.to_string(), "").trim_end().to_owned();
    Reply::Lines([heading].into_iter().chain(lines).chain([total]).collect())
}
