//! Compares queries on dense random keys of a few hundred KB with `BITOP` and `BITCOUNT`.

use crate::model::random::for_each_seed;
use crate::model::{Store, format_array};
use crate::support::{Client, Server};

const DAY_COUNT: usize = 9;
const QUERY: &str = "dau:%Y%m%d DAILY IN 2026-03-01..2026-03-09 ON 2026-03-09";

fn format_key(day: usize) -> String {
    format!("dau:202603{day:02}")
}

/// Stores the intersection of `keys` in the key `common`, and returns its bit count.
fn count_intersection(client: &mut Client, keys: &str) -> i64 {
    client.call_ok(format!("BITOP AND common {keys}"));
    client.call_ok("BITCOUNT common").as_int()
}

fn for_each_dataset(check: impl Fn(&mut Client)) {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(3, |rng| {
        let mut store = Store::default();
        let missing = format_key(rng.usize(1..DAY_COUNT - 3));
        for key in (1..=DAY_COUNT).map(format_key).chain(["vip".into()]) {
            let mut bytes = vec![0; rng.usize(100_000..700_000)];
            rng.fill(&mut bytes);
            store.values.insert(key, bytes);
        }
        store.values.remove(&missing);
        store.load(&mut client);
        check(&mut client);
    });
}

#[test]
fn active_matches_bitop() {
    for_each_dataset(|client| {
        // Key `min:n` has the users who are active on at least n of the days so far.
        for day in (1..=DAY_COUNT).map(format_key) {
            for n in (2..=DAY_COUNT).rev() {
                client.call_ok(format!("BITOP AND step min:{} {day}", n - 1));
                client.call_ok(format!("BITOP OR min:{n} min:{n} step"));
            }
            client.call_ok(format!("BITOP OR min:1 min:1 {day}"));
        }
        for n in 1..=DAY_COUNT {
            for (option, among) in [("", ""), ("AMONG vip", "vip")] {
                let expected = count_intersection(client, &format!("min:{n} {among}"));
                client.assert_reply(format!("SIGN.ACTIVE {QUERY} MIN {n} {option}"), expected);
            }
        }
    });
}

#[test]
fn retention_matches_bitop() {
    for_each_dataset(|client| {
        for (option, among) in [("", ""), ("AMONG vip", "vip")] {
            let expected = format_array((1..=DAY_COUNT).map(|first| {
                let cell = |day| {
                    count_intersection(
                        client,
                        &format!("{} {} {among}", format_key(first), format_key(day)),
                    )
                };
                let cells = (first..=DAY_COUNT).map(cell).map(|count| count.to_string());
                format_array([format!("2026-03-{first:02}")].into_iter().chain(cells))
            }));
            client.assert_reply(format!("SIGN.RETENTION {QUERY} {option}"), expected);
        }
    });
}

#[test]
fn rolling_windows_match_bitop() {
    for_each_dataset(|client| {
        for (option, among) in [("", ""), ("AMONG vip", "vip")] {
            let expected = format_array((1..=DAY_COUNT).map(|last| {
                let days: Vec<_> = (last.max(4) - 3..=last).map(format_key).collect();
                client.call_ok(format!("BITOP OR any {}", days.join(" ")));
                format!(
                    "[2026-03-{last:02}, {}]",
                    count_intersection(client, &format!("any {among}"))
                )
            }));
            client.assert_reply(format!("SIGN.ACTIVE {QUERY} BY DAY WINDOW 4 {option}"), expected);
        }
    });
}

#[test]
fn segment_matches_bitop() {
    for_each_dataset(|client| {
        let days = |first, last| Vec::from_iter((first..=last).map(format_key)).join(" ");
        let term = |first, last| format!("dau:%Y%m%d DAILY IN 2026-03-0{first}..2026-03-0{last}");
        let steps = [
            format!("BITOP OR left {} vip", days(1, 2)),
            format!("BITOP AND left left {}", days(6, 9)),
            format!(
                "BITOP OR step {};BITOP AND step step left;BITOP XOR left left step",
                days(3, 5)
            ),
        ];
        let counts = steps.map(|step| {
            client.pipeline(step.split(';'));
            client.call_ok("BITCOUNT left").as_int()
        });
        let terms =
            format!("{} OR vip IDS AND {} EVERY NOT {}", term(1, 2), term(6, 9), term(3, 5));
        client.assert_reply(format!("SIGN.SEGMENT {terms}"), format_array(counts));
        let ids = super::segments::list_segment_ids(client, &terms, 10_000);
        assert_eq!(ids.len() as i64, counts[2]);
        assert!(ids.is_sorted_by(|id, next| id < next));
        let is_set = ids.iter().step_by(7).map(|id| format!("GETBIT left {id}"));
        assert!(client.pipeline(is_set).iter().all(|bit| bit.as_int() == 1));
    });
}

#[test]
fn scan_matches_bitop() {
    for_each_dataset(|client| {
        let keys: Vec<_> = (DAY_COUNT - 3..=DAY_COUNT).map(format_key).collect();
        let expected = count_intersection(client, &keys.join(" "));
        let options = format!("{QUERY} MIN 4 STRICT COUNT 10000");
        let found = super::ranking::scan_all(client, &options.into());
        assert_eq!(found.len() as i64, expected);
        let is_set = found.iter().map(|row| format!("GETBIT common {}", row.as_array()[0]));
        assert!(client.pipeline(is_set).iter().all(|bit| bit.as_int() == 1));
    });
}
