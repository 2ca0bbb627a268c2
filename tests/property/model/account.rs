//! A user's keys: what each write stores, expires and logs.

use super::{BALANCE, CARDS, FROZEN, MADE_UP, SIGNED, ZONE};
use super::{
    Call, Day, Days, ErrorCode, Fields, Layout, LayoutKind, MAX_DATE, Rules, Store, User, Write,
};
use super::{add_days, format_array, format_map, to_midnight_ms};
use crate::support::Reply;

pub struct Account {
    /// The suffix of each key name: empty, or `:` and the user id.
    pub id: String,
    pub user: User,
}

impl Account {
    pub fn get_key_name(&self, role: &str) -> String {
        format!("{role}{}", self.id)
    }

    /// Writes all of the user's keys to `store`.
    pub fn save(&self, store: &mut Store, layout: &Layout) {
        self.save_changes(store, layout, &User::default());
    }

    /// Applies `write` and returns the expected reply. Appends the expected stream entry to `log`.
    pub fn apply(
        &mut self,
        write: &Write,
        call: &Call,
        store: &mut Store,
        log: &mut Vec<String>,
    ) -> Result<String, ErrorCode> {
        let (after, fields) = self.user.simulate_write(write, call)?;
        let flipped = &after.signed ^ &self.user.signed;
        let can_copy = |(_, copy): &(_, Layout)| flipped.iter().all(|day| copy.can_store(*day));
        if !call.options.also.iter().all(can_copy) {
            return Err("ERR");
        }
        if after == self.user {
            return Ok(format_map(&fields));
        }
        let before = std::mem::replace(&mut self.user, after);
        let old_keys: Vec<_> = store.values.keys().cloned().collect();
        self.save_changes(store, &call.layout, &before);
        for (name, copy) in &call.options.also {
            for day in &flipped {
                store.set_day(copy, &self.get_key_name(name), *day, self.user.signed.contains(day));
            }
        }
        for (key, expiry) in self.list_expiries(write, call, &before) {
            let is_new = store.values.contains_key(&key) && !old_keys.contains(&key);
            if is_new || store.expiries.get(&key).is_some_and(|old| *old < expiry) {
                store.expiries.insert(key, expiry);
            }
        }
        let needs_note = ["import", "excuse"].contains(&write.name());
        if call.options.log && (!needs_note || call.options.note.is_some()) {
            log.push(self.format_log_entry(write, call, &fields));
        }
        Ok(format_map(&fields))
    }

    /// Applies `SIGN.DEL` to the signed days and returns the expected reply.
    pub fn delete(&mut self, store: &mut Store, layout: &Layout) -> usize {
        let (signed, name) = (std::mem::take(&mut self.user.signed), self.get_key_name(SIGNED));
        if let LayoutKind::Daily { .. } = layout.kind {
            signed.iter().for_each(|day| store.set_day(layout, &name, *day, false));
            return signed.len();
        }
        let is_unrelated = |key: &String| *key != name && !key.starts_with(&format!("{name}:"));
        let keys = store.values.len();
        store.values.retain(|key, _| is_unrelated(key));
        store.expiries.retain(|key, _| is_unrelated(key));
        keys - store.values.len()
    }

    fn save_changes(&self, store: &mut Store, layout: &Layout, before: &User) {
        let user = &self.user;
        for (role, old, new) in [
            (SIGNED, &before.signed, &user.signed),
            (FROZEN, &before.frozen, &user.frozen),
            (MADE_UP, &before.made_up, &user.made_up),
        ] {
            let name = self.get_key_name(role);
            for day in old.symmetric_difference(new) {
                store.set_day(layout, &name, *day, new.contains(day));
            }
        }
        if let Some(freezes) = user.freezes {
            store.set_text(&self.get_key_name(BALANCE), freezes);
        }
        if user.cards != before.cards {
            store.set_text(&self.get_key_name(CARDS), user.cards);
        }
        if let Some(zone) = user.zone {
            store.set_text(&self.get_key_name(ZONE), zone);
        }
    }

    /// The last day on which the newest streak needs the open-ended keys.
    fn find_last_needed_day(&self, call: &Call) -> Option<Day> {
        let future_check_in =
            self.user.signed.last().copied().filter(|day| *day > call.rules.today);
        let today = future_check_in.unwrap_or(call.rules.today);
        let rules = &Rules { today, strict: false, ..call.rules.clone() };
        let last_day = match self.user.compute_streak(rules) {
            0 => future_check_in?,
            _ => self.user.find_streak_end(rules).map_or(MAX_DATE, |day| add_days(day, -1)),
        };
        Some(add_days(last_day, (call.clock.day_start > 12 * 60).into()))
    }

    /// Returns each open-ended key with the expiry that the latest streak requires.
    pub fn list_streak_expiries(&self, call: &Call) -> Vec<(String, i64)> {
        let Call { layout, rules, options, .. } = call;
        let Some(last_day) = options.keep.and_then(|_| self.find_last_needed_day(call)) else {
            return Vec::new();
        };
        let roles = [(SIGNED, true), (FROZEN, rules.frozen), (MADE_UP, options.made_up)];
        let own_keys =
            roles.into_iter().filter_map(|(role, is_used)| is_used.then_some((role, layout)));
        own_keys
            .chain(options.also.iter().map(|(name, copy)| (&name[..], copy)))
            .filter(|(_, layout)| layout.is_open_ended())
            .map(|(role, layout)| layout.format_key(&self.get_key_name(role), rules.today))
            .map(|key| (key, to_midnight_ms(add_days(last_day, 2))))
            .collect()
    }

    /// Returns each key that `KEEP` applies to, with its minimum expiry.
    fn list_expiries(&self, write: &Write, call: &Call, before: &User) -> Vec<(String, i64)> {
        let Call { layout, rules, options, .. } = call;
        let mut expiries = self.list_streak_expiries(call);
        let only_clears = matches!(write, Write::Revoke(_) | Write::ClearExcused(_));
        let Some(keep) = options.keep.filter(|_| !only_clears) else {
            return expiries;
        };
        let mut add_expiries = |layout: &Layout, role: &str, days: &Days| {
            for &day in days {
                let last = add_days(layout.get_key_date_range(day, rules.today).1, keep);
                expiries.push((
                    layout.format_key(&self.get_key_name(role), day),
                    to_midnight_ms(add_days(last, 2)),
                ));
            }
        };
        let mut signed = &self.user.signed - &before.signed;
        for (name, copy) in &options.also {
            add_expiries(copy, name, &signed);
            if copy.is_open_ended() {
                add_expiries(copy, name, &[rules.today].into());
            }
        }
        if layout.is_open_ended() {
            signed.insert(rules.today);
        }
        add_expiries(layout, SIGNED, &signed);
        if rules.frozen {
            add_expiries(layout, FROZEN, &(&signed | &(&self.user.frozen - &before.frozen)));
        }
        if let Write::Excuse(days) = write {
            add_expiries(layout, FROZEN, days);
        }
        if options.made_up {
            add_expiries(layout, MADE_UP, &signed);
        }
        // The caller applies a new key's expiries in order, so the latest must be last.
        expiries.sort_by_key(|(_, expiry)| *expiry);
        expiries
    }

    fn format_log_entry(&self, write: &Write, call: &Call, fields: &Fields) -> String {
        let key = call.layout.format_pattern(&self.get_key_name(SIGNED));
        let mut entry = vec![("event", write.name().into()), ("key", key)];
        if let LayoutKind::Daily { id } = call.layout.kind {
            entry.push(("id", id.to_string()));
        }
        // An array is logged as its items, joined with commas.
        let logged = fields.iter().filter(|(name, _)| *name != "changed");
        entry.extend(logged.map(|(name, value)| (*name, value.replace(['[', ' ', ']'], ""))));
        entry.extend(call.options.note.clone().map(|note| ("note", note)));
        let items = entry.into_iter().flat_map(|(name, value)| [name.into(), value]);
        format_array(items.map(|item| Reply::Bulk(item.into())))
    }
}
