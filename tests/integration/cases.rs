//! The histories of `tests/cases`, in every layout.

use serde_json::Value;

use crate::model::random::PrintOnFailure;
use crate::model::{Account, BALANCE, Call, Clock, Days, FROZEN, Layout, Options, Period, Rules};
use crate::model::{SIGNED, Store, User, parse_date, parse_days};
use crate::support::{Client, Server};

fn to_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn iter_items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn parse_day_set(value: &Value) -> Days {
    iter_items(value).flat_map(|item| parse_days(&to_text(item))).collect()
}

fn format_clock_options(instant: &Value) -> String {
    let day_start = instant["daystart"].as_str().unwrap_or("00:00");
    let (at, zone) = (to_text(&instant["at"]), to_text(&instant["tz"]));
    format!("AT {at} TZ {zone} DAYSTART {day_start}")
}

fn parse_rules(case: &Value) -> Rules {
    let mut rules = Rules::on(parse_date(&to_text(&case["today"])));
    rules.strict = case["strict"] == true;
    rules.frozen = case["frozen"].is_array();
    rules.rest.weekdays =
        iter_items(&case["rest"]).map(|day| to_text(day).parse().unwrap()).collect();
    if let Some(goal) = case.get("goal") {
        let period = if goal["per"] == "WEEK" { Period::Week } else { Period::Month };
        rules.goal = Some((to_text(&goal["n"]).parse().unwrap(), period));
        rules.week_start = to_text(&goal["weekstart"]).parse().unwrap();
    }
    rules
}

fn verify_case(client: &mut Client, case: &Value, layout: &Layout) {
    let target = layout.format_target(SIGNED);
    let _failure_context = PrintOnFailure(format!("case {} in {target}", case["id"]));
    let user = User {
        signed: parse_day_set(&case["days"]),
        frozen: parse_day_set(&case["frozen"]),
        ..User::default()
    };
    let mut earlier = user.clone();
    for check_in in iter_items(&case["checkins"]) {
        earlier.signed.remove(&parse_date(&to_text(&check_in["date"])));
    }
    let mut store = Store::default();
    Account { id: String::new(), user: earlier.clone() }.save(&mut store, layout);
    store.load(client);

    for check_in in iter_items(&case["checkins"]) {
        let reply = client.call_ok(format!("SIGN.IN {target} {}", format_clock_options(check_in)));
        let day = to_text(&check_in["date"]);
        assert_eq!(reply.get_field("date").to_text(), day);
        let is_new = earlier.signed.insert(parse_date(&day));
        assert_eq!(reply.get_field("changed").as_int(), i64::from(is_new));
    }

    let rules = parse_rules(case);
    let now = case.get("now").map_or(format!("ON {}", rules.today), format_clock_options);
    let options = rules.format_options(&layout.format_pattern(FROZEN), BALANCE).join(" ");
    let stats = client.call_ok(format!("SIGN.STATS {target} {now} {options}"));
    for (field, value) in case["expect"].as_object().unwrap() {
        assert_eq!(stats.get_field(field).to_string(), to_text(value), "{field}");
    }
    let stats_on_date = format!("SIGN.STATS {target} ON {} {options}", rules.today);
    let (clock, no_options) = (Clock::on(rules.today), Options::default());
    let call = Call { layout: *layout, rules, options: no_options, clock };
    client.assert_reply(stats_on_date, user.format_stats(&call, None));
    let streak = format!("SIGN.STREAK {target} {now} {options}");
    client.assert_reply(streak, &case["expect"]["streak"]);
}

#[test]
fn recorded_cases_match_in_every_layout() {
    let server = Server::start();
    let mut client = server.connect();
    let cases: Vec<Value> = serde_json::from_str(include_str!("../cases/streaks.json")).unwrap();
    assert!(!cases.is_empty());
    for case in &cases {
        for layout in Layout::list_all() {
            verify_case(&mut client, case, &layout);
        }
    }
}
