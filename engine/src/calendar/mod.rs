//! Dates, date ranges, periods, time zones and the request's clock. This module does no I/O.

pub mod clock;
mod day;
mod day_set;
mod month;
mod request_clock;
mod span;
mod span_spec;
mod unit;
mod weekday_set;
mod zone;

pub use day::Day;
pub use day_set::DaySet;
pub use request_clock::{Clock, LookaheadLimit, ServerClock, ZoneRules};
pub use span::Span;
pub use span_spec::SpanSpec;
pub use unit::{Unit, parse_weekday};
pub use weekday_set::WeekdaySet;
pub use zone::Zone;
