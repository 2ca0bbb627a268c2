//! The changes of `SIGN.ALTER`, as a list in the order of their entry.

use chrono::Weekday;

use super::{Day, Period};

#[derive(Clone, Debug)]
pub enum Change {
    WeeklyRest(Vec<Weekday>),
    Holidays(Day, Day),
    WorkingDays(Day, Day),
    Goal(usize, Period),
    Grace(usize),
    /// Minutes after midnight.
    DayStart(i64),
    Reset,
}

impl Change {
    pub fn format_arguments(&self) -> String {
        match self {
            Self::WeeklyRest(weekdays) if weekdays.is_empty() => "REST none".into(),
            Self::WeeklyRest(weekdays) => {
                format!(
                    "REST {}",
                    Vec::from_iter(weekdays.iter().map(Weekday::to_string)).join(",")
                )
            }
            Self::Holidays(first, last) => format!("REST {first}..{last}"),
            Self::WorkingDays(first, last) => format!("WORK {first}..{last}"),
            Self::Goal(days, period) => format!("GOAL {days} {period}"),
            Self::Grace(days) => format!("GRACE {days}"),
            Self::DayStart(minutes) => format!("DAYSTART {:02}:{:02}", minutes / 60, minutes % 60),
            Self::Reset => "RESET".into(),
        }
    }
}

/// Each change has its `FROM` date.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub scheme: Vec<(Day, Change)>,
    pub user: Vec<(Day, Change)>,
}

impl Changes {
    /// The changed value of one rule on `day`. `get_value` recognizes the changes of that rule.
    pub fn find_value<T>(&self, day: Day, get_value: impl Fn(&Change) -> Option<T>) -> Option<T> {
        [&self.user, &self.scheme].into_iter().find_map(|changes| {
            let applies = |(from, change): &&(Day, Change)| {
                *from <= day && (matches!(change, Change::Reset) || get_value(change).is_some())
            };
            // On a tie `max_by_key` returns the change that was entered last.
            get_value(&changes.iter().filter(applies).max_by_key(|(from, _)| *from)?.1)
        })
    }

    /// Whether the last change that names `day` made it a holiday.
    pub fn find_holiday_status(&self, day: Day) -> Option<bool> {
        self.scheme.iter().rev().find_map(|(_, change)| match *change {
            Change::Holidays(first, last) if (first..=last).contains(&day) => Some(true),
            Change::WorkingDays(first, last) if (first..=last).contains(&day) => Some(false),
            _ => None,
        })
    }

    /// The minutes after midnight at which `day` begins, if the user has changed that.
    pub fn find_day_start(&self, day: Day) -> Option<i64> {
        self.find_value(day, |change| match *change {
            Change::DayStart(minutes) => Some(minutes),
            _ => None,
        })
    }
}
