//! The table of commands.

use super::target::TargetSyntax;

pub struct CommandSpec {
    pub id: CommandId,
    pub name: &'static str,
    /// The positional arguments, which precede the options.
    pub operands: &'static [Operand],
    pub summary: &'static str,
    pub complexity: &'static str,
    pub since: &'static str,
    /// One bit per [`Flag`].
    flags: u8,
}

#[derive(Clone, Copy)]
pub enum Flag {
    /// The command may modify keys.
    Write,
    /// It may increase memory usage, so the server rejects it above `maxmemory`.
    DenyOom,
    /// Its patterns match all users' keys.
    AllUsers,
    /// It accesses one user, and the number of key lookups that it makes atomically is limited.
    ReadLimit,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    /// A pattern with its layout, or a scheme.
    Target(TargetSyntax),
    /// The key that a definition is stored at.
    NewSchemeKey,
    /// `numkeys`, that many keys, and their layout.
    KeyList,
    /// One argument: its name, and an example for the error when it is missing.
    Value(&'static str, &'static str),
    Cursor,
    Topic,
}

macro_rules! commands {
    ($($id:ident $name:literal $since:literal ($($flag:ident),*) $operands:expr, $complexity:expr, $summary:literal;)*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum CommandId { $($id),* }

        pub const COMMANDS: &[CommandSpec] = &[$(CommandSpec {
            id: CommandId::$id,
            name: $name,
            operands: &$operands,
            summary: $summary,
            complexity: $complexity,
            since: $since,
            flags: 0 $(| 1 << Flag::$flag as u8)*,
        }),*];
    };
}

const USER: Operand = Operand::Target(TargetSyntax::OneUser);
const ALL_USERS: Operand = Operand::Target(TargetSyntax::AllUsers);
const SCHEME: Operand = Operand::Target(TargetSyntax::Scheme);

const PER_STREAK: &str = "O(K+W), for the K keys and W 56-day words that the streak covers";
const PER_SPAN: &str =
    "O(K+W+R), for the K keys and W 56-day words of the span and a reply of size R";
const PER_USER: &str = "O(N), for N keys or user ids, in slices";
const PER_DAY_AND_USER: &str = "O(D*U), for D days and U users, in slices";
const PER_RANKING: &str =
    "O(S+R) with a BOARD, for S distinct scores and R rows; otherwise O(N), in slices";

commands! {
    In "IN" "0.1.0" (Write, DenyOom, ReadLimit) [USER], PER_STREAK, "Signs today and returns the streak.";
    Makeup "MAKEUP" "0.1.0" (Write, DenyOom, ReadLimit) [USER, Operand::Value("date[..date]", "2026-03-05")], PER_STREAK,
        "Signs days before today.";
    Revoke "REVOKE" "0.1.0" (Write, DenyOom, ReadLimit) [USER, Operand::Value("date", "2026-03-05")], PER_STREAK, "Clears a day.";
    Grant "GRANT" "0.2.0" (Write, DenyOom, ReadLimit) [USER, Operand::Value("n", "2")], PER_STREAK,
        "Adds or removes freezes or make-up cards.";
    Excuse "EXCUSE" "0.2.0" (Write, DenyOom, ReadLimit) [USER, Operand::Value("days", "2026-03-05..2026-03-08")], PER_SPAN,
        "Freezes days free of charge, or clears frozen days.";
    Import "IMPORT" "0.2.0" (Write, DenyOom, ReadLimit) [USER], PER_SPAN,
        "Signs a list of days, or those of another bitmap, with no card or reward.";
    Del "DEL" "0.2.0" (Write) [USER], "O(K), for the K keys that the calendar has room for",
        "Erases a user's days.";
    Define "DEFINE" "0.2.0" (Write, DenyOom, AllUsers) [Operand::NewSchemeKey, Operand::Target(TargetSyntax::Definition)], PER_USER,
        "Stores a scheme: keys and rules for all users. Builds its index.";
    Alter "ALTER" "0.3.0" (Write, DenyOom) [SCHEME], "O(N) for a scheme with N keys, in slices; as SIGN.STREAK for one user",
        "Changes a scheme's rules, or one user's, from a date on.";
    Sync "SYNC" "0.2.0" (Write, DenyOom) [SCHEME], PER_USER,
        "Rebuilds a scheme's index, or stores one user's zone.";
    Drop "DROP" "0.3.0" (Write) [SCHEME], "O(1)", "Deletes a scheme and its index, but no user's data.";
    Info "INFO" "0.3.0" () [SCHEME], "O(1)", "Returns a scheme's definition and the state of its index.";
    Schemes "SCHEMES" "0.3.0" () [], "O(N), for N keys, in slices", "Returns the names of the schemes.";
    Streak "STREAK" "0.1.0" (ReadLimit) [Operand::Target(TargetSyntax::OneUserOrOffset)], PER_STREAK,
        "Returns the current streak, through as many keys as it spans.";
    CrossStreak "CROSSSTREAK" "0.1.0" () [Operand::KeyList], "O(N), for N keys",
        "Returns the streak in the keys given, newest first, and whether it may go on.";
    Check "CHECK" "0.1.0" (ReadLimit) [USER], "O(1)", "Returns 1 if today is signed, else 0.";
    Locate "LOCATE" "0.1.0" (ReadLimit) [USER], "O(1)", "Returns the key and the bit that stand for today.";
    Count "COUNT" "0.1.0" (ReadLimit) [USER], PER_SPAN, "Returns the number of signed days in a span.";
    Calendar "CALENDAR" "0.1.0" (ReadLimit) [USER], PER_SPAN, "Returns the days of a span, by default this month.";
    Stats "STATS" "0.1.0" (ReadLimit) [USER], PER_SPAN, "Returns all that a check-in page shows.";
    Runs "RUNS" "0.1.0" (ReadLimit) [USER], PER_SPAN, "Returns every streak, oldest first.";
    Top "TOP" "0.1.0" (AllUsers) [ALL_USERS], PER_RANKING, "Returns the users with the highest scores.";
    Rank "RANK" "0.2.0" () [SCHEME], PER_RANKING, "Returns the rank of a user or of a score.";
    Scan "SCAN" "0.1.0" (AllUsers) [Operand::Cursor, ALL_USERS],
        "O(N) for a full iteration over N keys or users, in slices",
        "Iterates over the users who have a streak, or have lost one.";
    Histogram "HISTOGRAM" "0.3.0" (AllUsers) [ALL_USERS], PER_RANKING, "Counts the users with each score.";
    Active "ACTIVE" "0.1.0" (AllUsers) [ALL_USERS], PER_DAY_AND_USER, "Counts the users who signed in a span.";
    Retention "RETENTION" "0.1.0" (AllUsers) [ALL_USERS],
        "O((D+P*P)*U), for D days, P periods and U users, in slices",
        "Counts how many of each period's users came back in each later one.";
    Lifecycle "LIFECYCLE" "0.3.0" (AllUsers) [ALL_USERS], PER_DAY_AND_USER,
        "Counts each period's new, returning, resurrected and dormant users.";
    Segment "SEGMENT" "0.2.0" (AllUsers) [Operand::Target(TargetSyntax::Term)], PER_DAY_AND_USER,
        "Counts or lists the users who did some things and not others.";
    Help "HELP" "0.1.0" () [Operand::Topic], "O(1)", "Lists the commands, or explains one.";
}

/// One bit per [`CommandId`].
pub type CommandSet = u64;

const _: () = assert!(COMMANDS.len() <= CommandSet::BITS as usize, "widen CommandSet");

pub const fn command_set(mut list: &[CommandId]) -> CommandSet {
    let mut set = 0;
    while let [id, rest @ ..] = list {
        (set, list) = (set | 1 << *id as u32, rest);
    }
    set
}

impl CommandId {
    pub fn spec(self) -> &'static CommandSpec {
        &COMMANDS[self as usize]
    }

    pub const fn is_in(self, set: CommandSet) -> bool {
        set >> self as u32 & 1 == 1
    }

    pub fn has_flag(self, flag: Flag) -> bool {
        self.spec().flags >> flag as u8 & 1 == 1
    }

    pub fn writes(self) -> bool {
        self.has_flag(Flag::Write)
    }

    pub fn is_for_all_users(self) -> bool {
        self.has_flag(Flag::AllUsers)
    }
}
