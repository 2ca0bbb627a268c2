//! `IN`, `MAKEUP` and `REVOKE`: the writes that can earn a reward, or take one back.

use super::log::LogEvent;
use super::rewards::RewardDelta;
use super::transaction::{ReplyFields, WriteTransaction, run_transaction};
use crate::calendar::{Clock, Day, Span, SpanSpec, Unit};
use crate::commands::context::RequestContext;
use crate::error::{ErrorReason, Result};
use crate::host::{Reply, Scalar, WriteHost};
use crate::parser::check_cycle_options;
use crate::streak::{Freezes, StreakConfig};

pub fn handle_in(context: &RequestContext, host: &mut dyn WriteHost) -> Result<Reply> {
    check_options(context)?;
    run_transaction(context, host, |transaction| {
        let today = transaction.validate_date("today", transaction.today())?;
        let mut rewards = RewardDelta::default();
        if !transaction.user.signed.is_set(today)? {
            transaction.check_zone_change()?;
            transaction.add_date_to_freezes()?;
            rewards = transaction.apply_with_rewards(LogEvent::In, &[today], |transaction| {
                transaction.sign_days(&[today])
            })?;
        }
        let fields = transaction.build_reply_fields(today.into(), None, &rewards, true)?;
        Ok(append_reward_arrays(context, fields, rewards))
    })
}

/// `is_range` is true if the argument was `date..date`, which changes the reply's fields.
pub fn handle_makeup(
    context: &RequestContext,
    host: &mut dyn WriteHost,
    days: Span,
    is_range: bool,
) -> Result<Reply> {
    check_options(context)?;
    run_transaction(context, host, |transaction| {
        if days.last >= transaction.today() {
            return Err(ErrorReason::NotPast.with_value("date", &days.last.to_iso()));
        }
        transaction
            .validate_date("date", days.first)
            .and(transaction.validate_date("date", days.last))?;
        let (previous, mut rewards) = (transaction.compute_streak()?, RewardDelta::default());
        let new = transaction.list_makeup_days(days, is_range)?;
        if !new.is_empty() {
            transaction.charge_makeup(&new)?;
            rewards = transaction.apply_with_rewards(LogEvent::Makeup, &new, |transaction| {
                transaction.sign_days(&new)
            })?;
        }
        let date = if is_range { days.to_iso().into() } else { days.first.into() };
        let mut fields = transaction.build_reply_fields(date, Some(previous), &rewards, true)?;
        fields.extend(is_range.then(|| ("days", new.len().into())));
        Ok(append_reward_arrays(context, fields, rewards))
    })
}

pub fn handle_revoke(
    context: &RequestContext,
    host: &mut dyn WriteHost,
    day: Day,
) -> Result<Reply> {
    check_options(context)?;
    run_transaction(context, host, |transaction| {
        // A span that moves with today accepts a check-in on any later date, even a mistyped one.
        let rules = transaction.user.rules;
        let has_moving_span = !matches!(rules.span_spec, None | Some(SpanSpec::Fixed(_)));
        if has_moving_span && day >= rules.span.first {
            transaction.user.signed.extent().validate_date("date", day)?;
        } else {
            transaction.validate_date("date", day)?;
        }
        let (previous, mut rewards) = (transaction.compute_streak()?, RewardDelta::default());
        if transaction.user.signed.is_set(day)? {
            rewards = transaction.apply_with_rewards(LogEvent::Revoke, &[day], |transaction| {
                transaction.clear_day(day).map(|()| 0)
            })?;
        }
        let fields = transaction.build_reply_fields(day.into(), Some(previous), &rewards, false)?;
        Ok(append_reward_arrays(context, fields, rewards))
    })
}

fn check_options(context: &RequestContext) -> Result<()> {
    // With a scheme, `NOTE` is always accepted, so that removing `LOG` does not break callers.
    if context.call.note.is_some() && context.rules.log.is_none() && context.scheme.is_none() {
        return Err(ErrorReason::Requires("LOG").with_argument("NOTE"));
    }
    check_cycle_options(context.signed, context.rules)
}

fn append_reward_arrays(
    context: &RequestContext,
    mut fields: ReplyFields,
    rewards: RewardDelta,
) -> ReplyFields {
    if context.rules.milestones.is_some() {
        fields.push(("milestones", Scalar::Integers(rewards.milestones.into())));
    }
    if context.rules.totals.is_some() {
        fields.push(("totals", Scalar::Integers(rewards.totals.into())));
    }
    fields
}

impl WriteTransaction<'_, '_> {
    /// Rejects a `TZ` that moves the user's date before their latest check-in, which would make up
    /// a missed day without the limits of `MAKEUP`.
    fn check_zone_change(&mut self) -> Result<()> {
        let (clock, today) = (self.config.clock, self.today());
        if self.config.zone.is_none() || clock.zone.is_none() || clock.on.is_some() {
            return Ok(());
        }
        let without_tz = StreakConfig { clock: Clock { zone: None, ..clock }, ..*self.config };
        // An unreadable stored zone counts as different. It is no error, since `TZ` replaces it.
        let previous_zone = without_tz.resolve_zone(self.host, self.context.id);
        if previous_zone.is_ok_and(|zone| zone.is_none() || zone == clock.zone) {
            return Ok(());
        }
        match self.user.find_latest_future_day(clock.get_lookahead_limit(today))? {
            Some(latest) => Err(ErrorReason::BeforeLatestCheckIn(today.to_iso(), latest.to_iso())
                .with_argument("TZ")),
            None => Ok(()),
        }
    }

    /// If `FREEZES` has no date and the user has a check-in after today, sets the date to the
    /// latest such check-in. A check-in that arrives out of order then spends no freeze.
    fn add_date_to_freezes(&mut self) -> Result<()> {
        if let Some(Freezes { count: count @ 1.., from: None }) = self.user.freezes {
            let lookahead_limit = self.config.clock.get_lookahead_limit(self.today());
            if let from @ Some(_) = self.user.find_latest_future_day(lookahead_limit)? {
                self.user.freezes = Some(Freezes { count, from });
                self.user.recompute_covered_gaps()?;
            }
        }
        Ok(())
    }

    /// Signs `days`, and returns the number of freezes spent.
    fn sign_days(&mut self, days: &[Day]) -> Result<u32> {
        self.update_also_bitmaps(days, true)?;
        self.user.consume_freezes(days, &[])
    }

    fn clear_day(&mut self, day: Day) -> Result<()> {
        self.update_also_bitmaps(&[day], false)?;
        self.open_made_up()?
            .map(|made_up| made_up.set_days("MADEUP", &[day], false))
            .transpose()?;
        self.user.signed.set_days("date", &[day], false)?;
        // A future date in `FREEZES` comes from a mistyped check-in, and would disable the freezes.
        let today = self.today();
        if let Some(Freezes { from: Some(from), .. }) = &mut self.user.freezes {
            *from = today.min(*from);
        }
        self.user.recompute_covered_gaps()
    }

    /// The days of a make-up that are not signed and, with `CARDS`, not excused.
    fn list_makeup_days(&mut self, days: Span, is_range: bool) -> Result<Vec<Day>> {
        let (options, today, mut new) = (self.context.rules, self.today(), Vec::new());
        for day in days.days() {
            if self.user.signed.is_set(day)? {
                continue;
            }
            let is_excused =
                options.cards.is_some() && self.user.read_excused_mask(Span::new(day, day))? == 1;
            if is_excused && is_range {
                continue;
            } else if let Some(allowed) =
                options.within.filter(|&max_days| today - day > max_days as i32)
            {
                return Err(ErrorReason::TooLate {
                    age: today - day,
                    today: today.to_iso(),
                    limit: allowed,
                }
                .with_value("date", &day.to_iso()));
            } else if is_excused {
                return Err(ErrorReason::Excused.with_value("date", &day.to_iso()));
            }
            new.push(day);
        }
        Ok(new)
    }

    /// Charges `days` against `QUOTA` and `CARDS`.
    fn charge_makeup(&mut self, days: &[Day]) -> Result<()> {
        let options = self.context.rules;
        if let Some(made_up) = self.open_made_up()? {
            made_up.set_days("MADEUP", days, true)?;
            for days in days.chunk_by(|&a, &b| Unit::Month.get_index(a) == Unit::Month.get_index(b))
            {
                if let Some(quota) = options.quota
                    && made_up.count_days(Unit::Month.get_period(days[0]))? > quota
                {
                    return Err(ErrorReason::NoQuota(quota).with_value("date", &days[0].to_iso()));
                }
            }
        }
        if let Some(key) = &options.cards {
            let (id, cards) = (self.context.id, self.read_cards(key)?);
            let reason = if cards == 0 {
                ErrorReason::NoCards
            } else {
                ErrorReason::TooFewCards(cards, days.len())
            };
            let left = cards.checked_sub(days.len() as u64);
            self.cards =
                Some(left.ok_or_else(|| reason.with_value("CARDS", &key.format_undated_key(id)))?);
        }
        Ok(())
    }

    fn build_reply_fields(
        &mut self,
        date: Scalar,
        previous: Option<u32>,
        rewards: &RewardDelta,
        consumes_freezes: bool,
    ) -> Result<ReplyFields> {
        let (options, mut fields) = (self.context.rules, Vec::with_capacity(9));
        fields.extend([
            ("changed", self.has_changes.into()),
            ("date", date),
            ("streak", self.compute_streak()?.into()),
        ]);
        fields.extend(previous.map(|previous| ("previous", previous.into())));
        fields.extend(
            (consumes_freezes && options.freezes.is_some())
                .then(|| ("spent", rewards.spent.into())),
        );
        fields.extend(options.earn.map(|_| ("earned", rewards.earned.into())));
        fields.extend(options.cycle.map(|_| ("cycles", rewards.cycles.into())));
        Ok(fields)
    }
}
