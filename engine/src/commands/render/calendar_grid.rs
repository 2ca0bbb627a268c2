//! `CALENDAR … AS GRID`. It is ASCII, as block characters are twice as wide in CJK terminals.

use chrono::{Month, Weekday};

use crate::calendar::{Day, Span, Unit};

/// A span of up to this many months is rendered as month grids, and a longer one as heat maps.
const MAX_MONTH_GRIDS: usize = 3;

/// `marks` has a character for each day of `span`.
pub fn render_calendar(span: Span, marks: &[u8], week_start: Weekday) -> Vec<String> {
    let renderer = CalendarRenderer { span, marks, week_start };
    let uses_month_grids = Unit::Month.split_span(span).nth(MAX_MONTH_GRIDS).is_none();
    let (mut lines, legend): (Vec<_>, _) = if uses_month_grids {
        let months = Unit::Month.split_span(span).flat_map(|month| renderer.render_month(month));
        (months.collect(), ["[n] signed", "<n> made up", "*n* frozen", "(n) rest"])
    } else {
        let years = Unit::Year.split_span(span).flat_map(|year| renderer.render_heat_map(year));
        (years.collect(), ["# signed", "m made up", "f frozen", "r rest"])
    };
    let used =
        b"1mfr".iter().zip(legend).filter(|(mark, _)| **mark == b'1' || marks.contains(mark));
    lines.push(used.map(|(_, text)| text).collect::<Vec<_>>().join("   "));
    lines.iter_mut().for_each(|line| line.truncate(line.trim_end().len()));
    lines
}

struct CalendarRenderer<'a> {
    span: Span,
    marks: &'a [u8],
    week_start: Weekday,
}

impl CalendarRenderer<'_> {
    /// Returns `None` if `day` is outside `part`, a subrange of `self.span`.
    fn get_mark(&self, part: Span, day: Day) -> Option<u8> {
        part.contains(day).then(|| self.marks[(day - self.span.first) as usize])
    }

    fn format_title(&self, name: &str, part: Span, width: usize) -> String {
        let marks = &self.marks[(part.first - self.span.first) as usize..][..part.len()];
        let signed = marks.iter().filter(|mark| b"1m".contains(mark)).count();
        let total = format!("{signed} of {} signed", part.len());
        format!("{name}  {total:>0$}", width.saturating_sub(name.len() + 2))
    }

    fn iter_weekdays(&self) -> impl Iterator<Item = Weekday> {
        std::iter::successors(Some(self.week_start), |weekday| Some(weekday.succ())).take(7)
    }

    /// The first day of each week that `part` touches.
    fn iter_week_starts(&self, part: Span) -> impl Iterator<Item = Day> {
        let week = Unit::Week(self.week_start);
        week.split_span(part).map(move |days| week.get_period(days.first).first)
    }

    fn render_month(&self, month: Span) -> Vec<String> {
        let name = format!("{} {}", get_month_name(month.first), month.first.to_ymd()[0]);
        let mut lines = vec![self.format_title(&name, month, 34)];
        lines.push(self.iter_weekdays().map(|weekday| format!("{weekday}  ")).collect());
        for start in self.iter_week_starts(month) {
            let cell = |day: Day| match (self.get_mark(month, day), day.to_ymd()[2]) {
                (Some(b'1'), number) => format!("[{number:>2}] "),
                (Some(b'm'), number) => format!("<{number:>2}> "),
                (Some(b'f'), number) => format!("*{number:>2}* "),
                (Some(b'r'), number) => format!("({number:>2}) "),
                (Some(_), number) => format!(" {number:>2}  "),
                (None, _) => " ".repeat(5),
            };
            lines.push((0..7).map(|day_offset| cell(start + day_offset)).collect());
        }
        lines.push(String::new());
        lines
    }

    /// A column for each week and a row for each weekday.
    fn render_heat_map(&self, year: Span) -> Vec<String> {
        let weeks: Vec<_> = self.iter_week_starts(year).collect();
        let mut months = String::new();
        for month in Unit::Month.split_span(year) {
            let column = 4 + (month.first - weeks[0]) as usize / 7;
            if months.len() < column {
                months = format!("{months:column$}{:.3}", get_month_name(month.first));
            }
        }
        let mut lines = vec![
            self.format_title(&year.first.to_ymd()[0].to_string(), year, 4 + weeks.len()),
            months,
        ];
        for (day_offset, weekday) in (0..).zip(self.iter_weekdays()) {
            let cells = weeks.iter().map(|&start| match self.get_mark(year, start + day_offset) {
                Some(b'1') => '#',
                Some(b'0') => '.',
                Some(other) => other.into(),
                None => ' ',
            });
            lines.push(format!("{weekday} {}", cells.collect::<String>()));
        }
        lines.push(String::new());
        lines
    }
}

fn get_month_name(day: Day) -> &'static str {
    Month::try_from(day.to_ymd()[1] as u8).map_or("", |month| month.name())
}
