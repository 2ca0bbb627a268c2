//! `ALTER`: dated changes to the rules of a scheme or of one user.

use std::rc::Rc;

use super::define::{replace_scheme, require_registration_access};
use crate::Engine;
use crate::calendar::{Day, DaySet, Unit};
use crate::commands::context::RequestContext;
use crate::commands::write::run_settings_transaction;
use crate::error::{ErrorReason, Result};
use crate::host::{Key, Outcome, Reply, WriteHost, read_server_clock};
use crate::parser::{OptionId, Options, check_option_compatibility};
use crate::streak::{DatedChange, RuleChanges, RuleValues};

/// `is_work_first` tells whether the call gave `WORK` before `REST`.
pub fn handle_alter_scheme(
    key: Key,
    is_work_first: bool,
    call: &Options,
    engine: &Engine,
    host: &mut dyn WriteHost,
) -> Result<Outcome> {
    let user_options = [OptionId::NewDayStart, OptionId::Hidden];
    if let Some(option) = user_options.into_iter().find(|&option| call.has(option)) {
        return Err(ErrorReason::Requires("USER").with_argument(option.spec().name));
    }
    let old = engine.schemes.load(key, host)?;
    require_registration_access(&old, host)?;
    let context = RequestContext::from_scheme(&old, call, read_server_clock(host));
    let get_today = || context.clock().get_today(host, context.clock().common_zone());

    let mut changes = old.changes.clone().unwrap_or_default();
    add_dated_change(&mut changes, &context, get_today)?;
    let work = call.new_work.as_deref();
    work.iter().filter(|_| is_work_first).for_each(|dates| changes.add_working_days(dates));
    call.new_rest.iter().for_each(|dates| changes.add_holidays(dates));
    work.iter().filter(|_| !is_work_first).for_each(|dates| changes.add_working_days(dates));
    check_limits(&changes)?;
    let new = Rc::new(old.with_changes(changes, host)?);
    replace_scheme(Some(&old), new, call, engine, host)
}

pub fn handle_alter_user(context: &RequestContext, host: &mut dyn WriteHost) -> Result<Reply> {
    let call = context.call;
    if context.rules.settings.is_none() {
        return Err(ErrorReason::Requires("SETTINGS in the scheme").with_argument("USER"));
    } else if call.new_work.is_some() {
        return Err(ErrorReason::Conflict("USER").with_argument("WORK"));
    } else if call.new_rest.as_ref().is_some_and(|days| !days.spans().is_empty()) {
        let reason = ErrorReason::Expected("weekdays or NONE; use SIGN.EXCUSE for a user's dates");
        return Err(reason.with_argument("REST"));
    }
    run_settings_transaction(context, host, |changes, compute_today| {
        let today = compute_today(changes)?;
        if let Some(from) = call.from_date.filter(|&from| from <= today)
            && call.new_day_start.is_some()
        {
            let reason = ErrorReason::DayStartNotInFuture(today.to_iso());
            return Err(reason.with_value("FROM", &from.to_iso()));
        }
        changes.is_hidden = call.hidden.unwrap_or(changes.is_hidden);
        let previous_changes = changes.clone();
        add_dated_change(changes, context, || Ok(today))?;
        // Under an earlier `DAYSTART`, tomorrow may have begun already, which would end today.
        if compute_today(changes)? != today {
            if let Some(from) = call.from_date {
                return Err(ErrorReason::MovesCurrentDate(today.to_iso())
                    .with_value("FROM", &from.to_iso()));
            }
            *changes = previous_changes;
            add_dated_change(changes, context, || Ok(today + 1))?;
        }
        check_limits(changes)
    })
}

/// Adds the call's changes that apply from a date. Only those need `get_today`, and so a zone.
fn add_dated_change(
    changes: &mut RuleChanges,
    context: &RequestContext,
    get_today: impl FnOnce() -> Result<Day>,
) -> Result<()> {
    let call = context.call;
    check_applicability(call, context.rules)?;
    let get_goal_days = |is_monthly| {
        call.new_goal.filter(|goal| (goal.unit == Unit::Month) == is_monthly).map(|goal| goal.days)
    };
    // A list of dates alone leaves the weekly rest days as they are.
    let has_weekly_rest = |days: &&DaySet| days.spans().is_empty() || !days.weekdays().is_empty();
    let values = RuleValues {
        rest: call.new_rest.as_deref().filter(has_weekly_rest).map(DaySet::weekdays),
        weekly_goal: get_goal_days(false),
        monthly_goal: get_goal_days(true),
        grace: call.new_grace,
        day_start: call.new_day_start,
    };
    if call.reset || values != RuleValues::default() {
        let from = call.from_date.map_or_else(|| get_today().map(|today| today + 1), Ok)?;
        if from > Day::MAX {
            return Err(ErrorReason::DateRange.with_argument("FROM"));
        }
        changes.insert(DatedChange { from, is_reset: call.reset, values });
    }
    Ok(())
}

/// Rejects a change that would have no effect under `definition`.
fn check_applicability(call: &Options, definition: &Options) -> Result<()> {
    if call.new_goal.is_some_and(|goal| definition.goal.is_none_or(|it| it.unit != goal.unit)) {
        let reason = ErrorReason::Requires("a GOAL with the same unit in the scheme");
        return Err(reason.with_argument("GOAL"));
    }
    match call.new_grace {
        Some(1..) => check_option_compatibility(definition.given | OptionId::Grace.bit()),
        _ => Ok(()),
    }
}

fn check_limits(changes: &RuleChanges) -> Result<()> {
    changes.find_exceeded_limit().map_or(Ok(()), |(limit, item_name)| {
        Err(ErrorReason::Limit(limit, item_name).with_argument("SIGN.ALTER"))
    })
}
