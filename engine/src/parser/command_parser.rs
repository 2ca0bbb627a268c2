//! Parses the arguments of a call into a [`Command`] and its [`Options`].

use super::argument_index::ArgumentIndex;
use super::command::{Command, KeyList};
use super::command_table::{CommandId, Operand};
use super::option_spec::OptionSet;
use super::option_table::{
    CHANGE_OPTIONS, COMMAND_OPTIONS, OptionId, Options, STORABLE_OPTIONS, VALUE_PARSERS,
};
use super::target::{self, TargetArg, TargetKind};
use super::terms::{TermSource, TermsBuilder};
use super::tokenizer::{JOIN_OPTIONS, OptionTokenizer, TERM_OPTIONS};
use super::validation::{build_missing_option_error, check_options};
use super::values::{OptionContext, parse_day_list};
use crate::calendar::{Day, Span, Unit};
use crate::decimal;
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Key};
use crate::keys::{BitmapSpec, Layout, Pattern};
use crate::query::Join;
use crate::streak::MAX_DAYS;

const MAX_GRANT: u32 = 1_000_000_000;

pub struct Parser<'a> {
    command_id: CommandId,
    tokenizer: OptionTokenizer<'a>,
    /// The index of the next operand in the command's table row.
    operand_index: usize,
    pub options: Options,
    /// The call's first key or pattern. In a cluster, all other keys must share its hash tag.
    pub first_key: Option<&'a [u8]>,
    /// The scheme's name, if `first_key` is `scheme@{id}`.
    pub short_form_scheme: Option<&'a [u8]>,
}

/// What precedes the options. It decides which of them are allowed.
enum OptionScope<'a> {
    /// A key or pattern in this layout.
    Bitmap(Layout),
    Scheme,
    /// `key OFFSET n`.
    Offset,
    /// The first term of `SEGMENT`.
    Terms(&'a mut TermsBuilder),
    /// No single bitmap or scheme.
    Other,
}

impl<'a> Parser<'a> {
    /// `argv[0]`, the command's name, is not read.
    #[inline(always)]
    pub fn new(command_id: CommandId, argv: &'a [&'a [u8]]) -> Self {
        Self {
            command_id,
            tokenizer: OptionTokenizer::new(command_id, argv),
            operand_index: 0,
            options: Options::default(),
            first_key: None,
            short_form_scheme: None,
        }
    }

    /// Parses all arguments, and fills `self.options` and `self.first_key`.
    #[inline(always)]
    pub fn parse_command(&mut self, host: &dyn Host) -> Result<Command<'a>> {
        Ok(match self.command_id {
            CommandId::In => Command::In(self.parse_target_and_options(host)?),
            CommandId::Makeup => {
                let target = self.parse_target()?;
                let text = self.next_operand()?[0];
                let days =
                    parse_makeup_days(text).map_err(|reason| reason.with_value("date", text))?;
                self.parse_target_options(&target, host)?;
                Command::Makeup { target, days, is_range: Day::parse(text).is_err() }
            }
            CommandId::Revoke => {
                let target = self.parse_target()?;
                let day = self.parse_value("date", Day::parse)?;
                self.parse_target_options(&target, host)?;
                Command::Revoke { target, day }
            }
            CommandId::Grant => {
                let target = self.parse_target()?;
                let count = self.parse_value("n", parse_grant_count)?;
                self.parse_target_options(&target, host)?;
                Command::Grant { target, count }
            }
            CommandId::Excuse => {
                let target = self.parse_target()?;
                let days = parse_day_list("days", self.next_operand()?[0])?;
                self.parse_target_options(&target, host)?;
                Command::Excuse { target, days }
            }
            CommandId::Import => Command::Import(self.parse_target_and_options(host)?),
            CommandId::Del => Command::Del(self.parse_target_and_options(host)?),
            CommandId::Define => {
                let signed = self.parse_definition(host)?;
                let key = Key { name: self.argv()[1], declared: Some(1) };
                let stored_args = self.build_argument_index().iter_stored_args().collect();
                Command::Define { key, signed, stored_args }
            }
            CommandId::Alter => self.parse_alter(host)?,
            CommandId::Sync => self.parse_sync(host)?,
            CommandId::Drop => Command::Drop(self.parse_scheme_key(host)?),
            CommandId::Info => Command::Info(self.parse_scheme_key_or_short_form(host)?),
            CommandId::Schemes => {
                self.parse_options(OptionScope::Other, host).map(|()| Command::Schemes)?
            }
            CommandId::Streak => self.parse_streak(host)?,
            CommandId::CrossStreak => self.parse_cross_streak(host)?,
            CommandId::Check => Command::Check(self.parse_target_and_options(host)?),
            CommandId::Locate => Command::Locate(self.parse_target_and_options(host)?),
            CommandId::Count => Command::Count(self.parse_target_and_options(host)?),
            CommandId::Calendar => Command::Calendar(self.parse_target_and_options(host)?),
            CommandId::Stats => Command::Stats(self.parse_target_and_options(host)?),
            CommandId::Runs => Command::Runs(self.parse_target_and_options(host)?),
            CommandId::Top => Command::Top(self.parse_target_and_options(host)?),
            CommandId::Rank => {
                let key = self.parse_scheme_key_or_short_form(host)?;
                Command::Rank(TargetArg::from_scheme_key(key, None))
            }
            CommandId::Scan => {
                let cursor = self.parse_value("cursor", decimal::parse_cursor)?;
                Command::Scan { target: self.parse_target_and_options(host)?, cursor }
            }
            CommandId::Histogram => Command::Histogram(self.parse_target_and_options(host)?),
            CommandId::Active => Command::Active {
                target: self.parse_target_and_options(host)?,
                span: require_option(OptionId::In, self.options.span)?,
            },
            CommandId::Retention => Command::Retention {
                target: self.parse_target_and_options(host)?,
                span: require_option(OptionId::In, self.options.span)?,
                span_text: self.build_argument_index().get_option_value(OptionId::In),
            },
            CommandId::Lifecycle => Command::Lifecycle {
                target: self.parse_target_and_options(host)?,
                span: require_option(OptionId::In, self.options.span)?,
            },
            CommandId::Segment => self.parse_segment(host)?,
            CommandId::Help => {
                let topic = self.next_operand()?.first().copied();
                self.parse_options(OptionScope::Other, host)?;
                Command::Help { topic }
            }
        })
    }

    /// Parses the arguments of `DEFINE`, and returns the bitmap of signed days.
    pub fn parse_definition(&mut self, host: &dyn Host) -> Result<BitmapSpec> {
        self.next_operand()?;
        let signed = target::parse_bitmap(self.next_operand()?, "pattern", true)?;
        self.parse_options(OptionScope::Bitmap(signed.layout), host)?;
        Ok(signed)
    }

    /// Parses a scheme's name and the options after it.
    fn parse_scheme_key(&mut self, host: &dyn Host) -> Result<Key<'a>> {
        let key = Key { name: self.next_operand()?[0], declared: Some(1) };
        self.parse_options(OptionScope::Scheme, host).map(|()| key)
    }

    /// Like [`Self::parse_scheme_key`], and reads `scheme@{id}` as `scheme USER id` unless the call
    /// has `USER`. Beside `SCORE`, or in a command with no user, the id only selects the node.
    fn parse_scheme_key_or_short_form(&mut self, host: &dyn Host) -> Result<Key<'a>> {
        let short_form = self.argv().get(1).and_then(|text| target::split_short_form(text));
        let Some((name, id)) = short_form else { return self.parse_scheme_key(host) };
        let index = self.build_argument_index();
        if index.has_option(OptionId::User) {
            return self.parse_scheme_key(host);
        }
        let id = target::parse_short_form_id(id)?;
        if self.command_id.is_in(OptionId::User.spec().accepted_by)
            && !index.has_option(OptionId::Score)
        {
            self.options.user = Some(id);
            self.options.given |= OptionId::User.bit();
        }
        self.short_form_scheme = Some(name);
        self.parse_scheme_key(host).map(|_| Key::derived(name))
    }

    /// The user of the scheme `key`, if the call names one.
    fn find_user_target(&self, key: Key) -> Result<Option<TargetArg>> {
        match self.options.user.clone() {
            None if self.options.once.is_some() => {
                Err(ErrorReason::Requires("USER").with_argument("ONCE"))
            }
            user => Ok(user.map(|user| TargetArg::from_scheme_key(key, Some(user)))),
        }
    }

    fn parse_alter(&mut self, host: &dyn Host) -> Result<Command<'a>> {
        let key = self.parse_scheme_key_or_short_form(host)?;
        if self.options.given & CHANGE_OPTIONS == 0 {
            return Err(ErrorReason::Required("REST SAT,SUN").with_argument("change"));
        } else if let Some(target) = self.find_user_target(key)? {
            return Ok(Command::AlterUser(target));
        }
        let index = self.build_argument_index();
        let [work, rest] = [OptionId::NewWork, OptionId::NewRest].map(|it| index.find_option(it));
        Ok(Command::AlterScheme { key, is_work_first: work < rest })
    }

    fn parse_sync(&mut self, host: &dyn Host) -> Result<Command<'a>> {
        let key = self.parse_scheme_key_or_short_form(host)?;
        match self.find_user_target(key)? {
            Some(target) => Ok(Command::SyncUser(target)),
            None if self.options.on.is_some() => {
                Err(ErrorReason::Requires("USER").with_argument("ON"))
            }
            None => Ok(Command::SyncScheme(key)),
        }
    }

    fn parse_streak(&mut self, host: &dyn Host) -> Result<Command<'a>> {
        let args = self.next_operand()?;
        if TargetKind::from_args(args) != TargetKind::Offset {
            let target = self.parse_target_args(args)?;
            self.parse_target_options(&target, host)?;
            return Ok(Command::Streak(target));
        }
        let today_offset = decimal::parse_in_range(args[2], 0, u32::MAX)
            .map_err(|reason| reason.with_value("OFFSET", args[2]))?;
        let mut key = Pattern::parse(args[0], None, false)
            .map_err(|reason| reason.with_value("key", args[0]))?;
        key.declare(Some(1));
        self.parse_options(OptionScope::Offset, host)?;
        Ok(Command::StreakAtOffset { key, today_offset })
    }

    fn parse_cross_streak(&mut self, host: &dyn Host) -> Result<Command<'a>> {
        let end = 1 + self.next_operand()?.len();
        let positions = target::get_key_list_range(self.argv(), 1);
        let names = &self.argv()[positions.clone()];
        let layout_args = &self.argv()[positions.end - 1..end];
        let is_monthly = TargetKind::from_args(layout_args) == TargetKind::Monthly;
        let unit = if is_monthly { Unit::Month } else { Unit::Year };
        let base = target::parse_base(layout_args)?;
        for name in names {
            Pattern::check_literal(name).map_err(|reason| reason.with_value("key", name))?;
        }
        self.parse_options(OptionScope::Other, host)?;
        Ok(Command::CrossStreak {
            keys: KeyList { names, first_position: positions.start, unit, base },
            today: require_option(OptionId::On, self.options.on)?,
        })
    }

    fn parse_segment(&mut self, host: &dyn Host) -> Result<Command<'a>> {
        let mut builder = TermsBuilder::default();
        let args = self.next_operand()?;
        self.record_short_form(args);
        builder.start_term(Join::Or, TermSource::parse(args, "pattern")?);
        self.parse_options(OptionScope::Terms(&mut builder), host)?;
        let terms = builder.build()?;
        if self.options.page_count.is_some() && self.options.list.is_none() {
            return Err(ErrorReason::Requires("LIST").with_argument("COUNT"));
        }
        Ok(Command::Segment(terms))
    }

    fn argv(&self) -> &'a [&'a [u8]] {
        self.tokenizer.cursor.argv
    }

    fn build_argument_index(&self) -> ArgumentIndex<'a> {
        ArgumentIndex::new(self.command_id, self.argv())
    }

    /// Consumes the next operand of the command's table row, and returns its arguments.
    #[inline(always)]
    fn next_operand(&mut self) -> Result<&'a [&'a [u8]]> {
        let operand = &self.command_id.spec().operands[self.operand_index];
        let cursor = &mut self.tokenizer.cursor;
        let start = cursor.next;
        cursor.skip_operand(operand)?;
        let args = &cursor.argv[start..cursor.next];
        self.operand_index += 1;
        self.first_key = self.first_key.or(match operand {
            Operand::Target(_) | Operand::NewSchemeKey => Some(args[0]),
            Operand::KeyList => Some(args[1]),
            Operand::Value(..) | Operand::Cursor | Operand::Topic => None,
        });
        Ok(args)
    }

    /// Parses an operand of one argument. `label` names it in errors.
    fn parse_value<T>(
        &mut self,
        label: &str,
        parse: fn(&[u8]) -> Result<T, ErrorReason>,
    ) -> Result<T> {
        let text = self.next_operand()?[0];
        parse(text).map_err(|reason| reason.with_value(label, text))
    }

    #[inline(always)]
    fn parse_target(&mut self) -> Result<TargetArg> {
        let args = self.next_operand()?;
        self.parse_target_args(args)
    }

    /// `args` are those of the call's first target.
    #[inline(always)]
    fn record_short_form(&mut self, args: &[&'a [u8]]) {
        if let [text] = args {
            self.short_form_scheme = target::split_short_form(text).map(|(name, _)| name);
        }
    }

    /// `args` are those of the operand that was consumed last.
    #[inline(always)]
    fn parse_target_args(&mut self, args: &[&'a [u8]]) -> Result<TargetArg> {
        self.record_short_form(args);
        if self.command_id.is_for_all_users() {
            return TargetArg::parse(args, "pattern", true, None);
        }
        TargetArg::parse(args, "key", false, Some(self.tokenizer.cursor.next - args.len()))
    }

    #[inline(always)]
    fn parse_target_and_options(&mut self, host: &dyn Host) -> Result<TargetArg> {
        let target = self.parse_target()?;
        self.parse_target_options(&target, host)?;
        Ok(target)
    }

    fn parse_target_options(&mut self, target: &TargetArg, host: &dyn Host) -> Result<()> {
        let scope = match target {
            TargetArg::Bitmap(bitmap) => OptionScope::Bitmap(bitmap.layout),
            TargetArg::Scheme { .. } => OptionScope::Scheme,
        };
        self.parse_options(scope, host)
    }

    /// Parses and checks all remaining arguments as options.
    fn parse_options(&mut self, mut scope: OptionScope, host: &dyn Host) -> Result<()> {
        let forbidden = scope.get_forbidden_options(self.command_id);
        let ignored = COMMAND_OPTIONS[self.command_id as usize].ignored;
        let context = &OptionContext { layout: scope.layout(), host };
        let mut first_ignored = None;
        while let Some(option) = self.tokenizer.next_option()? {
            let (parse, cursor) = (VALUE_PARSERS[option as usize], &mut self.tokenizer.cursor);
            if option.bit() & forbidden != 0 {
                return Err(match scope {
                    OptionScope::Offset => {
                        ErrorReason::Conflict("any option but STRICT").with_argument("OFFSET")
                    }
                    _ => ErrorReason::BelongsInScheme.with_argument(option.spec().name),
                });
            } else if option.bit() & ignored != 0 {
                first_ignored.get_or_insert(cursor.argv[cursor.next - 1]);
                parse(&mut Options::default(), cursor, context)?;
                continue;
            }
            parse(&mut self.options, cursor, context)?;
            if let OptionScope::Terms(terms) = &mut scope
                && option.bit() & (JOIN_OPTIONS | TERM_OPTIONS) != 0
            {
                terms.take_option(&mut self.options)?;
            }
        }
        if let Some(keyword) = first_ignored.filter(|_| !scope.has_scheme()) {
            let reason = ErrorReason::UnsupportedOption(self.command_id.spec().name);
            return Err(reason.with_value("option", keyword));
        }
        if let Some(once) = &mut self.options.once {
            let index = ArgumentIndex::new(self.command_id, self.tokenizer.cursor.argv);
            once.fingerprint = index.compute_fingerprint();
        }
        check_options(self.command_id, &self.options)
    }
}

impl OptionScope<'_> {
    fn layout(&self) -> Option<Layout> {
        if let Self::Bitmap(layout) = self { Some(*layout) } else { None }
    }

    fn has_scheme(&self) -> bool {
        match self {
            Self::Scheme => true,
            Self::Terms(terms) => terms.has_scheme(),
            Self::Bitmap(_) | Self::Offset | Self::Other => false,
        }
    }

    /// A call cannot override a scheme's stored options, except `AT`, `TZ` and, in a read, `IN` and
    /// `STRICT`.
    fn get_forbidden_options(&self, command_id: CommandId) -> OptionSet {
        let stored = STORABLE_OPTIONS & !(OptionId::At.bit() | OptionId::Tz.bit());
        match self {
            Self::Offset => !OptionId::Strict.bit(),
            Self::Scheme if command_id.writes() => stored,
            Self::Scheme => stored & !(OptionId::In.bit() | OptionId::Strict.bit()),
            Self::Bitmap(_) | Self::Terms(_) | Self::Other => 0,
        }
    }
}

fn require_option<T>(option: OptionId, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| build_missing_option_error(option.spec()))
}

fn parse_makeup_days(text: &[u8]) -> Result<Span, ErrorReason> {
    match Span::parse(text)? {
        days if days.len() > MAX_DAYS as usize => {
            Err(ErrorReason::Limit(MAX_DAYS as usize, "days"))
        }
        days => Ok(days),
    }
}

fn parse_grant_count(text: &[u8]) -> Result<i64, ErrorReason> {
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
    decimal::parse_in_range(digits, 0, MAX_GRANT)
        .map(|count| sign * i64::from(count))
        .map_err(|_| ErrorReason::Expected("an integer from -1000000000 to 1000000000"))
}
