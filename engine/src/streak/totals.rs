//! The number of signed days that `TOTALS` compares with its thresholds.

use super::user::UserState;
use crate::calendar::{Day, LookaheadLimit, SpanSpec, Unit};
use crate::error::Result;

impl UserState<'_> {
    /// Counts the span's signed days in the period of `day`, or in all history if `unit` is `None`.
    /// Check-ins after today count, so that a delayed write does not report a threshold twice.
    pub fn count_total(
        &mut self,
        day: Day,
        unit: Option<Unit>,
        lookahead: LookaheadLimit,
    ) -> Result<u32> {
        let span = match self.rules.span_spec {
            Some(SpanSpec::Current(_)) => self.rules.for_date(day).span,
            _ => self.rules.for_date(Day::MAX).span,
        };
        let days = match unit {
            Some(unit) => span.intersect(unit.get_period(day)),
            None => {
                let latest = self.find_latest_future_day(lookahead)?;
                span.clamp_end(latest.unwrap_or(self.rules.today).max(day))
            }
        };
        self.signed.count_days(days)
    }
}
