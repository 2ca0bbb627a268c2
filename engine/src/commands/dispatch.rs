//! Calls the handler of a parsed command.

use super::context::{RequestContext, resolve_scheme};
use super::sliced_read::{run_history_read, run_read};
use super::{analytics, calendar, help, ranking, read, schemes, segment, write};
use crate::Engine;
use crate::error::Result;
use crate::host::{Outcome, Reply, WriteHost, read_server_clock};
use crate::parser::{Command, Options, TargetArg};

pub fn dispatch_command(
    command: &Command,
    options: &Options,
    engine: &Engine,
    host: &mut dyn WriteHost,
) -> Result<Outcome> {
    let call = Call { options, engine, host };
    match command {
        Command::In(target) => call.run_write(target, write::handle_in),
        Command::Makeup { target, days, is_range } => call.run_write(target, |context, host| {
            write::handle_makeup(context, host, *days, *is_range)
        }),
        Command::Revoke { target, day } => {
            call.run_write(target, |context, host| write::handle_revoke(context, host, *day))
        }
        Command::Grant { target, count } => {
            call.run_write(target, |context, host| write::handle_grant(context, host, *count))
        }
        Command::Excuse { target, days } => {
            call.run_write(target, |context, host| write::handle_excuse(context, host, days))
        }
        Command::Import(target) => {
            call.run_write(target, |context, host| write::handle_import(context, engine, host))
        }
        Command::Del(target) => call.run_write(target, write::handle_del),
        Command::SyncUser(target) => call.run_write(target, write::handle_sync_user),

        Command::Define { key, signed, stored_args } => {
            schemes::handle_define(*key, signed, stored_args, options, engine, call.host)
        }
        Command::AlterScheme { key, is_work_first } => {
            schemes::handle_alter_scheme(*key, *is_work_first, options, engine, call.host)
        }
        Command::AlterUser(target) => call.run_write(target, schemes::handle_alter_user),
        Command::SyncScheme(key) => schemes::handle_sync_scheme(*key, options, engine, call.host),
        Command::Drop(key) => schemes::handle_drop(*key, engine, call.host).map(Outcome::Reply),
        Command::Info(key) => schemes::handle_info(*key, engine, call.host),
        Command::Schemes => Ok(schemes::handle_schemes()),

        Command::Streak(target) => {
            call.run(target, |context, host| run_read(read::handle_streak, context, host))
        }
        Command::StreakAtOffset { key, today_offset } => {
            read::handle_streak_at_offset(key, *today_offset, options.strict, call.host)
                .map(Outcome::Reply)
        }
        Command::CrossStreak { keys, today } => {
            read::handle_cross_streak(keys, *today, options, call.host).map(Outcome::Reply)
        }
        Command::Check(target) => {
            call.run(target, |context, host| read::handle_check(context, host))
        }
        Command::Locate(target) => {
            call.run(target, |context, host| read::handle_locate(context, host))
        }
        Command::Count(target) => {
            call.run(target, |context, host| run_read(read::handle_count, context, host))
        }
        Command::Calendar(target) => {
            call.run(target, |context, host| run_read(calendar::handle_calendar, context, host))
        }
        Command::Stats(target) => call.run(target, |context, host| {
            run_history_read(read::handle_stats, context, engine, host)
        }),
        Command::Runs(target) => call.run(target, |context, host| {
            run_history_read(read::handle_runs, context, engine, host)
        }),

        Command::Top(target) => {
            call.run(target, |context, host| ranking::handle_top(context, engine, host))
        }
        Command::Rank(target) => {
            call.run(target, |context, host| ranking::handle_rank(context, engine, host))
        }
        Command::Scan { target, cursor } => {
            call.run(target, |context, host| ranking::handle_scan(context, *cursor, engine, host))
        }
        Command::Histogram(target) => {
            call.run(target, |context, host| ranking::handle_histogram(context, engine, host))
        }
        Command::Active { target, span } => {
            call.run(target, |context, host| analytics::handle_active(context, *span, engine, host))
        }
        Command::Retention { target, span, span_text } => call.run(target, |context, host| {
            analytics::handle_retention(context, *span, span_text, engine, host)
        }),
        Command::Lifecycle { target, span } => call
            .run(target, |context, host| analytics::handle_lifecycle(context, *span, engine, host)),
        Command::Segment(terms) => segment::handle_segment(terms, options, engine, call.host),

        Command::Help { topic } => help::handle_help(*topic).map(Outcome::Reply),
    }
}

struct Call<'a> {
    options: &'a Options,
    engine: &'a Engine,
    host: &'a mut dyn WriteHost,
}

impl Call<'_> {
    /// Like [`Self::run`], for a handler that writes one user's keys. A repeat under `ONCE` does
    /// not reach it.
    fn run_write<T: Into<Outcome>>(
        self,
        target: &TargetArg,
        handler: impl FnOnce(&RequestContext, &mut dyn WriteHost) -> Result<T>,
    ) -> Result<Outcome> {
        let engine = self.engine;
        self.run(target, |context, host| {
            if let Some(reply) = write::find_stored_reply(context, host)? {
                return Ok(Outcome::Reply(reply));
            }
            engine.expiry_passes.mark_user_dirty(context);
            handler(context, host).map(Into::into)
        })
    }

    /// Resolves `target`, and passes its context to `handler`.
    fn run<T: Into<Outcome>>(
        self,
        target: &TargetArg,
        handler: impl FnOnce(&RequestContext, &mut dyn WriteHost) -> Result<T>,
    ) -> Result<Outcome> {
        let server_clock = read_server_clock(self.host);
        let (scheme, id);
        let context = match target {
            TargetArg::Bitmap(signed) => {
                RequestContext::from_bitmap(signed, self.options, server_clock)
            }
            TargetArg::Scheme { key, user } => {
                (scheme, id) =
                    resolve_scheme(key, user.as_ref(), self.options, self.engine, self.host)?;
                RequestContext {
                    id: &id,
                    ..RequestContext::from_scheme(&scheme, self.options, server_clock)
                }
            }
        };
        handler(&context, self.host).map(Into::into)
    }
}

impl From<Reply> for Outcome {
    fn from(reply: Reply) -> Self {
        Self::Reply(reply)
    }
}
