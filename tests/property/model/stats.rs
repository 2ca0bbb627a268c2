//! The expected replies of `SIGN.STATS` and `SIGN.CALENDAR`.

use chrono::Weekday;

use super::{
    Call, Day, DayStatus, Days, Fields, Layout, LayoutKind, MAX_DATE, Period, Rules, Span, User,
};
use super::{add_days, format_map, iter_days};
use crate::support::Reply;

impl User {
    pub fn find_due_date(&self, rules: &Rules) -> Option<Day> {
        if self.compute_streak(rules) == 0
            || rules.goal.is_some()
            || rules.get_end_date() < rules.today
        {
            return None;
        }
        let open_gap = self.find_gaps(rules).pop().filter(|gap| gap.is_open && !rules.freezes);
        let first_unsigned_day = add_days(rules.today, self.signed.contains(&rules.today).into());
        let future_days =
            iter_days(first_unsigned_day, MAX_DATE).filter(|day| !self.is_excused(*day, rules));
        let mut missed_days =
            open_gap.into_iter().flat_map(|gap| gap.days).chain(future_days).peekable();
        let grace = rules.get_grace(*missed_days.peek()?);
        missed_days.nth(grace)
    }

    /// The first day on which a live streak will read 0 if nothing more is written.
    pub fn find_streak_end(&self, rules: &Rules) -> Option<Day> {
        let span = match rules.span {
            Some(Span::LastDays(_)) => Some(Span::UpToToday(rules.resolve_bounds().0)),
            span => span,
        };
        let has_ended =
            |today: Day| self.compute_streak(&Rules { today, span, ..rules.clone() }) == 0;
        if has_ended(rules.today) {
            return None;
        }
        let mut last_live_day = rules.today.max(*self.signed.last()?);
        if let Some(day) = iter_days(rules.today, last_live_day).find(|day| has_ended(*day)) {
            return Some(day);
        }
        // Without a future check-in an ended streak stays ended, so the search can skip days. The
        // exception is STRICT with freezes: a freeze can cover a missed day once that day has
        // passed.
        let last_day = rules
            .span
            .filter(|span| !span.needs_today())
            .map_or(MAX_DATE, |_| rules.resolve_bounds().1);
        let can_skip_days = |day| !(rules.strict && rules.freezes) || day > last_day;
        let mut step = 1;
        while last_live_day < MAX_DATE {
            let day = add_days(last_live_day, step).min(MAX_DATE);
            match (has_ended(day), step) {
                (true, 1) => return Some(day),
                (true, _) => step /= 4,
                (false, _) => {
                    (last_live_day, step) = (day, if can_skip_days(day) { step * 2 } else { 1 })
                }
            }
            step = step.max(1);
        }
        None
    }

    /// Whether the streak may extend before the start of a `SINCE date..date` key. `None` for other
    /// layouts.
    pub fn may_extend_before_key(&self, layout: &Layout, rules: &Rules) -> Option<bool> {
        let LayoutKind::Since { first, last: Some(_) } = layout.kind else {
            return None;
        };
        // Freezes cover only the gaps that lie entirely within the key.
        let mut user = self.clone();
        user.frozen.extend(self.find_covered_days(rules, &Days::new()));
        user.freezes = None;
        // A `GOAL` period that starts before the key may have been met before it.
        user.signed.extend(iter_days(add_days(first, -31), add_days(first, -1)));
        let is_broken =
            user.classify_days(rules).iter().any(|v| v.0 >= first && v.1 == DayStatus::Missed);
        Some(rules.resolve_bounds().0 < first && !is_broken)
    }

    /// Counts the made-up days in the month of `day`.
    pub(super) fn count_makeups_in_month(&self, day: Day) -> usize {
        let (first, last) = Period::Month.find_bounds(day, Weekday::Mon);
        self.made_up.range(first..=last).count()
    }

    pub fn format_marks(&self, call: &Call, span_to_show: Span) -> String {
        let rules = &call.rules;
        let covered = self.find_covered_days(rules, &Days::new());
        let is_made_up = |day| call.options.made_up && self.made_up.contains(&day);
        let mark = |day| match day {
            _ if self.signed.contains(&day) && is_made_up(day) => 'm',
            _ if self.signed.contains(&day) => '1',
            _ if (rules.frozen && self.frozen.contains(&day)) || covered.contains(&day) => 'f',
            _ if rules.is_rest(day) => 'r',
            _ => '0',
        };
        let (from, to) = span_to_show.resolve_bounds(rules.today, rules.week_start);
        iter_days(from, to).map(mark).collect()
    }

    pub fn format_stats(&self, call: &Call, marks: Option<Span>) -> String {
        let Call { layout, rules, options, clock } = call;
        let format_optional_date =
            |day: Option<Day>| day.map_or("nil".into(), |day| day.to_string());
        let (check_ins, longest) = (self.list_check_ins(rules), self.find_longest_run(rules));
        let expires = clock.zone.and_then(|zone| {
            self.find_streak_end(rules).map(|day| zone.find_day_start(day, call.get_day_start(day)))
        });
        let mut fields: Fields = vec![
            ("date", rules.today.to_string()),
            ("signed", u8::from(check_ins.contains(&rules.today)).to_string()),
            ("streak", self.compute_streak(rules).to_string()),
            ("streak_from", format_optional_date(self.find_current_run(rules).map(|run| run.from))),
            ("due", format_optional_date(self.find_due_date(rules))),
            ("longest", longest.map_or(0, |run| run.length).to_string()),
            ("longest_from", format_optional_date(longest.map(|run| run.from))),
            ("longest_to", format_optional_date(longest.map(|run| run.to))),
            ("total", check_ins.len().to_string()),
            ("first", format_optional_date(check_ins.first().copied())),
            ("last", format_optional_date(check_ins.last().copied())),
            ("expires", expires.map_or("nil".into(), |second| second.to_string())),
        ];
        let quota = |n: usize| n.saturating_sub(self.count_makeups_in_month(rules.today));
        let format_marks = |span| Reply::Bulk(self.format_marks(call, span).into()).to_string();
        let optional = [
            rules.freezes.then(|| ("freezes", self.count_remaining_freezes(rules).to_string())),
            options.cards.then(|| ("cards", self.cards.max(0).to_string())),
            options.quota.map(|n| ("quota", quota(n).to_string())),
            marks.map(|span| ("marks", format_marks(span))),
            self.may_extend_before_key(layout, rules)
                .map(|more| ("more", u8::from(more).to_string())),
        ];
        fields.extend(optional.into_iter().flatten());
        fields.extend(self.list_lost_fields(rules));
        format_map(&fields)
    }
}
