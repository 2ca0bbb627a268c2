//! Computes which gaps a user's freezes cover, and consumes the freezes when a write occurs.
//!
//! A gap is a run of unsigned days after a check-in. Reads treat a covered gap as frozen; the next
//! write stores it in the `FROZEN` bitmap and deducts the freezes.

use super::day_bitmap::DayWord;
use super::freezes::{Freezes, MAX_DAYS};
use super::user::UserState;
use crate::calendar::{Day, DaySet, Span};
use crate::error::Result;

impl UserState<'_> {
    /// Returns the balance after deducting the freezes that covered gaps need.
    pub fn count_remaining_freezes(&self) -> u64 {
        self.freezes.map_or(0, |freezes| freezes.count - u64::from(self.pending_freeze_count))
    }

    /// The gaps that freezes cover but that are not yet stored as frozen, oldest first.
    pub fn get_covered_gaps(&self) -> &[Span] {
        if self.pending_freeze_count > 0 { self.covered_days.spans() } else { &[] }
    }

    /// Lists the days in those gaps that need a freeze, oldest first.
    pub fn list_covered_days(&mut self) -> Result<Vec<Day>> {
        let mut days = Vec::with_capacity(self.pending_freeze_count as usize);
        for day in self.get_covered_gaps().to_vec().into_iter().flat_map(Span::days) {
            if self.read_excused_mask(Span::new(day, day))? == 0 {
                days.push(day);
            }
        }
        Ok(days)
    }

    /// Returns the maximum number of days that the freezes can cover.
    pub(super) fn get_freeze_budget(&self) -> u32 {
        self.freezes.map_or(0, |freezes| freezes.count.min(MAX_DAYS.into()) as u32)
    }

    /// Changes the date on which the user's state is evaluated.
    pub fn set_today(&mut self, today: Day) -> Result<()> {
        self.rules = self.rules.for_date(today);
        self.recompute_covered_gaps()
    }

    /// Must be called after every change to the bitmaps, the freezes or the date.
    pub fn recompute_covered_gaps(&mut self) -> Result<()> {
        let (budget, mut covered, mut pending_freeze_count) =
            (self.get_freeze_budget(), DaySet::default(), 0);
        self.pending_freeze_count = 0;
        for gap in self.find_gaps(budget)?.into_iter().rev() {
            if let Some(missed @ [_, ..]) =
                self.list_missed_days(gap, budget - pending_freeze_count)?.as_deref()
            {
                covered.push(gap);
                self.last_gap_freeze_count = missed.len() as u32;
                pending_freeze_count += self.last_gap_freeze_count;
            }
        }
        (self.covered_days, self.pending_freeze_count) = (covered, pending_freeze_count);
        Ok(())
    }

    /// Returns the gaps that the freezes are eligible to cover, newest first. With undated freezes,
    /// the search stops after `max_missed` missed days.
    fn find_gaps(&mut self, max_missed: u32) -> Result<Vec<Span>> {
        let (mut remaining, mut gaps) = (self.rules.get_span_before_today(), Vec::new());
        let Some(Freezes { count: 1.., from }) = self.freezes else {
            return Ok(gaps);
        };
        let Some(from) = from else {
            if self.rules.contains_today() && !self.signed.is_set(self.rules.today)? {
                let latest = self.scan_days(remaining).skip_to_signed(max_missed.into())?;
                gaps.extend(latest.map(|latest| remaining.clamp_start(latest + 1)));
            }
            return Ok(gaps);
        };
        while !remaining.clamp_start(from).is_empty() {
            let signed = match self.signed.find_latest(remaining.clamp_start(from))? {
                Some(signed) => Some(signed),
                None => self.scan_days(remaining.clamp_end(from - 1)).skip_to_signed(0)?,
            };
            let Some(signed) = signed else { break };
            // If the span has ended, neither a check-in nor today closes its last gap, so skip it.
            if signed < remaining.last && self.rules.elapsed_span().contains(remaining.last + 1) {
                gaps.push(remaining.clamp_start(signed + 1));
            }
            remaining.last = signed
                - self.signed.count_run::<true>(remaining.clamp_start(from).clamp_end(signed))?
                    as i32;
        }
        Ok(gaps)
    }

    /// Lists the missed days of `span`, newest first, or `None` if there are more than
    /// `max_missed`.
    pub(super) fn list_missed_days(
        &mut self,
        mut span: Span,
        max_missed: u32,
    ) -> Result<Option<Vec<Day>>> {
        let mut days = Vec::new();
        while !span.is_empty() {
            let word = self.classify_days(span)?;
            if days.len() as u32 + word.missed.count_ones() > max_missed {
                return Ok(None);
            }
            days.extend(DayWord { newest: span.last, len: word.len, bits: word.missed }.days());
            span.last = span.last - word.len as i32;
        }
        Ok(Some(days))
    }

    /// Signs `days`, freezes `excused_days` at no cost, and consumes a freeze for each day still
    /// missed in a covered gap. Returns the number consumed.
    pub fn consume_freezes(&mut self, days: &[Day], excused_days: &[Day]) -> Result<u32> {
        let (today, budget) = (self.rules.today, self.get_freeze_budget());
        let mut gaps = std::mem::take(&mut self.covered_days).spans().to_vec();
        self.pending_freeze_count = 0;
        // The written days may shrink the gap before today enough for the freezes to cover it.
        if days != [today] && budget > 0 && !self.signed.is_set(today)? {
            let written_count = (days.len() + excused_days.len()) as u32;
            let open_gap = self.find_gaps(budget + written_count)?.into_iter().next();
            gaps.extend(
                open_gap
                    .filter(|open_gap| open_gap.last == today - 1 && gaps.last() != Some(open_gap)),
            );
        }
        self.signed.set_days("date", days, true)?;
        self.freeze_days(excused_days)?;

        let Some(Freezes { count, from }) = self.freezes else {
            return Ok(0);
        };
        let mut spent = 0;
        for gap in gaps {
            let mut missed = self.list_missed_days(gap, budget - spent)?.unwrap_or_default();
            missed.reverse();
            spent += self.freeze_days(&missed)?;
        }
        let latest = self
            .signed
            .find_latest(self.rules.elapsed_span().clamp_start(from.unwrap_or(Day::MIN)))?;
        let from = Some(latest.or(from).unwrap_or(today));
        self.freezes = Some(Freezes { count: count - u64::from(spent), from });
        self.recompute_covered_gaps().map(|()| spent)
    }

    fn freeze_days(&mut self, days: &[Day]) -> Result<u32> {
        self.frozen.as_mut().map_or(Ok(0), |frozen| frozen.set_days("FROZEN", days, true))
    }

    /// Adds `delta` freezes, keeping the balance between 0 and `cap`. Returns the actual change.
    pub fn add_freezes(&mut self, delta: i64, cap: Option<u32>) -> Result<i64> {
        let Freezes { count, from } = self.freezes.unwrap_or_default();
        let capacity = cap.map_or(i64::MAX, i64::from) - count as i64;
        let added = delta.clamp(-(count as i64), capacity.max(0));
        if added != 0 {
            // New freezes never cover a day that was missed before they were granted.
            let from = from.max((added > 0).then_some(self.rules.today));
            self.freezes = Some(Freezes { count: count.saturating_add_signed(added), from });
            self.recompute_covered_gaps()?;
        }
        Ok(added)
    }
}
