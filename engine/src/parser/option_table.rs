//! The option table. Each row defines an option's field in [`Options`], its parser, and its entry
//! in `COMMAND DOCS`, `SIGN.HELP` and the syntax lines.

use chrono::Weekday;

use super::command_table::CommandId::{self, *};
use super::command_table::{COMMANDS, CommandSet, command_set};
use super::cursor::Cursor;
use super::option_spec::Group::{Clock, Rules, Writes};
use super::option_spec::Value::{self, Choice, Integer, Key, KeyOr, OptionalChoice, Text};
use super::option_spec::{OptionSet, OptionSpec};
use super::target::{TargetArg, TargetSyntax};
use super::terms::TermSource;
use super::values::{Board, CalendarFormat, Cohort, METRIC_KEYWORDS, OptionContext, OptionValues};
use super::values::{GrantType, OnceKey, Totals};
use crate::calendar::{Day, DaySet, SpanSpec, Unit, Zone, clock, parse_weekday};
use crate::decimal;
use crate::error::Result;
use crate::host::KeyName;
use crate::keys::{BitmapSpec, Pattern, UserId};
use crate::query::MAX_TERMS;
use crate::query::aggregate::OffsetRange;
use crate::streak::{Goal, MAX_DATE_RANGES, MAX_GRACE, ScoreMetric};
use crate::text::matches_keyword;

/// A field of [`Options`] that stores a parsed `T`.
trait OptionField<T> {
    fn put(&mut self, value: T);
}

impl OptionField<bool> for bool {
    fn put(&mut self, value: bool) {
        *self = value;
    }
}

impl<T> OptionField<T> for Option<T> {
    fn put(&mut self, value: T) {
        *self = Some(value);
    }
}

impl<T> OptionField<T> for Vec<T> {
    fn put(&mut self, value: T) {
        self.push(value);
    }
}

type ValueParser = fn(&mut Options, &mut Cursor, &OptionContext) -> Result<()>;

macro_rules! options {
    ($($option:ident($field:ident: $type:ty) = |$values:ident| $parse:expr, $spec:expr;)*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum OptionId { $($option),* }

        #[derive(Clone, Default)]
        pub struct Options {
            pub given: OptionSet,
            $(pub $field: $type),*
        }

        pub const OPTIONS: &[(OptionId, OptionSpec)] = &[$((OptionId::$option, $spec)),*];

        const _: () = assert!(OPTIONS.len() <= OptionSet::BITS as usize, "widen OptionSet");

        impl OptionId {
            /// Looks up the keyword `text` among the options that `command_id` accepts or ignores.
            pub(super) fn from_keyword(text: &[u8], command_id: CommandId) -> Option<Self> {
                $({
                    const SPEC: &OptionSpec = &OPTIONS[OptionId::$option as usize].1;
                    if matches_keyword(text, SPEC.name) && command_id.is_in(SPEC.accepted_by | SPEC.ignored_by) {
                        return Some(Self::$option);
                    }
                })*
                None
            }
        }

        /// Indexed by [`OptionId`]. Each function consumes the option's values and sets its field.
        pub(super) static VALUE_PARSERS: &[ValueParser] = &[$(
            |options, cursor, context| {
                let $values = &OptionValues::take(OptionId::$option.spec(), cursor, context)?;
                options.given |= OptionId::$option.bit();
                $parse.map(|value| options.$field.put(value))
            }
        ),*];
    };
}

/// Builds the set of options whose `spec` satisfies `condition`.
macro_rules! select_options {
    ($spec:ident => $condition:expr) => {{
        let (mut set, mut index) = (0, 0);
        while index < OPTIONS.len() {
            let $spec = &OPTIONS[index].1;
            (set, index) = (set | ($condition as OptionSet) << index, index + 1);
        }
        set
    }};
}

/// The options that name a key.
const KEY_OPTIONS: OptionSet = select_options!(spec => spec.has_key_value());
pub const CLOCK_OPTIONS: OptionSet = select_options!(spec => matches!(spec.group, Some(Clock)));
/// The changes that `ALTER` can make.
pub const CHANGE_OPTIONS: OptionSet =
    select_options!(spec => spec.accepted_by == only(Alter)) & !OptionId::FromDate.bit();
pub const REWARD_OPTIONS: OptionSet = OptionId::Cycle.bit()
    | OptionId::Earn.bit()
    | OptionId::Milestones.bit()
    | OptionId::Totals.bit();
/// The options that a scheme can hold.
pub const STORABLE_OPTIONS: OptionSet = select_options!(spec => Define.is_in(spec.accepted_by));

/// The options that one command requires, and those that it ignores.
#[derive(Clone, Copy)]
pub struct CommandOptions {
    pub required: OptionSet,
    pub ignored: OptionSet,
}

pub static COMMAND_OPTIONS: [CommandOptions; COMMANDS.len()] = {
    let (mut table, mut index) = ([CommandOptions { required: 0, ignored: 0 }; _], 0);
    while index < table.len() {
        let command_id = COMMANDS[index].id;
        table[index].required = select_options!(spec => command_id.is_in(spec.required_by));
        table[index].ignored = select_options!(spec => command_id.is_in(spec.ignored_by));
        index += 1;
    }
    table
};

impl OptionId {
    /// The option's bit in an [`OptionSet`].
    pub const fn bit(self) -> OptionSet {
        1 << self as u32
    }

    pub fn spec(self) -> &'static OptionSpec {
        &OPTIONS[self as usize].1
    }
}

impl Options {
    pub fn has(&self, option: OptionId) -> bool {
        self.given & option.bit() != 0
    }

    pub fn has_key_options(&self) -> bool {
        self.given & KEY_OPTIONS != 0
    }
}

const fn only(command_id: CommandId) -> CommandSet {
    command_set(&[command_id])
}

/// The single-user commands. All accept the same rules, so an application can pass one option list
/// to each.
const SINGLE_USER: CommandSet = command_set(&[In, Makeup, Import, Grant, Revoke, Excuse])
    | command_set(&[Streak, Calendar, Stats, Runs, Check, Locate, Count]);
const SINGLE_USER_AND_DEFINE: CommandSet = SINGLE_USER | only(Define);
/// The commands that can write one user.
const USER_WRITES: CommandSet =
    command_set(&[In, Makeup, Revoke, Grant, Excuse, Import, Del, Sync, Alter]);
const RANKINGS: CommandSet = command_set(&[Top, Scan, Histogram]);
const COUNTS: CommandSet = command_set(&[Active, Retention, Lifecycle, Segment]);
const WITH_RULES: CommandSet = SINGLE_USER_AND_DEFINE | RANKINGS;
const WITH_CLOCK: CommandSet = WITH_RULES | COUNTS | only(Rank);
const MAX_DAYS: u32 = 100_000;

options! {
    On(on: Option<Day>) = |v| v.parse(Day::parse),
        OptionSpec::new("ON", &[Text("date")], WITH_CLOCK & !only(Define) | command_set(&[CrossStreak, Sync, Alter])).group(Clock)
            .ignored_by(only(Del))
            .required_by(only(CrossStreak), "ON 2026-03-05").conflicts(OptionId::At.bit())
            .help("Today is this date.");
    At(at: Option<i64>) = |v| v.parse_instant(0),
        OptionSpec::new("AT", &[Text("instant")], WITH_CLOCK | command_set(&[Sync, Alter])).group(Clock).ignored_by(only(Del))
            .help("Now is this instant: Unix seconds, ms or microseconds, or a timestamp with an offset.");
    Tz(tz: Option<Zone>) = |v| v.parse(Zone::parse),
        OptionSpec::new("TZ", &[Text("zone")], WITH_CLOCK | command_set(&[Sync, Alter])).group(Clock).ignored_by(only(Del))
            .help("An IANA name or an offset. Default: ZONE, the scheme's TZ, then sign.timezone.");
    DayStart(day_start: Option<i32>) = |v| v.parse(clock::parse_day_start),
        OptionSpec::new("DAYSTART", &[Text("HH:MM")], WITH_CLOCK & !only(Rank)).group(Clock)
            .help("Before this time it is still the day before.");
    In(span: Option<SpanSpec>) = |v| v.parse(SpanSpec::parse),
        OptionSpec::new("IN", &[Text("span")], WITH_CLOCK | only(CrossStreak))
            .required_by(command_set(&[Active, Retention, Lifecycle]), "IN 2026-03")
            .help("Only these days exist: a date, 2026-03, 2026, date..date, date.., 30d, WEEK, MONTH or YEAR.");

    Strict(strict: bool) = |v| v.parse_flag(),
        OptionSpec::new("STRICT", &[], WITH_RULES | command_set(&[CrossStreak, Rank])).group(Rules).ignored_by(COUNTS)
            .help("An unsigned today is missed.");
    Rest(rest: Option<DaySet>) = |v| v.parse_rest_days(),
        OptionSpec::new("REST", &[Text("days")], WITH_RULES | only(CrossStreak)).group(Rules)
            .help("Excused when unsigned: a comma list of weekdays, dates and date..date.");
    Work(work: Option<DaySet>) = |v| v.parse_rest_days(),
        OptionSpec::new("WORK", &[Text("days")], WITH_RULES | only(CrossStreak)).group(Rules)
            .help("Not rest days after all.");
    Frozen(frozen: Option<BitmapSpec>) = |v| v.parse_companion_bitmap(),
        OptionSpec::new("FROZEN", &[Key("key")], WITH_RULES).group(Rules)
            .help("A bitmap in the same layout, whose set days are excused.");
    Freezes(freezes: Option<Pattern>) = |v| v.parse_user_rule_key(),
        OptionSpec::new("FREEZES", &[Key("key")], WITH_RULES).group(Rules)
            .needs(OptionId::Frozen.bit(), "a FROZEN key of the user's own")
            .help("The user's freezes, each of which covers a missed day.");
    Goal(goal: Option<Goal>) = |v| v.parse_goal(),
        OptionSpec::new("GOAL", &[Integer("n"), Choice(&["WEEK", "MONTH"])], WITH_RULES).group(Rules)
            .conflicts(OptionId::Freezes.bit())
            .help("Count periods in a row with at least n signed days.");
    Grace(grace: Option<u32>) = |v| v.parse_number(1, MAX_GRACE),
        OptionSpec::new("GRACE", &[Integer("n")], WITH_RULES).group(Rules)
            .conflicts(OptionId::Freezes.bit() | OptionId::Goal.bit() | OptionId::Strict.bit())
            .help("Up to n missed days in a row are excused.");
    WeekStart(week_start: Option<Weekday>) = |v| v.parse(parse_weekday),
        OptionSpec::new("WEEKSTART", &[Text("weekday")], WITH_RULES | COUNTS | only(CrossStreak)).group(Rules)
            .help("The first day of a week. Default MON.");
    Zone(zone: Option<Pattern>) = |v| v.parse_user_rule_key(),
        OptionSpec::new("ZONE", &[Key("key")], WITH_RULES).group(Rules)
            .help("The user's own zone. A write stores its TZ here.");

    Cap(cap: Option<u32>) = |v| v.parse_number(0, u32::MAX),
        OptionSpec::new("CAP", &[Integer("n")], SINGLE_USER_AND_DEFINE).group(Writes).needs(OptionId::Freezes.bit(), "FREEZES")
            .help("Freezes are not added past n.");
    Earn(earn: Option<u32>) = |v| v.parse_number(1, MAX_DAYS),
        OptionSpec::new("EARN", &[Integer("n")], SINGLE_USER_AND_DEFINE).group(Writes).needs(OptionId::Freezes.bit(), "FREEZES")
            .help("Add a freeze for each n days of a streak.");
    Cycle(cycle: Option<u32>) = |v| v.parse_number(1, MAX_DAYS),
        OptionSpec::new("CYCLE", &[Integer("n")], SINGLE_USER_AND_DEFINE).group(Writes)
            .help("Say how many cycles of n days a write completes.");
    Milestones(milestones: Option<Box<[u32]>>) = |v| v.parse_thresholds(MAX_DAYS),
        OptionSpec::new("MILESTONES", &[Text("lengths")], SINGLE_USER_AND_DEFINE).group(Writes)
            .help("Report which of these streak lengths a write reaches, as in 3,7,30.");
    Totals(totals: Option<Box<Totals>>) = |v| v.parse_totals(MAX_DAYS).map(Box::new),
        OptionSpec::new("TOTALS", &[Text("counts"), OptionalChoice(&["WEEK", "MONTH", "YEAR"])], SINGLE_USER_AND_DEFINE).group(Writes)
            .help("Report which of these numbers of signed days a write reaches, per period or in all.");
    Within(within: Option<u32>) = |v| v.parse_number(0, MAX_DAYS),
        OptionSpec::new("WITHIN", &[Integer("days")], SINGLE_USER_AND_DEFINE).group(Writes)
            .help("Refuse with TOOLATE a make-up further back than this.");
    Cards(cards: Option<Pattern>) = |v| v.parse_user_key(),
        OptionSpec::new("CARDS", &[Key("key")], SINGLE_USER_AND_DEFINE).group(Writes)
            .help("A make-up takes 1 off this count for each day, or is refused with NOCARDS.");
    MadeUp(made_up: Option<BitmapSpec>) = |v| v.parse_companion_bitmap(),
        OptionSpec::new("MADEUP", &[Key("key")], SINGLE_USER_AND_DEFINE).group(Writes)
            .help("A bitmap in the same layout, of the days that were made up.");
    Quota(quota: Option<u32>) = |v| v.parse_number(0, 31),
        OptionSpec::new("QUOTA", &[Integer("n")], SINGLE_USER_AND_DEFINE).group(Writes).needs(OptionId::MadeUp.bit(), "MADEUP")
            .help("Refuse with NOQUOTA more than n made-up days in a month.");
    Also(also: Vec<BitmapSpec>) = |v| v.parse_bitmap(),
        OptionSpec::new("ALSO", &[Value::Target(TargetSyntax::Bitmap)], SINGLE_USER_AND_DEFINE).group(Writes).repeatable(8, "bitmaps")
            .help("Write the same days in another bitmap. Up to 8 times.");
    Keep(keep: Option<u32>) = |v| v.parse_number(0, MAX_DAYS),
        OptionSpec::new("KEEP", &[Integer("days")], SINGLE_USER_AND_DEFINE).group(Writes)
            .help("A bitmap that is created expires days + 2 after its last day.");
    Log(log: Option<Pattern>) = |v| v.parse_shared_or_user_key(),
        OptionSpec::new("LOG", &[Key("stream")], SINGLE_USER_AND_DEFINE).group(Writes)
            .help("Append an entry for the change. With %u in a scheme, a stream for each user.");
    Note(note: Option<KeyName>) = |v| v.parse_text(4096),
        OptionSpec::new("NOTE", &[Text("text")], SINGLE_USER | command_set(&[Del, Alter])).group(Writes)
            .ignored_by(RANKINGS | COUNTS | command_set(&[Rank, Sync]))
            .help("A field for the LOG entry. EXCUSE, IMPORT, DEL and ALTER are logged only with it.");
    Board(boards: Vec<Board>) = |v| v.parse_shared_key().and_then(|name| Ok(Board { name, metric: v.parse_metric()? })),
        OptionSpec::new("BOARD", &[Key("name"), OptionalChoice(METRIC_KEYWORDS)], only(Define)).repeatable(3, "boards")
            .help("Index a ranking for TOP, RANK, SCAN and HISTOGRAM. Once for each metric. Default STREAK.");
    Settings(settings: Option<Pattern>) = |v| v.parse_user_rule_key(),
        OptionSpec::new("SETTINGS", &[Key("key")], only(Define))
            .help("The user's own rules, which SIGN.ALTER stores here.");
    Index(index: bool) = |v| v.parse_flag(),
        OptionSpec::new("INDEX", &[], only(Define))
            .help("Index every user's days for ACTIVE, RETENTION, LIFECYCLE, SEGMENT and BY TOTAL.");
    Replace(replace: bool) = |v| v.parse_flag(),
        OptionSpec::new("REPLACE", &[], only(Define))
            .help("Allow a new pattern or layout, or a DAILY key that limits ids to numbers. Not stored.");

    Marks(marks: Option<SpanSpec>) = |v| v.parse(SpanSpec::parse),
        OptionSpec::new("MARKS", &[Text("span")], only(Stats)).help("Add these days, a character each.");
    CalendarAs(calendar_format: Option<CalendarFormat>) =
        |v| v.parse_choice(&[CalendarFormat::Dates, CalendarFormat::Marks, CalendarFormat::Grid], "DATES, MARKS or GRID"),
        OptionSpec::new("AS", &[Choice(&["DATES", "MARKS", "GRID"])], only(Calendar))
            .help("The signed dates (default), a character a day, or a calendar for people.");
    With(friends: Vec<UserId>) = |v| v.parse(UserId::parse),
        OptionSpec::new("WITH", &[Text("id")], only(Streak)).repeatable(16, "friends")
            .conflicts(OptionId::Goal.bit() | OptionId::Grace.bit())
            .help("With a scheme, the streak shared with this user. Up to 16 times.");
    Days(days: Option<Vec<Day>>) = |v| v.parse_day_list(),
        OptionSpec::new("DAYS", &[Text("days")], only(Import)).conflicts(OptionId::From.bit())
            .help("A comma list of dates and date..date.");
    From(from: Option<Box<TargetArg>>) = |v| v.parse_target().map(Box::new),
        OptionSpec::new("FROM", &[Value::Target(TargetSyntax::OneUser)], only(Import))
            .help("Every signed day of this user.");
    All(all: bool) = |v| v.parse_flag(),
        OptionSpec::new("ALL", &[], only(Del)).help("With a scheme, erase ZONE, SETTINGS, CARDS, ALSO and the user's own LOG too.");
    User(user: Option<UserId>) = |v| v.parse(UserId::parse),
        OptionSpec::new("USER", &[Text("id")], command_set(&[Rank, Sync, Alter])).conflicts(OptionId::Score.bit())
            .help("This user.");
    GrantType(grant_type: Option<GrantType>) = |v| v.parse_choice(&[GrantType::Freezes, GrantType::Cards], "FREEZES or CARDS"),
        OptionSpec::new("TYPE", &[Choice(&["FREEZES", "CARDS"])], only(Grant)).help("Freezes (default), or make-up cards.");
    Clear(clear: bool) = |v| v.parse_flag(),
        OptionSpec::new("CLEAR", &[], only(Excuse)).help("Clear these days in FROZEN. No freeze is refunded.");
    Once(once: Option<Box<OnceKey>>) = |v| v.parse_once_key().map(Box::new),
        OptionSpec::new("ONCE", &[Key("key")], USER_WRITES)
            .help("Store the reply at this key for 7 days. A repeat gets that reply and changes nothing.");
    Score(score: Option<u32>) = |v| v.parse_number(0, u32::MAX),
        OptionSpec::new("SCORE", &[Integer("n")], only(Rank)).help("A user with this score.");

    NewRest(new_rest: Option<Box<DaySet>>) = |v| v.parse_rest_change().map(Box::new),
        OptionSpec::new("REST", &[Text("days")], only(Alter))
            .help("Weekdays, or NONE, replace the weekly rest days. A scheme's dates are added as holidays.");
    NewWork(new_work: Option<Box<DaySet>>) = |v| v.parse_dates(MAX_DATE_RANGES).map(Box::new),
        OptionSpec::new("WORK", &[Text("dates")], only(Alter)).help("Add working days to a scheme.");
    NewGoal(new_goal: Option<Goal>) = |v| v.parse_goal(),
        OptionSpec::new("GOAL", &[Integer("n"), Choice(&["WEEK", "MONTH"])], only(Alter))
            .help("For periods that begin on or after the date. The unit is the scheme's.");
    NewGrace(new_grace: Option<u32>) = |v| v.parse_number(0, MAX_GRACE),
        OptionSpec::new("GRACE", &[Integer("n")], only(Alter))
            .help("For gaps whose first missed day is on or after the date. 0 is none.");
    NewDayStart(new_day_start: Option<i32>) = |v| v.parse(clock::parse_day_start),
        OptionSpec::new("DAYSTART", &[Text("HH:MM")], only(Alter)).help("The user's days begin at this time.");
    Hidden(hidden: Option<bool>) = |v| v.parse_choice(&[true, false], "YES or NO"),
        OptionSpec::new("HIDDEN", &[Choice(&["YES", "NO"])], only(Alter))
            .help("Leave the user out of TOP and RANK, at once.");
    Reset(reset: bool) = |v| v.parse_flag(),
        OptionSpec::new("RESET", &[], only(Alter)).help("The inherited rules hold again.");
    FromDate(from_date: Option<Day>) = |v| v.parse(Day::parse),
        OptionSpec::new("FROM", &[Text("date")], only(Alter)).help("The first day of the changes. Default tomorrow.");
    Around(around: Option<u32>) = |v| v.parse_number(0, 100),
        OptionSpec::new("AROUND", &[Integer("n")], only(Rank)).conflicts(OptionId::Score.bit())
            .help("Add the user's row, and up to n rows on each side of it.");

    ByMetric(metric: Option<ScoreMetric>) = |v| v.parse_metric(),
        OptionSpec::new("BY", &[Choice(METRIC_KEYWORDS)], command_set(&[Top, Rank, Histogram]))
            .help("The live streak (default), the longest, or the signed days.");
    TopCount(top_count: Option<u32>) = |v| v.parse_user_count(),
        OptionSpec::new("COUNT", &[Integer("n")], only(Top)).help("How many users. Default 10, at most 10000.");
    Offset(offset: Option<u32>) = |v| v.parse_number(0, u32::MAX),
        OptionSpec::new("OFFSET", &[Integer("n")], only(Top)).help("Pass over this many first.");
    MinStreak(min_streak: Option<u32>) = |v| v.parse_number(1, u32::MAX),
        OptionSpec::new("MIN", &[Integer("n")], only(Scan)).help("Only streaks of at least n. Default 1.");
    AtRisk(at_risk: bool) = |v| v.parse_flag(),
        OptionSpec::new("ATRISK", &[], only(Scan)).conflicts(OptionId::Strict.bit() | OptionId::Goal.bit())
            .help("Only users whose streak is due today.");
    Ends(ends: Option<(i64, i64)>) = |v| v.parse_instant_range(),
        OptionSpec::new("ENDS", &[Text("after"), Text("until")], only(Scan))
            .conflicts(OptionId::Strict.bit() | OptionId::Goal.bit())
            .help("ATRISK, for users whose today ends between these instants.");
    Lost(lost: Option<(i64, i64)>) = |v| v.parse_instant_range(),
        OptionSpec::new("LOST", &[Text("after"), Text("until")], only(Scan))
            .conflicts(OptionId::AtRisk.bit() | OptionId::Ends.bit())
            .help("Only users whose streak ended between these instants, and who have not signed since.");

    MinDays(min_days: Option<u32>) = |v| v.parse_number(1, u32::MAX),
        OptionSpec::new("MIN", &[Integer("n")], command_set(&[Active, Segment]))
            .help("Only users who signed on at least n days. Default 1.");
    Every(every: bool) = |v| v.parse_flag(),
        OptionSpec::new("EVERY", &[], only(Segment)).help("Only users who signed on every day that is not excused.");
    ByPeriod(period: Option<Unit>) =
        |v| v.parse_choice(&[Unit::Day, Unit::Week(Weekday::Mon), Unit::Month], "DAY, WEEK or MONTH"),
        OptionSpec::new("BY", &[Choice(&["DAY", "WEEK", "MONTH"])], command_set(&[Active, Retention, Lifecycle]))
            .help("A row for each period.");
    Window(window: Option<u32>) = |v| v.parse_number(1, 3660),
        OptionSpec::new("WINDOW", &[Integer("n")], only(Active)).needs(OptionId::ByPeriod.bit(), "BY DAY")
            .help("Each row counts the n days that end on it.");
    Cohort(cohort: Option<Cohort>) = |v| v.parse_cohort(),
        OptionSpec::new("COHORT", &[KeyOr("pattern", "FIRST")], only(Retention))
            .help("Take the cohorts from these keys. With FIRST, from each user's first day ever.");
    After(after: Option<Vec<OffsetRange>>) = |v| v.parse_offset_ranges(400),
        OptionSpec::new("AFTER", &[Text("periods")], only(Retention)).help("Only these columns, as in 1,2..7,30.. A range counts activity in any of its periods.");
    AsGrid(grid: bool) = |v| v.parse_choice(&[true], "GRID"),
        OptionSpec::new("AS", &[Choice(&["GRID"])], command_set(&[Histogram, Retention, Lifecycle])).help("A table for people.");
    Or(or: Option<Box<TermSource>>) = |v| v.parse_term_source().map(Box::new),
        OptionSpec::new("OR", &[Value::Target(TargetSyntax::Term)], only(Segment)).repeatable(MAX_TERMS - 1, "more terms")
            .help("Add this term's users to the step.");
    And(and: Option<Box<TermSource>>) = |v| v.parse_term_source().map(Box::new),
        OptionSpec::new("AND", &[Value::Target(TargetSyntax::Term)], only(Segment)).repeatable(MAX_TERMS - 1, "more terms")
            .help("Start a step that keeps only its users.");
    Not(not: Option<Box<TermSource>>) = |v| v.parse_term_source().map(Box::new),
        OptionSpec::new("NOT", &[Value::Target(TargetSyntax::Term)], only(Segment)).repeatable(MAX_TERMS - 1, "more terms")
            .help("Start a step that drops its users.");
    List(list: Option<u64>) = |v| v.parse(decimal::parse_cursor),
        OptionSpec::new("LIST", &[Integer("cursor")], only(Segment)).help("List the users who are left, in pages.");

    PageCount(page_count: Option<u32>) = |v| v.parse_user_count(),
        OptionSpec::new("COUNT", &[Integer("n")], command_set(&[Scan, Segment]))
            .help("About how much one call does. Default 10, at most 10000.");
    Among(among: Option<Pattern>) = |v| v.parse_shared_key(),
        OptionSpec::new("AMONG", &[Key("key")], RANKINGS | command_set(&[Rank, Active, Retention, Lifecycle]))
            .help("Only the ids in this set or, with DAILY, in this bitmap.");
    Local(local: bool) = |v| v.parse_flag(),
        OptionSpec::new("LOCAL", &[], RANKINGS | COUNTS | only(Rank))
            .help("In a cluster, answer for this node's users alone.");
}
