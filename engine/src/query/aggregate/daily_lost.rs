//! `SCAN … LOST` on `DAILY` keys. The columns give the candidates, who are then read one by one.

use super::Aggregator;
use super::period_reducer::PeriodReducer;
use super::score_collector::ScoreCollector;
use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::Host;
use crate::query::columnar::kernel;
use crate::query::input::QueryInput;
use crate::query::plan::QueryPlan;
use crate::query::score_filter::ScoreFilter;
use crate::query::source::{ColumnReader, UserSource};
use crate::streak::StreakConfig;

pub struct DailyLostAggregator {
    filter: ScoreFilter,
    today: Day,
    /// The signed days and then, if there are any, the frozen days.
    input_count: usize,
    /// The next input to add to `candidates`.
    next_input: usize,
    reducer: PeriodReducer,
    candidates: Vec<u8>,
    next_offset: usize,
    collector: ScoreCollector,
}

impl DailyLostAggregator {
    pub fn plan(
        filter: ScoreFilter,
        collector: ScoreCollector,
        configs: &[StreakConfig],
        host: &dyn Host,
    ) -> Result<(Self, QueryPlan)> {
        let config = &configs[0];
        let today = config.resolve_today_in(host, config.clock.common_zone())?;
        // Leave need not widen the span: a streak that it kept alive has a frozen day in the span,
        // and the frozen days are an input too.
        let days = filter.find_candidate_days(&StreakConfig { frozen: None, ..*config }, host)?;
        let mut inputs = vec![QueryInput::from_signed(configs, 0, days)];
        inputs.extend(QueryInput::from_frozen(configs, 0, days));
        let (input_count, (reducer, candidates)) = (inputs.len(), Default::default());
        let aggregator = Self {
            filter,
            today,
            input_count,
            next_input: 0,
            reducer,
            candidates,
            next_offset: 0,
            collector,
        };
        Ok((aggregator, QueryPlan::new(inputs, input_count)))
    }

    fn find_candidates(&mut self, source: &dyn UserSource, host: &dyn Host) -> Result<()> {
        let reader = ColumnReader::new(source, self.next_input, host);
        let Some(users) = self.reducer.step(reader, Span::ALL, 1)? else { return Ok(()) };
        self.candidates.resize(reader.block.len, 0);
        kernel::combine(&mut self.candidates, users, |candidates, users| candidates | users);
        self.next_input += 1;
        if self.next_input == self.input_count {
            let signed_today = source.read_column(0, self.today, host)?;
            kernel::combine(&mut self.candidates, &signed_today, |all, signed| all & !signed);
            source.apply_exclusions(&mut self.candidates, host)?;
        }
        Ok(())
    }
}

impl Aggregator for DailyLostAggregator {
    type Output = ScoreCollector;

    fn reduce_block(
        &mut self,
        source: &mut dyn UserSource,
        configs: &[StreakConfig],
        host: &mut dyn Host,
    ) -> Result<bool> {
        if self.next_input < self.input_count {
            return self.find_candidates(source, host).map(|()| false);
        }
        let offset = kernel::find_next_user(&self.candidates, self.next_offset);
        let Some(offset) = offset
            .filter(|&offset| !(self.collector.is_full_page() && source.try_end_page(offset)))
        else {
            (self.next_input, self.next_offset) = (0, 0);
            self.candidates.clear();
            return Ok(true);
        };
        self.next_offset = offset + 1;
        let min_score = self.collector.get_min_score(true);
        if let Some(user) = source.get_user(offset)
            && let Some(row) = self.filter.evaluate_user(&configs[0], &user.id, min_score, host)?
        {
            self.collector.add_row(row);
        }
        Ok(false)
    }

    fn take_result(&mut self) -> ScoreCollector {
        std::mem::take(&mut self.collector)
    }
}
