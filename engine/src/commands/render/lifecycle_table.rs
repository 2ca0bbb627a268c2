//! The replies of `LIFECYCLE`: rows of counts, or a table with headings.

use super::DATE_WIDTH;
use crate::calendar::{Day, Span, Unit};
use crate::host::{Reply, Scalar};
use crate::query::aggregate::{LifecycleCounts, LifecycleRow};

const HEADINGS: [&str; 5] = ["active", "new", "returning", "resurrected", "dormant"];

pub fn render_lifecycle(span: Span, unit: Unit, counts: &LifecycleCounts, as_grid: bool) -> Reply {
    let rows = unit.split_span(span).enumerate().map(|(row, days)| {
        let LifecycleRow { new, returning, resurrected, dormant } = counts.get_row(row);
        // The first week of 1970 begins before the first supported date.
        let date = unit.get_period(days.first).first.max(Day::MIN);
        (date, [new + returning + resurrected, new, returning, resurrected, dormant])
    });
    if !as_grid {
        let to_cells = |(date, [_, counts @ ..]): (Day, [u64; 5])| {
            std::iter::once(date.into()).chain(counts.map(Scalar::from))
        };
        return Reply::Rows { width: 5, cells: rows.flat_map(to_cells).collect() };
    }
    let rows = Vec::from_iter(rows);
    let max_count = rows.iter().flat_map(|(_, counts)| counts).max();
    let count_width = max_count.map_or(0, |count| count.to_string().len());
    let format_line = |name: &str, cells: [String; 5]| {
        let widths = HEADINGS.map(|heading| 2 + heading.len().max(count_width));
        let cells = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}"));
        format!("{name:DATE_WIDTH$}{}", String::from_iter(cells))
    };
    let lines = rows.iter().map(|(date, counts)| {
        format_line(&date.to_string(), counts.map(|count| count.to_string()))
    });
    let heading = format_line("period", HEADINGS.map(String::from));
    Reply::Lines(std::iter::once(heading).chain(lines).collect())
}
