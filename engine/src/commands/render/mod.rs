//! Converts results into replies.

mod calendar_grid;
mod histogram;
mod lifecycle_table;
mod retention_table;

pub use calendar_grid::render_calendar;
pub use histogram::render_histogram;
pub use lifecycle_table::render_lifecycle;
pub use retention_table::RetentionTable;

use crate::host::Reply;

const TERMINAL_WIDTH: usize = 80;
/// The width of what `redis-cli` prints before a line, as in `400) `.
const MARGIN_WIDTH: usize = 5;
const DATE_WIDTH: usize = 10;

/// One page of an iteration. The cursor is a string, as in the server's `SCAN`.
pub fn render_page(next_cursor: u64, items: Reply) -> Reply {
    Reply::Array(vec![itoa::Buffer::new().format(next_cursor).as_bytes().into(), items])
}

fn format_percent(part: u64, whole: u64) -> String {
    let tenths = (part * 1000 + whole / 2).checked_div(whole);
    tenths.map_or("-".into(), |tenths| format!("{}.{}%", tenths / 10, tenths % 10))
}
