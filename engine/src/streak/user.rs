//! One user's state, and the classification of their days as signed, missed or excused.

use super::bits::make_low_mask;
use super::config::{StreakConfig, UserDate};
use super::day_bitmap::{DayBitmap, DayWord};
use super::freezes::Freezes;
use super::rules::{Goal, Rules};
use super::run_scanner::{DayClassifier, DayStatusBits, Run, RunScanner};
use super::schedule::RuleSchedule;
use super::settings::Settings;
use crate::calendar::{Day, DaySet, Span, Unit, Zone};
use crate::error::Result;
use crate::host::Host;
use crate::keys::UserId;

pub struct UserState<'a> {
    pub rules: Rules<'a>,
    pub zone: Option<Zone>,
    pub settings: Settings,
    pub signed: DayBitmap<'a>,
    pub frozen: Option<DayBitmap<'a>>,
    /// `None` if the user has no `FREEZES` key.
    pub freezes: Option<Freezes>,
    /// The gaps that freezes cover but that are not yet stored as frozen.
    pub(super) covered_days: DaySet,
    /// The number of freezes that those gaps need.
    pub(super) pending_freeze_count: u32,
    /// The number of freezes that the newest of those gaps needs.
    pub(super) last_gap_freeze_count: u32,
}

impl<'a> UserState<'a> {
    /// Loads user `id` as of `today`, which usually comes from [`StreakConfig::resolve_today`].
    /// Bitmap keys are read later, on demand.
    #[inline(always)]
    pub fn load(
        config: &StreakConfig<'a>,
        host: &'a dyn Host,
        id: &'a UserId,
        today: UserDate,
    ) -> Result<Self> {
        let mut signed = DayBitmap::open(config.signed, id, config.snapshot, host)?;
        signed.set_first_day(config.earliest_day);
        let mut user = Self::from_bitmap(config.rules.for_date(today.date), signed);
        (user.zone, user.settings) = (today.zone, today.settings);
        if let Some(frozen) = config.frozen {
            user.frozen = Some(DayBitmap::open(frozen, id, config.snapshot, host)?);
            user.freezes =
                StreakConfig::read_value(host, "FREEZES", config.freezes, id, Freezes::parse)?;
            user.recompute_covered_gaps()?;
        }
        Ok(user)
    }

    /// Loads user `id` as of `date`, whatever their own zone and start of day.
    pub fn load_on(
        config: &StreakConfig<'a>,
        host: &'a dyn Host,
        id: &'a UserId,
        date: Day,
    ) -> Result<Self> {
        let settings = config.read_settings(host, id)?;
        Self::load(config, host, id, UserDate { zone: config.clock.common_zone(), date, settings })
    }

    /// Wraps a bitmap that belongs to no user id: there is no zone, frozen day or freeze.
    pub fn from_bitmap(rules: Rules<'a>, signed: DayBitmap<'a>) -> Self {
        Self {
            rules,
            zone: None,
            settings: Settings::default(),
            signed,
            frozen: None,
            freezes: None,
            covered_days: DaySet::default(),
            pending_freeze_count: 0,
            last_gap_freeze_count: 0,
        }
    }

    /// The rules by date, with the user's own changes.
    #[inline(always)]
    pub fn schedule(&self) -> RuleSchedule<'_> {
        self.rules.schedule_for(&self.settings)
    }

    /// Classifies the newest days of `span`, which must not be empty.
    pub(super) fn classify_days(&mut self, span: Span) -> Result<DayStatusBits> {
        let DayWord { newest, mut len, bits: signed } = self.signed.read_word(span)?;
        let excused =
            self.schedule().get_rest_mask(newest) | u64::from(self.rules.is_open_period(newest));
        let mut missed = !(signed | excused) & make_low_mask(len);
        // Always open today's FROZEN key, so that a wrong type is reported before the first miss.
        if let Some(frozen) = &mut self.frozen
            && (missed != 0 || newest == self.rules.today)
        {
            let frozen = frozen.read_word(span)?;
            len = len.min(frozen.len);
            let covered =
                if self.pending_freeze_count > 0 { self.covered_days.to_mask(newest) } else { 0 };
            missed &= !(frozen.bits | covered) & make_low_mask(len);
        }
        Ok(DayStatusBits { len, signed: signed & make_low_mask(len), missed })
    }

    /// Returns a mask whose bit `i` is set if `span.last - i` is a rest day or stored as frozen.
    /// `span` must fit in a word.
    pub fn read_excused_mask(&mut self, span: Span) -> Result<u64> {
        let frozen = self.frozen.as_mut().map_or(Ok(0), |frozen| frozen.read_mask(span))?;
        Ok((frozen | self.schedule().get_rest_mask(span.last)) & make_low_mask(span.len() as u32))
    }

    /// Returns a scanner over the days of `span`.
    pub(super) fn scan_days(&mut self, span: Span) -> RunScanner<DailyClassifier<'_, 'a>> {
        let max_grace = self.schedule().get_max_grace(span.last);
        let span = span.clamp_start(self.signed.extent().first);
        RunScanner::new(DailyClassifier(self), span, max_grace)
    }

    /// Returns a scanner over the weeks or months of `span`.
    pub(super) fn scan_periods(
        &mut self,
        span: Span,
        goal: Goal,
    ) -> RunScanner<PeriodClassifier<'_, 'a>> {
        let span = span.clamp_start(self.signed.extent().first);
        RunScanner::new(PeriodClassifier(self, goal), span, 0)
    }

    /// Returns the current streak, which may be empty.
    pub fn compute_streak(&mut self) -> Result<Run> {
        match self.rules.goal {
            None => self.scan_days(self.rules.elapsed_span()).scan_run(),
            Some(goal) => self.scan_periods(self.rules.elapsed_span(), goal).scan_run(),
        }
    }

    /// Whether `streak` may have started before the first date that the keys store.
    pub fn may_extend_earlier(&self, streak: Run) -> bool {
        streak.is_unbroken && self.rules.span.first < self.signed.extent().first
    }

    /// Visits each run that ends on or after `earliest_day`, newest first.
    pub fn for_each_run(&mut self, earliest_day: Day, visit: impl FnMut(Run)) -> Result<()> {
        match self.rules.goal {
            None => self.scan_days(self.rules.elapsed_span()).for_each_run(earliest_day, visit),
            Some(goal) => {
                self.scan_periods(self.rules.elapsed_span(), goal).for_each_run(earliest_day, visit)
            }
        }
    }
}

pub(super) struct DailyClassifier<'u, 'a>(&'u mut UserState<'a>);

impl DayClassifier for DailyClassifier<'_, '_> {
    fn classify(&mut self, span: Span) -> Result<DayStatusBits> {
        self.0.classify_days(span)
    }

    fn get_grace(&self, first_missed_day: Day) -> u32 {
        self.0.schedule().get_grace(first_missed_day)
    }

    fn count_run<const SIGNED: bool>(&mut self, span: Span) -> Result<u32> {
        self.0.signed.count_run::<SIGNED>(span)
    }
}

pub(super) struct PeriodClassifier<'u, 'a>(&'u mut UserState<'a>, Goal);

impl DayClassifier for PeriodClassifier<'_, '_> {
    fn unit(&self) -> Unit {
        self.1.unit
    }

    fn classify(&mut self, span: Span) -> Result<DayStatusBits> {
        self.0.classify_periods(self.1, span)
    }

    fn count_run<const SIGNED: bool>(&mut self, span: Span) -> Result<u32> {
        self.0.signed.count_run::<SIGNED>(span)
    }
}
