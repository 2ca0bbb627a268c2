//! A paged `SCAN` returns each user target qualifies throughout exactly once.

use std::collections::BTreeSet;

use chrono::Utc;
use fastrand::Rng;

use crate::model::random::{for_each_seed, pick};
use crate::model::random_calls::ZONES;
use crate::model::{Day, Zone, add_days, parse_date, to_midnight_ms};
use crate::schemes::fixture::{format_at_option, format_instant, parse_row_id, scan_all_pages};
use crate::support::{Client, Server};

const USER_COUNT: usize = 360;
const WINDOW_SECONDS: i64 = 1800;
const LEAD_SECONDS: i64 = 4 * 3600;

/// New York and Havana put their clocks forward on the second day, Havana at midnight.
#[test]
fn consecutive_ends_windows_return_each_user_once_a_day() {
    let server = Server::start();
    let mut client = server.connect();
    let (first_day, zone) =
        (parse_date("2013-03-09"), |user: usize| Zone::Named(ZONES[user % ZONES.len()]));
    let start = to_midnight_ms(first_day) / 1000;
    client.call_ok(
        "SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC ZONE z:%u FROZEN f:%u:%Y%m FREEZES n:%u BOARD b",
    );
    for user in 0..USER_COUNT {
        let (yesterday, target) =
            (add_days(zone(user).get_date_at(start, 0), -1), format!("app USER {user}"));
        let days = format!("{}..{yesterday}", add_days(yesterday, -(user as i64 % 2)));
        client
            .call_ok(format!("SIGN.IMPORT {target} DAYS {days} ON {yesterday} TZ {}", zone(user)));
        client.call_ok(format!("SIGN.GRANT {target} {} ON {yesterday}", user % 5));
    }
    let (mut rng, mut reminded) = (Rng::with_seed(1), BTreeSet::new());
    for now in (start..start + 2 * 86_400).step_by(WINDOW_SECONDS as usize) {
        let (after, until) = (now + LEAD_SECONDS, now + LEAD_SECONDS + WINDOW_SECONDS);
        let ends = |user: &usize| {
            zone(*user).find_day_start(add_days(zone(*user).get_date_at(now, 0), 1), 0)
        };
        let ending_users: Vec<_> =
            (0..USER_COUNT).filter(|user| (after + 1..=until).contains(&ends(user))).collect();
        let stats = client.pipeline(ending_users.iter().map(|user| {
            format!("SIGN.STATS app USER {user} IN 2013-01-01.. {}", format_at_option(now))
        }));
        let due = ending_users
            .iter()
            .zip(&stats)
            .filter(|(_, stats)| stats.get_field("due") == stats.get_field("date"));
        let due: BTreeSet<_> = due.map(|(user, _)| *user).collect();

        let mut signed = BTreeSet::new();
        let arguments = format!(
            "app ENDS {} {} COUNT 3 {}",
            format_instant(after),
            format_instant(until),
            format_at_option(now)
        );
        let rows = scan_all_pages(&mut client, &arguments, |client| {
            if let Some(&user) = rng.choice(&ending_users).filter(|_| signed.len() < 12) {
                signed.insert(user);
                client.call_ok(format!("SIGN.IN app USER {user} {}", format_at_option(now)));
            }
        });
        let found: BTreeSet<usize> =
            rows.iter().map(|row| parse_row_id(row).parse().unwrap()).collect();
        assert_eq!(found.len(), rows.len(), "{arguments}");
        assert!(found.is_subset(&due) && (&due - &signed).is_subset(&found), "{arguments}");
        assert!(
            found.iter().all(|&user| reminded.insert((user, zone(user).get_date_at(now, 0)))),
            "{arguments}"
        );
    }
    assert!(reminded.len() > USER_COUNT, "{}", reminded.len());
}

#[test]
fn ends_expiry_accounts_for_a_signed_tomorrow() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline(["SETBIT d:20260301 7 1", "SETBIT d:20260303 7 1"]);
    let ends = "ENDS 2026-03-02T23:00:00Z 2026-03-03T00:00:00Z AT 2026-03-02T20:00:00Z";
    let expected =
        format!("[\"0\", [[7, 1, {}]]]", to_midnight_ms(parse_date("2026-03-05")) / 1000);
    client.assert_reply(format!("SIGN.SCAN 0 d:%Y%m%d DAILY TZ UTC {ends}"), expected);
}

/// Ids below this qualify throughout. The others are written at random.
const STABLE_USER_COUNT: u32 = 150;

/// Changes the index between two pages: adds and removes users, changes the scores of the stable
/// ones, and starts other iterations.
fn disturb_iteration(rng: &mut Rng, client: &mut Client, arguments: &str, today: Day) {
    for _ in 0..10 {
        let (stable_id, other_id) = (rng.u32(..STABLE_USER_COUNT), rng.u32(1000..1300));
        let yesterday = add_days(today, -1);
        let earlier_day = add_days(today, -rng.i64(2..5));
        client.call_ok(match rng.u8(..7) {
            0 | 1 => format!("SIGN.IN app USER {other_id} ON {yesterday}"),
            2 => format!("SIGN.IN app USER {other_id} ON {today}"),
            3 => format!("SIGN.DEL app USER {other_id}"),
            4 => format!("SIGN.MAKEUP app USER {stable_id} {earlier_day} ON {today}"),
            5 => format!("SIGN.REVOKE app USER {stable_id} {earlier_day} ON {today}"),
            _ => format!("SIGN.SCAN 0 {arguments}"),
        });
    }
}

#[test]
fn writes_and_other_iterations_neither_skip_nor_repeat_a_user() {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(12, |rng| {
        // The stored scores serve the current date and later ones, but not earlier ones.
        let today = add_days(Utc::now().date_naive(), pick(rng, &[0, 0, 1, -30]));
        let midnight = to_midnight_ms(add_days(today, 1)) / 1000;
        client.pipeline(["FLUSHALL", "SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC BOARD board"]);
        let mut ids: Vec<_> = (0..STABLE_USER_COUNT).chain(1000..1150).collect();
        rng.shuffle(&mut ids);
        let yesterday = add_days(today, -1);
        client.pipeline(ids.iter().map(|id| format!("SIGN.IN app USER {id} ON {yesterday}")));

        let ends = format!("ENDS {} {midnight}", midnight - 60);
        let (filter, count) = (pick(rng, &["", "ATRISK", &ends]), pick(rng, &[3, 10, 40]));
        let arguments = format!("app {filter} COUNT {count} AT {}", midnight - 1);
        let mut page_count = 1;
        let rows = scan_all_pages(&mut client, &arguments, |client| {
            page_count += 1;
            disturb_iteration(rng, client, &arguments, today);
            if page_count == 3 && rng.bool() {
                client.call_ok("SIGN.SYNC app");
            }
        });
        let ids = rows.iter().map(|row| parse_row_id(row).parse::<u32>().unwrap());
        let mut stable_ids: Vec<_> = ids.filter(|id| *id < STABLE_USER_COUNT).collect();
        stable_ids.sort_unstable();
        assert_eq!(stable_ids, Vec::from_iter(0..STABLE_USER_COUNT), "{arguments}");
        assert!(page_count > 2, "{arguments}");
    });
}
