//! One bitmap or set that a query reads for each user.

use crate::calendar::{Day, Span};
use crate::keys::{BitmapSpec, Pattern};
use crate::streak::StreakConfig;

pub struct QueryInput {
    pub(super) kind: InputKind,
    /// The days to read: sorted, disjoint and not adjacent. All other days read as clear.
    pub(super) days: Vec<Span>,
}

pub(super) enum InputKind {
    Bitmap {
        bitmap: BitmapSpec,
        role: BitmapRole,
        /// The position of the bitmap's `StreakConfig` among those of the query.
        config_index: usize,
    },
    /// A set of ids or, with `DAILY`, a bitmap of them. Its members are set on `MEMBERSHIP_DAY`.
    Ids(Pattern),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BitmapRole {
    Signed,
    /// The query only asks whether any day is signed, so a source may report one arbitrary day.
    AnySigned,
    /// Includes the gaps that freezes cover and that no write has stored yet.
    Frozen,
    /// The user's rest days, which come from their settings and not from the bitmap.
    Rest,
}

impl QueryInput {
    pub(super) const MEMBERSHIP_DAY: Day = Day::MIN;

    /// The signed days of `configs[config_index]`.
    pub fn from_signed(configs: &[StreakConfig], config_index: usize, days: Span) -> Self {
        Self::from_bitmap(configs[config_index].signed, BitmapRole::Signed, config_index, [days])
    }

    /// The frozen days of `configs[config_index]`, if it has `FROZEN`.
    pub fn from_frozen(configs: &[StreakConfig], config_index: usize, days: Span) -> Option<Self> {
        let bitmap = configs[config_index].frozen?;
        Some(Self::from_bitmap(bitmap, BitmapRole::Frozen, config_index, [days]))
    }

    /// Each user's rest days under `configs[config_index]`, if it has `SETTINGS`.
    pub fn from_rest(configs: &[StreakConfig], config_index: usize, days: Span) -> Option<Self> {
        let bitmap = configs[config_index].settings.map(|_| configs[config_index].signed)?.clone();
        let kind = InputKind::Bitmap { bitmap, role: BitmapRole::Rest, config_index };
        Some(Self { kind, days: Vec::from_iter(Some(days).filter(|days| !days.is_empty())) })
    }

    pub fn from_ids(key: &Pattern) -> Self {
        let days = vec![Span::new(Self::MEMBERSHIP_DAY, Self::MEMBERSHIP_DAY)];
        Self { kind: InputKind::Ids(key.clone()), days }
    }

    /// `days` must be sorted and disjoint.
    pub(super) fn from_bitmap(
        bitmap: &BitmapSpec,
        role: BitmapRole,
        config_index: usize,
        days: impl IntoIterator<Item = Span>,
    ) -> Self {
        let mut merged: Vec<Span> = Vec::new();
        let days = days.into_iter().map(|span| span.intersect(bitmap.extent()));
        for span in days.filter(|span| !span.is_empty()) {
            match merged.last_mut() {
                Some(previous) if previous.last + 1 == span.first => previous.last = span.last,
                _ => merged.push(span),
            }
        }
        let kind = InputKind::Bitmap { bitmap: bitmap.clone(), role, config_index };
        Self { kind, days: merged }
    }

    /// From the first day to read to the last.
    pub(super) fn span(&self) -> Span {
        Span::enclosing(&self.days)
    }

    /// `None` for a set of ids.
    pub fn bitmap(&self) -> Option<&BitmapSpec> {
        match &self.kind {
            InputKind::Bitmap { bitmap, .. } => Some(bitmap),
            InputKind::Ids(_) => None,
        }
    }

    /// The bitmap, if it holds check-ins.
    pub(super) fn signed_bitmap(&self) -> Option<&BitmapSpec> {
        self.bitmap()
            .filter(|_| !self.has_role(BitmapRole::Frozen) && !self.has_role(BitmapRole::Rest))
    }

    pub(super) fn has_role(&self, expected: BitmapRole) -> bool {
        matches!(self.kind, InputKind::Bitmap { role, .. } if role == expected)
    }

    pub fn pattern(&self) -> &Pattern {
        match &self.kind {
            InputKind::Bitmap { bitmap, .. } => &bitmap.pattern,
            InputKind::Ids(key) => key,
        }
    }

    /// The approximate number of keys of one user that hold the days to read within `bounds`.
    pub(super) fn count_keys(&self, bounds: Span) -> usize {
        let unit = self.bitmap().and_then(|bitmap| bitmap.layout.unit());
        let count_periods = |span: Span| {
            unit.map_or(1, |unit| 1 + (unit.get_index(span.last) - unit.get_index(span.first)))
        };
        let spans = self.days.iter().map(|span| span.intersect(bounds));
        spans.filter(|span| !span.is_empty()).map(|span| count_periods(span) as usize).sum()
    }
}
