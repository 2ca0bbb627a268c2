//! A write transaction: one user's state with the pending modifications applied.

use smallvec::SmallVec;

use super::keep::{extend_to_streak_end, find_last_needed_day};
use super::log::{LogEvent, plan_log_entry};
use super::once::plan_record;
use super::plan::WritePlan;
use crate::calendar::Day;
use crate::commands::context::RequestContext;
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Reply, Scalar, WriteHost, WriteOp};
use crate::keys::{Layout, Pattern};
use crate::parser::KeyRole;
use crate::streak::{DayBitmap, Freezes, Run, StreakConfig, UserState, parse_count};

pub type ReplyFields = Vec<(&'static str, Scalar)>;

pub struct WriteTransaction<'c, 'a> {
    pub context: &'a RequestContext<'a>,
    pub config: &'a StreakConfig<'a>,
    pub host: &'a dyn Host,
    pub user: &'c mut UserState<'a>,
    /// This and `also` are opened only by the commands that may modify them.
    made_up: Option<DayBitmap<'a>>,
    also: Vec<DayBitmap<'a>>,
    /// The new `CARDS` count, if it changes.
    pub cards: Option<u64>,
    /// Whether `user.settings` must be stored.
    pub has_new_settings: bool,
    /// Whether there is anything to write.
    pub has_changes: bool,
    pub event: Option<LogEvent>,
    /// The last result of `compute_streak`.
    streak: Option<Run>,
}

/// Loads the user, runs `modify`, and applies the changes. Replies with the fields that `modify`
/// returns, or with `OK` if there are none.
pub fn run_transaction(
    context: &RequestContext,
    host: &mut dyn WriteHost,
    modify: impl FnOnce(&mut WriteTransaction) -> Result<ReplyFields>,
) -> Result<Reply> {
    let (config, mut write_ops) = (&context.config(), SmallVec::<WriteOp, 4>::new());
    let fields = {
        let host = &*host;
        let today = config.resolve_today(host, context.id)?;
        let mut plan = WritePlan::new(context, host, today.date, &mut write_ops)?;
        let user = &mut UserState::load(config, host, context.id, today)?;
        let (stored, streak) = (user.freezes, None);
        let (made_up, also, cards, event) = (None, Vec::new(), None, None);
        let mut transaction = WriteTransaction {
            context,
            config,
            host,
            user,
            made_up,
            also,
            cards,
            has_new_settings: false,
            has_changes: false,
            event,
            streak,
        };
        let mut fields = modify(&mut transaction)?;
        if let Layout::Since { last: Some(_), .. } = context.signed.layout
            && let Some(streak) = transaction.streak.filter(|_| !fields.is_empty())
        {
            // The arrays of rewards come last.
            let index = fields.partition_point(|(_, value)| !matches!(value, Scalar::Integers(_)));
            fields.insert(index, ("more", transaction.user.may_extend_earlier(streak).into()));
        }
        if transaction.has_changes {
            transaction.plan_writes(&mut plan, stored, &fields)?;
        }
        fields
    };
    let reply = if fields.is_empty() { Reply::Ok } else { Reply::Map(fields) };
    if let Some(once) = &context.call.once {
        write_ops.extend(plan_record(once, &reply, host)?);
    }
    host.apply(&write_ops)?;
    Ok(reply)
}

impl<'a> WriteTransaction<'_, 'a> {
    pub fn today(&self) -> Day {
        self.user.rules.today
    }

    /// The streak's length, including the modifications so far.
    pub fn compute_streak(&mut self) -> Result<u32> {
        Ok(self.streak.insert(self.user.compute_streak()?).len)
    }

    /// Rejects a `day` outside the `IN` span or the bitmap's range. `argument` names it in errors.
    pub fn validate_date(&self, argument: &str, day: Day) -> Result<Day> {
        if !self.user.rules.span.contains(day) {
            return Err(ErrorReason::OutsideSpan.with_value(argument, &day.to_iso()));
        }
        self.user.signed.extent().validate_date(argument, day)
    }

    pub fn open_made_up(&mut self) -> Result<Option<&mut DayBitmap<'a>>> {
        if self.made_up.is_none() {
            self.made_up = self.context.open_bitmap(&self.context.rules.made_up, self.host)?;
        }
        Ok(self.made_up.as_mut())
    }

    /// Reads the balance at the `CARDS` key `key`.
    pub fn read_cards(&self, key: &Pattern) -> Result<u64> {
        StreakConfig::read_value(self.host, "CARDS", Some(key), self.context.id, parse_count)
            .map(Option::unwrap_or_default)
    }

    /// Sets or clears `days` in each `ALSO`.
    pub fn update_also_bitmaps(&mut self, days: &[Day], on: bool) -> Result<()> {
        for bitmap_spec in &self.context.rules.also {
            let mut bitmap = DayBitmap::new(bitmap_spec, self.context.id, self.host)?;
            bitmap.set_days("ALSO", days, on)?;
            self.also.push(bitmap);
        }
        Ok(())
    }

    /// Adds all write operations to `plan`. `stored` holds the freezes from before the transaction.
    fn plan_writes(
        &mut self,
        plan: &mut WritePlan,
        stored: Option<Freezes>,
        fields: &ReplyFields,
    ) -> Result<()> {
        let (options, id) = (self.context.rules, self.context.id);
        if let Some(entry) =
            self.event.and_then(|event| plan_log_entry(self.context, event, fields))
        {
            plan.write_ops.push(entry);
        }
        self.plan_bitmap_writes(plan)?;
        let freezes = self.user.freezes.filter(|&freezes| Some(freezes) != stored);
        plan.add_string_write(options.freezes.as_ref(), freezes.map(Freezes::to_bytes));
        plan.add_string_write(
            options.cards.as_ref(),
            self.cards.map(|left| left.to_string().into()),
        );
        if let Some(key) = options.settings.as_ref().filter(|_| self.has_new_settings) {
            let key = key.format_undated_key(id);
            plan.write_ops.push(match self.user.settings.to_bytes() {
                Some(value) => WriteOp::Set { key, value },
                None => WriteOp::Delete { key },
            });
        }
        if let Some((zone, key)) = self.context.call.tz.zip(options.zone.as_ref()) {
            let zone = zone.to_string().into_bytes();
            let is_stored =
                StreakConfig::read_value(self.host, "ZONE", Some(key), id, |old| Ok(old == zone))?;
            plan.add_string_write(Some(key), (is_stored != Some(true)).then_some(zone));
        }
        Ok(())
    }

    fn plan_bitmap_writes(&mut self, plan: &mut WritePlan) -> Result<()> {
        let options = self.context.rules;
        let only_clears = self.event == Some(LogEvent::Revoke) || self.context.call.clear;
        let renews_expiry = options.keep.is_some() && !only_clears;
        let mut last_needed_day = None;
        if renews_expiry {
            self.open_companion_keys()?;
            last_needed_day = find_last_needed_day(self.context, self.user)?;
        } else if options.keep.is_some() {
            // Clearing days renews no retention, but can release freezes that lengthen the streak.
            extend_to_streak_end(self.context, self.host, self.user, plan.write_ops)?;
        }
        let companions = [(KeyRole::FROZEN, &self.user.frozen), (KeyRole::MADE_UP, &self.made_up)];
        let companions = companions
            .into_iter()
            .filter_map(|(role, companion)| Some((role, companion.as_ref()?)));
        let also = self.also.iter().map(|also| (KeyRole::ALSO, also));
        let bitmaps =
            std::iter::once((KeyRole::Signed, &self.user.signed)).chain(also).chain(companions);
        plan.add_bit_writes(bitmaps.clone())?;
        if let Some(days) = options.keep.filter(|_| renews_expiry) {
            plan.add_expiries(bitmaps, days, last_needed_day)?;
        }
        Ok(())
    }

    /// Opens the unmodified keys whose expiry `KEEP` must also extend: the `FROZEN` and `MADEUP`
    /// keys for the written days, and the open-ended keys, whose streak any write can lengthen.
    fn open_companion_keys(&mut self) -> Result<()> {
        if self.also.is_empty() {
            for bitmap_spec in
                self.context.rules.also.iter().filter(|also| also.layout.is_open_ended())
            {
                self.also.push(DayBitmap::new(bitmap_spec, self.context.id, self.host)?);
            }
        }
        for bitmap in std::iter::once(&mut self.user.signed).chain(&mut self.also) {
            if bitmap.layout().is_open_ended() {
                bitmap.open_edit(bitmap.extent().first)?;
            }
        }
        self.open_made_up()?;
        for companion in self.user.frozen.iter_mut().chain(&mut self.made_up) {
            for day in self.user.signed.edits().iter().map(|edit| edit.days.first) {
                if companion.extent().contains(day) {
                    companion.open_edit(day)?;
                }
            }
        }
        Ok(())
    }
}
