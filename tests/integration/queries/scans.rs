//! `TOP` and `SCAN` on keys that are short, have similar names, or change between two reads.

use std::collections::BTreeSet;
use std::thread;

use crate::support::{Client, Command, Server, ServerBuilder};

#[test]
fn at_risk_users_are_found_beyond_the_end_of_todays_key() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok("SETBIT dau:20260304 500000 1");
    for len in [64, 256, 1280, 5376] {
        client.call_ok(Command::from("SET dau:20260305").arg(vec![0xff; len]));
        let page = client.call_ok("SIGN.SCAN 0 dau:%Y%m%d DAILY ATRISK ON 2026-03-05");
        let found: Vec<_> =
            page.as_array()[1].as_array().iter().map(|user| user.as_array()[0].as_int()).collect();
        assert_eq!(found, [500_000], "with {len} bytes signed today");
    }
}

#[test]
fn write_during_a_scan_hides_no_user() {
    let server = Server::start();
    let mut client = server.connect();
    let (sign, make_up) =
        ("IN # MONTHLY ON 2026-03-01", "MAKEUP # MONTHLY 2026-02-28 ON 2026-03-01");
    let revoke = |date| format!("REVOKE # MONTHLY {date} ON 2026-03-01");
    for (before, during) in [
        (&[sign][..], make_up),
        (&[make_up], sign),
        (&[sign, make_up], &revoke("2026-02-28")),
        (&[sign, make_up], &revoke("2026-03-01")),
    ] {
        let for_all_users = |write: &str| {
            let for_user = |id| format!("SIGN.{}", write.replace('#', &format!("s:{id}:%Y%m")));
            (0..200).map(for_user).collect::<Vec<_>>()
        };
        client.call_ok("FLUSHALL");
        client.pipeline(before.iter().flat_map(|write| for_all_users(write)));
        let (mut cursor, mut found) = ("0".to_owned(), BTreeSet::new());
        for page_index in 0.. {
            if page_index == 8 {
                client.pipeline(for_all_users(during));
            }
            let page =
                client.call_ok(format!("SIGN.SCAN {cursor} s:%u:%Y%m MONTHLY ON 2026-03-01"));
            found.extend(
                page.as_array()[1].as_array().iter().map(|user| user.as_array()[0].to_text()),
            );
            cursor = page.as_array()[0].to_text();
            if cursor == "0" {
                assert!(page_index > 8, "the write must happen during the scan");
                break;
            }
        }
        assert_eq!(found.len(), 200, "{during}");
    }
}

/// On Redis 7.0 a key can expire within a slice, between two reads of it.
#[test]
fn a_key_that_expires_within_a_slice_is_not_read_again() {
    // A freed page is unmapped at once, so reading one crashes the server.
    let unmap = "retain:false,dirty_decay_ms:0,muzzy_decay_ms:0";
    let server = ServerBuilder::default().env("MALLOC_CONF", unmap).start();
    let (mut client, mut random) = (server.connect(), fastrand::Rng::with_seed(7));
    // Each old key makes the scan look at the user again.
    let old = (1970..2026).flat_map(|year| (1..12).step_by(2).map(move |month| year * 100 + month));
    client.pipeline(old.map(|month| format!("SETBIT s:a:{month} 0 1")));
    client.pipeline((0..20_000).map(|other| format!("SET other:{other} 1")));
    for _ in 0..300 {
        let year = random.u32(2026..2100);
        let replies = client.pipeline([
            format!("BITFIELD s:a:{year}03 SET u1 4 1 SET u1 40000000 1"),
            format!("PEXPIRE s:a:{year}03 {}", random.u32(1..8)),
            format!("SIGN.TOP s:%u:%Y%m MONTHLY FROZEN f:%u:%Y%m ON {year}-03-05"),
            format!("DEL s:a:{year}03"),
        ]);
        assert!(replies[2].as_array().iter().all(|user| user.as_array()[1].as_int() == 1));
    }
}

/// Returns the sorted ids of a complete scan, including duplicates.
fn scan_sorted_ids(client: &mut Client, arguments: &str) -> Vec<String> {
    let (mut cursor, mut ids) = ("0".to_owned(), Vec::new());
    loop {
        let page = client.call_ok(format!("SIGN.SCAN {cursor} {arguments}"));
        ids.extend(page.as_array()[1].as_array().iter().map(|user| user.as_array()[0].to_text()));
        cursor = page.as_array()[0].to_text();
        if cursor == "0" {
            ids.sort();
            return ids;
        }
    }
}

#[test]
fn scan_on_a_period_boundary_returns_each_user_once() {
    let server = Server::start();
    let mut client = server.connect();
    let ids: Vec<_> = (100..700).map(|id| id.to_string()).collect();
    for (suffix, layout) in [("%Y%m", "MONTHLY"), ("%Y", "YEARLY")] {
        client.call_ok("FLUSHALL");
        let histories = [
            "2025-12-31",
            "2026-01-01",
            "2025-12-30..2026-01-01",
            "2024-06-01,2025-12-31,2026-02-01",
        ];
        let import =
            |(id, days)| format!("SIGN.IMPORT s:{id}:{suffix} {layout} DAYS {days} ON 2026-01-01");
        client.pipeline(ids.iter().zip(histories.iter().cycle()).map(import));
        // A revoked day leaves an empty key.
        for id in ids.iter().step_by(8) {
            let user = format!("s:{id}:{suffix} {layout}");
            client.call_ok(format!("SIGN.IN {user} ON 2026-01-01"));
            client.call_ok(format!("SIGN.REVOKE {user} 2026-01-01 ON 2026-01-01"));
        }
        for options in ["", "COUNT 1000", "GRACE 3", "GOAL 1 MONTH", "REST THU"] {
            let arguments = format!("s:%u:{suffix} {layout} ON 2026-01-01 {options}");
            assert_eq!(scan_sorted_ids(&mut client, &arguments), ids, "{arguments}");
        }
    }
}

#[test]
fn ranking_is_complete_while_users_gain_new_keys() {
    let server = Server::start();
    let mut client = server.connect();
    // The first 100 lead whether they have signed or not, and other keys make the query long.
    let february =
        |id| format!("BITFIELD s:{id}:202602 SET u28 0 {}", if id < 100 { 0xfff } else { 1 });
    client.pipeline((0..2000).map(february));
    client.call_ok("DEBUG POPULATE 30000");
    for _ in 0..10 {
        client.pipeline((0..100).map(|id| format!("DEL s:{id}:202603")));
        let top = thread::scope(|scope| {
            let mut signer = server.connect();
            client.send("SIGN.TOP s:%u:%Y%m MONTHLY ON 2026-03-01 COUNT 100");
            scope.spawn(move || {
                for batch in 0..10 {
                    let sign = |id| format!("SIGN.IN s:{id}:%Y%m MONTHLY ON 2026-03-01");
                    signer.pipeline((batch * 10..batch * 10 + 10).map(sign));
                }
            });
            client.receive()
        });
        let ids = top.as_array().iter().map(|row| row.as_array()[0].to_text().parse().unwrap());
        let ids: BTreeSet<u32> = ids.collect();
        assert_eq!((top.as_array().len(), ids), (100, (0..100).collect()));
    }
}

#[test]
fn span_starting_inside_a_key_does_not_shift_days() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok("SIGN.IMPORT s:ada SINCE 2026-12-24 DAYS 2026-12-28..2027-01-25 ON 2027-01-22");
    for by in ["STREAK", "LONGEST", "TOTAL"] {
        let top = format!("SIGN.TOP s:%u SINCE 2026-12-24 IN MONTH BY {by} ON 2027-01-22");
        client.assert_reply(top, "[[ada, 22]]");
    }
}

#[test]
fn companion_keys_are_not_listed_as_users() {
    let server = Server::start();
    let mut client = server.connect();
    for (suffix, layout) in [(":%Y%m", "MONTHLY"), ("", "SINCE 2026-03-01")] {
        client.call_ok("FLUSHALL");
        let keys = format!(
            "u:%u{suffix} {layout} FROZEN u:%u.frozen{suffix} FREEZES u:%u.freezes ZONE u:%u.zone"
        );
        let ada = keys.replace("%u", "ada");
        client.pipeline([
            format!("SIGN.IN {ada} ON 2026-03-02 TZ Asia/Tokyo"),
            format!("SIGN.GRANT {} ON 2026-03-02", ada.replace(" FROZEN", " 7 FROZEN")),
            format!("SIGN.IN {ada} ON 2026-03-04"),
        ]);
        // Read as bitmaps, the FREEZES and ZONE values also have bits set. Such false users would
        // have no zone, so set a default.
        client.call_ok("CONFIG SET sign.timezone UTC");
        let arguments = format!("{keys} AT 2026-03-04T00:00:00Z");
        for by in ["STREAK", "LONGEST", "TOTAL"] {
            client.assert_reply(format!("SIGN.TOP {arguments} BY {by}"), "[[ada, 2]]");
        }
        assert_eq!(scan_sorted_ids(&mut client, &arguments), ["ada"]);
    }
}

#[test]
fn pattern_is_rejected_when_two_users_could_share_a_key() {
    let server = Server::start();
    let mut client = server.connect();
    // `s:1112026` is user 11 in January, and user 1 in November.
    for pattern in ["s:%u%-m%Y", "s:%Y%-m%u", "s:%u1%-m%Y", "s:%u%Y%-m", "s:%-m%Y%u", "s:%-m%u:%Y"]
    {
        for call in ["TOP", "SCAN 0"] {
            let error =
                client.assert_error(format!("SIGN.{call} {pattern} MONTHLY ON 2026-11-01"), "ERR");
            assert!(error.contains("share a key"), "{error}");
        }
        let frozen = format!("SIGN.TOP k:%u:%Y%m MONTHLY FROZEN {pattern} ON 2026-11-01");
        client.assert_error(frozen, "ERR FROZEN");
    }
    for (pattern, key) in [("s:%u%m%Y", "s:11012026"), ("t:%u:%-m%Y", "t:11:12026")] {
        client.call_ok(format!("SETBIT {key} 0 1"));
        client.assert_reply(format!("SIGN.TOP {pattern} MONTHLY ON 2026-01-01"), r#"[["11", 1]]"#);
    }
}
