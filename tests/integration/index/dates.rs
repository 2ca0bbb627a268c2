//! Check-ins and queries whose dates are far from the server's clock.

use chrono::Utc;

use crate::model::add_days;
use crate::schemes::fixture::scan_all_pages;
use crate::support::Server;

const LAYOUTS: [&str; 4] =
    ["s:%u:%Y%m MONTHLY", "s:%u:%Y YEARLY", "s:%u SINCE 1970-01-01", "s:%Y%m%d DAILY"];

#[test]
fn future_clock_in_one_call_ends_no_streak() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline([
        "SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC BOARD board",
        "SIGN.IN app USER ada",
        "SIGN.IN app USER bob",
    ]);
    for call in [
        "IN app USER eve ON 2150-01-01",
        "SYNC app USER bob AT 2150-01-01T00:00:00Z",
        "TOP app AT 2150-01-01T00:00:00Z",
        "SYNC app AT 2150-01-01T00:00:00Z",
    ] {
        client.call_ok(format!("SIGN.{call}"));
        client.assert_reply("SIGN.TOP app", "[[ada, 1], [bob, 1]]");
    }
}

#[test]
fn future_check_in_counts_from_its_date() {
    let server = Server::start();
    let mut client = server.connect();
    // At least three days, so that a midnight during the test changes nothing.
    for date in [3, 400].map(|day_count| add_days(Utc::now().date_naive(), day_count)) {
        for keys in LAYOUTS {
            client.pipeline([
                "FLUSHALL".into(),
                format!("SIGN.DEFINE app {keys} TZ UTC BOARD board BOARD totals TOTAL"),
                format!("SIGN.IMPORT app USER 7 DAYS {date},{}", add_days(date, 1)),
            ]);
            let later = format!("AT {}T12:00:00Z", add_days(date, 2));
            for (call, current) in [("PING", 0), ("SIGN.IN app USER 7", 1), ("SIGN.SYNC app", 1)] {
                client.call_ok(call);
                for (options, score) in
                    [("", current), (&later, 2), (&format!("BY TOTAL {later}"), current + 2)]
                {
                    let rank = client.call_ok(format!("SIGN.RANK app USER 7 {options}"));
                    let actual = rank.get_field("score").as_int();
                    assert_eq!(actual, score, "{keys}, {call}, {options}");
                }
            }
        }
    }
}

#[test]
fn users_with_a_check_in_after_their_local_date_match_the_scan() {
    let server = Server::start();
    let mut client = server.connect();
    let tomorrow = add_days(Utc::now().date_naive(), 1);
    client.pipeline([
        "SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC ZONE zone:%u BOARD board",
        "SIGN.DEFINE plain s:%u:%Y%m MONTHLY TZ UTC ZONE zone:%u",
    ]);
    for id in 0..200 {
        let days = format!("{}..{tomorrow}", add_days(tomorrow, -2 - id % 3));
        client.call_ok(format!("SIGN.IMPORT app USER {id} DAYS {days} ON {tomorrow}"));
        if id % 2 == 0 {
            client.call_ok(format!("SIGN.SYNC app USER {id} TZ -12:00"));
        }
    }
    for at in ["01", "12"].map(|hour| format!("AT {tomorrow}T{hour}:00:00Z")) {
        for query in ["TOP @ COUNT 150", "RANK @ USER 4", "RANK @ SCORE 4"] {
            let [indexed, scanned] =
                ["app", "plain"].map(|key| format!("SIGN.{} {at}", query.replace('@', key)));
            assert_eq!(client.call_ok(&indexed), client.call_ok(scanned), "{indexed}");
        }
        let [indexed, scanned] =
            ["app", "plain"].map(|key| scan_all_pages(&mut client, &format!("{key} {at}"), |_| {}));
        assert_eq!((indexed.len(), &indexed), (200, &scanned));
    }
}

#[test]
fn first_and_last_supported_dates_are_ranked() {
    let server = Server::start();
    let mut client = server.connect();
    for keys in LAYOUTS {
        for date in ["1970-01-01", "2199-12-31"] {
            client.pipeline([
                "FLUSHALL".into(),
                format!("SIGN.DEFINE app {keys} TZ UTC BOARD board BOARD longest LONGEST INDEX"),
                format!("SIGN.IN app USER 7 ON {date}"),
            ]);
            for instant in ["1969-12-31T23:00:00Z", "2200-01-01T00:00:00Z"] {
                client.assert_error(format!("SIGN.TOP app AT {instant}"), "ERR AT");
            }
            for metric in ["STREAK", "LONGEST"] {
                let rank = format!("SIGN.RANK app USER 7 BY {metric} AT {date}T09:00:00Z");
                client.assert_reply(rank, "{rank: 1, score: 1, of: 1}");
            }
            client.assert_reply(format!("SIGN.ACTIVE app IN {date}"), 1);
        }
    }
}
