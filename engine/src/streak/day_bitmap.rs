//! One user's bitmap, indexed by date, across any number of keys. A key is opened on the first
//! access to one of its days. Reads see pending edits.
//!
//! Fast path: see `run_scanner` for what the `inline(always)` attributes save.

use std::ops::Range;

use smallvec::SmallVec;

use super::bits::{self, WORD_DAYS, make_low_mask};
use super::edit::KeyEdit;
use super::missing_keys::MissingKeys;
use super::snapshot::DailySnapshot;
use crate::calendar::{Day, Span, Unit};
use crate::error::Result;
use crate::host::{BitmapSlice, Host, Key, KeyName};
use crate::keys::{BitmapSpec, KeyNameBuffer, Layout, Pattern, UserId};

/// A write scans the newest keys several times. This many are cached, and so opened only once.
const MAX_CACHED_KEYS: usize = 16;

/// Up to [`WORD_DAYS`] consecutive days. Bit `i` is the day `newest - i`, and bits from `len` up
/// are 0.
#[derive(Clone, Copy)]
pub struct DayWord {
    pub newest: Day,
    pub len: u32,
    pub bits: u64,
}

impl DayWord {
    /// The days whose bit is set, newest first.
    pub fn days(self) -> impl Iterator<Item = Day> {
        bits::iter_set_bits(self.bits).map(move |age| self.newest - age)
    }
}

/// The days of the tile that holds `day`. Tiles are consecutive words of days from `Day::MIN`.
pub fn get_tile_span(day: Day) -> Span {
    let first = day - (day - Day::MIN).rem_euclid(WORD_DAYS as i32);
    Span::new(first, first + (WORD_DAYS as i32 - 1))
}

pub struct DayBitmap<'a> {
    layout: Layout,
    base: u32,
    /// The dates that the keys can store. Other dates read as 0.
    extent: Span,
    /// Where to read keys that are not cached. `None` if all values were supplied in advance.
    keys: Option<(&'a Pattern, &'a UserId, &'a dyn Host)>,
    /// Allocated when a second key is opened.
    cache: Option<Box<KeyCache<'a>>>,
    /// The date range and value of the most recently read key.
    current_key: (Span, Option<BitmapSlice<'a>>),
    /// Oldest first.
    edits: Vec<KeyEdit>,
}

/// The values of consecutive keys, newest first, starting at the period index `newest`.
#[derive(Default)]
struct KeyCache<'a> {
    newest: i32,
    missing: MissingKeys,
    values: SmallVec<Option<BitmapSlice<'a>>, MAX_CACHED_KEYS>,
    names: KeyNameBuffer,
}

/// One key's bytes. Bit `base` is the day `days.first`.
struct KeyView<'p> {
    days: Span,
    bytes: &'p [u8],
    base: u32,
}

impl KeyView<'_> {
    fn get_offset(&self, day: Day) -> u64 {
        u64::from(self.base) + (day - self.days.first) as u64
    }
}

/// The byte range of a key that holds `day_count` days from the bit `base`.
fn get_byte_range(base: u32, day_count: usize) -> Range<usize> {
    base as usize / 8..(base as usize + day_count).div_ceil(8)
}

impl<'a> DayBitmap<'a> {
    #[inline(always)]
    pub fn new(spec: &'a BitmapSpec, id: &'a UserId, host: &'a dyn Host) -> Result<Self> {
        let keys = Some((&spec.pattern, id, host));
        Ok(Self { keys, ..Self::empty(spec.layout, spec.get_base_offset(id)?, spec.extent()) })
    }

    /// Reads from `snapshot` if that has the user's bits of `spec`, and otherwise from the keys.
    #[inline(always)]
    pub fn open(
        spec: &'a BitmapSpec,
        id: &'a UserId,
        snapshot: Option<&'a DailySnapshot>,
        host: &'a dyn Host,
    ) -> Result<Self> {
        match snapshot.and_then(|snapshot| snapshot.get_bitmap(spec, id)) {
            Some(history) => Ok(history),
            None => Self::new(spec, id, host),
        }
    }

    /// A bitmap in memory, whose bit 0 is `extent.first`.
    pub(super) fn from_bitmap(extent: Span, bitmap: &'a [u8]) -> Self {
        let layout = Layout::Since { first: extent.first, last: Some(extent.last) };
        let value = BitmapSlice::from_string(bitmap, 0..bitmap.len());
        Self { current_key: (extent, Some(value)), ..Self::empty(layout, 0, extent) }
    }

    /// Builds a bitmap from consecutive keys, newest first. The first key contains `today`.
    pub fn from_values(
        unit: Unit,
        base: u32,
        today: Day,
        keys: impl Iterator<Item = Key<'a>>,
        host: &'a dyn Host,
    ) -> Result<Self> {
        const MAX_PERIOD_DAYS: usize = 366;
        let values = keys.map(|key| host.read_bitmap(key, get_byte_range(base, MAX_PERIOD_DAYS)));
        let (newest, values) = (unit.get_index(today), values.collect::<Result<SmallVec<_, _>>>()?);
        let extent =
            Span::ALL.clamp_start(unit.get_start((newest + 1 - values.len() as i32).max(0)));
        let cache = Some(Box::new(KeyCache { newest, values, ..KeyCache::default() }));
        Ok(Self { cache, ..Self::empty(Layout::Periodic { unit, base }, base, extent) })
    }

    fn empty(layout: Layout, base: u32, extent: Span) -> Self {
        let (current_key, edits) = ((Span::EMPTY, None), Vec::new());
        Self { layout, base, extent, keys: None, cache: None, current_key, edits }
    }

    /// Makes all days before `first` read as 0, without opening their keys.
    pub fn set_first_day(&mut self, first: Day) {
        self.extent = self.extent.clamp_start(first);
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn extent(&self) -> Span {
        self.extent
    }

    /// Returns the name of the key that contains `day`.
    pub fn format_key(&self, day: Day) -> KeyName {
        self.keys.map_or_else(KeyName::new, |(pattern, id, _)| pattern.format_key(day, id))
    }

    /// Returns the date range and stored value of the key that contains `day`, ignoring edits.
    #[inline(always)]
    fn read_stored(&mut self, day: Day) -> Result<(Span, Option<BitmapSlice<'a>>)> {
        if self.current_key.0.contains(day) {
            Ok(self.current_key)
        } else if day < self.extent.first {
            Ok((Span::new(day.min(Day::MIN), self.extent.first - 1), None))
        } else if day > self.extent.last {
            Ok((Span::new(self.extent.last + 1, day.max(Day::MAX)), None))
        } else {
            self.load_key(day).map(|()| self.current_key)
        }
    }

    fn load_key(&mut self, day: Day) -> Result<()> {
        let (first, unit) = (self.current_key, self.layout.unit());
        let (period_index, days) =
            unit.map_or((0, self.layout.extent()), |unit| unit.get_indexed_period(day));
        let range = get_byte_range(self.base, days.len());
        if let (true, Some((pattern, id, host))) = (first.0.is_empty(), self.keys) {
            self.current_key =
                (days, pattern.with_key(day, id, |key| host.read_bitmap(key, range))?);
            return Ok(());
        }
        let cache = self.cache.get_or_insert_with(|| {
            let mut cache = Box::<KeyCache>::default();
            cache.newest = unit.map_or(0, |unit| unit.get_index(first.0.first));
            cache.values.push(first.1);
            cache
        });
        let (age, cached_count) = ((cache.newest - period_index) as usize, cache.values.len());
        let value = match self.keys {
            _ if age < cached_count => cache.values[age],
            Some((pattern, id, host)) if !cache.missing.contains(period_index) => {
                host.read_bitmap(cache.names.format_key(pattern, day, id), range)?
            }
            _ => None,
        };
        if value.is_none() {
            cache.missing.insert(period_index);
        }
        if age == cached_count && age < MAX_CACHED_KEYS {
            cache.values.push(value);
        }
        self.current_key = (days, value);
        Ok(())
    }

    /// Searches `edits` for the key that contains `day`. The result is as for `binary_search`.
    fn find_edit(&self, day: Day) -> Result<usize, usize> {
        let index = self.edits.partition_point(|edit| edit.days.last < day);
        self.edits.get(index).filter(|edit| edit.days.first <= day).map(|_| index).ok_or(index)
    }

    #[inline(always)]
    fn view_key(&mut self, day: Day) -> Result<KeyView<'_>> {
        if let Ok(index) = self.find_edit(day) {
            let (days, (bytes, base)) = (self.edits[index].days, self.edits[index].as_bitmap());
            return Ok(KeyView { days, bytes, base });
        }
        let (days, value) = self.read_stored(day)?;
        Ok(KeyView { days, bytes: value.unwrap_or_default().bytes, base: self.base % 8 })
    }

    /// Whether the key that contains `day` exists.
    pub fn has_key(&mut self, day: Day) -> Result<bool> {
        Ok(self.read_stored(day)?.1.is_some())
    }

    pub fn is_set(&mut self, day: Day) -> Result<bool> {
        self.view_key(day).map(|view| bits::is_set(view.bytes, view.get_offset(day)))
    }

    /// Reads the newest days of `span`, which must not be empty. The word stops at a key boundary.
    #[inline(always)]
    pub fn read_word(&mut self, span: Span) -> Result<DayWord> {
        let view = self.view_key(span.last)?;
        let len = (span.clamp_start(view.days.first).len() as u32).min(WORD_DAYS);
        let bits = bits::read_word(view.bytes, view.get_offset(span.last)) & make_low_mask(len);
        Ok(DayWord { newest: span.last, len, bits })
    }

    /// Calls `visit` with each word of `span`, newest first.
    pub fn for_each_word(&mut self, mut span: Span, mut visit: impl FnMut(DayWord)) -> Result<()> {
        while !span.is_empty() {
            let word = self.read_word(span)?;
            visit(word);
            span.last = span.last - word.len as i32;
        }
        Ok(())
    }

    /// Calls `visit` with the part of `span` in each tile that has a set day, newest first.
    pub fn for_each_tile(&mut self, mut span: Span, mut visit: impl FnMut(DayWord)) -> Result<()> {
        while let Some(newest) = self.find_latest(span)? {
            let days = span.intersect(get_tile_span(newest)).clamp_end(newest);
            visit(DayWord { newest, len: days.len() as u32, bits: self.read_mask(days)? });
            span.last = days.first - 1;
        }
        Ok(())
    }

    /// Returns a mask whose bit `i` is the day `span.last - i`. `span` must fit in a word.
    pub fn read_mask(&mut self, span: Span) -> Result<u64> {
        let mut mask = 0;
        self.for_each_word(span, |word| mask |= word.bits << (span.last - word.newest))?;
        Ok(mask)
    }

    /// The set days of `span`, oldest first.
    pub fn days(&mut self, span: Span) -> Result<Vec<Day>> {
        let mut days = Vec::with_capacity(span.len().min(366));
        self.for_each_word(span.intersect(self.extent), |word| days.extend(word.days()))?;
        days.reverse();
        Ok(days)
    }

    /// Counts the consecutive days equal to `SET` at the end of `span`.
    pub fn count_run<const SET: bool>(&mut self, span: Span) -> Result<u32> {
        let mut remaining = span;
        while !remaining.is_empty() {
            let view = self.view_key(remaining.last)?;
            let (len, last) = (
                remaining.clamp_start(view.days.first).len() as u64,
                view.get_offset(remaining.last),
            );
            let run_len = match len <= WORD_DAYS.into() {
                true if SET => bits::read_word(view.bytes, last).trailing_ones().into(),
                true => bits::read_word(view.bytes, last).trailing_zeros().into(),
                false => bits::count_run_ending_at::<SET>(view.bytes, last),
            };
            remaining.last = remaining.last - run_len.min(len) as i32;
            if run_len < len {
                break;
            }
        }
        Ok((span.last - remaining.last) as u32)
    }

    /// Returns the latest set day in `span`.
    pub fn find_latest(&mut self, span: Span) -> Result<Option<Day>> {
        let day = span.last - self.count_run::<false>(span)? as i32;
        Ok(span.contains(day).then_some(day))
    }

    /// Counts the set days in `span`.
    pub fn count_days(&mut self, mut span: Span) -> Result<u32> {
        let mut count = 0;
        while !span.is_empty() {
            let view = self.view_key(span.last)?;
            let first = span.first.max(view.days.first);
            count +=
                bits::count_ones(view.bytes, view.get_offset(first), view.get_offset(span.last));
            span.last = first - 1;
        }
        Ok(count)
    }

    /// Returns the edit of the key that contains `day`, creating an empty one if necessary. `day`
    /// must be within the extent.
    pub fn open_edit(&mut self, day: Day) -> Result<&mut KeyEdit> {
        let index = match self.find_edit(day) {
            Ok(index) => index,
            Err(index) => {
                let (days, stored) = self.read_stored(day)?;
                self.edits.insert(index, KeyEdit::new(days, self.base, stored));
                index
            }
        };
        Ok(&mut self.edits[index])
    }

    /// Sets or clears `days` as pending edits, and returns how many changed. An error names `role`.
    pub fn set_days(&mut self, role: &str, days: &[Day], on: bool) -> Result<u32> {
        let mut changed = 0;
        for &day in days {
            changed +=
                u32::from(self.open_edit(self.extent.validate_date(role, day)?)?.set(day, on));
        }
        Ok(changed)
    }

    pub fn edits(&self) -> &[KeyEdit] {
        &self.edits
    }
}
