//! What each write does to a user, and what it replies.

use super::{
    Call, Day, Days, Fields, Freezes, Layout, MAX_DATE, Rules, Span, User, format_ranges, iter_days,
};

/// The first token of an error reply.
pub type ErrorCode = &'static str;

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    In,
    Makeup(Day),
    MakeupRange(Day, Day),
    Revoke(Day),
    Grant(i64),
    GrantCards(i64),
    Excuse(Days),
    ClearExcused(Days),
    Import(Days),
    /// The other bitmap's name and layout, and the days that it holds.
    ImportFrom(String, Layout, Days),
}

impl Write {
    /// The command's name, and its event in the log.
    pub fn name(&self) -> &'static str {
        match self {
            Self::In => "in",
            Self::Makeup(_) | Self::MakeupRange(..) => "makeup",
            Self::Revoke(_) => "revoke",
            Self::Grant(_) | Self::GrantCards(_) => "grant",
            Self::Excuse(_) | Self::ClearExcused(_) => "excuse",
            Self::Import(_) | Self::ImportFrom(..) => "import",
        }
    }

    /// Returns the arguments between the layout and the options.
    pub fn format_operand(&self) -> String {
        match self {
            Self::In => String::new(),
            Self::Makeup(day) | Self::Revoke(day) => day.to_string(),
            Self::MakeupRange(from, to) => format!("{from}..{to}"),
            Self::Grant(n) => n.to_string(),
            Self::GrantCards(n) => format!("{n} TYPE CARDS"),
            Self::Excuse(days) => format_ranges(days),
            Self::ClearExcused(days) => format!("{} CLEAR", format_ranges(days)),
            Self::Import(days) => format!("DAYS {}", format_ranges(days)),
            Self::ImportFrom(name, layout, _) => format!("FROM {}", layout.format_target(name)),
        }
    }

    /// Returns the days that the write targets.
    fn list_target_days(&self, rules: &Rules) -> Days {
        match self {
            Self::In => [rules.today].into(),
            Self::Makeup(day) | Self::Revoke(day) => [*day].into(),
            Self::MakeupRange(from, to) => iter_days(*from, *to).collect(),
            Self::Grant(_) | Self::GrantCards(_) => Days::new(),
            Self::Excuse(days) | Self::ClearExcused(days) | Self::Import(days) => days.clone(),
            Self::ImportFrom(.., days) => {
                let is_requested = |day: &Day| match rules.span {
                    Some(Span::Current(_) | Span::LastDays(_)) => true,
                    Some(Span::UpToToday(from)) => *day >= from,
                    _ => rules.is_in_span(*day),
                };
                days.iter().copied().filter(is_requested).collect()
            }
        }
    }
}

fn make_field(name: &'static str, value: impl ToString) -> (&'static str, String) {
    (name, value.to_string())
}

impl User {
    /// Returns the user's state after `write`, and the reply fields.
    pub fn simulate_write(&self, write: &Write, call: &Call) -> Result<(Self, Fields), ErrorCode> {
        let Call { layout, rules, options, clock } = call;
        let days = write.list_target_days(rules);
        let is_allowed = |day: &Day| match write {
            Write::Makeup(_) | Write::MakeupRange(..) => {
                rules.is_in_span(*day) && *day < rules.today
            }
            Write::Excuse(_) | Write::ClearExcused(_) | Write::ImportFrom(..) => true,
            Write::Import(_)
                if matches!(rules.span, Some(Span::Current(_) | Span::LastDays(_))) =>
            {
                true
            }
            Write::Revoke(_) if rules.span.is_some_and(|span| span.needs_today()) => {
                *day >= rules.resolve_bounds().0
            }
            _ => rules.is_in_span(*day),
        };
        let can_store = days.iter().chain([&rules.today]).all(|day| layout.can_store(*day));
        if !can_store || !days.iter().all(is_allowed) {
            return Err("ERR");
        }
        let (mut user, mut reward_fields) = (self.clone(), Fields::new());
        let mut fields = match write {
            Write::Grant(_) if !rules.freezes => return Err("ERR"),
            Write::GrantCards(_) if !options.cards => return Err("ERR"),
            Write::Excuse(_) | Write::ClearExcused(_) if !rules.frozen => return Err("ERR"),
            Write::GrantCards(n) => user.grant_cards(*n),
            Write::ClearExcused(_) => {
                user.frozen = &self.frozen - &days;
                let cleared = self.frozen.len() - user.frozen.len();
                vec![make_field("days", cleared), make_field("streak", user.compute_streak(rules))]
            }
            Write::Grant(n) => user.grant(*n, call),
            Write::Excuse(_) => {
                user.frozen.extend(days);
                let new = user.frozen.len() - self.frozen.len();
                vec![make_field("days", new), make_field("streak", user.compute_streak(rules))]
            }
            Write::Import(_) | Write::ImportFrom(..) => {
                let new = &days - &self.signed;
                if !new.is_empty() {
                    user.sign_and_consume_freezes(rules, &new);
                }
                vec![
                    make_field("days", new.len()),
                    make_field("streak", user.compute_streak(rules)),
                ]
            }
            _ => user.check_in(write, &days, call, &mut reward_fields)?,
        };
        if user != *self && options.zone {
            user.zone = clock.tz.or(user.zone);
        }
        fields.extend(
            user.may_extend_before_key(layout, rules)
                .filter(|_| !matches!(write, Write::GrantCards(_)))
                .map(|more| make_field("more", u8::from(more))),
        );
        Ok((user, [fields, reward_fields].concat()))
    }

    /// `IN`, `MAKEUP` and `REVOKE`.
    fn check_in(
        &mut self,
        write: &Write,
        days: &Days,
        call: &Call,
        reward_fields: &mut Fields,
    ) -> Result<Fields, ErrorCode> {
        let Call { rules, options, .. } = call;
        let is_revoke = matches!(write, Write::Revoke(_));
        let changed_days = match write {
            Write::Revoke(_) => days & &self.signed,
            Write::In if self.is_backdated_by_zone(call) => return Err("TOOLATE"),
            Write::In => days - &self.signed,
            _ => self.validate_makeup_days(write, &(days - &self.signed), call)?,
        };
        let before = self.clone();
        let (mut spent, mut earned, mut cycles) = (0, 0, 0);
        if !changed_days.is_empty() {
            if is_revoke {
                self.revoke(&changed_days, call);
            } else {
                spent = self.sign(write, &changed_days, call);
            }
        }
        *reward_fields = self.list_reward_fields(&before, is_revoke, call);
        if !changed_days.is_empty() {
            cycles = options.cycle.map_or(0, |n| self.count_cycles_since(&before, n, rules));
            earned = match options.earn.map_or(0, |n| self.count_cycles_since(&before, n, rules)) {
                n if is_revoke => self.add_freezes(n.min(0), call),
                n => self.add_freezes(n.max(0), call),
            };
        }
        let is_in = *write == Write::In;
        let fields = [
            Some(make_field("changed", u8::from(!changed_days.is_empty()))),
            Some(make_field(
                "date",
                if is_in { rules.today.to_string() } else { write.format_operand() },
            )),
            Some(make_field("streak", self.compute_streak(rules))),
            (!is_in).then(|| make_field("previous", before.compute_streak(rules))),
            (rules.freezes && !is_revoke).then(|| make_field("spent", spent)),
            options.earn.map(|_| make_field("earned", earned)),
            options.cycle.map(|_| make_field("cycles", cycles)),
            matches!(write, Write::MakeupRange(..)).then(|| make_field("days", changed_days.len())),
        ];
        Ok(fields.into_iter().flatten().collect())
    }

    /// Whether a change of zone puts an unsigned today before the latest check-in.
    fn is_backdated_by_zone(&self, Call { rules, options, clock, .. }: &Call) -> bool {
        let changes_zone = clock.tz.zip(self.zone).is_some_and(|(new, stored)| new != stored);
        options.zone
            && changes_zone
            && clock.at.is_some()
            && !self.signed.contains(&rules.today)
            && self.signed.last() > Some(&rules.today)
    }

    fn validate_makeup_days(
        &self,
        write: &Write,
        unsigned: &Days,
        call: &Call,
    ) -> Result<Days, ErrorCode> {
        let Call { rules, options, .. } = call;
        let rejects_card = |day: &Day| options.cards && self.is_excused(*day, rules);
        let mut days = unsigned.clone();
        if let Write::MakeupRange(..) = write {
            days.retain(|day| !rejects_card(day));
        }
        let after = Self { made_up: &self.made_up | &days, ..Self::default() };
        let age = |day: &Day| (rules.today - *day).num_days();
        if options.within.is_some_and(|max_age| days.iter().any(|day| age(day) > max_age)) {
            Err("TOOLATE")
        } else if days.iter().any(rejects_card) {
            Err("EXCUSED")
        } else if options
            .quota
            .is_some_and(|n| days.iter().any(|d| after.count_makeups_in_month(*d) > n))
        {
            Err("NOQUOTA")
        } else if options.cards && days.len() as i64 > self.cards.max(0) {
            Err("NOCARDS")
        } else {
            Ok(days)
        }
    }

    /// Returns the number of freezes consumed.
    fn sign(&mut self, write: &Write, changed_days: &Days, call: &Call) -> usize {
        let Call { rules, options, .. } = call;
        if *write == Write::In {
            let future_check_in = self.signed.last().copied().filter(|day| *day > rules.today);
            if let Some(freezes) = self.freezes.as_mut().filter(|f| rules.freezes && f.count > 0) {
                freezes.from = freezes.from.or(future_check_in);
            }
        } else {
            self.cards -= if options.cards { changed_days.len() as i64 } else { 0 };
            self.made_up.extend(changed_days.iter().filter(|_| options.made_up));
        }
        self.sign_and_consume_freezes(rules, changed_days)
    }

    fn revoke(&mut self, changed_days: &Days, call: &Call) {
        self.signed = &self.signed - changed_days;
        if call.options.made_up {
            self.made_up = &self.made_up - changed_days;
        }
        if let Some(freezes) = self.freezes.as_mut().filter(|_| call.rules.freezes) {
            freezes.from = freezes.from.map(|from| from.min(call.rules.today));
        }
    }

    /// Signs `changed_days`, stores the days that freezes cover, and returns their count.
    fn sign_and_consume_freezes(&mut self, rules: &Rules, changed_days: &Days) -> usize {
        let covered = self.find_covered_days(rules, changed_days);
        self.signed.extend(changed_days);
        self.frozen.extend(&covered);
        if let Some(freezes) = self.freezes.filter(|_| rules.freezes) {
            let from = freezes.from.max(self.list_check_ins(rules).pop()).or(Some(rules.today));
            self.freezes = Some(Freezes {
                count: self.get_stored_freeze_count() - covered.len() as i64,
                from,
            });
        }
        covered.len()
    }

    /// Returns the actual change of the balance, after clamping `n` to `CAP` and to a balance of 0.
    fn add_freezes(&mut self, n: i64, call: &Call) -> i64 {
        let count = self.get_stored_freeze_count();
        let capacity = call.options.cap.map_or(i64::MAX, |cap| (cap - count).max(0));
        let added = n.clamp(-count, capacity);
        if added != 0 {
            let from = self.freezes.and_then(|freezes| freezes.from);
            let from = from.max((added > 0).then_some(call.rules.today));
            self.freezes = Some(Freezes { count: count + added, from });
        }
        added
    }

    fn grant(&mut self, n: i64, call: &Call) -> Fields {
        let mut updated = self.clone();
        updated.sign_and_consume_freezes(&call.rules, &Days::new());
        let granted = updated.add_freezes(n, call);
        if granted != 0 {
            *self = updated;
        }
        let (remaining, streak) =
            (self.count_remaining_freezes(&call.rules), self.compute_streak(&call.rules));
        vec![
            make_field("granted", granted),
            make_field("freezes", remaining),
            make_field("streak", streak),
        ]
    }

    /// The same rules on the day of the latest check-in, if that is after today.
    pub fn advance_to_latest_check_in(&self, rules: &Rules) -> Rules {
        let (from, to) = rules.resolve_bounds();
        let span = match rules.span {
            Some(Span::Current(_)) => Some(Span::Between(from, to)),
            Some(Span::LastDays(_)) => Some(Span::UpToToday(from)),
            span => span,
        };
        let latest = self.list_check_ins(&Rules { today: MAX_DATE, span, ..rules.clone() }).pop();
        Rules { today: rules.today.max(latest.unwrap_or(rules.today)), span, ..rules.clone() }
    }

    fn count_cycles_since(&self, before: &Self, n: usize, rules: &Rules) -> i64 {
        let cycles = |user: &Self| -> usize {
            user.list_runs(&user.advance_to_latest_check_in(rules)).map(|run| run.length / n).sum()
        };
        cycles(self) as i64 - cycles(before) as i64
    }
}
