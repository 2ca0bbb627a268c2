//! The replies of `RETENTION`: rows of counts, or a grid of percentages that fits a terminal.

use super::{DATE_WIDTH, MARGIN_WIDTH, TERMINAL_WIDTH, format_percent};
use crate::calendar::{Day, Unit};
use crate::host::{Reply, Scalar};
use crate::query::aggregate::{OffsetRange, RetentionCounts, RetentionSpec};

const MIN_CELL_WIDTH: usize = 7;

/// The offsets that a grid keeps when not all columns fit, by descending priority.
const DAY_OFFSETS: [usize; 13] = [1, 7, 30, 14, 60, 90, 180, 365, 3, 2, 21, 5, 4];
const WEEK_OFFSETS: [usize; 12] = [1, 4, 12, 2, 8, 26, 52, 104, 208, 3, 6, 5];
const MONTH_OFFSETS: [usize; 12] = [1, 3, 6, 12, 2, 24, 36, 60, 120, 9, 4, 5];

#[derive(Clone, Copy)]
struct Column {
    /// The position in `AFTER`.
    position: usize,
    offsets: OffsetRange,
}

pub struct RetentionTable<'a> {
    spec: &'a RetentionSpec,
    counts: &'a RetentionCounts,
    /// The first day of each row's period.
    dates: Vec<Day>,
    columns: Vec<Column>,
    /// The number of periods that have ended, counted from the first row's.
    ended_period_count: usize,
}

impl<'a> RetentionTable<'a> {
    pub fn new(spec: &'a RetentionSpec, counts: &'a RetentionCounts) -> Self {
        let RetentionSpec { span, unit, today, .. } = *spec;
        let dates = Vec::from_iter(unit.split_span(span).map(|period| period.first));
        let offsets = match &spec.offsets {
            Some(offsets) => offsets.clone(),
            None => (1..dates.len()).map(OffsetRange::from_offset).collect(),
        };
        let columns = (0..).zip(offsets).map(|(position, offsets)| Column { position, offsets });
        let ended = unit.get_index(today) - unit.get_index(span.first);
        Self {
            spec,
            counts,
            dates,
            columns: columns.collect(),
            ended_period_count: ended.max(0) as usize,
        }
    }

    /// The number of periods that have cells, counted from the first row's.
    fn count_shown_periods(&self) -> usize {
        if self.spec.offsets.is_some() { self.ended_period_count } else { self.dates.len() }
    }

    fn get_cell(&self, row: usize, Column { position, offsets }: Column) -> Option<u64> {
        let is_shown = row + offsets.get_required_offset() < self.count_shown_periods();
        is_shown.then(|| self.counts.get_cell(row, position, offsets))
    }

    pub fn render_rows(&self) -> Reply {
        let render_row = |(row, &date): (usize, &Day)| {
            let cells = self.columns.iter().map(|&column| self.get_cell(row, column));
            let cells = cells.filter(|cell| cell.is_some() || self.spec.offsets.is_some());
            let head = [date.into(), self.counts.get_size(row).into()];
            head.into_iter().chain(cells.map(Scalar::from)).collect::<Reply>()
        };
        Reply::Array(self.dates.iter().enumerate().map(render_row).collect())
    }

    /// A line for each cohort, and one for all of them. The columns of `AFTER` that do not fit
    /// continue in another table below.
    pub fn render_grid(mut self) -> Vec<String> {
        let user_count: u64 = (0..self.dates.len()).map(|row| self.counts.get_size(row)).sum();
        let width = user_count.to_string().len().max("users".len());
        let (suffix, priorities) = match self.spec.unit {
            Unit::Week(_) => ('w', &WEEK_OFFSETS[..]),
            Unit::Month => ('m', &MONTH_OFFSETS[..]),
            _ => ('d', &DAY_OFFSETS[..]),
        };
        let format_heading = |Column { offsets, .. }| match offsets.last {
            Some(_) => format!("+{offsets}{suffix}"),
            None => format!("+{}{suffix}..", offsets.first),
        };
        let heading_widths = self.columns.iter().map(|&column| format_heading(column).len() + 1);
        let cell_width = heading_widths.fold(MIN_CELL_WIDTH, usize::max);
        let max_columns = (TERMINAL_WIDTH - MARGIN_WIDTH - DATE_WIDTH - 2 - width) / cell_width;
        if self.spec.offsets.is_none() {
            let find_priority =
                |column: &Column| priorities.iter().position(|&it| it == column.offsets.first);
            self.columns.sort_by_key(|column| find_priority(column).unwrap_or(usize::MAX));
            self.columns.truncate(max_columns);
            self.columns.sort_unstable_by_key(|column| column.position);
        }

        let mut lines = Vec::new();
        let tables = self.columns.chunks(max_columns);
        for columns in tables.chain(self.columns.is_empty().then_some(&[][..])) {
            let format_line = |name: &str, users: &str, format_cell: &dyn Fn(Column) -> String| {
                let cells = columns.iter().map(|&it| format!("{:>cell_width$}", format_cell(it)));
                let cells = String::from_iter(cells);
                format!("{name:DATE_WIDTH$}  {users:>width$}{cells}").trim_end().to_owned()
            };
            lines.extend((!lines.is_empty()).then(String::new));
            lines.push(format_line("cohort", "users", &format_heading));
            for (row, date) in self.dates.iter().enumerate() {
                let size = self.counts.get_size(row);
                lines.push(format_line(&date.to_string(), &size.to_string(), &|column| {
                    self.get_cell(row, column).map_or_default(|count| format_percent(count, size))
                }));
            }
            let total = user_count.to_string();
            lines.push(format_line("all", &total, &|column| self.format_total(column)));
        }
        lines
    }

    /// The percentage over the cohorts whose period in `column` has ended.
    fn format_total(&self, Column { position, offsets }: Column) -> String {
        let period_count = self.count_shown_periods().min(self.ended_period_count);
        let rows =
            0..period_count.saturating_sub(offsets.get_required_offset()).min(self.dates.len());
        let retained = rows.clone().map(|row| self.counts.get_cell(row, position, offsets));
        format_percent(retained.sum(), rows.map(|row| self.counts.get_size(row)).sum())
    }
}
