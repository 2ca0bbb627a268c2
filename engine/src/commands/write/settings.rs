//! The write of a user's `SETTINGS`.

use super::log::LogEvent;
use super::transaction::run_transaction;
use crate::calendar::Day;
use crate::commands::context::RequestContext;
use crate::error::Result;
use crate::host::{Reply, WriteHost};
use crate::streak::{RuleChanges, Settings};

/// Returns what the user's current date would be under a set of changes.
type DateResolver<'a> = &'a dyn Fn(&RuleChanges) -> Result<Day>;

/// Passes the user's changes to `modify`, stores the result, and replies `OK`.
pub fn run_settings_transaction(
    context: &RequestContext,
    host: &mut dyn WriteHost,
    modify: impl FnOnce(&mut RuleChanges, DateResolver) -> Result<()>,
) -> Result<Reply> {
    run_transaction(context, host, |transaction| {
        let mut changes = transaction.user.settings.changes().cloned().unwrap_or_default();
        let (config, host, zone) = (transaction.config, transaction.host, transaction.user.zone);
        modify(&mut changes, &|it| config.compute_today(host, zone, &Settings::new(it.clone())))?;
        let settings = Settings::new(changes);
        transaction.has_changes = settings != transaction.user.settings;
        transaction.has_new_settings = true;
        transaction.event = Some(LogEvent::Alter);
        transaction.user.settings = settings;
        transaction.user.recompute_covered_gaps()?;
        transaction.compute_streak().map(|_| Vec::new())
    })
}
