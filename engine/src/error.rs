//! Every error and its message.

use std::fmt::{self, Write};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `YYYY-MM-DD`.
type IsoDate = [u8; 10];

/// An error reply. It is a single line with no NUL byte, for any client input.
#[derive(Debug, PartialEq)]
pub struct Error(Box<(ErrorKind, String)>);

/// The categories of error that callers handle differently.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// The arguments are invalid, or a rule rejects the request.
    Rejected,
    /// A key has the wrong type, or a value that is invalid for its role.
    BadKey,
    /// The caller's ACL denies access to a key.
    Denied,
    /// The keys of one call are not in one slot.
    CrossSlot,
    /// The call exceeded the limit of [`Host::limit_reads`](crate::host::Host::limit_reads).
    ReadLimit,
    /// The server cannot serve the request now, regardless of its keys.
    Unavailable,
    /// An index does not fit under `maxmemory`.
    NoIndexMemory,
    /// A bug in the module. No input should cause it.
    Internal,
}

/// The cause of an error. A parser returns this, and its caller adds the argument's name.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ErrorReason {
    // Arguments.
    #[error("SIGN.{0} does not accept this argument; see SIGN.HELP {0}")]
    UnsupportedOption(&'static str),
    #[error("unknown command; see SIGN.HELP")]
    UnknownCommand,
    #[error("given twice")]
    Repeated,
    #[error("missing value")]
    MissingValue,
    #[error("argument is required, as in {0}")]
    Required(&'static str),
    #[error("an id is not allowed in a query over all users")]
    UnexpectedDailyId,
    #[error("must directly follow {0}")]
    Misplaced(&'static str),
    #[error("cannot be combined with {0}")]
    Conflict(&'static str),
    #[error("requires {0}")]
    Requires(&'static str),
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("expected an integer from {0} to {1}")]
    NotInRange(u64, u64),
    #[error("exceeds the limit of {0} {1}")]
    Limit(usize, &'static str),
    #[error("fewer keys than numkeys, or no layout after the keys")]
    TooFewKeys,

    // Dates and clocks.
    #[error("write the year first, as in 2026-03-05")]
    YearNotFirst,
    #[error("expected a date such as 2026-03-05")]
    NotADate,
    #[error("the calendar has no such {0}")]
    NoSuch(&'static str),
    #[error("dates run from 1970-01-01 to 2199-12-31")]
    DateRange,
    #[error("both endpoints of a range must be complete dates, as in 2026-03-01..2026-03-31")]
    NotARange,
    #[error("the range ends before it starts")]
    Reversed,
    #[error("expected a date, 2026-03, 2026, date..date, date.., 30d, WEEK, MONTH or YEAR")]
    NotASpan,
    #[error("expected a weekday, a date or date..date")]
    NotADayItem,
    #[error("at least one weekday must not be a rest day")]
    NoWorkingDay,
    #[error(
        "expected Unix time (10, 13 or 16 digits) or a timestamp such as 2026-03-05T08:00:00+08:00"
    )]
    NotAnInstant,
    #[error("this is a date, not an instant; use ON for a date")]
    DateAsInstant,
    #[error(
        "ambiguous between Unix time and YYYYMMDDHH; use a timestamp such as 2026-03-05T23:00:00+08:00"
    )]
    AmbiguousInstant,
    #[error("the timestamp has no offset; end it with Z or an offset such as +08:00")]
    NoOffset,
    #[error("not a time zone; use an IANA name such as Asia/Shanghai, or an offset such as +08:00")]
    UnknownZone,
    #[error(
        "an abbreviation is ambiguous; use an IANA name such as Asia/Shanghai, or an offset such as +08:00"
    )]
    ZoneAbbreviation,
    #[error("expected an offset from -12:00 to +14:00")]
    NotAnOffset,
    #[error("no time zone: pass TZ, or run CONFIG SET sign.timezone Asia/Shanghai")]
    NoZone,

    // Keys and patterns.
    #[error("expected a pattern with {0} and no other date token, as in {1}")]
    WrongDateTokens(&'static str, &'static str),
    #[error("two dates could share a key; pad one with %m or %d, or put a separator between them")]
    AmbiguousPattern,
    #[error("two users could share a key; pad the date with %m, or put a separator next to %u")]
    AmbiguousId,
    #[error("%u is allowed only in schemes and queries over all users, and not with DAILY")]
    UnexpectedIdToken,
    #[error("this key is shared by all users and must not contain %u")]
    SharedKey,
    #[error("the pattern must contain exactly one %u for the user id")]
    MissingId,
    #[error("this argument is a literal key name and must not contain %Y or %y")]
    PatternAsKey,
    #[error("outside the key's date range {} to {}", .0.escape_ascii(), .1.escape_ascii())]
    OutsideKey(IsoDate, IsoDate),
    #[error("outside the span given by IN")]
    OutsideSpan,
    #[error(
        "the call would look up more than {0} keys; shorten the span, in a scheme with IN date.."
    )]
    TooManyReads(u64),
    #[error("Operation against a key holding the wrong kind of value")]
    WrongType,
    #[error("this user may not {0}")]
    Denied(&'static str),
    #[error(
        "in a cluster these keys must share a hash tag with no % in it, as in sign:{{1001}}:%Y%m \
         or dau:{{0}}:%Y%m%d; or name one user's key itself, with SINCE first..last"
    )]
    Untagged,
    #[error(
        "in a cluster a user's keys must share a hash tag with no date token in it, as in \
         sign:{{%u}}:%Y%m or dau:{{0}}:%Y%m%d"
    )]
    UntaggedUsers,
    #[error(
        "in a cluster a scheme and all its keys must share one hash tag with no % in it, ahead of \
         %u, as in checkin:{{7}} and sign:{{7}}:%u:%Y%m"
    )]
    UntaggedScheme,
    #[error(
        "in a cluster this argument's hash tag selects another slot than the scheme's; use scheme \
         USER id, or a scheme whose name has a hash tag, as in checkin:{{7}}@{{1001}}"
    )]
    ShortFormSlot,
    #[error(
        "in a cluster this sees only one node's users; add LOCAL and ask every primary, or give \
         the keys one fixed hash tag, as in sign:{{7}}:%u:%Y%m"
    )]
    NotLocal,
    #[error("The cluster is down")]
    ClusterDown,
    #[error("the hash slot is being migrated; retry shortly")]
    SlotMoving,
    #[error("the database was {0} while the command ran; retry it")]
    DatabaseReplaced(&'static str),
    #[error(
        "in a cluster this command cannot run inside MULTI or a script, which are tied to one slot"
    )]
    PinnedSlot,

    // Writes.
    #[error("a make-up date must be before the current date; use SIGN.IN for today")]
    NotPast,
    #[error(
        "is {} before the current date {}; the WITHIN limit is {}",
        format_day_count((*.age).into()),
        .today.escape_ascii(),
        format_day_count((*.limit).into())
    )]
    TooLate { age: i32, today: IsoDate, limit: u32 },
    #[error(
        "the change of zone moves the date to {}, before the latest check-in on {}; use SIGN.MAKEUP",
        .0.escape_ascii(),
        .1.escape_ascii()
    )]
    BeforeLatestCheckIn(IsoDate, IsoDate),
    #[error("the card balance is 0")]
    NoCards,
    #[error("the card balance is {0}, but the make-up requires {1}")]
    TooFewCards(u64, usize),
    #[error("the stored value is not an integer")]
    NotABalance,
    #[error("the key is also used as {0}; a key can have only one role")]
    DuplicateKeyRole(&'static str),
    #[error("the key would have expired on {}; raise KEEP", .0.escape_ascii())]
    AlreadyExpired(IsoDate),
    #[error("the key would grow to {0} bytes, which exceeds the limit of {1} (sign.max-key-bytes)")]
    KeyTooLarge(u64, u64),

    #[error("the call would add {0} bytes, which exceeds the limit of {1} (sign.max-key-bytes)")]
    WriteTooLarge(u64, u64),
    #[error("the call would add {0} bytes, but only {1} are free under maxmemory")]
    NoMemory(u64, u64),
    #[error("the date is a rest day or frozen, so no card is needed")]
    Excused,
    #[error("the QUOTA limit for that month is {0} made-up days")]
    NoQuota(u32),
    #[error("expected a count, or a count and a date, as in 2 2026-03-04")]
    NotFreezes,
    #[error("the stored value is not a time zone")]
    NotAStoredZone,
    #[error("the stored value is damaged, or from a later version; repair or delete the key")]
    DamagedSettings,
    #[error("DAYSTART can change only after the current date {}", .0.escape_ascii())]
    DayStartNotInFuture(IsoDate),
    #[error("the new DAYSTART would change the current date {}; use a later date", .0.escape_ascii())]
    MovesCurrentDate(IsoDate),
    #[error("the key holds the reply of a call with another command, user or arguments")]
    OnceKeyReused,
    #[error("the stored value is not a ONCE record")]
    NotAOnceRecord,

    // Schemes and boards.
    #[error("no such scheme; create it with SIGN.DEFINE, or put a layout after a pattern")]
    NoScheme,
    #[error("a new scheme's name must not contain @{{, which starts the id in scheme@{{id}}")]
    ReservedSchemeName,
    #[error("the stored value is not a scheme")]
    NotAScheme,
    #[error("the scheme is damaged, or from a later version; define it again")]
    DamagedScheme,
    #[error("this option must be set in the scheme, with SIGN.DEFINE")]
    BelongsInScheme,
    #[error("can produce the same key as {0}; a key can have only one role")]
    Overlaps(&'static str),
    #[error("an id must be 1 to 256 bytes long and contain no colon")]
    NotAnId,
    #[error("with DAILY an id must be an integer from 0 to 4294967295, with no leading zero")]
    NotADailyId,
    #[error("the index is being built ({0}% done); retry shortly")]
    BoardBuilding(u32),
    #[error("the index does not fit under maxmemory; raise that, then run SIGN.SYNC")]
    BoardOutOfMemory,
    #[error("the definition is not registered; run SIGN.SYNC as a user who may read all its keys")]
    BoardNotRegistered,
    #[error(
        "the definition is stored, but its index does not fit under maxmemory; raise that, then run SIGN.SYNC"
    )]
    NoIndexMemory,
    #[error("another command changed it while this one was extending KEEP expiries")]
    RedefinedDuringExpiryExtension,
    #[error(
        "the definition {0}, which can make existing users unreachable; add REPLACE if that is intended"
    )]
    ReplaceRequired(&'static str),

    // The server.
    #[error("unknown or expired for this query; start again from cursor 0")]
    UnknownCursor,
    #[error(
        "the scan needs {required} bytes to count each user once, but only {available} are free under maxmemory"
    )]
    NoQueryMemory { required: u64, available: u64 },
    #[error("the user's ACL no longer permits the query")]
    Revoked,
    #[error("{0} queries are already queued; retry when one has finished")]
    TooManyQueries(usize),
    #[error("the call requires this command, which the server has renamed or disabled")]
    MissingCommand,
    #[error("internal error in the sign module; see the server's log")]
    Internal,
}

fn format_day_count(count: i64) -> String {
    format!("{count} {}", if count == 1 { "day" } else { "days" })
}

impl ErrorReason {
    /// Builds an error that names no argument.
    #[cold]
    pub fn into_error(self) -> Error {
        self.build_error(format_args!("{self}"))
    }

    /// Builds an error that names `argument`.
    #[cold]
    pub fn with_argument(self, argument: &str) -> Error {
        self.build_error(format_args!("{argument}: {self}"))
    }

    /// Builds an error that names `argument` and quotes its `value`.
    #[cold]
    pub fn with_value(self, argument: &str, value: &[u8]) -> Error {
        let value = EscapedBytes(value);
        match self {
            // Clients match on the server's standard message, so it comes first.
            Self::WrongType => self.build_error(format_args!("{self}: '{value}'")),
            Self::TooLate { .. } => self.build_error(format_args!("{argument} '{value}' {self}")),
            _ => self.build_error(format_args!("{argument} '{value}': {self}")),
        }
    }

    fn build_error(self, text: fmt::Arguments) -> Error {
        let (code, kind) = match self {
            Self::WrongType => ("WRONGTYPE", ErrorKind::BadKey),
            Self::NotABalance | Self::NotFreezes | Self::NotAStoredZone | Self::DamagedSettings => {
                ("ERR", ErrorKind::BadKey)
            }
            Self::Denied(_) => ("NOPERM", ErrorKind::Denied),
            Self::Untagged | Self::UntaggedUsers | Self::UntaggedScheme | Self::ShortFormSlot => {
                ("CROSSSLOT", ErrorKind::CrossSlot)
            }
            Self::Revoked => ("NOPERM", ErrorKind::Unavailable),
            Self::ClusterDown => ("CLUSTERDOWN", ErrorKind::Unavailable),
            Self::SlotMoving | Self::DatabaseReplaced(_) => ("TRYAGAIN", ErrorKind::Unavailable),
            Self::NoMemory(..) | Self::NoQueryMemory { .. } => ("OOM", ErrorKind::Unavailable),
            Self::TooManyQueries(_) | Self::MissingCommand => ("ERR", ErrorKind::Unavailable),
            Self::Internal => ("ERR", ErrorKind::Internal),
            Self::TooManyReads(_) => ("ERR", ErrorKind::ReadLimit),
            Self::TooLate { .. } | Self::BeforeLatestCheckIn(..) => {
                ("TOOLATE", ErrorKind::Rejected)
            }
            Self::NoCards | Self::TooFewCards(..) => ("NOCARDS", ErrorKind::Rejected),
            Self::NoQuota(_) => ("NOQUOTA", ErrorKind::Rejected),
            Self::Excused => ("EXCUSED", ErrorKind::Rejected),
            Self::NoIndexMemory => ("OOM", ErrorKind::NoIndexMemory),
            Self::BoardBuilding(_) | Self::BoardOutOfMemory | Self::BoardNotRegistered => {
                ("NOBOARD", ErrorKind::Rejected)
            }
            _ => ("ERR", ErrorKind::Rejected),
        };
        Error(Box::new((kind, format!("{code} {text}"))))
    }
}

impl Error {
    /// Wraps the error that the server returned for a command that the module ran.
    #[cold]
    pub fn from_server(message: &[u8]) -> Self {
        let line = String::from_utf8_lossy(message).replace(char::is_control, " ");
        Self(Box::new((ErrorKind::Unavailable, line.trim().into())))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    pub fn as_str(&self) -> &str {
        &self.0.1
    }
}

/// Displays client input, escaped and truncated for an error line.
struct EscapedBytes<'a>(&'a [u8]);

impl fmt::Display for EscapedBytes<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const MAX_SHOWN_BYTES: usize = 96;
        for chunk in self.0[..self.0.len().min(MAX_SHOWN_BYTES)].utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '"' => out.write_char(character)?,
                    _ => write!(out, "{}", character.escape_debug())?,
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        out.write_str(if self.0.len() > MAX_SHOWN_BYTES { "..." } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn client_input_is_escaped_and_truncated() {
        let error = ErrorReason::NotADate.with_value("ON", b"a\r\n\0\xff\xe7\xad\xbe");
        assert!(error.as_str().starts_with(r"ERR ON 'a\r\n\0\xff签': "));
        assert!(ErrorReason::NotADate.with_value("ON", &[b'x'; 5000]).as_str().len() < 200);
    }
}
