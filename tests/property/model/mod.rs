//! A naive reference model of the module: sets of days, and loops that visit each day.
//!
//! It shares no code with the module, and favours obvious correctness over speed.

mod account;
mod activity;
mod changes;
mod clock;
mod dates;
mod gaps;
mod layout;
mod lost_streak;
mod options;
pub mod random;
pub mod random_calls;
mod rewards;
mod rules;
mod stats;
mod store;
mod user;
mod write;

pub use account::Account;
pub use activity::{Activity, ActivityQuery, OffsetRange, evaluate_segment, find_first_check_ins};
pub use changes::{Change, Changes};
pub use clock::{Clock, Zone};
pub use dates::{Day, Days, MAX_DATE, MIN_DATE, Period, Span};
pub use dates::{add_days, format_ranges, iter_days, parse_date, parse_days, to_midnight_ms};
pub use gaps::Freezes;
pub use layout::{Layout, LayoutKind};
pub use options::{BALANCE, CARDS, Call, FROZEN, LOG, MADE_UP, Options, SIGNED, ZONE};
pub use rewards::Totals;
pub use rules::{DayList, Rules};
pub use store::Store;
pub use user::{DayStatus, User};
pub use write::{ErrorCode, Write};

/// The names and values of a map reply.
pub type Fields = Vec<(&'static str, String)>;

/// Formats `fields` like the `Display` form of a map reply.
pub fn format_map(fields: &Fields) -> String {
    let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    format!("{{{}}}", fields.join(", "))
}

/// Formats `items` like the `Display` form of an array reply.
pub fn format_array(items: impl IntoIterator<Item: ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    format!("[{}]", items.join(", "))
}
