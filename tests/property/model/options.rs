//! Write options, which every single-user command accepts.

use super::rewards::join_numbers;
use super::{Clock, Day, Layout, Rules, Totals};

/// The names of a user's keys. Multi-user tests append `:id`.
pub const SIGNED: &str = "s";
pub const FROZEN: &str = "f";
pub const MADE_UP: &str = "m";
pub const BALANCE: &str = "freezes";
pub const CARDS: &str = "cards";
pub const ZONE: &str = "zone";
/// The stream that all users share.
pub const LOG: &str = "log";

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub cap: Option<i64>,
    pub earn: Option<usize>,
    pub cycle: Option<usize>,
    pub milestones: Option<Vec<usize>>,
    pub totals: Option<Totals>,
    pub within: Option<i64>,
    pub cards: bool,
    pub made_up: bool,
    pub quota: Option<usize>,
    pub zone: bool,
    pub keep: Option<i64>,
    pub also: Vec<(String, Layout)>,
    pub log: bool,
    pub note: Option<String>,
}

impl Options {
    /// Returns one string per option. `id` is appended to each per-user key name.
    pub fn format_arguments(&self, layout: &Layout, id: &str) -> Vec<String> {
        let quota = self.quota.map(|n| format!("QUOTA {n}")).unwrap_or_default();
        let note = self.note.as_ref().map(|note| format!("NOTE {note}")).unwrap_or_default();
        let made_up = layout.format_pattern(&format!("{MADE_UP}{id}"));
        let options = [
            self.cap.map(|n| format!("CAP {n}")),
            self.earn.map(|n| format!("EARN {n}")),
            self.cycle.map(|n| format!("CYCLE {n}")),
            self.milestones.as_ref().map(|lengths| format!("MILESTONES {}", join_numbers(lengths))),
            self.totals.as_ref().map(Totals::format_option),
            self.within.map(|days| format!("WITHIN {days}")),
            self.cards.then(|| format!("CARDS {CARDS}{id}")),
            self.made_up.then(|| format!("MADEUP {made_up} {quota}")),
            self.zone.then(|| format!("ZONE {ZONE}{id}")),
            self.keep.map(|days| format!("KEEP {days}")),
            self.log.then(|| format!("LOG {LOG} {note}")),
        ];
        let also = self.also.iter();
        let also = also
            .map(|(name, layout)| format!("ALSO {}", layout.format_target(&format!("{name}{id}"))));
        options.into_iter().flatten().chain(also).collect()
    }
}

/// The arguments of a single-user call, except for the command name and keys.
#[derive(Clone, Debug)]
pub struct Call {
    pub layout: Layout,
    pub rules: Rules,
    pub options: Options,
    pub clock: Clock,
}

impl Call {
    /// The minutes after midnight at which `day` begins.
    pub fn get_day_start(&self, day: Day) -> i64 {
        self.rules.changes.find_day_start(day).unwrap_or(self.clock.day_start)
    }

    /// Returns the rule and write options, without the clock options.
    pub fn format_arguments(&self, id: &str) -> Vec<String> {
        let frozen = self.layout.format_pattern(&format!("{FROZEN}{id}"));
        let rules = self.rules.format_options(&frozen, &format!("{BALANCE}{id}"));
        [rules, self.options.format_arguments(&self.layout, id)].concat()
    }
}
