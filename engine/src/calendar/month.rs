//! Converts between day numbers and month indexes. January 1970 is month 0.
//!
//! Fast path: a table replaces chrono, with which a streak over twelve monthly keys takes 21% more
//! instructions.

use chrono::{Months, NaiveDate};

/// Extra months at each end of the table, for weeks that cross into 1969 or 2200.
const MARGIN_MONTHS: i32 = 12;

static MONTH_STARTS: [i32; (230 * 12 + 2 * MARGIN_MONTHS) as usize] = {
    let mut starts = [0; _];
    let mut date = NaiveDate::from_ymd_opt(1969, 1, 1).unwrap();
    let mut month = 0;
    while month < starts.len() {
        starts[month] = date.to_epoch_days();
        date = date.checked_add_months(Months::new(1)).unwrap();
        month += 1;
    }
    starts
};

/// Returns the day number of the first day of `month`.
pub fn get_start(month: i32) -> i32 {
    MONTH_STARTS[(month + MARGIN_MONTHS) as usize]
}

/// Returns the index of the month that contains the day number `day`.
pub fn get_index(day: i32) -> i32 {
    // 400 years have 4,800 months and 146,097 days. Every month starts within a few days of where
    // that average puts it, so adding 15 days gives the correct month or the next one.
    let estimate = ((day + 365 + 15) as u32 * 4800 / 146_097) as i32 - MARGIN_MONTHS;
    estimate - i32::from(day < get_start(estimate))
}
