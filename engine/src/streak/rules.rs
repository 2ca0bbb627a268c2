//! The rules that decide what breaks a streak. `schedule` applies dated changes to them, including
//! each user's own.

use super::bits::WORD_DAYS;
use super::changes::RuleChanges;
use super::schedule::RuleSchedule;
use super::settings::Settings;
use crate::calendar::{Day, DaySet, Span, SpanSpec, Unit};

#[derive(Clone, Copy, PartialEq)]
pub struct Rules<'a> {
    pub today: Day,
    /// The days that count: `span_spec`, the `IN` option, resolved against `today`.
    pub span: Span,
    pub span_spec: Option<SpanSpec>,
    pub strict: bool,
    /// `rest`, `work`, `goal` and `defined_grace` are the definition's values. [`RuleSchedule`]
    /// gives those in force on a date.
    pub rest: Option<&'a DaySet>,
    pub work: Option<&'a DaySet>,
    pub goal: Option<Goal>,
    pub defined_grace: u32,
    /// False under `STRICT`, `GOAL` or `FREEZES`, where changes of the grace are ignored.
    pub allows_grace: bool,
    /// The scheme's changes.
    pub changes: Option<&'a RuleChanges>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Goal {
    pub days: u32,
    pub unit: Unit,
}

impl Rules<'_> {
    /// The default rules: every day counts, and only an unsigned today is excused.
    pub const PLAIN: Self = Self {
        today: Day::MIN,
        span: Span::ALL,
        span_spec: None,
        strict: false,
        rest: None,
        work: None,
        goal: None,
        defined_grace: 0,
        allows_grace: false,
        changes: None,
    };

    /// Returns these rules with `today` as the current date.
    pub fn for_date(self, today: Day) -> Self {
        Self { today, span: self.span_spec.map_or(Span::ALL, |spec| spec.resolve(today)), ..self }
    }

    /// The unit of a streak's length.
    pub fn unit(&self) -> Unit {
        self.goal.map_or(Unit::Day, |goal| goal.unit)
    }

    /// The days of `span` up to and including today.
    pub fn elapsed_span(&self) -> Span {
        self.span.clamp_end(self.today)
    }

    /// The days of `span` before today.
    pub fn get_span_before_today(&self) -> Span {
        self.span.clamp_end(self.today - 1)
    }

    pub fn contains_today(&self) -> bool {
        self.span.contains(self.today)
    }

    /// Whether the day or period ending on `last` is in progress, and so cannot be missed yet.
    pub fn is_open_period(&self, last: Day) -> bool {
        last == self.today && !self.strict
    }

    /// The rules by date for a user who has no changes of their own.
    pub fn schedule(&self) -> RuleSchedule<'_> {
        RuleSchedule { rules: self, user_changes: None }
    }

    /// The rules by date for a user with `settings`.
    #[inline(always)]
    pub fn schedule_for<'s>(&'s self, settings: &'s Settings) -> RuleSchedule<'s> {
        RuleSchedule { rules: self, user_changes: settings.changes() }
    }
}

/// Splits `span` into words, and yields the last day of each, newest first.
pub(super) fn iter_word_ends(span: Span) -> impl Iterator<Item = Day> {
    (0..span.len() as i32).step_by(WORD_DAYS as usize).map(move |days_back| span.last - days_back)
}
