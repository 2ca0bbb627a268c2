//! Converts parsed options into the streak engine's configuration.

use chrono::Weekday;

use super::option_table::Options;
use crate::calendar::{Clock, Day};
use crate::keys::BitmapSpec;
use crate::streak::{Goal, RuleChanges, Rules, StreakConfig};

impl Options {
    /// `call` holds the options that can override these.
    pub fn get_week_start(&self, call: &Self) -> Weekday {
        call.week_start.or(self.week_start).unwrap_or(Weekday::Mon)
    }

    /// `call` holds the options that can override these.
    #[inline(always)]
    pub fn to_streak_config<'a>(
        &'a self,
        call: &Self,
        signed: &'a BitmapSpec,
        changes: Option<&'a RuleChanges>,
        clock: Clock,
    ) -> StreakConfig<'a> {
        let week_start = self.get_week_start(call);
        let strict = call.strict || self.strict;
        StreakConfig {
            signed,
            frozen: self.frozen.as_ref(),
            freezes: self.freezes.as_ref(),
            zone: self.zone.as_ref(),
            settings: self.settings.as_ref(),
            rules: Rules {
                span_spec: call.span.or(self.span).map(|span| span.with_week_start(week_start)),
                strict,
                rest: self.rest.as_ref().filter(|days| !days.is_empty()),
                work: self.work.as_ref(),
                goal: self
                    .goal
                    .map(|goal| Goal { unit: goal.unit.with_week_start(week_start), ..goal }),
                defined_grace: self.grace.unwrap_or(0),
                allows_grace: !strict && self.goal.is_none() && self.freezes.is_none(),
                changes,
                ..Rules::PLAIN
            },
            clock,
            earliest_day: Day::MIN,
            snapshot: None,
        }
    }
}
