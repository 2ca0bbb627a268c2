//! The single loop that turns signed and missed bits into runs.
//!
//! Fast path: the `inline(always)` attributes here and in `day_bitmap` keep a scan in one function.
//! Without inline attributes, a short streak took 16% more instructions.

use super::bits::make_low_mask;
use crate::calendar::{Day, Span, Unit};
use crate::error::Result;

/// The status of `len` days or periods; bit 0 is the newest. One that is neither signed nor missed
/// is excused.
#[derive(Clone, Copy, Default)]
pub(super) struct DayStatusBits {
    pub len: u32,
    pub signed: u64,
    pub missed: u64,
}

/// The input of a [`RunScanner`].
pub(super) trait DayClassifier {
    /// The period that one bit represents.
    fn unit(&self) -> Unit {
        Unit::Day
    }
    /// Classifies one or more of the newest days or periods of `span`, which must not be empty.
    fn classify(&mut self, span: Span) -> Result<DayStatusBits>;
    /// The number of missed days that do not end a run, in a gap with this first missed day.
    fn get_grace(&self, _first_missed_day: Day) -> u32 {
        0
    }
    /// Counts the consecutive days at the end of `span` whose check-in bit equals `SIGNED`. The
    /// scanner uses it to skip long runs, so returning too few is safe.
    fn count_run<const SIGNED: bool>(&mut self, span: Span) -> Result<u32>;
}

/// A sequence of signed days with no missed day between them. Under a goal, a sequence of periods
/// that met it.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub len: u32,
    /// Whether the run extends to the start of the scanned span without a miss.
    pub is_unbroken: bool,
    unit: Unit,
    oldest: i32,
    newest: i32,
}

impl Run {
    /// The first signed day, or the start of the first period. An empty run has none.
    pub fn first_day(self) -> Option<Day> {
        (self.len > 0).then(|| self.unit.get_start(self.oldest))
    }

    pub fn last_day(self) -> Option<Day> {
        (self.len > 0).then(|| self.unit.get_start(self.newest))
    }
}

/// The grace of a gap that has not ended its run.
#[derive(Clone, Copy, Default)]
pub(super) struct GapGrace {
    /// `None` until the gap's first missed day, on which its grace depends.
    pub remaining_days: Option<u32>,
}

/// Scans days or periods from newest to oldest, one word at a time.
pub(super) struct RunScanner<S> {
    source: S,
    span: Span,
    /// An upper bound on the grace of the gaps in `span`.
    max_grace: u32,
    /// The index of the newest day or period not yet scanned.
    next: i32,
    /// The index of the last day or period to scan.
    oldest: i32,
    /// Classified but not yet scanned. Its bit 0 is `next`.
    word: DayStatusBits,
}

impl<S: DayClassifier> RunScanner<S> {
    pub fn new(source: S, span: Span, max_grace: u32) -> Self {
        let unit = source.unit();
        let (next, oldest) = match span.is_empty() {
            true => (-1, 0),
            false => (unit.get_index(span.last), unit.get_index(span.first)),
        };
        Self { source, span, max_grace, next, oldest, word: DayStatusBits::default() }
    }

    fn is_done(&self) -> bool {
        self.next < self.oldest
    }

    /// Refills `word` if it is empty. Returns false at the end of the span.
    #[inline(always)]
    fn fill_word(&mut self) -> Result<bool> {
        if self.word.len == 0 && !self.is_done() {
            self.word = self.source.classify(self.get_remaining_span())?;
        }
        Ok(self.word.len > 0)
    }

    /// Returns the days not yet scanned, up to the end of the period `next`.
    #[inline(always)]
    fn get_remaining_span(&self) -> Span {
        self.span.clamp_end(self.source.unit().get_start(self.next + 1) - 1)
    }

    /// Consumes the newest `count` bits of `word`.
    fn advance(&mut self, count: u32) {
        let DayStatusBits { len, signed, missed } = self.word;
        self.word =
            DayStatusBits { len: len - count, signed: signed >> count, missed: missed >> count };
        self.next -= count as i32;
    }

    /// Scans to the next miss that breaks a streak, and returns the run before it, which may be
    /// empty.
    #[inline(always)]
    pub fn scan_run(&mut self) -> Result<Run> {
        let mut run = Run { unit: self.source.unit(), ..Run::default() };
        while self.fill_word()? {
            let unbroken = self.word.missed.trailing_zeros().min(self.word.len);
            let signed = self.word.signed & make_low_mask(unbroken);
            if let Some(oldest) = signed.checked_ilog2() {
                if run.len == 0 {
                    run.newest = self.next - signed.trailing_zeros() as i32;
                }
                run.oldest = self.next - oldest as i32;
                // Fast path: baseline x86-64 has no POPCNT. Avoiding it for an all-ones word saves
                // about 3% of a short streak's instructions.
                run.len +=
                    if signed == make_low_mask(unbroken) { unbroken } else { signed.count_ones() };
            }
            self.advance(unbroken);
            if self.word.len > 0 {
                if self.max_grace == 0 || self.skip_grace_gap()?.is_none() {
                    break;
                }
            } else if signed | 1 == make_low_mask(unbroken)
                && signed != 0
                && self.source.unit() == Unit::Day
                && !self.is_done()
            {
                let run_len = self.source.count_run::<true>(self.get_remaining_span())?;
                self.next -= run_len as i32;
                (run.len, run.oldest) = (run.len + run_len, self.next + 1);
            }
        }
        // A period that starts before the span may have met its goal outside the span.
        let is_unbroken =
            self.is_done() || self.source.unit().get_start(self.next) < self.span.first;
        Ok(Run { is_unbroken, ..run })
    }

    /// Skips a gap. Returns `None` unless it is within its grace and a signed day precedes it.
    #[cold]
    pub fn skip_grace_gap(&mut self) -> Result<Option<GapGrace>> {
        let (mut missed_count, mut first_missed_day) = (0, None);
        while self.fill_word()? {
            let unsigned = self.word.signed.trailing_zeros().min(self.word.len);
            let missed = self.word.missed & make_low_mask(unsigned);
            missed_count += missed.count_ones();
            if missed_count > self.max_grace {
                break;
            } else if let Some(oldest) = missed.checked_ilog2() {
                first_missed_day = Some(Unit::Day.get_start(self.next - oldest as i32));
            }
            self.advance(unsigned);
            if self.word.len > 0 {
                let Some(day) = first_missed_day else { return Ok(Some(GapGrace::default())) };
                let remaining_days = self.source.get_grace(day).checked_sub(missed_count);
                return Ok(remaining_days.map(|_| GapGrace { remaining_days }));
            }
        }
        Ok(None)
    }

    /// Advances to the next signed day or period, and returns its first day. Returns `None` at the
    /// end of the span, or after more than `max_missed` misses.
    #[inline(always)]
    pub fn skip_to_signed(&mut self, max_missed: u64) -> Result<Option<Day>> {
        let mut missed = 0;
        while self.fill_word()? {
            let unsigned = self.word.signed.trailing_zeros().min(self.word.len);
            if max_missed != u64::MAX {
                missed += u64::from((self.word.missed & make_low_mask(unsigned)).count_ones());
                if missed > max_missed {
                    break;
                }
            }
            self.advance(unsigned);
            if self.word.len > 0 {
                return Ok(Some(self.source.unit().get_start(self.next)));
            }
            // Without a limit the misses need no counting, so jump to the next signed day.
            if max_missed == u64::MAX && !self.is_done() {
                let remaining = self.get_remaining_span();
                self.next = self
                    .source
                    .unit()
                    .get_index(remaining.last - self.source.count_run::<false>(remaining)? as i32);
            }
        }
        Ok(None)
    }

    /// Visits each remaining run that ends on or after `earliest_day`, newest first.
    pub fn for_each_run(&mut self, earliest_day: Day, mut visit: impl FnMut(Run)) -> Result<()> {
        let (span, oldest) = (self.span, self.oldest);
        // `earliest_day` limits the search for a run's end, but not the run's length.
        let lowest = oldest.max(self.source.unit().get_index(earliest_day.max(span.first)));
        let searched = span.clamp_start(self.source.unit().get_start(lowest));
        loop {
            (self.span, self.oldest) = (searched, lowest);
            let found = self.skip_to_signed(u64::MAX)?.is_some() && !self.is_done();
            (self.span, self.oldest) = (span, oldest);
            if !found {
                return Ok(());
            }
            visit(self.scan_run()?);
        }
    }
}
