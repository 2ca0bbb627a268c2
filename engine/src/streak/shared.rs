//! The streak that several users share.

use super::bits::{WORD_DAYS, make_low_mask};
use super::run_scanner::{DayClassifier, DayStatusBits, RunScanner};
use super::user::UserState;
use crate::calendar::{Day, Span};
use crate::error::Result;

struct SharedDayClassifier<'u, 'a>(&'u mut [UserState<'a>]);

/// Returns the length of the shared streak. A day is signed if every user signed it, and missed if
/// any user missed it.
pub fn compute_shared_streak(users: &mut [UserState]) -> Result<u32> {
    let mut span = Span::new(Day::MIN, Day::MIN - 1);
    for user in &*users {
        let elapsed = user.rules.elapsed_span().clamp_start(user.signed.extent().first);
        span = Span::new(span.first.max(elapsed.first), span.last.max(elapsed.last));
    }
    Ok(RunScanner::new(SharedDayClassifier(users), span, 0).scan_run()?.len)
}

impl DayClassifier for SharedDayClassifier<'_, '_> {
    fn classify(&mut self, span: Span) -> Result<DayStatusBits> {
        let mut combined = DayStatusBits { len: WORD_DAYS, signed: !0, missed: 0 };
        for user in &mut *self.0 {
            // Days after this user's current date are excused.
            let status = match span.clamp_start(user.rules.today + 1).len() as u32 {
                0 => user.classify_days(span)?,
                len => DayStatusBits { len, ..DayStatusBits::default() },
            };
            combined.len = combined.len.min(status.len);
            combined.signed &= status.signed;
            combined.missed = (combined.missed | status.missed) & make_low_mask(combined.len);
        }
        Ok(combined)
    }

    fn count_run<const SIGNED: bool>(&mut self, mut span: Span) -> Result<u32> {
        for user in &mut *self.0 {
            let has_begun = span.last <= user.rules.today;
            let run_len = if has_begun { user.signed.count_run::<SIGNED>(span)? } else { 0 };
            span.first = span.last + 1 - run_len as i32;
        }
        Ok(span.len() as u32)
    }
}
