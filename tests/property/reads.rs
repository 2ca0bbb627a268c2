//! Commands that read one user.

use fastrand::Rng;

use super::{UserFixture, build_command};
use crate::model::random::{self, for_each_seed, one_in, pick, pick_date_near};
use crate::model::{
    BALANCE, FROZEN, Layout, LayoutKind, MAX_DATE, MIN_DATE, Period, Rules, SIGNED, Span, Store,
};
use crate::model::{add_days, format_array, iter_days};
use crate::support::{Client, Command, Server};

/// Runs `check` on `case_count` random users, and asserts that it changes no data.
fn for_each_fixture(case_count: u64, check: impl Fn(&mut Rng, &mut Client, &UserFixture)) {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(case_count, |rng| {
        let today = random::generate_today(rng);
        let fixture = UserFixture::new(rng, today, &[5, 12, 40, 40, 100, 200, 800, 2500]);
        let _failure_context = fixture.print_on_failure();
        fixture.store.load(&mut client);
        let digest = client.get_digest();
        check(rng, &mut client, &fixture);
        assert_eq!(client.get_digest(), digest, "a read changed the data");
    });
}

/// Returns the fixture's rules, then the same and other random rules on nearby dates.
fn generate_rule_variants(rng: &mut Rng, fixture: &UserFixture) -> Vec<Rules> {
    let mut variants = vec![fixture.rules.clone()];
    for before in [0, 3, fixture.history_days] {
        let today = pick_date_near(rng, fixture.rules.today, before, 2);
        variants.push(Rules { today, ..fixture.rules.clone() });
        variants.push(random::generate_rules(rng, today, fixture.history_days));
    }
    variants.retain(|rules| fixture.layout.can_store(rules.today));
    variants
}

#[test]
fn streak_stats_and_runs_match_model() {
    for_each_fixture(1000, |rng, client, fixture| {
        for rules in generate_rule_variants(rng, fixture) {
            let call = fixture.generate_call(rng, &rules);
            fixture.verify_reads(rng, client, &call);
        }
    });
}

#[test]
fn count_and_calendar_match_model() {
    for_each_fixture(500, |rng, client, fixture| {
        for mut rules in generate_rule_variants(rng, fixture) {
            let (user, mut call) = (&fixture.account.user, fixture.generate_call(rng, &rules));
            let marks = build_command(rng, "CALENDAR", "", &call).args("AS MARKS");
            let dates = build_command(rng, "CALENDAR", "", &call);
            let span = *rules.span.get_or_insert(Span::Current(Period::Month));
            let stored = user.list_stored_days(&rules);
            client.assert_reply(dates, format_array(&stored));
            // With AS MARKS the span selects the days to show, and does not affect the rules.
            call.rules.span = None;
            assert_eq!(client.call_ok(&marks).to_text(), user.format_marks(&call, span), "{marks}");

            call.rules.span = Some(span);
            let count = match span.needs_today() || rng.bool() {
                true => build_command(rng, "COUNT", "", &call),
                false => {
                    format!("SIGN.COUNT {} IN {span}", fixture.layout.format_target(SIGNED)).into()
                }
            };
            client.assert_reply(count, stored.len());
        }
    });
}

#[test]
fn check_and_locate_agree_with_getbit() {
    for_each_fixture(400, |rng, client, fixture| {
        for _ in 0..8 {
            let (day, layout) = (
                pick_date_near(rng, fixture.rules.today, fixture.history_days, 12),
                fixture.layout,
            );
            let call = fixture.generate_call(rng, &Rules { today: day, ..fixture.rules.clone() });
            let check = build_command(rng, "CHECK", "", &call);
            let locate = build_command(rng, "LOCATE", "", &call);
            if !layout.can_store(day) {
                client.assert_error(check, "ERR");
                client.assert_error(locate, "ERR");
                continue;
            }
            let (key, offset) = (layout.format_key(SIGNED, day), layout.get_bit_offset(day));
            let escaped_key = key.as_bytes().escape_ascii();
            client.assert_reply(
                locate,
                format!("{{date: {day}, key: {escaped_key}, offset: {offset}}}"),
            );
            let signed = u8::from(fixture.account.user.signed.contains(&day));
            client.assert_reply(check, signed);
            client.assert_reply(format!("GETBIT {key} {offset}"), signed);
        }
    });
}

#[test]
fn crossstreak_reads_only_listed_keys() {
    for_each_fixture(1200, |rng, client, fixture| {
        let (layout, user) = (fixture.layout, &fixture.account.user);
        if !matches!(layout.kind, LayoutKind::Monthly { .. } | LayoutKind::Yearly { .. }) {
            return;
        }
        for mut rules in generate_rule_variants(rng, fixture) {
            (rules.frozen, rules.freezes, rules.grace, rules.goal) = (false, false, None, None);
            let (mut keys, mut oldest) = (Vec::new(), add_days(rules.today, 1));
            for _ in 0..pick(rng, &[1, 2, 3, 14, 90]) {
                if layout.can_store(add_days(oldest, -1)) {
                    oldest = layout.get_key_date_range(add_days(oldest, -1), rules.today).0;
                    keys.push(layout.format_key(SIGNED, oldest));
                }
            }
            let mut visible_user = user.clone();
            visible_user.signed.retain(|day| *day >= oldest);
            let (from, end) = (rules.resolve_bounds().0, rules.get_end_date());
            let missed = iter_days(from.max(oldest), end).any(|day| user.is_missed(day, &rules));
            let (streak, more) =
                (visible_user.compute_streak(&rules), u8::from(!missed && from < oldest));

            let mut options = rules.format_options(FROZEN, BALANCE);
            options.push(format!("ON {}", rules.today));
            let (count, keys, layout_arguments) =
                (keys.len(), keys.join(" "), layout.format_arguments());
            let prefix = format!("SIGN.CROSSSTREAK {count} {keys} {layout_arguments}");
            client.assert_reply(
                random::shuffle_into_command(rng, prefix, options),
                format!("{{streak: {streak}, more: {more}}}"),
            );
        }
    });
}

#[test]
fn offset_counts_run_ending_at_offset() {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(400, |rng| {
        let length = pick(rng, &[0, 9, 70, 300, 5000]);
        let (length, clear_bit_interval) =
            (rng.usize(..=length), pick(rng, &[2, 40, 1000, u32::MAX]));
        let bits: Vec<bool> = (0..length).map(|_| !one_in(rng, clear_bit_interval)).collect();
        let mut store = Store::default();
        for (offset, bit) in bits.iter().enumerate() {
            store.set_bit("k", offset as u32, *bit);
        }
        store.load(&mut client);

        let is_set = |offset: &usize| bits.get(*offset) == Some(&true);
        let count_run_before = |end: usize| (0..end).rev().take_while(is_set).count();
        let edges = [0, 1, 63, 64, length.max(1) - 1, length, length + 1];
        for n in edges.into_iter().chain([rng.usize(..=length), 1 << 31]) {
            let command = Command::from(format!("SIGN.STREAK k OFFSET {n}"));
            client.assert_reply(&command, count_run_before(n + usize::from(is_set(&n))));
            client.assert_reply(command.arg("STRICT"), count_run_before(n + 1));
        }
    });
}

#[test]
fn streak_can_span_the_full_date_range() {
    let server = Server::start();
    let mut client = server.connect();
    let kinds = [
        (LayoutKind::Monthly { base: 1 }, ":%Y%m"),
        (LayoutKind::Yearly { base: 0 }, ":%Y"),
        (LayoutKind::Since { first: MIN_DATE, last: None }, ""),
        (LayoutKind::Daily { id: 3 }, ":%Y%m%d"),
    ];
    let all_days = iter_days(MIN_DATE, MAX_DATE).collect();
    for (kind, suffix) in kinds {
        let layout = Layout { kind, suffix };
        let mut store = Store::default();
        store.set_days(&layout, SIGNED, &all_days);
        store.load(&mut client);
        let target = format!("{} ON {MAX_DATE}", layout.format_target(SIGNED));
        for (command, rest, expected) in [
            ("STREAK", "", "84006"),
            ("STREAK", "REST SAT,SUN", "84006"),
            ("STREAK", "GOAL 28 MONTH", "2760"),
            ("STREAK", "GOAL 2 WEEK", "12002"),
            ("COUNT", "IN 1970-01-01..", "84006"),
            ("RUNS", "", "[[1970-01-01, 2199-12-31, 84006]]"),
        ] {
            client.assert_reply(format!("SIGN.{command} {target} {rest}"), expected);
        }

        // Two check-ins, 230 years apart, and a rule that excuses all between them.
        let mut store = Store::default();
        store.set_days(&layout, SIGNED, &[MIN_DATE, MAX_DATE].into());
        store.load(&mut client);
        let streak = format!("SIGN.STREAK {target} REST {MIN_DATE}..{MAX_DATE}");
        client.assert_reply(&streak, 2);
        client.assert_reply(streak + " WORK 1970-01-02", 1);
    }
}
