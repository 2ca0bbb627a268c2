//! Draws docs/benchmarks.svg.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::report::{Report, Row, format_number};
use crate::{ROOT, Result};

const ROWS: [&str; 6] = [
    "Streak of 7 days, one key",
    "Streak of 10 years, one key",
    "Streak of 7 days, month keys",
    "Streak of a year, month keys",
    "Check-in, month keys",
    "Check-in on a year's streak, month keys",
];

const SERIES: [(&str, RGBColor); 3] = [
    ("redis-sign", RGBColor(0, 114, 178)),
    ("tuned Lua", RGBColor(213, 94, 0)),
    ("Lua script", RGBColor(240, 190, 110)),
];

/// Returns the time in microseconds of each series that `row` has.
fn list_bars(row: &Row) -> Vec<(&'static str, f64)> {
    let baseline =
        |name| Some((name, row.baselines.iter().find(|baseline| baseline.0 == name)?.1 / 1e3));
    let baselines = SERIES.into_iter().filter_map(|(name, _)| baseline(name));
    [(SERIES[0].0, row.time / 1e3)].into_iter().chain(baselines).collect()
}

/// Leaves the chart as it is unless all of its rows were measured.
pub fn draw_chart(report: &Report) -> Result {
    let find = |name| report.rows.iter().find(|row| row.name == name).map(list_bars);
    let Some(rows) = ROWS.into_iter().map(find).collect::<Option<Vec<_>>>() else {
        return Ok(());
    };
    let max_time = rows.iter().flatten().map(|bar| bar.1).fold(0.0, f64::max);

    let path = format!("{ROOT}/docs/benchmarks.svg");
    let area = SVGBackend::new(&path, (860, 480)).into_drawing_area();
    area.fill(&WHITE)?;
    let font = |size, side| TextStyle::from(("sans-serif", size)).pos(Pos::new(side, VPos::Center));
    let title = format!("Server CPU per call on {}: shorter is better", report.server);
    let mut chart = ChartBuilder::on(&area)
        .caption(title, ("sans-serif", 22))
        .margin(14)
        .margin_left(300)
        .x_label_area_size(44)
        .build_cartesian_2d(0.0..max_time * 1.1, -(rows.len() as f64)..0.0)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .label_style(("sans-serif", 15))
        .x_label_formatter(&|microseconds| microseconds.to_string())
        .x_desc("microseconds")
        .draw()?;

    for (row, label) in ROWS.iter().enumerate() {
        let (x, y) = chart.backend_coord(&(0.0, -(row as f64) - 0.5));
        area.draw_text(label, &font(17, HPos::Right), (x - 10, y))?;
    }
    for (name, colour) in SERIES {
        let bars = rows.iter().enumerate().filter_map(|(row, bars)| {
            let index = bars.iter().position(|bar| bar.0 == name)?;
            let above_middle = bars.len() as f64 / 2.0 - index as f64;
            Some((bars[index].1, -(row as f64) - 0.5 + 0.26 * above_middle))
        });
        let bar = |(cost, top)| Rectangle::new([(0.0, top), (cost, top - 0.24)], colour.filled());
        let value = |(cost, top): (f64, f64)| {
            Text::new(
                format_number(cost),
                (cost + max_time * 0.008, top - 0.12),
                font(14, HPos::Left),
            )
        };
        chart.draw_series(bars.clone().map(value))?;
        chart
            .draw_series(bars.map(bar))?
            .label(name)
            .legend(move |(x, y)| Rectangle::new([(x, y - 5), (x + 16, y + 5)], colour.filled()));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperRight)
        .label_font(("sans-serif", 17))
        .draw()?;
    Ok(area.present()?)
}
