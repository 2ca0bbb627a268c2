//! The number of active users in each period.

use super::period_reducer::PeriodReducer;
use super::{Aggregator, Counts};
use crate::calendar::{Day, Span, Unit};
use crate::error::Result;
use crate::host::Host;
use crate::query::columnar::kernel;
use crate::query::source::{ColumnReader, UserSource};
use crate::streak::StreakConfig;

pub struct ActiveAggregator {
    span: Span,
    /// `None` for one row over the whole span.
    unit: Option<Unit>,
    /// The number of days before its period that a row also counts.
    lookback_days: i32,
    min_days: u32,
    reducer: PeriodReducer,
    /// The first day whose row is not finished for the current block.
    next_day: Day,
    counts: Counts,
}

impl ActiveAggregator {
    /// The plan's only input must hold `span` and the `lookback_days` before it.
    pub fn new(span: Span, unit: Option<Unit>, lookback_days: i32, min_days: u32) -> Self {
        let (reducer, counts) = Default::default();
        Self { span, unit, lookback_days, min_days, reducer, next_day: span.first, counts }
    }
}

impl Aggregator for ActiveAggregator {
    type Output = Counts;

    fn reduce_block(
        &mut self,
        source: &mut dyn UserSource,
        _: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<bool> {
        let reader = ColumnReader::new(source, 0, host);
        let found =
            reader.find_first_day(Span::new(self.next_day - self.lookback_days, self.span.last));
        let Some(day) =
            found.map(|day| day.max(self.next_day)).filter(|&day| day <= self.span.last)
        else {
            self.next_day = self.span.first;
            return Ok(true);
        };
        let period = self.unit.map_or(self.span, |unit| unit.get_period(day));
        let counted_days = Span::new(period.first - self.lookback_days, period.last);
        self.next_day = day;
        if let Some(users) = self.reducer.step(reader, counted_days, self.min_days)? {
            source.apply_exclusions(users, host)?;
            let row =
                self.unit.map_or(0, |unit| unit.get_index(day) - unit.get_index(self.span.first));
            self.counts.add(row as usize, kernel::count_users(users));
            self.next_day = period.last + 1;
        }
        Ok(false)
    }

    fn take_result(&mut self) -> Counts {
        std::mem::take(&mut self.counts)
    }
}
