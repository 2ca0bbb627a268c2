//! Runs a command: parses its arguments, then dispatches to the handler of its family.

mod all_users;
mod analytics;
mod calendar;
mod context;
mod count_job;
mod dispatch;
mod help;
mod ranking;
mod read;
mod render;
mod schemes;
mod segment;
mod sliced_read;
mod write;

pub(crate) use write::ExpiryPasses;

use crate::Engine;
use crate::error::{ErrorReason, Result};
use crate::host::{CommandMetadata, KeySpec, Outcome, WriteHost};
use crate::keys::get_slot;
use crate::parser::{ArgumentIndex, COMMANDS, Flag, Parser};
use crate::text::matches_keyword;

/// The number of commands. A command's `index` is its position in [`list_metadata`].
pub const COUNT: usize = COMMANDS.len();

/// The lookups that an atomic call on one user may make. One bitmap of daily keys has 84,006.
const MAX_READ_COUNT: u32 = 100_000;

pub fn list_metadata() -> Vec<CommandMetadata> {
    COMMANDS.iter().map(crate::parser::build_spec).collect()
}

/// The index of the command with this `name`, such as `sign.top`, in any letter case.
pub fn find_command(name: &[u8]) -> Option<usize> {
    let (_, name) =
        name.split_at_checked(5).filter(|(prefix, _)| prefix.eq_ignore_ascii_case(b"SIGN."))?;
    COMMANDS.iter().position(|command| matches_keyword(name, command.name))
}

pub fn get_key_spec(index: usize) -> KeySpec {
    crate::parser::get_key_spec(&COMMANDS[index])
}

pub fn is_write(index: usize) -> bool {
    COMMANDS[index].id.writes()
}

/// Whether the call is a query that the receiving node answers, so a cluster must not route it.
pub fn is_node_local<'a>(index: usize, argv: impl IntoIterator<Item = &'a [u8]>) -> bool {
    matches!(get_key_spec(index), KeySpec::Query(_))
        && ArgumentIndex::new(COMMANDS[index].id, &Vec::from_iter(argv)).is_node_local()
}

/// Runs the command at `index`. `argv[0]`, its name, is not read.
pub fn run_command(
    index: usize,
    argv: &[&[u8]],
    engine: &Engine,
    host: &mut dyn WriteHost,
) -> Result<Outcome> {
    let command_id = COMMANDS[index].id;
    let mut parser = Parser::new(command_id, argv);
    let command = parser.parse_command(host)?;
    if let Some(key) = parser.first_key.filter(|_| host.is_cluster()) {
        host.pin_hash_tag(key);
        // The server has routed `scheme@{id}` by its own hash tag, which need not be the scheme's.
        if let Some(scheme) = parser.short_form_scheme {
            if get_slot(scheme) != get_slot(key) {
                return Err(ErrorReason::ShortFormSlot.with_value("scheme", key));
            }
            host.pin_hash_tag(scheme);
        }
    }
    if command_id.has_flag(Flag::ReadLimit) {
        host.limit_reads(MAX_READ_COUNT, 1);
    }
    dispatch::dispatch_command(&command, &parser.options, engine, host)
}
