//! Parses and validates the values of one option.

use chrono::Weekday;

use super::command_table::CommandId;
use super::cursor::Cursor;
use super::option_spec::{OptionSpec, Value};
use super::target::{TargetArg, parse_bitmap};
use super::terms::TermSource;
use crate::calendar::{Day, DaySet, Unit, clock};
use crate::decimal;
use crate::error::{Error, ErrorReason, Result};
use crate::host::{Host, KeyName};
use crate::keys::{BitmapSpec, Layout, Pattern};
use crate::query::aggregate::OffsetRange;
use crate::streak::{Goal, MAX_DAYS, ScoreMetric};
use crate::text::matches_keyword;

pub const METRIC_KEYWORDS: &[&str] = &["STREAK", "LONGEST", "TOTAL"];
const MAX_USERS: u32 = 10_000;
const MAX_THRESHOLDS: usize = 100;

/// How `CALENDAR` shows the days.
#[derive(Clone, Copy, PartialEq)]
pub enum CalendarFormat {
    Dates,
    Marks,
    Grid,
}

/// A ranking that a scheme's index keeps.
#[derive(Clone)]
pub struct Board {
    /// No key has this name. A caller whose ACL may read it sees the whole ranking.
    pub name: Pattern,
    pub metric: ScoreMetric,
}

#[derive(Clone)]
pub struct Cohort {
    /// A pattern in the layout of the query's keys, which a scheme may supply.
    pub pattern: Option<KeyName>,
    pub is_first_only: bool,
}

/// What `GRANT` adds.
#[derive(Clone, Copy, PartialEq)]
pub enum GrantType {
    Freezes,
    Cards,
}

#[derive(Clone)]
pub struct Totals {
    /// Ascending numbers of signed days.
    pub thresholds: Box<[u32]>,
    /// The period that they are counted in, or `None` for all history.
    pub unit: Option<Unit>,
}

#[derive(Clone)]
pub struct OnceKey {
    pub key: Pattern,
    /// Identifies the call. The parser sets it after the last option.
    pub fingerprint: u128,
}

/// What an option's parser needs besides its own arguments.
pub struct OptionContext<'a> {
    pub layout: Option<Layout>,
    pub host: &'a dyn Host,
}

pub struct OptionValues<'a> {
    spec: &'static OptionSpec,
    args: &'a [&'a [u8]],
    command_id: CommandId,
    context: &'a OptionContext<'a>,
}

impl<'a> OptionValues<'a> {
    /// Consumes the values that follow the option's keyword.
    #[inline(always)]
    pub fn take<'c: 'a>(
        spec: &'static OptionSpec,
        cursor: &mut Cursor<'c>,
        context: &'a OptionContext<'a>,
    ) -> Result<Self> {
        let start = cursor.next;
        cursor.skip_option_values(spec)?;
        Ok(Self {
            spec,
            args: &cursor.argv[start..cursor.next],
            command_id: cursor.command_id,
            context,
        })
    }

    fn build_error(&self, index: usize, reason: ErrorReason) -> Error {
        reason.with_value(self.spec.name, self.args[index])
    }

    /// For an option that has no value.
    pub fn parse_flag(&self) -> Result<bool> {
        Ok(true)
    }

    #[inline(always)]
    fn parse_at<T>(
        &self,
        index: usize,
        parse: impl FnOnce(&[u8]) -> Result<T, ErrorReason>,
    ) -> Result<T> {
        parse(self.args[index]).map_err(|reason| self.build_error(index, reason))
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&[u8]) -> Result<T, ErrorReason>) -> Result<T> {
        self.parse_at(0, parse)
    }

    pub fn parse_number(&self, min: u32, max: u32) -> Result<u32> {
        self.parse(|text| decimal::parse_in_range(text, min, max))
    }

    /// The number of users in one reply.
    pub fn parse_user_count(&self) -> Result<u32> {
        self.parse(|text| match decimal::parse_digits(text) {
            Some(count) if count > MAX_USERS.into() => {
                Err(ErrorReason::Limit(MAX_USERS as usize, "users"))
            }
            _ => decimal::parse_in_range(text, 1, MAX_USERS),
        })
    }

    /// Parses each item of a comma list.
    fn parse_list<T>(
        &self,
        max_items: usize,
        parse: impl Fn(&[u8]) -> Result<T, ErrorReason>,
    ) -> Result<Vec<T>> {
        let items = self.args[0].split(|&byte| byte == b',');
        if items.clone().nth(max_items).is_some() {
            return Err(ErrorReason::Limit(max_items, "items").with_argument(self.spec.name));
        }
        items
            .map(|item| {
                parse(item.trim_ascii()).map_err(|reason| reason.with_value(self.spec.name, item))
            })
            .collect()
    }

    /// A comma list of numbers from 1 to `max`, sorted and without duplicates.
    pub fn parse_thresholds(&self, max: u32) -> Result<Box<[u32]>> {
        let mut thresholds =
            self.parse_list(MAX_THRESHOLDS, |item| decimal::parse_in_range(item, 1, max))?;
        thresholds.sort_unstable();
        thresholds.dedup();
        Ok(thresholds.into())
    }

    /// `max` limits the thresholds if no period does.
    pub fn parse_totals(&self, max: u32) -> Result<Totals> {
        let units = [(Unit::Week(Weekday::Mon), 7), (Unit::Month, 31), (Unit::Year, 366)];
        let period = self.args.get(1).map(|_| self.parse_choice(&units, "WEEK, MONTH or YEAR"));
        let (unit, max_days) = period.transpose()?.unzip();
        Ok(Totals { thresholds: self.parse_thresholds(max_days.unwrap_or(max))?, unit })
    }

    pub fn parse_once_key(&self) -> Result<OnceKey> {
        // An empty key usually is a request id that the application failed to supply.
        let key = self.parse(|text| match Pattern::parse_shared(text) {
            Ok(key) if !text.is_empty() => Ok(key),
            _ => Err(ErrorReason::Expected("a non-empty key name without %u, %Y or %y")),
        })?;
        Ok(OnceKey { key, fingerprint: 0 })
    }

    /// A comma list of up to `max` items `n`, `n..n` or `n..`, with each `n` from 1 to `max`.
    pub fn parse_offset_ranges(&self, max: u32) -> Result<Vec<OffsetRange>> {
        let parse_offset =
            |text: &[u8]| decimal::parse_in_range(text.trim_ascii(), 1, max).map(|it| it as usize);
        self.parse_list(max as usize, |item| {
            let Some(index) = item.windows(2).position(|pair| pair == b"..") else {
                return parse_offset(item).map(OffsetRange::from_offset);
            };
            let (first, last) = (parse_offset(&item[..index])?, &item[index + 2..]);
            match (!last.is_empty()).then(|| parse_offset(last)).transpose()? {
                Some(last) if last < first => Err(ErrorReason::Reversed),
                last => Ok(OffsetRange { first, last }),
            }
        })
    }

    pub fn parse_text(&self, max_bytes: usize) -> Result<KeyName> {
        match self.args[0] {
            text if text.len() <= max_bytes => Ok(KeyName::from(text)),
            _ => Err(ErrorReason::Limit(max_bytes, "bytes").with_argument(self.spec.name)),
        }
    }

    /// Maps the last argument to the element of `values` at the index of its keyword in the spec.
    /// An omitted optional keyword gives `values[0]`.
    pub fn parse_choice<T: Copy>(&self, values: &[T], expected: &'static str) -> Result<T> {
        let index = self.spec.values.len() - 1;
        let (Value::Choice(choices) | Value::OptionalChoice(choices), Some(keyword)) =
            (self.spec.values[index], self.args.get(index))
        else {
            return Ok(values[0]);
        };
        let found = choices.iter().zip(values).find(|(choice, _)| matches_keyword(keyword, choice));
        found
            .map(|(_, value)| *value)
            .ok_or_else(|| self.build_error(index, ErrorReason::Expected(expected)))
    }

    pub fn parse_metric(&self) -> Result<ScoreMetric> {
        self.parse_choice(
            &[ScoreMetric::Streak, ScoreMetric::Longest, ScoreMetric::Total],
            "STREAK, LONGEST or TOTAL",
        )
    }

    pub fn parse_instant(&self, index: usize) -> Result<i64> {
        self.parse_at(index, |text| {
            clock::parse_instant(text, || self.context.host.now_millis() / 1000)
        })
    }

    pub fn parse_instant_range(&self) -> Result<(i64, i64)> {
        match (self.parse_instant(0)?, self.parse_instant(1)?) {
            (after, until) if until < after => Err(self.build_error(1, ErrorReason::Reversed)),
            window => Ok(window),
        }
    }

    pub fn parse_goal(&self) -> Result<Goal> {
        let units = [(Unit::Week(Weekday::Mon), 7), (Unit::Month, 31)];
        let (unit, max_days) =
            self.parse_choice(&units, "WEEK or MONTH after the number of days")?;
        Ok(Goal { days: self.parse_number(1, max_days)?, unit })
    }

    pub fn parse_rest_days(&self) -> Result<DaySet> {
        DaySet::parse(self.spec.name, self.args[0], 1000)
    }

    /// The `REST` of `ALTER`. `NONE` gives an empty set.
    pub fn parse_rest_change(&self) -> Result<DaySet> {
        if matches_keyword(self.args[0].trim_ascii(), "NONE") {
            return Ok(DaySet::default());
        }
        match self.parse_rest_days()? {
            days if days.is_empty() => {
                Err(self.build_error(0, ErrorReason::Expected("weekdays, dates or NONE")))
            }
            days if days.weekdays().is_whole_week() => {
                Err(ErrorReason::NoWorkingDay.with_argument(self.spec.name))
            }
            days => Ok(days),
        }
    }

    pub fn parse_dates(&self, max_items: usize) -> Result<DaySet> {
        DaySet::parse_dates(self.spec.name, self.args[0], max_items)
    }

    pub fn parse_day_list(&self) -> Result<Vec<Day>> {
        parse_day_list(self.spec.name, self.args[0])
    }

    /// A key that all users share.
    pub fn parse_shared_key(&self) -> Result<Pattern> {
        self.parse(Pattern::parse_shared)
    }

    /// A per-user key if it contains `%u`, and otherwise a shared one.
    pub fn parse_shared_or_user_key(&self) -> Result<Pattern> {
        match self.args[0].windows(2).any(|pair| pair == b"%u") {
            true => self.parse_user_key(),
            false => self.parse_shared_key(),
        }
    }

    /// A per-user key.
    pub fn parse_user_key(&self) -> Result<Pattern> {
        self.parse(|text| Pattern::parse(text, None, self.command_id.is_for_all_users()))
    }

    /// A per-user key that affects the user's streak. Rejected for a `DAILY` pattern of all users,
    /// who are evaluated together under the same rules.
    pub fn parse_user_rule_key(&self) -> Result<Pattern> {
        match self.context.layout {
            Some(Layout::Daily { id: None }) => {
                Err(ErrorReason::Conflict("DAILY here").with_argument(self.spec.name))
            }
            _ => self.parse_user_key(),
        }
    }

    /// A bitmap with the same layout as the call's target.
    pub fn parse_companion_bitmap(&self) -> Result<BitmapSpec> {
        let layout = self
            .context
            .layout
            .ok_or_else(|| ErrorReason::Requires("a layout").with_argument(self.spec.name))?;
        self.parse(|text| BitmapSpec::parse(text, layout, self.command_id.is_for_all_users()))
    }

    pub fn parse_target(&self) -> Result<TargetArg> {
        TargetArg::parse(self.args, self.spec.name, self.command_id.is_for_all_users(), None)
    }

    pub fn parse_term_source(&self) -> Result<TermSource> {
        TermSource::parse(self.args, self.spec.name)
    }

    pub fn parse_bitmap(&self) -> Result<BitmapSpec> {
        parse_bitmap(self.args, self.spec.name, self.command_id.is_for_all_users())
    }

    pub fn parse_cohort(&self) -> Result<Cohort> {
        let text = self.args[0];
        let pattern = (!matches_keyword(text, "FIRST")).then(|| KeyName::from(text));
        Ok(Cohort { is_first_only: pattern.is_none() || self.args.len() > 1, pattern })
    }
}

/// Parses a list of dates and ranges into ascending days. `argument` names it in errors.
pub fn parse_day_list(argument: &str, list: &[u8]) -> Result<Vec<Day>> {
    let set = DaySet::parse_dates(argument, list, MAX_DAYS as usize)?;
    if set.spans().iter().map(|span| span.len()).sum::<usize>() > MAX_DAYS as usize {
        return Err(ErrorReason::Limit(MAX_DAYS as usize, "days").with_value(argument, list));
    }
    Ok(set.spans().iter().flat_map(|span| span.days()).collect())
}
