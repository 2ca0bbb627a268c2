//! Runs command lines on a [`MockHost`] as a server would, and checks each reply and error.

use std::sync::LazyLock;

use chrono::DateTime;

use super::{CallDeclaration, MockHost};
use crate::Engine;
use crate::calendar::Span;
use crate::commands;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{CommandMetadata, KeySpec, Outcome, Reply, Scalar};

/// Far more steps than any query takes on keys this small.
const MAX_STEPS: usize = 1_000_000;

/// A command that has started. A test can change keys, or run other commands, between its steps.
pub struct MockCall {
    outcome: Outcome,
    declaration: CallDeclaration,
}

impl MockHost {
    /// Splits `line` into arguments at spaces. A tab stands for a space inside an argument.
    pub fn split_line(line: &[u8]) -> Vec<Vec<u8>> {
        let replace_tab = |&byte: &u8| if byte == b'\t' { b' ' } else { byte };
        line.split(|&byte| byte == b' ').map(|arg| arg.iter().map(replace_tab).collect()).collect()
    }

    /// Whether `line` names a `SIGN.*` command and has a valid number of arguments.
    pub fn is_command(line: &[u8]) -> bool {
        find_command(&Self::split_line(line)).is_some()
    }

    /// Runs a `SIGN.*` command to completion. Panics if it fails after changing a key.
    pub fn run(&mut self, line: impl AsRef<[u8]>) -> Result<Reply> {
        let command = find_command(&Self::split_line(line.as_ref()));
        let before = command.filter(|(_, spec)| spec.writes).map(|_| self.entries.clone());
        self.start(line).and_then(|call| call.finish(self)).inspect_err(|error| {
            let is_unchanged = before.is_none_or(|before| before == self.entries);
            assert!(is_unchanged, "a failed command changed a key: {}", error.as_str());
        })
    }

    /// Runs the handler of a `SIGN.*` command, but no step of the job that it may return.
    pub fn start(&mut self, line: impl AsRef<[u8]>) -> Result<MockCall> {
        let args = Self::split_line(line.as_ref());
        let (index, spec) = find_command(&args).expect("unknown command or wrong arity");
        let argv = Vec::from_iter(args.iter().map(Vec::as_slice));
        let mut keys = Vec::new();
        if let KeySpec::Key(position, _) = spec.keys {
            keys.extend(args.get(position).map(|key| (position, key.clone())));
        }
        let mut declaration = CallDeclaration { keys, may_write: spec.writes, may_scan: false };
        let outcome = self.run_declared(&declaration, |engine, host| {
            commands::run_command(index, &argv, engine, host)
        })?;
        if let Outcome::Job(job) = &outcome {
            declaration.may_write &= job.writes();
            declaration.may_scan = job.scans_keyspace();
        }
        Ok(MockCall { outcome, declaration })
    }

    fn run_declared<T>(
        &mut self,
        declaration: &CallDeclaration,
        operation: impl FnOnce(&Engine, &mut Self) -> Result<T>,
    ) -> Result<T> {
        self.declaration = Some(declaration.clone());
        let result = operation(&self.engine.clone(), self);
        self.declaration = None;
        result.inspect_err(check_error)
    }
}

impl MockCall {
    /// Runs one step. The last step returns the reply.
    pub fn step(&mut self, host: &mut MockHost) -> Result<Option<Reply>> {
        let reply = match &mut self.outcome {
            Outcome::Reply(reply) => Some(reply.clone()),
            Outcome::Job(job) => {
                host.run_declared(&self.declaration, |engine, host| job.step(engine, host))?
            }
        };
        Ok(reply.inspect(check_reply))
    }

    /// Runs all remaining steps.
    pub fn finish(mut self, host: &mut MockHost) -> Result<Reply> {
        (0..MAX_STEPS).find_map(|_| self.step(host).transpose()).expect("job exceeds MAX_STEPS")
    }
}

fn find_command(args: &[Vec<u8>]) -> Option<(usize, &'static CommandMetadata)> {
    static SPECS: LazyLock<Vec<CommandMetadata>> = LazyLock::new(commands::list_metadata);
    let (name, count) = (args[0].strip_prefix(b"SIGN.")?, args.len() as i32);
    SPECS.iter().enumerate().find(|(_, spec)| {
        spec.name.as_bytes() == name && (count == spec.arity || (-count..0).contains(&spec.arity))
    })
}

fn check_reply(reply: &Reply) {
    match reply {
        Reply::Ok => {}
        Reply::One(value) => check_scalar(value),
        Reply::List(values) => values.iter().for_each(check_scalar),
        Reply::Rows { width, cells } => {
            assert_eq!(cells.len() % width, 0, "the last row is incomplete");
            cells.iter().for_each(check_scalar);
        }
        Reply::Map(fields) => fields.iter().for_each(|(_, value)| check_scalar(value)),
        Reply::NestedMap(fields) => fields.iter().for_each(|(_, value)| check_reply(value)),
        Reply::Array(items) => items.iter().for_each(check_reply),
        Reply::Lines(lines) => assert!(!lines.concat().contains(char::is_control)),
    }
}

fn check_scalar(value: &Scalar) {
    if let Scalar::Date(day) = value {
        assert!(Span::ALL.contains(*day));
        let date = DateTime::from_timestamp(day.to_unix_seconds(), 0).expect("a date").date_naive();
        assert_eq!(day.to_iso(), date.to_string().as_bytes());
    }
}

/// Panics if `error` is an internal error, or is not a single printable line.
pub fn check_error(error: &Error) {
    let line = error.as_str();
    assert!(!line.contains(char::is_control) && error.kind() != ErrorKind::Internal, "{line}");
}
