//! Parses the arguments of a call, or of a stored scheme, into a typed [`Command`]. To add a
//! command, add a row to `command_table`, a variant to `Command`, and the match arms that the
//! compiler then asks for. To add an option, add a row to `option_table`.
//!
//! The `inline(always)` attributes avoid copies of the large parsed values. docs/architecture.md
//! has their saving.

mod argument_index;
mod command;
mod command_parser;
mod command_table;
mod cursor;
mod fingerprint;
mod key_roles;
mod metadata;
mod option_spec;
mod option_table;
mod streak_options;
mod target;
mod terms;
mod tokenizer;
mod validation;
mod values;

pub use argument_index::ArgumentIndex;
pub use command::{Command, KeyList};
pub use command_parser::Parser;
pub use command_table::{COMMANDS, CommandId, CommandSpec, Flag, Operand};
pub use key_roles::{KeyRole, check_cycle_options, list_key_roles};
pub use metadata::{
    build_spec, format_syntax_line, get_key_spec, list_command_options, list_group_options,
};
pub use option_spec::{Group, OptionSpec};
pub use option_table::{CLOCK_OPTIONS, OptionId, Options, REWARD_OPTIONS};
pub use target::{LAYOUT_HELP, LAYOUT_HELP_FOR_ALL, TargetArg, contains_short_form_marker};
pub use terms::{Term, TermFilter};
pub use validation::check_option_compatibility;
pub use values::{Board, CalendarFormat, GrantType, OnceKey, Totals};
