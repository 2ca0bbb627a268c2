//! Invariants of rewards and repairs, checked on the server's own replies, with no model.

use fastrand::Rng;

use super::{UserFixture, build_command};
use crate::model::random::{for_each_seed, pick, pick_date_near};
use crate::model::{Call, Clock, Options, Period, Span, Totals, parse_date};
use crate::support::{Reply, Server};

fn generate_fixture(rng: &mut Rng) -> (UserFixture, Call) {
    let today = pick_date_near(rng, parse_date("2024-01-01"), 400, 400);
    let fixture = UserFixture::new(rng, today, &[10, 40]);
    let (layout, rules) = (fixture.layout, fixture.rules.clone());
    (fixture, Call { layout, rules, clock: Clock::on(today), options: Options::default() })
}

fn list_rewards(reply: &Reply) -> [Vec<i64>; 2] {
    ["milestones", "totals"]
        .map(|name| reply.get_field(name).as_array().iter().map(Reply::as_int).collect())
}

#[test]
fn signing_then_revoking_a_day_nets_no_milestone_or_total() {
    let server = Server::start();
    let mut client = server.connect();
    let mut reward_counts = [0, 0];
    for_each_seed(300, |rng| {
        let (fixture, mut call) = generate_fixture(rng);
        let _failure_context = fixture.print_on_failure();
        fixture.store.load(&mut client);
        // A revoke refunds no freeze, so with freezes it does not restore the earlier streaks.
        call.rules.freezes = false;
        call.rules.span.take_if(|span| matches!(span, Span::LastDays(_)));
        let period = pick(rng, &[None, Some(Period::Week), Some(Period::Month)]);
        call.options.milestones = Some(vec![1, 2, 3, 5, 7, 12, 30]);
        call.options.totals = Some(Totals { thresholds: vec![1, 3, 4, 7], period });
        for _ in 0..20 {
            let day = pick_date_near(rng, call.rules.today, 12, 0);
            if !call.layout.can_store(day) || !call.rules.is_in_span(day) {
                continue;
            }
            let revoke = build_command(rng, "REVOKE", &day.to_string(), &call);
            let sign = match day == call.rules.today {
                true => build_command(rng, "IN", "", &call),
                false => build_command(rng, "MAKEUP", &day.to_string(), &call),
            };
            client.call_ok(&revoke);
            let paid = list_rewards(&client.call_ok(&sign));
            let taken_back = list_rewards(&client.call_ok(&revoke));
            for (index, paid) in paid.iter().enumerate() {
                assert_eq!(taken_back[index], Vec::from_iter(paid.iter().map(|n| -n)), "{sign}");
                reward_counts[index] += paid.len();
            }
            if rng.bool() {
                client.call_ok(&sign);
            }
        }
    });
    assert!(!reward_counts.contains(&0), "rewards paid: {reward_counts:?}");
}

#[test]
fn excusing_the_gap_joins_the_lost_streak_to_the_current_one() {
    let server = Server::start();
    let mut client = server.connect();
    let mut repair_count = 0;
    for_each_seed(600, |rng| {
        let (fixture, mut call) = generate_fixture(rng);
        let _failure_context = fixture.print_on_failure();
        fixture.store.load(&mut client);
        (call.rules.frozen, call.rules.strict) = (true, false);
        let stats = client.call_ok(build_command(rng, "STATS", "", &call));
        if *stats.get_field("gap") == Reply::Nil {
            return;
        }
        let excuse = build_command(rng, "EXCUSE", &stats.get_field("gap").to_text(), &call);
        let joined = stats.get_field("streak").as_int() + stats.get_field("lost").as_int();
        assert_eq!(client.call_ok(&excuse).get_field("streak").as_int(), joined, "{excuse}");
        repair_count += 1;
    });
    assert!(repair_count > 0, "no case had a gap");
}
