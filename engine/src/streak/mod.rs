//! Computes one user's streaks. Bitmaps are read in words, newest day first; the rules are bit
//! masks over each word; and one scanner turns the result into runs.

pub mod bits;
mod changes;
mod changes_text;
mod config;
mod cycles;
mod day_bitmap;
mod edit;
mod expiry;
mod freezes;
mod gaps;
mod goal;
mod lost;
mod marks;
mod missing_keys;
mod rules;
mod run_scanner;
mod schedule;
mod settings;
mod shared;
mod snapshot;
mod stats;
mod totals;
mod user;

pub use changes::{DatedChange, MAX_DATE_RANGES, MAX_GRACE, RuleChanges, RuleValues};
pub use changes_text::ChangeOwner;
pub use config::{StreakConfig, UserDate};
pub use day_bitmap::{DayBitmap, DayWord, get_tile_span};
pub use edit::KeyEdit;
pub use freezes::{Freezes, MAX_DAYS, parse_count};
pub use marks::Marks;
pub use rules::{Goal, Rules};
pub use run_scanner::Run;
pub use schedule::RuleSchedule;
pub use settings::Settings;
pub use shared::compute_shared_streak;
pub use snapshot::DailySnapshot;
pub use stats::{ScoreMetric, Stats};
pub use user::UserState;
