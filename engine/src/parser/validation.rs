//! Checks of options against each other.

use super::command_table::CommandId;
use super::option_spec::{OptionSet, OptionSpec};
use super::option_table::{COMMAND_OPTIONS, OPTIONS, OptionId, Options};
use crate::calendar::{DaySet, Unit};
use crate::error::{Error, ErrorReason, Result};

/// Checks the complete options of a call.
pub fn check_options(command_id: CommandId, options: &Options) -> Result<()> {
    let missing = COMMAND_OPTIONS[command_id as usize].required & !options.given;
    if let Some(spec) = iter_specs(missing).next() {
        return Err(build_missing_option_error(spec));
    }
    if options.has(OptionId::Rest) || options.has(OptionId::Work) {
        check_rest_days(options)?;
    }
    if options.window.is_some() && options.period != Some(Unit::Day) {
        return Err(ErrorReason::Requires("BY DAY").with_argument("WINDOW"));
    }
    check_option_compatibility(options.given)
}

pub fn build_missing_option_error(spec: &OptionSpec) -> Error {
    ErrorReason::Required(spec.example).with_argument(spec.name)
}

/// Rejects an option that conflicts with another in `given`, or depends on one that is not in it.
pub fn check_option_compatibility(given: OptionSet) -> Result<()> {
    for spec in iter_specs(given) {
        if let Some(other) = iter_specs(given & spec.conflicts).next() {
            return Err(ErrorReason::Conflict(other.name).with_argument(spec.name));
        } else if spec.dependencies & !given != 0 {
            return Err(ErrorReason::Requires(spec.dependencies_text).with_argument(spec.name));
        }
    }
    Ok(())
}

fn check_rest_days(options: &Options) -> Result<()> {
    let get_weekdays = |days: &Option<DaySet>| days.as_ref().map_or_default(DaySet::weekdays);
    if get_weekdays(&options.rest).is_whole_week() {
        Err(ErrorReason::NoWorkingDay.with_argument("REST"))
    } else if options.rest.is_none() && !get_weekdays(&options.work).is_empty() {
        // `WORK MON,TUE` alone looks as if it excused the other weekdays, but it has no effect.
        Err(ErrorReason::Requires("REST, as it only takes days out of that").with_argument("WORK"))
    } else {
        Ok(())
    }
}

/// The specs of the options in `set`, in table order.
pub fn iter_specs(mut set: OptionSet) -> impl Iterator<Item = &'static OptionSpec> {
    std::iter::from_fn(move || {
        let index = (set != 0).then(|| set.trailing_zeros())?;
        set &= set - 1;
        Some(&OPTIONS[index as usize].1)
    })
}
