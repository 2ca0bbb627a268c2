//! `GRANT`, `EXCUSE` and `SYNC` for one user: the writes that sign no day.

use super::log::LogEvent;
use super::transaction::{WriteTransaction, run_transaction};
use crate::calendar::Day;
use crate::commands::context::RequestContext;
use crate::error::{ErrorReason, Result};
use crate::host::{Reply, WriteHost};
use crate::parser::GrantType;

pub fn handle_grant(
    context: &RequestContext,
    host: &mut dyn WriteHost,
    requested_count: i64,
) -> Result<Reply> {
    match context.call.grant_type.unwrap_or(GrantType::Freezes) {
        GrantType::Freezes => grant_freezes(context, host, requested_count),
        GrantType::Cards => grant_cards(context, host, requested_count),
    }
}

fn grant_cards(
    context: &RequestContext,
    host: &mut dyn WriteHost,
    requested_count: i64,
) -> Result<Reply> {
    let Some(key) = &context.rules.cards else {
        return Err(ErrorReason::Requires("a CARDS key").with_argument("TYPE CARDS"));
    };
    run_transaction(context, host, |transaction| {
        let stored = transaction.read_cards(key)? as i64;
        let cards = stored.saturating_add(requested_count).max(0);
        (transaction.has_changes, transaction.event) = (cards != stored, Some(LogEvent::Grant));
        transaction.cards = Some(cards as u64);
        Ok(vec![("granted", (cards - stored).into()), ("cards", cards.into())])
    })
}

fn grant_freezes(
    context: &RequestContext,
    host: &mut dyn WriteHost,
    requested_count: i64,
) -> Result<Reply> {
    if context.rules.freezes.is_none() {
        return Err(ErrorReason::Requires("FREEZES").with_argument("SIGN.GRANT"));
    }
    run_transaction(context, host, |transaction| {
        // Consuming pending freezes changes the result of no read, so the reply is correct even if
        // `granted` is 0 and nothing is written.
        transaction.user.consume_freezes(&[], &[])?;
        let granted = transaction.user.add_freezes(requested_count, context.rules.cap)?;
        (transaction.has_changes, transaction.event) = (granted != 0, Some(LogEvent::Grant));
        let freezes = transaction.user.count_remaining_freezes();
        Ok(vec![
            ("granted", granted.into()),
            ("freezes", freezes.into()),
            ("streak", transaction.compute_streak()?.into()),
        ])
    })
}

pub fn handle_excuse(
    context: &RequestContext,
    host: &mut dyn WriteHost,
    days: &[Day],
) -> Result<Reply> {
    run_transaction(context, host, |transaction| {
        let frozen = transaction
            .user
            .frozen
            .as_mut()
            .ok_or_else(|| ErrorReason::Requires("FROZEN").with_argument("SIGN.EXCUSE"))?;
        let changed_count = frozen.set_days("days", days, !context.call.clear)?;
        transaction.user.recompute_covered_gaps()?;
        (transaction.has_changes, transaction.event) = (changed_count > 0, Some(LogEvent::Excuse));
        Ok(vec![("days", changed_count.into()), ("streak", transaction.compute_streak()?.into())])
    })
}

/// Stores the user's zone. It changes no day.
pub fn handle_sync_user(context: &RequestContext, host: &mut dyn WriteHost) -> Result<Reply> {
    if context.call.tz.is_some() && context.rules.zone.is_none() {
        return Err(ErrorReason::Requires("ZONE in the scheme").with_argument("TZ"));
    }
    let modify = |transaction: &mut WriteTransaction| {
        transaction.has_changes = true;
        transaction.compute_streak().map(|_| Vec::new())
    };
    run_transaction(context, host, modify)
}
