//! Targets: the arguments that select the bitmaps, as a pattern with a layout or as a scheme.

use std::ops::Range;

use crate::calendar::Unit;
use crate::decimal;
use crate::error::{ErrorReason, Result};
use crate::host::{ArgSpec, ArgType, Key};
use crate::keys::{BitmapSpec, Layout, Pattern, UserId};
use crate::text::matches_keyword;

#[derive(Clone)]
pub enum TargetArg {
    Bitmap(BitmapSpec),
    Scheme { key: Pattern, user: Option<UserId> },
}

impl TargetArg {
    /// Parses `args` into a target. `args[0]` is the key or pattern, and `label` names it in errors.
    /// `declared` is its index in `argv`, if the server has checked it as a key.
    #[inline(always)]
    pub(super) fn parse(
        args: &[&[u8]],
        label: &str,
        for_all_users: bool,
        declared: Option<usize>,
    ) -> Result<Self> {
        let user = match TargetKind::from_args(args) {
            TargetKind::Scheme => match split_short_form(args[0]) {
                // In a query over all users, the id only selects the node.
                Some((name, id)) => {
                    let user = (!for_all_users).then_some(parse_short_form_id(id)?);
                    return Ok(Self::Scheme { key: Pattern::from_literal(name), user });
                }
                None => None,
            },
            TargetKind::User => {
                Some(UserId::parse(args[2]).map_err(|reason| reason.with_value("USER", args[2]))?)
            }
            _ => {
                let mut bitmap = parse_bitmap(args, label, for_all_users)?;
                bitmap.pattern.declare(declared);
                return Ok(Self::Bitmap(bitmap));
            }
        };
        Ok(Self::from_scheme_key(Key { name: args[0], declared }, user))
    }

    #[inline(always)]
    pub(super) fn from_scheme_key(scheme: Key, user: Option<UserId>) -> Self {
        let mut key = Pattern::from_literal(scheme.name);
        key.declare(scheme.declared);
        Self::Scheme { key, user }
    }
}

fn find_short_form_marker(text: &[u8]) -> Option<usize> {
    text.windows(2).position(|pair| pair == b"@{")
}

pub fn contains_short_form_marker(text: &[u8]) -> bool {
    find_short_form_marker(text).is_some()
}

/// Splits `scheme@{id}` at its first `@{`.
pub fn split_short_form(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.strip_suffix(b"}")?;
    find_short_form_marker(text).map(|index| (&text[..index], &text[index + 2..]))
}

pub(super) fn parse_short_form_id(id: &[u8]) -> Result<UserId> {
    UserId::parse(id).map_err(|reason| reason.with_value("id", id))
}

/// Parses a pattern and its layout. `label` names the pattern in errors.
#[inline(always)]
pub fn parse_bitmap(args: &[&[u8]], label: &str, for_all_users: bool) -> Result<BitmapSpec> {
    let layout = match TargetKind::from_args(args) {
        TargetKind::Monthly => Layout::Periodic { unit: Unit::Month, base: parse_base(args)? },
        TargetKind::Yearly => Layout::Periodic { unit: Unit::Year, base: parse_base(args)? },
        TargetKind::Since => {
            Layout::parse_since(args[2]).map_err(|reason| reason.with_value("SINCE", args[2]))?
        }
        TargetKind::Daily => Layout::Daily { id: parse_number(args.get(2), "DAILY", u32::MAX)? },
        TargetKind::Offset | TargetKind::User | TargetKind::Ids | TargetKind::Scheme => {
            let reason = ErrorReason::Expected(TargetSyntax::Bitmap.describe_expected(true));
            return Err(reason.with_argument("layout"));
        }
    };
    BitmapSpec::parse(args[0], layout, for_all_users)
        .map_err(|reason| reason.with_value(label, args[0]))
}

/// Returns `n` from `key MONTHLY|YEARLY [BASE n]`, or 0.
pub fn parse_base(args: &[&[u8]]) -> Result<u32> {
    Ok(parse_number(args.get(3), "BASE", 1)?.unwrap_or(0))
}

fn parse_number(text: Option<&&[u8]>, label: &str, max: u32) -> Result<Option<u32>> {
    let Some(text) = text else { return Ok(None) };
    decimal::parse_in_range(text, 0, max).map(Some).map_err(|reason| reason.with_value(label, text))
}

/// The indexes in `argv` of the keys after `numkeys`, which is at index `start`.
pub(super) fn get_key_list_range(argv: &[&[u8]], start: usize) -> Range<usize> {
    let count = argv.get(start).and_then(|count| decimal::parse_digits(count)).unwrap_or(0);
    start + 1..(start + 1).saturating_add(count as usize)
}

/// The forms of target that an operand or option accepts.
#[derive(Clone, Copy, PartialEq)]
pub enum TargetSyntax {
    OneUser,
    OneUserOrOffset,
    /// A pattern and a layout, never a scheme. `DAILY` takes an id, except in `DEFINE`.
    Bitmap,
    AllUsers,
    Definition,
    Term,
    Scheme,
    MonthsOrYears,
}

/// The form of a target, determined by the keyword after its key.
#[derive(Clone, Copy, PartialEq)]
pub enum TargetKind {
    Monthly,
    Yearly,
    Since,
    Daily,
    Offset,
    User,
    Ids,
    /// A scheme's key, or `scheme@{id}`, with no keyword after it.
    Scheme,
}

const KINDS: [(&str, TargetKind); 7] = [
    ("MONTHLY", TargetKind::Monthly),
    ("USER", TargetKind::User),
    ("SINCE", TargetKind::Since),
    ("YEARLY", TargetKind::Yearly),
    ("DAILY", TargetKind::Daily),
    ("OFFSET", TargetKind::Offset),
    ("IDS", TargetKind::Ids),
];

pub const LAYOUT_HELP: [(&str, &str); 4] = [
    (
        "MONTHLY [BASE 0|1]",
        "A key a month, such as sign:1001:%Y%m. BASE is the bit of its first day.",
    ),
    ("YEARLY [BASE 0|1]", "A key a year, such as sign:1001:%Y."),
    ("SINCE date[..date]", "One key, whose bit 0 is that date."),
    (
        "DAILY id",
        "A key a day, such as dau:%Y%m%d, with a bit for each user id. No id for all users.",
    ),
];

/// The layouts of a pattern that matches all users' keys.
pub const LAYOUT_HELP_FOR_ALL: [(&str, &str); 4] = [
    (
        "MONTHLY [BASE 0|1]",
        "A key a month, such as sign:%u:%Y%m. BASE is the bit of its first day.",
    ),
    ("YEARLY [BASE 0|1]", "A key a year, such as sign:%u:%Y."),
    ("SINCE date[..date]", "One key, such as sign:%u, whose bit 0 is that date."),
    ("DAILY", "A key a day, such as dau:%Y%m%d, with a bit for each user id."),
];

impl TargetSyntax {
    /// The kind that `keyword` names, if this syntax accepts it.
    pub fn match_kind(self, keyword: &[u8]) -> Option<TargetKind> {
        let kind = TargetKind::from_keyword(keyword)?;
        let is_allowed = match kind {
            TargetKind::Monthly | TargetKind::Yearly => self != Self::Scheme,
            TargetKind::Since | TargetKind::Daily => {
                !matches!(self, Self::Scheme | Self::MonthsOrYears)
            }
            TargetKind::User => matches!(self, Self::OneUser | Self::OneUserOrOffset),
            TargetKind::Offset => self == Self::OneUserOrOffset,
            TargetKind::Ids | TargetKind::Scheme => self == Self::Term,
        };
        is_allowed.then_some(kind)
    }

    /// Whether a key with no keyword after it is accepted as a scheme.
    pub fn accepts_bare_scheme(self) -> bool {
        matches!(self, Self::AllUsers | Self::Term | Self::Scheme)
    }

    /// Whether `scheme@{id}` with no keyword after it is accepted.
    pub fn accepts_short_form(self) -> bool {
        !matches!(self, Self::Bitmap | Self::Definition | Self::MonthsOrYears)
    }

    /// The keywords that may follow the key, for an error message.
    pub fn describe_expected(self, is_pattern: bool) -> &'static str {
        match self {
            Self::OneUser | Self::OneUserOrOffset if !is_pattern => {
                "MONTHLY, YEARLY, SINCE date or DAILY id, or USER id after a scheme"
            }
            Self::OneUser | Self::Bitmap => "MONTHLY, YEARLY, SINCE date or DAILY id",
            Self::OneUserOrOffset => "MONTHLY, YEARLY, SINCE date, DAILY id or OFFSET n",
            Self::MonthsOrYears => "MONTHLY or YEARLY after numkeys keys",
            _ => "MONTHLY, YEARLY, SINCE date or DAILY",
        }
    }

    /// The target's entry in `COMMAND DOCS` and the syntax lines.
    pub fn describe(self, for_all_users: bool) -> ArgSpec {
        let new_arg = |name, shape| ArgSpec::new(name, shape);
        let units = ArgType::OneOf(vec![ArgSpec::flag("MONTHLY"), ArgSpec::flag("YEARLY")]);
        let base = new_arg("0|1", ArgType::Integer).after("BASE").optional();
        let periodic = new_arg("periodic", ArgType::Block(vec![new_arg("period", units), base]));
        let since = new_arg("date[..date]", ArgType::Text).after("SINCE");
        let daily = if for_all_users {
            ArgSpec::flag("DAILY")
        } else {
            new_arg("id", ArgType::Integer).after("DAILY")
        };
        let layout =
            new_arg("layout", ArgType::OneOf(vec![periodic.clone(), since, daily])).folded();
        let key = new_arg(if for_all_users { "pattern" } else { "key" }, ArgType::Key);
        let pair = |name, first, second| new_arg(name, ArgType::Block(vec![first, second]));
        let (bitmap, scheme) = (pair("bitmap", key, layout), new_arg("scheme", ArgType::Key));
        let member = pair("member", scheme.clone(), new_arg("id", ArgType::Text).after("USER"));
        let short_form = new_arg("scheme@{id}", ArgType::Key);
        let user =
            new_arg("user", ArgType::OneOf(vec![bitmap.clone(), member, short_form])).folded();
        let users = new_arg("users", ArgType::OneOf(vec![bitmap.clone(), scheme.clone()])).folded();
        match self {
            Self::OneUser => user,
            Self::OneUserOrOffset => {
                let offset = new_arg("n", ArgType::Integer).after("OFFSET");
                new_arg(
                    "place",
                    ArgType::OneOf(vec![user, pair("bit", new_arg("key", ArgType::Key), offset)]),
                )
            }
            Self::Bitmap | Self::Definition => bitmap,
            Self::AllUsers => users,
            Self::Term => {
                let ids = pair("ids", new_arg("key", ArgType::Key), ArgSpec::flag("IDS"));
                let threshold =
                    vec![new_arg("n", ArgType::Integer).after("MIN"), ArgSpec::flag("EVERY")];
                let threshold = new_arg("enough", ArgType::OneOf(threshold)).optional();
                let days = vec![users, new_arg("span", ArgType::Text).after("IN"), threshold];
                new_arg("term", ArgType::OneOf(vec![new_arg("days", ArgType::Block(days)), ids]))
                    .folded()
            }
            Self::Scheme => scheme,
            Self::MonthsOrYears => periodic,
        }
    }
}

impl TargetKind {
    #[inline(always)]
    fn from_keyword(text: &[u8]) -> Option<Self> {
        KINDS.into_iter().find(|(name, _)| matches_keyword(text, name)).map(|(_, kind)| kind)
    }

    /// The kind of the target that the cursor has delimited as `args`.
    #[inline(always)]
    pub fn from_args(args: &[&[u8]]) -> Self {
        args.get(1).and_then(|text| Self::from_keyword(text)).unwrap_or(Self::Scheme)
    }

    /// The label in errors of the value that must follow the keyword, or `None` if it takes none.
    pub fn get_value_label(self, for_all_users: bool) -> Option<&'static str> {
        match self {
            Self::Since => Some("SINCE"),
            Self::Daily if !for_all_users => Some("DAILY"),
            Self::Offset => Some("OFFSET"),
            Self::User => Some("USER"),
            _ => None,
        }
    }

    pub fn is_scheme(self) -> bool {
        matches!(self, Self::User | Self::Scheme)
    }
}
