//! Renders a span as one character per day.

use super::bits::{WORD_DAYS, make_low_mask};
use super::day_bitmap::{DayBitmap, DayWord};
use super::rules::iter_word_ends;
use super::user::UserState;
use crate::calendar::Span;
use crate::error::Result;

/// One character per day, oldest first. In order of precedence: `m` made up, `1` signed, `f`
/// frozen, `r` rest day, `0` missed.
pub struct Marks {
    pub span: Span,
    pub marks: Vec<u8>,
}

impl Marks {
    pub fn from_user(
        span: Span,
        user: &mut UserState,
        made_up: Option<&mut DayBitmap>,
    ) -> Result<Self> {
        let mut marks = Self::from_rules(span, user);
        marks.add_bitmaps(span, &mut user.signed, user.frozen.as_mut(), made_up).map(|()| marks)
    }

    /// Marks the covered gaps and the rest days, which need no key.
    fn from_rules(span: Span, user: &UserState) -> Self {
        let mut marks = Self { span, marks: vec![b'0'; span.len()] };
        for gap in user.covered_days.spans().iter().filter(|_| user.pending_freeze_count > 0) {
            marks.get_marks_mut(*gap).fill(b'f');
        }
        for newest in iter_word_ends(span).take_while(|_| user.schedule().has_rest_days()) {
            let bits = user.schedule().get_rest_mask(newest) & make_low_mask(WORD_DAYS);
            marks.mark_word(DayWord { newest, len: WORD_DAYS, bits }, b'r');
        }
        marks
    }

    /// Marks the frozen, signed and made-up days within `days`.
    fn add_bitmaps(
        &mut self,
        days: Span,
        signed: &mut DayBitmap,
        frozen: Option<&mut DayBitmap>,
        made_up: Option<&mut DayBitmap>,
    ) -> Result<()> {
        if let Some(frozen) = frozen {
            frozen.for_each_word(days, |word| self.mark_word(word, b'f'))?;
        }
        signed.for_each_word(days, |word| self.mark_word(word, b'1'))?;
        for day in made_up.map_or(Ok(Vec::new()), |made_up| made_up.days(days))? {
            if let [mark @ b'1'] = self.get_marks_mut(Span::new(day, day)) {
                *mark = b'm';
            }
        }
        Ok(())
    }

    fn get_marks_mut(&mut self, days: Span) -> &mut [u8] {
        let days = days.intersect(self.span);
        let start = (days.first - self.span.first) as usize;
        self.marks.get_mut(start..start + days.len()).unwrap_or_default()
    }

    /// Writes `mark` for each set day of the word.
    fn mark_word(&mut self, DayWord { newest, mut bits, .. }: DayWord, mark: u8) {
        let mut last = newest;
        while bits != 0 {
            let clear = bits.trailing_zeros();
            let set = (bits >> clear).trailing_ones();
            last = last - (clear + set) as i32;
            self.get_marks_mut(Span::new(last + 1, last + set as i32)).fill(mark);
            bits >>= clear + set;
        }
    }
}
