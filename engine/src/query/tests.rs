//! Queries on the mock host, with writes between their steps.

use std::collections::BTreeSet;

use super::aggregate::{Counts, Histogram, Neighbors, PartialResult, ScoreCollector};
use crate::host::mock::MockHost;
use crate::host::{Reply, Scalar};

const USERS: &str = "s:%u:%Y%m MONTHLY";

/// Each of the users 0 to `user_count` signs the first day of February and of March 2026.
fn create_host(user_count: u32) -> MockHost {
    let mut host = MockHost::default();
    for id in 0..user_count {
        host.set_bit(format!("s:{id}:202602"), 0, true);
        host.set_bit(format!("s:{id}:202603"), 0, true);
    }
    host
}

/// Adds or deletes a key, but never one of March, so every user still qualifies.
fn change_random_key(host: &mut MockHost, random: &mut fastrand::Rng, user_count: u32) {
    let key = format!("s:{}:20260{}", random.u32(..user_count), random.choice([1, 2, 4]).unwrap());
    if random.bool() { host.set_bit(key, 3, true) } else { host.delete_key(key) }
}

/// Returns the next cursor, and the ids of a page of `SCAN` or `SEGMENT … LIST`.
fn split_page(reply: Reply) -> (String, Vec<String>) {
    let to_text = |scalar: &Scalar| match scalar {
        Scalar::Bytes(bytes) => String::from_utf8(bytes.to_vec()).unwrap(),
        other => panic!("expected a string, found {other:?}"),
    };
    let Reply::Array(parts) = reply else { panic!("expected a page, found {reply:?}") };
    match &parts[..] {
        [Reply::One(cursor), Reply::List(ids)] => {
            (to_text(cursor), ids.iter().map(to_text).collect())
        }
        [Reply::One(cursor), Reply::Rows { width, cells }] => {
            (to_text(cursor), cells.iter().step_by(*width).map(to_text).collect())
        }
        _ => panic!("expected a page, found {parts:?}"),
    }
}

#[test]
fn count_has_each_user_once_while_keys_are_added_and_deleted() {
    for seed in 0..20 {
        let (mut random, mut host) = (fastrand::Rng::with_seed(seed), create_host(150));
        let mut call = host.start(format!("SIGN.ACTIVE {USERS} IN 2026")).unwrap();
        let reply = loop {
            (0..5).for_each(|_| change_random_key(&mut host, &mut random, 150));
            if let Some(reply) = call.step(&mut host).unwrap() {
                break reply;
            }
        };
        assert_eq!(reply, 150u32.into(), "seed {seed}");
    }
}

#[test]
fn paged_list_has_each_user_once_and_repeats_a_page() {
    for seed in 0..10 {
        let (mut random, mut host) = (fastrand::Rng::with_seed(seed), create_host(150));
        let (mut cursor, mut listed) = ("0".to_owned(), Vec::new());
        loop {
            let query =
                format!("SIGN.SEGMENT a:%u:%Y%m MONTHLY IN 2026 OR {USERS} IN 2026 LIST {cursor}");
            let page = split_page(host.run(&query).unwrap());
            if cursor != "0" {
                assert_eq!(split_page(host.run(&query).unwrap()), page);
            }
            listed.extend(page.1);
            cursor = page.0;
            if cursor == "0" {
                break;
            }
            change_random_key(&mut host, &mut random, 150);
            host.set_bit(format!("a:{}:202603", random.u32(..150)), 0, true);
        }
        assert_eq!((listed.len(), BTreeSet::from_iter(&listed).len()), (150, 150), "seed {seed}");
    }
}

#[test]
fn cursor_of_another_query_or_server_is_an_error() {
    let mut host = create_host(100);
    let (cursor, _) = split_page(host.run(format!("SIGN.SCAN 0 {USERS}")).unwrap());
    let errors = [
        host.clone_restarted().run(format!("SIGN.SCAN {cursor} {USERS}")),
        host.run(format!("SIGN.SCAN {cursor} other:%u:%Y%m MONTHLY")),
        host.run(format!("SIGN.SCAN {cursor} dau:%Y%m%d DAILY")),
        host.run(format!("SIGN.SCAN 12345 {USERS}")),
    ];
    for error in errors.map(Result::unwrap_err) {
        assert!(error.as_str().contains("start again from cursor 0"), "{}", error.as_str());
    }
}

#[test]
fn count_is_exact_when_the_visited_ids_do_not_fit_in_memory() {
    let mut host = create_host(40_000);
    (host.max_scan_count, host.memory_headroom) = (128, 100_000);
    assert_eq!(
        host.run(format!("SIGN.ACTIVE {USERS} IN 2026-02-01..2026-03-31")),
        Ok(40_000u32.into())
    );
}

#[test]
fn stray_key_from_1970_adds_lookups_only_for_its_user() {
    for query in ["SIGN.TOP {} BY TOTAL", "SIGN.RETENTION {} IN 2026-03 COHORT FIRST"] {
        let mut host = create_host(3000);
        let count_lookups = |host: &mut MockHost| {
            host.lookup_count.set(0);
            host.run(query.replace("{}", USERS)).unwrap();
            host.lookup_count.get()
        };
        let clean_count = count_lookups(&mut host);
        host.set_bit("s:stray:197001", 0, true);
        assert!(count_lookups(&mut host) < clean_count + 1000, "{query}");
    }
}

/// Independent of the order of a heap's elements.
fn format_result(collector: ScoreCollector) -> String {
    match collector {
        ScoreCollector::Rank { higher_count, ranked_count, neighbors: Some(neighbors), .. } => {
            let counts = [higher_count, ranked_count, neighbors.earlier_tie_count];
            format!("{counts:?} {:?}", Vec::from_iter(neighbors.into_rows()))
        }
        ScoreCollector::Histogram(histogram) => format!("{histogram:?}"),
        _ => format!("{:?}", collector.into_rows()),
    }
}

#[test]
fn new_users_cost_no_lookups_before_the_oldest_key() {
    let mut host = create_host(100);
    host.run(format!("SIGN.RETENTION {USERS} IN 2026-02 COHORT FIRST")).unwrap();
    assert!(host.lookup_count.get() <= 200, "{}", host.lookup_count.get());
}

#[test]
fn merged_partial_results_equal_the_result_over_all_users() {
    let mut random = fastrand::Rng::with_seed(1);
    let rows =
        (0..200).map(|id| super::ScoreRow::new(crate::keys::UserId::Number(id), random.u32(1..20)));
    let rows = Vec::from_iter(rows);
    let score = super::RankedScore { score: rows[0].score, is_hidden: false };
    for empty in [
        ScoreCollector::for_top(15),
        ScoreCollector::for_rank(score, Some(Neighbors::new(rows[0].id.clone(), score.score, 20))),
        ScoreCollector::Histogram(Histogram::new()),
        ScoreCollector::for_page(500, 1),
    ] {
        let collect = |rows: &[super::ScoreRow]| {
            let mut collector = empty.clone();
            rows.iter().for_each(|row| collector.add_row(row.clone()));
            collector
        };
        let (mut merged, expected) = (collect(&rows[..80]), collect(&rows));
        merged.merge(collect(&rows[80..]));
        assert_eq!(format_result(merged), format_result(expected));
    }

    let (mut left, mut right) = (Counts::default(), Counts::default());
    left.add(0, 2);
    right.add(0, 3);
    right.add(2, 4);
    left.merge(right);
    assert_eq!([0, 1, 2, 3].map(|position| left.get(position)), [5, 0, 4, 0]);
}
