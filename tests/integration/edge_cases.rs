//! Edge cases that applications commonly get wrong, with explicit expected values.

use chrono::{Datelike, Utc};

use crate::model::{Day, Layout, SIGNED, add_days, parse_date, parse_days, to_midnight_ms};
use crate::support::{Client, Command, Reply, Server, ServerBuilder};

/// Runs `case` on an empty server for each layout. Its first parameter takes a line `NAME options`,
/// and sends `SIGN.NAME` on the user's key and layout. `FREEZES` in the line expands to the
/// `FROZEN` and `FREEZES` options.
fn for_each_layout(case: impl Fn(&mut dyn FnMut(&str) -> Reply, &mut Client, &Layout)) {
    let server = ServerBuilder::default().config("sign.timezone UTC").start();
    let (mut client, mut native_client) = (server.connect(), server.connect());
    for layout in Layout::list_all() {
        println!("{layout:?}");
        client.call_ok("FLUSHALL");
        let freezes = format!("FROZEN {} FREEZES z", layout.format_pattern("f"));
        let mut sign = |line: &str| {
            let (name, rest) = line.split_once(' ').unwrap();
            let rest = rest.replace("FREEZES", &freezes);
            client.call_ok(format!("SIGN.{name} {} {rest}", layout.format_target(SIGNED)))
        };
        case(&mut sign, &mut native_client, &layout);
    }
}

#[track_caller]
fn assert_fields(reply: Reply, fields: &str) {
    for (name, value) in fields.split(' ').map(|field| field.split_once('=').unwrap()) {
        assert_eq!(reply.get_field(name).to_string(), value, "{name} in {reply}");
    }
}

fn set_bit(client: &mut Client, layout: &Layout, day: &str) {
    let day = parse_date(day);
    client.call_ok(format!(
        "SETBIT {} {} 1",
        layout.format_key(SIGNED, day),
        layout.get_bit_offset(day)
    ));
}

#[test]
fn grant_after_a_gap_restores_no_streak() {
    for_each_layout(|sign, _, _| {
        sign("IMPORT DAYS 2026-02-17..2026-02-26 ON 2026-02-26");
        assert_fields(sign("GRANT 2 FREEZES ON 2026-03-01"), "granted=2 freezes=2 streak=0");
        assert_fields(sign("IN FREEZES ON 2026-03-01"), "streak=1 spent=0");
    });
}

#[test]
fn a_check_in_by_setbit_keeps_a_protected_streak() {
    for_each_layout(|sign, client, layout| {
        sign("IMPORT DAYS 2026-03-01..2026-03-05 ON 2026-03-05");
        sign("GRANT 2 FREEZES ON 2026-03-05");
        set_bit(client, layout, "2026-03-07");
        assert_fields(
            sign("STATS FREEZES MARKS 7d ON 2026-03-07"),
            "streak=6 freezes=1 marks=11111f1",
        );
        assert_fields(sign("IN FREEZES ON 2026-03-08"), "streak=7 spent=1");
    });
}

#[test]
fn a_late_check_in_spends_no_freezes() {
    for_each_layout(|sign, client, layout| {
        client.call_ok("SET z 3");
        sign("IN FREEZES ON 2026-03-01");
        sign("IN FREEZES ON 2026-03-10");
        assert_fields(sign("IN FREEZES ON 2026-03-05"), "changed=1 spent=0");
        client.assert_reply("GET z", "3 2026-03-10");

        // The same holds while the balance is a plain integer.
        client.call_ok("SET z 3");
        set_bit(client, layout, "2026-03-20");
        assert_fields(sign("IN FREEZES ON 2026-03-13"), "changed=1 spent=0");
        client.assert_reply("GET z", "3 2026-03-20");
    });
}

#[test]
fn revoking_a_mistyped_day_lets_freezes_work_again() {
    for_each_layout(|sign, _, _| {
        sign("IN ON 2026-03-01");
        sign("GRANT 1 FREEZES ON 2026-03-01");
        sign("IN FREEZES ON 2062-03-02");
        sign("REVOKE 2062-03-02 FREEZES ON 2026-03-02");
        assert_fields(sign("IN FREEZES ON 2026-03-03"), "streak=2 spent=1");
    });
}

#[test]
fn a_make_up_between_two_old_runs_earns_their_bonus() {
    for_each_layout(|sign, _, _| {
        sign("IMPORT DAYS 2026-03-01..2026-03-03,2026-03-05..2026-03-07,2026-03-09 ON 2026-03-09");
        assert_fields(sign("MAKEUP 2026-03-04 CYCLE 7 ON 2026-03-09"), "streak=1 cycles=1");
        assert_fields(sign("REVOKE 2026-03-06 CYCLE 7 ON 2026-03-09"), "streak=1 cycles=-1");
        assert_fields(sign("IN CYCLE 7 ON 2026-03-06"), "streak=6 cycles=1");
    });
}

#[test]
fn weekly_goal_is_excused_only_when_unreachable() {
    for_each_layout(|sign, _, _| {
        let days = [2, 4, 6, 9, 11, 13, 23, 25, 27].map(|day| format!("2026-03-{day}"));
        sign(&format!("IMPORT DAYS {}", days.join(",")));
        let mut streak = |rule| sign(&format!("STREAK GOAL 3 WEEK {rule} ON 2026-03-28")).as_int();
        assert_eq!(streak("REST 2026-03-16..2026-03-22"), 3);
        assert_eq!(streak("REST 2026-03-16..2026-03-20"), 3);
        assert_eq!(streak("REST 2026-03-16..2026-03-19"), 1);
        assert_eq!(streak("REST SAT,SUN"), 1);
    });
}

#[test]
fn multi_year_streak_is_not_truncated() {
    for_each_layout(|sign, _, _| {
        assert_fields(
            sign("IMPORT DAYS 2024-08-21..2026-01-02 ON 2026-01-02"),
            "days=500 streak=500",
        );
        assert_fields(
            sign("STATS MARKS 2d ON 2026-01-02"),
            "streak=500 total=500 first=2024-08-21",
        );
    });
}

#[test]
fn empty_day_list_is_accepted() {
    for_each_layout(|sign, client, layout| {
        sign("IN ON 2026-03-01");
        let call = |name, rest| {
            Command::from(format!("SIGN.{name} {} {rest}", layout.format_target(SIGNED)))
        };
        client.assert_reply(call("STREAK", "ON 2026-03-02 REST").arg("").arg("WORK").arg(""), 1);
        assert_fields(
            client.call_ok(call("IMPORT", "DAYS").arg("").args("ON 2026-03-02")),
            "days=0 streak=1",
        );
        let frozen_options = format!("FROZEN {} ON 2026-03-02", layout.format_pattern("f"));
        assert_fields(
            client.call_ok(call("EXCUSE", "").arg("").args(frozen_options)),
            "days=0 streak=1",
        );
    });
}

#[test]
fn single_month_key_reports_that_the_streak_may_be_longer() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok("SETBIT s:202603 0 1");
    let check_in = |day| format!("SIGN.IN s:202603 SINCE 2026-03-01..2026-03-31 ON 2026-03-{day}");
    assert_fields(client.call_ok(check_in(2)), "streak=2 more=1");
    assert_fields(client.call_ok(check_in(4)), "streak=1 more=0");
}

#[test]
fn ranking_uses_each_users_local_date() {
    let server = ServerBuilder::default().config("sign.timezone UTC").start();
    let mut client = server.connect();
    for (id, zone, signed) in [
        ("la", "America/Los_Angeles", "2026-03-01..2026-03-04"),
        ("delhi", "Asia/Kolkata", "2026-03-03..2026-03-06"),
        ("tokyo", "Asia/Tokyo", "2026-03-06"),
    ] {
        client.call_ok(format!("SET tz:{id} {zone}"));
        let set = |day: &Day| format!("SETBIT s:{id}:202603 {} 1", day.day0());
        client.pipeline(parse_days(signed).iter().map(set));
    }
    let top = "SIGN.TOP s:%u:%Y%m MONTHLY ZONE tz:%u AT 2026-03-06T01:00:00Z";
    client.assert_reply(top, "[[delhi, 4], [la, 4], [tokyo, 1]]");
    client.assert_reply(format!("{top} TZ UTC"), "[[delhi, 4], [tokyo, 1]]");
}

#[test]
fn keep_lets_no_key_expire_under_a_live_streak() {
    let server = Server::start();
    let mut client = server.connect();
    let options = "KEEP 30 ON 2150-01-10 REST 2150-01-11..2150-03-31 FROZEN f FREEZES z";
    // Each write extends the last day on which the streak is above 0.
    for (write, operand, last_day) in [
        ("IN", "", "2150-04-01"),
        ("EXCUSE", "2150-04-01..2150-04-30", "2150-05-01"),
        ("GRANT", "9", "2150-05-10"),
    ] {
        client.call_ok(format!("SIGN.{write} s SINCE 2150-01-01 {operand} {options}"));
        let expiry = to_midnight_ms(add_days(parse_date(last_day), 2));
        client.assert_reply("PEXPIRETIME s", expiry);
        assert!([-2, expiry].contains(&client.call_ok("PEXPIRETIME f").as_int()), "{write}");
    }
}

#[test]
fn keep_covers_the_rest_of_a_strict_month() {
    let server = Server::start();
    let mut client = server.connect();
    let call = "SIGN.IN s SINCE 2150-01-01 GOAL 1 MONTH STRICT KEEP 3 ON 2150-01-10";
    assert_fields(client.call_ok(call), "streak=1");
    client.assert_reply("PEXPIRETIME s", to_midnight_ms(parse_date("2150-03-02")));
}

#[test]
fn a_week_that_starts_before_a_month_key_may_have_met_its_goal() {
    let server = Server::start();
    let mut client = server.connect();
    // 1 March is a Sunday.
    let user = "s:202603 SINCE 2026-03-01..2026-03-31";
    let import =
        format!("SIGN.IMPORT {user} DAYS 2026-03-02..2026-03-04 GOAL 3 WEEK ON 2026-03-05");
    assert_fields(client.call_ok(import), "streak=1 more=1");
    assert_fields(
        client.call_ok(format!("SIGN.STATS {user} GOAL 3 WEEK ON 2026-03-16")),
        "streak=0 more=0",
    );
}

#[test]
fn common_timestamp_and_date_formats_are_parsed() {
    let server = Server::start();
    let mut client = server.connect();
    let locate = |option, text| Command::from(["SIGN.LOCATE", "s:%Y", "YEARLY", option, text]);
    // All are 15:30 UTC on 5 March, which in Tokyo is the 6th.
    for instant in [
        "2026-03-05 23:30:00.25 +0800 CST m=+0.49",
        "2026-03-05 23:30:00 +0800 CST",
        "2026-03-05 15:30:00 +0000 UTC",
        "2026-03-05 21:15:00 +0545 +0545",
        "2026-03-05T23:30:00+08:00[Asia/Shanghai]",
        "2026-03-05T23:30+08:00[Asia/Shanghai]",
        "2026-03-05T15:30:00.123456789Z[UTC]",
        "2026-03-05 23:30:00.000 +08:00 Asia/Shanghai",
        "2026-03-05 15:30:00 UTC",
        "2026-03-05 15:30:00.123456 UTC",
        "2026-03-05 23:30:00+08",
        "2026-03-05 10:30:00 -0500",
        "1772724600",
        "1772724600000",
        "1772724600000000",
    ] {
        for (zone, day) in [("Asia/Tokyo", "2026-03-06"), ("Asia/Shanghai", "2026-03-05")] {
            let reply = client.call_ok(locate("AT", instant).args(["TZ", zone]));
            assert_eq!(reply.get_field("date").to_text(), day, "{instant} in {zone}");
        }
    }
    // As a Unix time these digits are in March 2034. Within a year of that, they are accepted as
    // one.
    let is_near = (Utc::now().timestamp() - 2_026_030_523).abs() <= 366 * 86_400;
    let hour = client.call(locate("AT", "2026030523").args("TZ UTC"));
    assert!(hour.as_error().is_some() || is_near, "{hour}");
    for instant in ["20260305233000", "2026-03-05 23:30:00 CST", "2026-03-05 23:30:00"] {
        client.assert_error(locate("AT", instant).args("TZ UTC"), "ERR AT");
    }
    for day in ["2026年3月5日", "2026年03月05日"] {
        assert_fields(client.call_ok(locate("ON", day)), "date=2026-03-05");
    }
    client.assert_error(locate("ON", "2026年2月30日"), "ERR ON");
}
