//! Invariants of check-ins, freezes and `expires`, checked on the server's own replies, with no model.

use chrono::DateTime;
use fastrand::Rng;

use super::{UserFixture, build_command};
use crate::model::random::{for_each_seed, one_in, pick, pick_date_near};
use crate::model::random_calls::{self, ZONES};
use crate::model::{BALANCE, Call, Clock, FROZEN, Options, Rules, SIGNED, Span, Write, Zone};
use crate::model::{add_days, parse_date};
use crate::support::{Client, Reply, Server};

fn generate_fixture_with_freezes(rng: &mut Rng) -> UserFixture {
    loop {
        let today = pick_date_near(rng, parse_date("2024-01-01"), 400, 400);
        let fixture = UserFixture::new(rng, today, &[3, 10, 40]);
        if fixture.rules.freezes {
            return fixture;
        }
    }
}

#[test]
fn grant_never_changes_or_restores_streak() {
    let server = Server::start();
    let mut client = server.connect();
    let mut ended_case_count = 0;
    for_each_seed(600, |rng| {
        let fixture = generate_fixture_with_freezes(rng);
        let _failure_context = fixture.print_on_failure();
        fixture.store.load(&mut client);
        let call = fixture.generate_call(rng, &fixture.rules);
        let before = client.call_ok(build_command(rng, "STREAK", "", &call));
        let n = pick(rng, &["-5", "1", "2", "1000"]);
        let grant = build_command(rng, "GRANT", n, &call);
        assert_eq!(client.call_ok(&grant).get_field("streak"), &before, "{grant}");
        client.assert_reply(build_command(rng, "STREAK", "", &call), &before);

        // Under STRICT a streak of 0 may be a live streak that lacks today's check-in.
        if before.as_int() == 0 && !call.rules.strict && call.rules.is_in_span(call.rules.today) {
            let check_in = build_command(rng, "IN", "", &call);
            assert_eq!(
                client.call_ok(&check_in).get_field("streak").as_int(),
                1,
                "{grant}, {check_in}"
            );
            ended_case_count += 1;
        }
    });
    assert!(ended_case_count > 0, "no case had a streak that had ended");
}

#[test]
fn check_in_never_shortens_streak() {
    let server = Server::start();
    let mut client = server.connect();
    let mut goal_case_count = 0;
    for_each_seed(2000, |rng| {
        let today = pick_date_near(rng, parse_date("2024-01-01"), 400, 400);
        let mut fixture = UserFixture::new(rng, today, &[10, 40]);
        let mut day = pick_date_near(rng, today, 14, 0);
        if fixture.rules.freezes {
            // A late check-in evaluates freezes as of its own date, so only the latest is compared.
            day = today;
            for later in fixture.account.user.signed.split_off(&add_days(today, 1)) {
                fixture.store.set_day(&fixture.layout, SIGNED, later, false);
            }
        }
        let check_in_rules = Rules { today: day, ..fixture.rules.clone() };
        if !fixture.layout.can_store(day) || !check_in_rules.is_in_span(day) {
            return;
        }
        let _failure_context = fixture.print_on_failure();
        fixture.store.load(&mut client);
        let make_call = |rules: Rules| Call {
            layout: fixture.layout,
            clock: Clock::on(rules.today),
            rules,
            options: Options::default(),
        };
        let read_streak = build_command(rng, "STREAK", "", &make_call(fixture.rules.clone()));
        let check_in = build_command(rng, "IN", "", &make_call(check_in_rules));
        let before = client.call_ok(&read_streak).as_int();
        client.call_ok(&check_in);
        let after = client.call_ok(&read_streak).as_int();
        assert!(after >= before, "{check_in} changed {read_streak} from {before} to {after}");
        goal_case_count += usize::from(before > 0 && fixture.rules.goal.is_some());
    });
    assert!(goal_case_count > 0, "no case had a live streak under GOAL");
}

/// Returns the stored freeze balance and the number of days stored as frozen.
fn read_freeze_state(client: &mut Client, fixture: &UserFixture) -> (i64, i64) {
    let count = match client.call_ok(["GET", BALANCE]) {
        Reply::Nil => 0,
        value => value.to_text().split(' ').next().unwrap().parse().unwrap(),
    };
    let frozen =
        format!("SIGN.COUNT {} IN 2020-01-01..2027-12-31", fixture.layout.format_target(FROZEN));
    (count.max(0), client.call_ok(frozen).as_int())
}

#[test]
fn freezes_spent_equal_days_frozen() {
    let server = Server::start();
    let mut client = server.connect();
    let mut total_spent = 0;
    for_each_seed(100, |rng| {
        let mut fixture = generate_fixture_with_freezes(rng);
        let _failure_context = fixture.print_on_failure();
        fixture.store.load(&mut client);
        let (mut count, mut frozen) = read_freeze_state(&mut client, &fixture);
        for _ in 0..25 {
            fixture.rules.today = pick_date_near(rng, fixture.rules.today, 1, 3);
            let (layout, today) = (fixture.layout, fixture.rules.today);
            if one_in(rng, 5) && layout.can_store(today) {
                client.call_ok(format!(
                    "SETBIT {} {} 1",
                    layout.format_key(SIGNED, today),
                    layout.get_bit_offset(today)
                ));
            }
            let call = fixture.generate_call(rng, &fixture.rules);
            let write = random_calls::generate_write(rng, &call);
            if let Write::Excuse(_) | Write::ClearExcused(_) | Write::GrantCards(_) = write {
                continue;
            }
            let command = build_command(rng, write.name(), &write.format_operand(), &call);
            let reply = client.call(&command);
            let get_number =
                |name| reply.as_error().is_none().then(|| reply.get(name).map(Reply::as_int))?;
            let added = get_number("granted").or(get_number("earned")).unwrap_or(0);

            let after = read_freeze_state(&mut client, &fixture);
            let spent = after.1 - frozen;
            assert_eq!(after.0, count + added - spent, "{command}: {reply}");
            assert_eq!(get_number("spent").unwrap_or(spent), spent, "{command}: {reply}");
            (count, frozen) = after;
            total_spent += spent;
        }
    });
    assert!(total_spent > 0, "no case spent a freeze");
}

#[test]
fn streak_resets_exactly_at_expires() {
    let server = Server::start();
    let mut client = server.connect();
    // One of the zones has a UTC offset transition on or near each of these dates.
    let transitions = "2011-12-30 2013-02-17 2013-03-10 2013-03-31 2013-04-07 2013-09-29 2013-10-06 \
                   2013-10-20 2013-10-27 2013-11-03";
    let transitions: Vec<_> = transitions.split(' ').map(parse_date).collect();
    let mut expired_case_count = 0;
    for_each_seed(2500, |rng| {
        let zone = Zone::Named(pick(rng, &ZONES));
        let day_start = pick(rng, &[0, 0, 30, 60, 90, 120, 150, 180, 240, 1410]);
        let transition = Zone::Fixed(0).find_day_start(pick(rng, &transitions), 0);
        let now = transition + rng.i64(-4 * 86_400..86_400);
        let today = zone.get_date_at(now, day_start);
        let mut fixture = UserFixture::new(rng, today, &[5, 20]);
        // A future check-in or a sliding span would change the streak before it expires.
        let future_days = fixture.account.user.signed.split_off(&add_days(today, 1));
        future_days
            .iter()
            .for_each(|day| fixture.store.set_day(&fixture.layout, SIGNED, *day, false));
        let span = fixture.rules.span.filter(|span| !matches!(span, Span::LastDays(_)));
        let _failure_context = fixture.print_on_failure();
        fixture.store.load(&mut client);

        let rules = Rules { span, ..fixture.rules.clone() };
        let mut run_read = |name, at| {
            let clock = Clock { today, at: Some(at), tz: Some(zone), zone: Some(zone), day_start };
            let (layout, options) = (fixture.layout, Options::default());
            let command = build_command(
                rng,
                name,
                "",
                &Call { layout, rules: rules.clone(), options, clock },
            );
            (client.call_ok(&command), command)
        };
        let (stats, stats_command) = run_read("STATS", now);
        let streak = stats.get_field("streak").as_int();
        let &Reply::Int(expires) = stats.get_field("expires") else {
            // A streak never expires after a fixed span has ended, or if rest days excuse every
            // GOAL period.
            let is_fixed = span.is_some_and(|span| !span.needs_today());
            let is_goal_unreachable = rules.goal.is_some() && !rules.rest.weekdays.is_empty();
            assert!(streak == 0 || is_fixed || is_goal_unreachable, "{stats_command}");
            return;
        };
        let context = format!("{stats_command}: {:?}", DateTime::from_timestamp(expires, 0));
        assert!(streak > 0 && expires > now, "{context}");
        if fixture.layout.can_store(zone.get_date_at(expires, day_start)) {
            assert_eq!(run_read("STREAK", expires - 1).0.as_int(), streak, "{context}");
            assert_eq!(run_read("STREAK", expires).0.as_int(), 0, "{context}");
            expired_case_count += 1;
        }
    });
    assert!(expired_case_count > 0, "no case had a streak that expires");
}
