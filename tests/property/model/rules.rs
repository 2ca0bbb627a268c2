//! The options that determine what breaks a streak.

use chrono::{Datelike, Weekday};

use super::{Change, Changes, Day, MAX_DATE, MIN_DATE, Period, Span};

#[derive(Clone, Debug, Default)]
pub struct DayList {
    pub weekdays: Vec<Weekday>,
    pub ranges: Vec<(Day, Day)>,
}

impl DayList {
    fn contains(&self, day: Day) -> bool {
        self.weekdays.contains(&day.weekday()) || self.contains_date(day)
    }

    fn contains_date(&self, day: Day) -> bool {
        self.ranges.iter().any(|r| (r.0..=r.1).contains(&day))
    }

    fn format_option(&self, name: &str) -> Option<String> {
        let weekdays = self.weekdays.iter().map(Weekday::to_string);
        let ranges = self.ranges.iter().map(|&(from, to)| match from == to {
            true => from.to_string(),
            false => format!("{from}..{to}"),
        });
        let items: Vec<_> = weekdays.chain(ranges).collect();
        (!items.is_empty()).then(|| format!("{name} {}", items.join(",")))
    }
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub today: Day,
    pub span: Option<Span>,
    pub week_start: Weekday,
    pub strict: bool,
    pub rest: DayList,
    pub work: DayList,
    pub frozen: bool,
    pub freezes: bool,
    pub grace: Option<usize>,
    pub goal: Option<(usize, Period)>,
    pub changes: Changes,
}

impl Rules {
    pub fn on(today: Day) -> Self {
        Self {
            today,
            span: None,
            week_start: Weekday::Mon,
            strict: false,
            rest: DayList::default(),
            work: DayList::default(),
            frozen: false,
            freezes: false,
            grace: None,
            goal: None,
            changes: Changes::default(),
        }
    }

    /// Returns a copy with only the date, span and week start.
    pub fn to_span_only(&self) -> Self {
        Self { span: self.span, week_start: self.week_start, ..Self::on(self.today) }
    }

    pub fn resolve_bounds(&self) -> (Day, Day) {
        let bounds = |span: Span| span.resolve_bounds(self.today, self.week_start);
        self.span.map_or((MIN_DATE, MAX_DATE), bounds)
    }

    pub fn is_in_span(&self, day: Day) -> bool {
        let (from, to) = self.resolve_bounds();
        (from..=to).contains(&day)
    }

    /// Returns the last day that a streak can include.
    pub fn get_end_date(&self) -> Day {
        self.resolve_bounds().1.min(self.today)
    }

    pub fn is_rest(&self, day: Day) -> bool {
        let is_weekly_rest = self.changes.find_value(day, |change| match change {
            Change::WeeklyRest(weekdays) => Some(weekdays.contains(&day.weekday())),
            _ => None,
        });
        self.changes.find_holiday_status(day).unwrap_or_else(|| match is_weekly_rest {
            None => self.rest.contains(day) && !self.work.contains(day),
            Some(true) => !self.work.contains_date(day),
            Some(false) => self.rest.contains_date(day) && !self.work.contains(day),
        })
    }

    /// The grace of a gap whose first missed day is `day`.
    pub fn get_grace(&self, day: Day) -> usize {
        let changed = self.changes.find_value(day, |change| match *change {
            Change::Grace(days) => Some(days),
            _ => None,
        });
        changed.or(self.grace).unwrap_or(0)
    }

    /// The changed goal of the period that begins on `start`.
    pub fn find_changed_goal(&self, start: Day) -> Option<usize> {
        self.changes.find_value(start, |change| match *change {
            Change::Goal(days, _) => Some(days),
            _ => None,
        })
    }

    /// Whether the definition can excuse any day, and therefore any `GOAL` period.
    pub fn has_excused_days(&self) -> bool {
        self.frozen || !self.rest.weekdays.is_empty() || !self.rest.ranges.is_empty()
    }

    pub fn has_weeks(&self) -> bool {
        self.span == Some(Span::Current(Period::Week))
            || matches!(self.goal, Some((_, Period::Week)))
    }

    /// Returns one string per option, without the clock options.
    pub fn format_options(&self, frozen_key: &str, balance_key: &str) -> Vec<String> {
        let needs_week_start = self.has_weeks() && self.week_start != Weekday::Mon;
        let options = [
            self.span.map(|span| format!("IN {span}")),
            needs_week_start.then(|| format!("WEEKSTART {}", self.week_start)),
            self.strict.then(|| "STRICT".into()),
            self.rest.format_option("REST"),
            self.work.format_option("WORK"),
            self.frozen.then(|| format!("FROZEN {frozen_key}")),
            self.freezes.then(|| format!("FREEZES {balance_key}")),
            self.grace.map(|n| format!("GRACE {n}")),
            self.goal.map(|(n, period)| format!("GOAL {n} {period}")),
        ];
        options.into_iter().flatten().collect()
    }
}
