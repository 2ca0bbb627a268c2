//! Scores a whole block of users from its columns, reading days from the newest to the oldest.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::period_reducer::PeriodReducer;
use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::Host;
use crate::query::columnar::kernel::{self, GROUP_LEN};
use crate::query::columnar::{BitSlicedCounter, DayMasks, GraceRule, ScoreAccumulator, UserBlock};
use crate::query::input::QueryInput;
use crate::query::score_filter::ScoreFilter;
use crate::query::source::{ColumnReader, UserSource};
use crate::streak::{Goal, Rules, ScoreMetric, StreakConfig};

const LOOKUPS_PER_STEP: usize = 256;

#[derive(Clone, Copy)]
enum Stage {
    StartBlock,
    /// Drops the leading days that have no column, so that all of history need not be scored.
    FindFirstDay(Span),
    /// These days are not scored yet.
    Score(Span),
    Scored,
}

pub struct ColumnScorer {
    pub today: Day,
    /// The days that count towards a score.
    days: Span,
    stage: Stage,
    reducer: PeriodReducer,
    accumulator: ScoreAccumulator,
}

/// The inputs of the current block, and the rules for today.
#[derive(Clone, Copy)]
struct BlockInputs<'a> {
    block: UserBlock,
    signed: ColumnReader<'a>,
    frozen: Option<ColumnReader<'a>>,
    rules: &'a Rules<'a>,
}

impl<'a> BlockInputs<'a> {
    /// The users for whom `day` is a rest day or frozen, at the block's length.
    fn read_excused(self, day: Day) -> Result<Cow<'a, [u8]>> {
        match self.frozen {
            _ if self.rules.schedule().is_rest(day) => Ok(self.block.all_ones().into()),
            Some(frozen) => Ok(self.block.pad_column(frozen.read_column(day)?)),
            None => Ok(self.block.all_zeros().into()),
        }
    }

    /// The users who have fewer than `goal.days` days outside rest and leave in the period of `day`.
    fn find_excused_for_period(self, day: Day, goal: Goal) -> Result<Vec<u8>> {
        let invert = |column: &[u8]| Vec::from_iter(column.iter().map(|byte| !byte));
        let days = goal.unit.get_period(day).days();
        let working = days.map(|day| Ok(invert(&self.read_excused(day)?)));
        let working = working.collect::<Result<Vec<_>>>()?;
        let (mut counter, mut has_enough) = (BitSlicedCounter::default(), Vec::new());
        counter.reset(self.block.len);
        for days in working.chunks(GROUP_LEN) {
            let columns = days.iter().map(Vec::as_slice);
            counter.add_days(&kernel::make_group(columns, self.block.all_zeros()));
        }
        counter.select_at_least(goal.days, &mut has_enough);
        Ok(invert(&has_enough))
    }
}

impl ColumnScorer {
    /// The inputs are the signed days and then, if there are any, the frozen days.
    pub fn plan(
        filter: ScoreFilter,
        configs: &[StreakConfig],
        host: &dyn Host,
    ) -> Result<(Self, Vec<QueryInput>)> {
        let config = &configs[0];
        let zone = config.clock.common_zone();
        let today = config.resolve_today_in(host, zone)?;
        let rules = config.rules.for_date(today);
        let may_match = filter.matches_day_end(config.clock, zone, today, host)?
            && (!filter.at_risk || rules.contains_today() && !rules.schedule().is_rest(today));
        let days = if may_match { rules.elapsed_span() } else { Span::EMPTY };

        let mut accumulator = ScoreAccumulator::default();
        accumulator.metric = filter.metric;
        accumulator.grace = GraceRule {
            max_days: rules.schedule().get_max_grace(today),
            days_today: rules.schedule().get_grace(today),
            is_dated: rules.changes.is_some(),
        };
        accumulator.at_risk = filter.at_risk.then(Vec::new);
        let frozen_days = Span::ALL.clamp_end(rules.unit().get_period(today).last);
        let signed = QueryInput::from_signed(configs, 0, Span::ALL.clamp_end(today));
        let inputs = [signed].into_iter().chain(QueryInput::from_frozen(configs, 0, frozen_days));
        let (days, reducer) = (days.intersect(config.signed.extent()), PeriodReducer::default());
        Ok((Self { today, days, stage: Stage::StartBlock, reducer, accumulator }, inputs.collect()))
    }

    /// Rules that take several passes for each day get smaller blocks, to keep a step short.
    pub fn get_max_block_bytes(&self) -> usize {
        UserBlock::MAX_BYTES / if self.accumulator.is_single_pass() { 1 } else { 8 }
    }

    /// Does one step of scoring the current block. Returns whether the scores are complete.
    pub fn score_block(
        &mut self,
        source: &dyn UserSource,
        config: &StreakConfig,
        host: &dyn Host,
    ) -> Result<bool> {
        let inputs = BlockInputs {
            block: source.get_block(),
            signed: ColumnReader::new(source, 0, host),
            frozen: config.frozen.map(|_| ColumnReader::new(source, 1, host)),
            rules: &config.rules.for_date(self.today),
        };
        self.stage = match self.stage {
            Stage::StartBlock => self.start_block(inputs)?,
            Stage::FindFirstDay(days) => find_first_day(inputs.signed, days)?,
            Stage::Score(days) => match (self.skip_empty_days(inputs, days), inputs.rules.goal) {
                (days, _) if days.is_empty() || !self.accumulator.needs_older_days() => {
                    Stage::Scored
                }
                (days, Some(goal)) if self.accumulator.metric != ScoreMetric::Total => {
                    Stage::Score(self.score_period(inputs, days, goal)?)
                }
                (days, _) => Stage::Score(self.score_days(inputs, days)?),
            },
            Stage::Scored => return Ok(true),
        };
        Ok(false)
    }

    /// Stores in `users` those who pass the filter and score at least `min_score`.
    pub fn select_users(&self, min_score: u32, users: &mut Vec<u8>) {
        self.accumulator.scores.select_at_least(min_score, users);
        if let Some(at_risk) = &self.accumulator.at_risk {
            kernel::combine(users, at_risk, |users, at_risk| users & at_risk);
        }
    }

    pub fn get_score(&self, offset: usize) -> u32 {
        self.accumulator.scores.get_count(offset)
    }

    pub fn finish_block(&mut self) {
        self.stage = Stage::StartBlock;
    }

    fn start_block(&mut self, inputs: BlockInputs) -> Result<Stage> {
        self.accumulator.reset(inputs.block);
        // Users who are not at risk are still scored, because the source finds the highest id from
        // the lengths of the keys that are read.
        if let Some(at_risk) = &mut self.accumulator.at_risk {
            for reader in [inputs.signed].into_iter().chain(inputs.frozen) {
                let safe = reader.read_column(self.today)?;
                kernel::combine(at_risk, &safe, |at_risk, safe| at_risk & !safe);
            }
        }
        Ok(match self.accumulator.metric {
            ScoreMetric::Streak => Stage::Score(self.days),
            ScoreMetric::Longest | ScoreMetric::Total => Stage::FindFirstDay(self.days),
        })
    }

    /// Skips the newest of `days` if they have no column in this block and their effect on the
    /// scores is known. Otherwise one very long key would make each block iterate over every day.
    fn skip_empty_days(&mut self, inputs: BlockInputs, days: Span) -> Span {
        let BlockInputs { block, signed, frozen, rules } = inputs;
        let Some(newest) = signed.find_last_day(days) else {
            return Span::EMPTY;
        };
        let empty_days = days.clamp_start(rules.unit().get_period(newest).last + 1);
        let ends_all_runs = || {
            let elapsed_days = empty_days.clamp_end(self.today - 1);
            rules.goal.is_none()
                && frozen.is_none_or(|frozen| frozen.find_last_day(empty_days).is_none())
                && rules
                    .schedule()
                    .iter_working_days(elapsed_days)
                    .nth(self.accumulator.grace.max_days as usize)
                    .is_some()
        };
        match self.accumulator.metric {
            ScoreMetric::Total => days.clamp_end(newest),
            _ if empty_days.is_empty() => days,
            ScoreMetric::Streak if ends_all_runs() => Span::EMPTY,
            ScoreMetric::Longest if ends_all_runs() || !self.accumulator.has_open_runs() => {
                self.accumulator.end_all_runs(block);
                days.clamp_end(empty_days.first - 1)
            }
            _ => days,
        }
    }

    /// Returns `None` for a day that changes no score: no user signed it, and all are excused.
    fn read_day<'a>(&self, inputs: BlockInputs<'a>, day: Day) -> Result<Option<DayMasks<'a>>> {
        let signed = inputs.signed.read_column(day)?;
        let cannot_be_missed =
            inputs.rules.is_open_period(day) || self.accumulator.metric == ScoreMetric::Total;
        if signed.is_empty() && (cannot_be_missed || inputs.rules.schedule().is_rest(day)) {
            return Ok(None);
        }
        let excused = if cannot_be_missed {
            inputs.block.all_ones().into()
        } else {
            inputs.read_excused(day)?
        };
        let grace = inputs.rules.schedule().get_grace(day);
        Ok(Some(DayMasks { signed: inputs.block.pad_column(signed), excused, grace }))
    }

    /// Scores the newest few of `days`, and returns the rest.
    fn score_days(&mut self, inputs: BlockInputs, mut days: Span) -> Result<Span> {
        let mut group = SmallVec::<DayMasks, GROUP_LEN>::new();
        for position in 0..GROUP_LEN.min(days.len()) {
            match self.read_day(inputs, days.last) {
                Ok(masks) => group.extend(masks),
                // A damaged key is an error only if a streak reaches it, so the next step retries
                // it.
                Err(_) if position > 0 => break,
                Err(error) => return Err(error),
            }
            days.last = days.last - 1;
            let next_day = days.clamp_start(days.last);
            if !self.accumulator.is_single_pass() && inputs.signed.find_last_day(next_day).is_none()
            {
                break;
            }
        }
        if !group.is_empty() {
            self.accumulator.add_days(&mut group, inputs.block);
        }
        Ok(days)
    }

    /// Does one step of the newest period of `days`, and returns the days that are not scored yet.
    fn score_period(&mut self, inputs: BlockInputs, days: Span, goal: Goal) -> Result<Span> {
        let (period, block) = (goal.unit.get_period(days.last).intersect(days), inputs.block);
        let goal = inputs.rules.schedule().get_goal(goal, period.first);
        let Some(met_goal) = self.reducer.step(inputs.signed, period, goal.days)? else {
            return Ok(days);
        };
        let excused = if inputs.rules.is_open_period(period.last) {
            block.all_ones().into()
        } else if inputs.rules.schedule().may_excuse_period(goal.unit, period.first)
            || inputs.frozen.is_some()
        {
            inputs.find_excused_for_period(period.first, goal)?.into()
        } else {
            block.all_zeros().into()
        };
        let signed = block.pad_column(met_goal[..].into());
        self.accumulator.add_days(&mut [DayMasks { signed, excused, grace: 0 }], block);
        Ok(days.clamp_end(period.first - 1))
    }
}

fn find_first_day(signed: ColumnReader, mut days: Span) -> Result<Stage> {
    for _ in 0..LOOKUPS_PER_STEP {
        let Some(day) = signed.find_first_day(days) else {
            return Ok(Stage::Scored);
        };
        if !signed.read_column(day)?.is_empty() {
            return Ok(Stage::Score(days.clamp_start(day)));
        }
        days.first = day + 1;
    }
    Ok(Stage::FindFirstDay(days))
}
