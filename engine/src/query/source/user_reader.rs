//! Reads a query's inputs for one user who has their own keys.

use super::id_scanner::{FoundUser, select_set_slot};
use crate::calendar::{Day, Span};
use crate::error::Result;
use crate::host::Host;
use crate::keys::{BitmapSpec, UserId};
use crate::query::input::{BitmapRole, InputKind, QueryInput};
use crate::query::plan::SkipPolicy;
use crate::streak::{DayBitmap, DayWord, StreakConfig, UserState, get_tile_span};

/// A word of the days that are set in one input. They all lie in one tile.
pub struct InputWord {
    pub input: usize,
    pub word: DayWord,
}

pub struct UserReader {
    pub inputs: Vec<QueryInput>,
    /// A user with no day in the first `required_count` inputs is omitted. It is 0 if a set drives
    /// the query, because a member needs no day.
    required_count: usize,
    /// The days of the user who was read last.
    pub words: Vec<InputWord>,
}

impl UserReader {
    pub fn new(inputs: Vec<QueryInput>, driver_count: usize) -> Self {
        let has_set_driver = inputs[..driver_count].iter().any(|input| input.bitmap().is_none());
        let required_count = if has_set_driver { 0 } else { driver_count };
        Self { inputs, required_count, words: Vec::new() }
    }

    /// Reads the user's bitmaps into `words`. `get_bounds` gives the span of the user's keys in an
    /// input. Returns false if the user is omitted from the result.
    pub fn read_bitmaps(
        &mut self,
        id: &UserId,
        get_bounds: impl Fn(usize) -> Span,
        configs: &[StreakConfig],
        host: &dyn Host,
    ) -> Result<bool> {
        self.words.clear();
        // Consecutive inputs often read the same keys.
        let mut open: Option<(&BitmapSpec, DayBitmap)> = None;
        let mut read_all = || {
            for (position, input) in self.inputs.iter().enumerate() {
                let InputKind::Bitmap { bitmap, role, config_index } = &input.kind else {
                    continue;
                };
                let (_, days) = match &mut open {
                    Some(open) if open.0 == bitmap => open,
                    open => open.insert((bitmap, DayBitmap::new(bitmap, id, host)?)),
                };
                let mut push = |word| self.words.push(InputWord { input: position, word });
                if *role == BitmapRole::Rest {
                    read_rest_days(&configs[*config_index], id, input.span(), host, &mut push)?;
                    continue;
                }
                read_days(input, days, get_bounds(position), &mut push)?;
                if *role == BitmapRole::Frozen {
                    read_covered_gaps(&configs[*config_index], id, input.span(), host, &mut push)?;
                }
                if position + 1 == self.required_count && self.words.is_empty() {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        Ok(SkipPolicy::DamagedOrDenied.filter_error(read_all())? == Some(true))
    }

    /// Adds the user's set memberships to `words`. A set belongs to all users, so an error in it
    /// fails the query.
    pub fn read_memberships(&mut self, user: &FoundUser, host: &mut dyn Host) -> Result<()> {
        for (position, input) in self.inputs.iter().enumerate() {
            let InputKind::Ids(set) = &input.kind else { continue };
            let is_member = position == user.input || {
                select_set_slot(set, host)?;
                set.with_key(Day::MIN, &UserId::InKeys, |key| {
                    host.is_member(key, user.id.as_bytes(&mut itoa::Buffer::new()))
                })?
            };
            let word = make_single_day_word(QueryInput::MEMBERSHIP_DAY);
            self.words.extend(is_member.then_some(InputWord { input: position, word }));
        }
        Ok(())
    }
}

fn make_single_day_word(day: Day) -> DayWord {
    DayWord { newest: day, len: 1, bits: 1 }
}

fn read_days(
    input: &QueryInput,
    bitmap: &mut DayBitmap,
    bounds: Span,
    push: &mut impl FnMut(DayWord),
) -> Result<()> {
    for days in input.days.iter().rev().map(|days| days.intersect(bounds)) {
        if !input.has_role(BitmapRole::AnySigned) {
            bitmap.for_each_tile(days, &mut *push)?;
        } else if bitmap.find_latest(days)?.is_some() {
            // Using the same day for all users keeps the batch to one tile.
            push(make_single_day_word(input.span().last));
            break;
        }
    }
    Ok(())
}

/// Reads the days of `span` that freezes cover and that no write has stored as frozen yet.
fn read_covered_gaps(
    config: &StreakConfig,
    id: &UserId,
    span: Span,
    host: &dyn Host,
    push: &mut impl FnMut(DayWord),
) -> Result<()> {
    if config.freezes.is_none() {
        return Ok(());
    }
    let today = config.clock.get_today(host, config.clock.common_zone())?;
    for gap in UserState::load_on(config, host, id, today)?.get_covered_gaps() {
        push_tiles(gap.intersect(span), |_| u64::MAX, push);
    }
    Ok(())
}

fn read_rest_days(
    config: &StreakConfig,
    id: &UserId,
    span: Span,
    host: &dyn Host,
    push: &mut impl FnMut(DayWord),
) -> Result<()> {
    let settings = config.read_settings(host, id)?;
    let schedule = config.rules.schedule_for(&settings);
    push_tiles(span, |newest| schedule.get_rest_mask(newest), push);
    Ok(())
}

/// Pushes a word for each tile of `days`. `get_mask` selects its days, given the newest.
fn push_tiles(mut days: Span, get_mask: impl Fn(Day) -> u64, push: &mut impl FnMut(DayWord)) {
    while !days.is_empty() {
        let tile_days = days.intersect(get_tile_span(days.last));
        let (newest, len) = (days.last, tile_days.len() as u32);
        let bits = tile_days.to_mask(newest) & get_mask(newest);
        if bits != 0 {
            push(DayWord { newest, len, bits });
        }
        days.last = tile_days.first - 1;
    }
}
