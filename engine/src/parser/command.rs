//! A parsed command: one variant per handler, with the values that the handler cannot do without.
//! The optional values are in [`Options`](super::Options).

use super::target::TargetArg;
use super::terms::Term;
use crate::calendar::{Day, Span, SpanSpec, Unit};
use crate::host::Key;
use crate::keys::{BitmapSpec, Pattern};

pub enum Command<'a> {
    In(TargetArg),
    Makeup {
        target: TargetArg,
        days: Span,
        /// Whether the argument was `date..date`, which changes the reply's fields.
        is_range: bool,
    },
    Revoke {
        target: TargetArg,
        day: Day,
    },
    Grant {
        target: TargetArg,
        count: i64,
    },
    Excuse {
        target: TargetArg,
        /// In ascending order.
        days: Vec<Day>,
    },
    Import(TargetArg),
    Del(TargetArg),
    Define {
        key: Key<'a>,
        signed: BitmapSpec,
        /// The arguments that make up the stored definition.
        stored_args: Vec<&'a [u8]>,
    },
    AlterScheme {
        key: Key<'a>,
        /// Whether `WORK` precedes `REST`. The later one wins a date that both name.
        is_work_first: bool,
    },
    AlterUser(TargetArg),
    SyncScheme(Key<'a>),
    SyncUser(TargetArg),
    Drop(Key<'a>),
    Info(Key<'a>),
    Schemes,
    Streak(TargetArg),
    StreakAtOffset {
        key: Pattern,
        today_offset: u32,
    },
    CrossStreak {
        keys: KeyList<'a>,
        today: Day,
    },
    Check(TargetArg),
    Locate(TargetArg),
    Count(TargetArg),
    Calendar(TargetArg),
    Stats(TargetArg),
    Runs(TargetArg),
    Top(TargetArg),
    Rank(TargetArg),
    Scan {
        target: TargetArg,
        cursor: u64,
    },
    Histogram(TargetArg),
    Active {
        target: TargetArg,
        span: SpanSpec,
    },
    Retention {
        target: TargetArg,
        span: SpanSpec,
        /// The `IN` argument, for error messages.
        span_text: &'a [u8],
    },
    Lifecycle {
        target: TargetArg,
        span: SpanSpec,
    },
    Segment(Vec<Term>),
    Help {
        topic: Option<&'a [u8]>,
    },
}

/// The keys of `CROSSSTREAK`: one per `unit`, newest first.
pub struct KeyList<'a> {
    pub names: &'a [&'a [u8]],
    /// The index of `names[0]` in `argv`.
    pub first_position: usize,
    pub unit: Unit,
    /// The bit offset of each key's first day.
    pub base: u32,
}
