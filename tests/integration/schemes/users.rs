//! Features that need a user id: per-user zones, shared streaks, merging and deletion.

use super::fixture::{IDS, SchemeFixture, format_at_option, parse_rows, scan_all_pages};
use crate::model::random::{PrintOnFailure, for_each_seed, one_in, pick};
use crate::model::{Day, DayStatus, User, Zone, add_days, random_calls};
use crate::support::{Client, Command, Server};

fn load_and_define(app: &SchemeFixture, client: &mut Client) -> PrintOnFailure {
    app.load(client);
    client.assert_reply(format!("SIGN.DEFINE app {}", app.format_definition()), "OK");
    PrintOnFailure(format!("{} AT {}\n{:#?}", app.format_definition(), app.now, app.users))
}

/// `tz` is the call's `TZ`. If the scheme has `ZONE`, it applies only to the first user.
fn compute_shared_streak(app: &SchemeFixture, ids: &[&str], tz: Option<Zone>) -> usize {
    let classified = ids.iter().enumerate().map(|(index, id)| {
        let (user, tz) = (&app.users[id], tz.filter(|_| index == 0 || !app.options.zone));
        let rules = app.build_call(user, app.now, tz).rules;
        (user.classify_days(&rules), rules)
    });
    let classified: Vec<_> = classified.collect();
    let statuses = |day: Day| {
        classified.iter().zip(ids).map(move |((statuses, rules), id)| {
            match statuses.iter().find(|status| status.0 == day) {
                Some(&(_, status)) => status,
                None if day > rules.today => DayStatus::Excused,
                None if !rules.is_in_span(day) || app.users[id].is_missed(day, rules) => {
                    DayStatus::Missed
                }
                None => DayStatus::Excused,
            }
        })
    };
    let last = classified.iter().map(|(_, rules)| rules.get_end_date()).max().unwrap();
    (0..400)
        .map(|days_ago| add_days(last, -days_ago))
        .take_while(|&day| statuses(day).all(|status| status != DayStatus::Missed))
        .filter(|&day| statuses(day).all(|status| status == DayStatus::Counts))
        .count()
}

#[test]
fn shared_streak_matches_model() {
    let server = Server::start();
    let (mut client, mut live_streak_count) = (server.connect(), 0);
    for_each_seed(300, |rng| {
        let mut app = SchemeFixture::new(rng);
        (app.rules.goal, app.rules.grace) = (None, None);
        let _failure_context = load_and_define(&app, &mut client);
        for _ in 0..10 {
            let count = pick(rng, &[2, 2, 3]);
            let ids = rng.choose_multiple(IDS, count);
            let tz = one_in(rng, 4).then(|| random_calls::generate_zone(rng, app.today()));
            let expected = compute_shared_streak(&app, &ids, tz);
            let tz = tz.map(|zone| format!("TZ {zone}")).unwrap_or_default();
            let (users, at) = (ids.join(" WITH "), format_at_option(app.now));
            client.assert_reply(format!("SIGN.STREAK app USER {users} {at} {tz}"), expected);
            live_streak_count += usize::from(expected > 1);
        }
    });
    assert!(live_streak_count > 0);
}

#[test]
fn top_and_scan_use_each_users_local_date() {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(300, |rng| {
        let mut app = SchemeFixture::new(rng);
        app.options.zone = !app.is_daily();
        let (_failure_context, at) =
            (load_and_define(&app, &mut client), format_at_option(app.now));
        for by in ["STREAK", "LONGEST", "TOTAL"] {
            let top = client.call_ok(format!("SIGN.TOP app BY {by} {at}"));
            assert_eq!(parse_rows(top.as_array()), app.rank_users(by), "{by}");
        }
        let mut expected = app.rank_users("STREAK");
        expected.sort();
        assert_eq!(
            parse_rows(&scan_all_pages(&mut client, &format!("app COUNT 5 {at}"), |_| {})),
            expected
        );
    });
}

#[test]
fn local_date_past_the_key_range_does_not_fail_the_query() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline([
        "SIGN.DEFINE app s:%u SINCE 2026-03-01..2026-03-07 TZ UTC ZONE zone:%u",
        "SIGN.IN app USER east TZ +12:00 ON 2026-03-07",
        "SIGN.IN app USER west TZ -08:00 ON 2026-03-07",
    ]);
    client.assert_reply("SIGN.TOP app AT 2026-03-07T20:00:00Z", "[[east, 1], [west, 1]]");
}

#[test]
fn an_import_carries_signed_frozen_and_made_up_days() {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(100, |rng| {
        let mut app = SchemeFixture::new(rng);
        (app.rules.frozen, app.rules.freezes) = (true, false);
        (app.options.made_up, app.options.earn) = (true, None);
        let (_failure_context, at) =
            (load_and_define(&app, &mut client), format_at_option(app.now));
        let (source, target) = (app.users["7"].clone(), app.users["9"].clone());
        let merged = User {
            signed: &target.signed | &source.signed,
            frozen: &target.frozen | &source.frozen,
            made_up: &target.made_up | &(&source.made_up & &(&source.signed - &target.signed)),
            ..target.clone()
        };
        let streak = merged.compute_streak(&app.build_call(&merged, app.now, None).rules);
        for days in [merged.signed.len() - target.signed.len(), 0] {
            let reply = client.call_ok(format!("SIGN.IMPORT app USER 9 FROM app USER 7 {at}"));
            assert_eq!(reply.get_field("days").as_int(), days as i64);
            assert_eq!(reply.get_field("streak").as_int(), streak as i64);
        }
        let found = client.take_snapshot();
        app.users.insert("9", merged);
        load_and_define(&app, &mut client);
        assert_eq!(found, client.take_snapshot());
    });
}

#[test]
fn an_import_into_a_new_user_keeps_what_freezes_cover() {
    let server = Server::start();
    let (mut client, mut pending) = (server.connect(), 0);
    for_each_seed(200, |rng| {
        let mut app = SchemeFixture::new(rng);
        app.options.zone = false;
        let (_failure_context, at) =
            (load_and_define(&app, &mut client), format_at_option(app.now));
        for (new, (id, source)) in (2000..).zip(&app.users) {
            let rules = app.build_call(source, app.now, None).rules;
            let reply =
                client.call_ok(format!("SIGN.IMPORT app USER {new} FROM app USER {id} {at}"));
            assert_eq!(
                reply.get_field("streak").as_int(),
                source.compute_streak(&rules) as i64,
                "{id}"
            );
            pending += usize::from(
                source.count_remaining_freezes(&rules) < source.get_stored_freeze_count(),
            );
        }
    });
    assert!(pending > 0);
}

/// Returns the keys that have a bit set or are not strings.
fn list_nonempty_keys(client: &mut Client) -> String {
    let mut keys: Vec<_> =
        client.call_ok("KEYS *").as_array().iter().map(|key| key.to_text()).collect();
    keys.retain(|key| client.call(["BITCOUNT", key]).to_string() != "0");
    keys.sort();
    keys.join(" ")
}

#[test]
fn del_erases_one_user_and_all_includes_shared_keys() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok(
        "SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC ZONE zone:%u FROZEN f:%u:%Y%m FREEZES n:%u \
         MADEUP m:%u:%Y%m CARDS cards:%u ALSO y:%u:%Y YEARLY ALSO d:%Y%m%d DAILY LOG log \
         BOARD streaks BOARD totals TOTAL",
    );
    let seed_user = |client: &mut Client, id: u32| {
        client.pipeline([
            format!("SET cards:{id} 2"),
            format!("SIGN.IN app USER {id} ON 2026-03-01 TZ +02:00"),
            format!("SIGN.MAKEUP app USER {id} 1999-01-0{id} ON 2026-03-01"),
            format!("SIGN.EXCUSE app USER {id} 2150-01-01 ON 2026-03-01"),
            format!("SIGN.GRANT app USER {id} 2 ON 2026-03-01"),
        ]);
    };
    seed_user(&mut client, 1);
    let first_user_keys = list_nonempty_keys(&mut client);
    seed_user(&mut client, 2);
    let log = client.call_ok("XRANGE log - +");

    client.assert_reply("SIGN.DEL app USER 2", 5);
    client.assert_reply("EXISTS zone:2 cards:2 y:2:1999 y:2:2026", 4);
    for by in ["STREAK", "TOTAL"] {
        let top = client.call_ok(format!("SIGN.TOP app BY {by} AT 2026-03-01T12:00:00Z"));
        assert_eq!(parse_rows(top.as_array()).iter().map(|row| &row.0).collect::<Vec<_>>(), ["1"]);
    }
    client.assert_reply("SIGN.DEL app USER 2 ALL", 6);
    assert_eq!(list_nonempty_keys(&mut client), first_user_keys);
    client.assert_reply("BITCOUNT d:20260301", 1);
    client.assert_reply("SIGN.DEL app USER 2 ALL", 0);
    assert_eq!(client.call_ok("XRANGE log - +"), log);
}

#[test]
fn user_id_is_never_interpreted() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok("SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC LOG log BOARD board");
    let mut ids: Vec<Vec<u8>> = (0..=255).filter(|&byte| byte != b':').map(|b| vec![b]).collect();
    let arguments =
        ["%u", "%Y%m", "{a}", "[a-z]", "a\r\nb", "ON", "USER", "MONTHLY", "签到", "007"];
    ids.extend(arguments.map(Vec::from).into_iter().chain([vec![0xff; 256]]));
    ids.sort();
    let call = |name: &str, id: &[u8]| Command::from(name).args("app USER").arg(id);
    for id in &ids {
        let reply = client.call_ok(call("SIGN.IN", id).args("ON 2026-03-01"));
        assert_eq!(reply.get_field("changed").as_int(), 1);
        let key = [b"s:", &id[..], b":202603"].concat();
        client.assert_reply(Command::from("GETBIT").arg(key).arg("0"), 1);
        let entry = client.call_ok("XREVRANGE log + - COUNT 1").as_array()[0].as_array()[1].clone();
        assert_eq!(
            (entry.get_field("key").as_bytes(), entry.get_field("id").as_bytes()),
            (&b"app"[..], &id[..])
        );
    }
    let at = "AT 2026-03-01T12:00:00Z";
    for before in ["PING".into(), format!("SIGN.SYNC app {at}")] {
        client.call_ok(before);
        for clock in [at, "ON 2026-03-01"] {
            let top = client.call_ok(format!("SIGN.TOP app COUNT 1000 {clock}"));
            assert!(
                top.as_array().iter().map(|row| row.as_array()[0].as_bytes()).eq(&ids),
                "{top}"
            );
        }
    }
    for id in [&b""[..], b"a:b", b":", &[b'a'; 257]] {
        client.assert_error(call("SIGN.IN", id), "ERR USER");
        client.assert_error(call("SIGN.RANK", id), "ERR USER");
        client.assert_error(call("SIGN.STREAK", b"a").arg("WITH").arg(id), "ERR WITH");
    }
    for id in &ids {
        client.assert_reply(call("SIGN.DEL", id), 1);
    }
    assert_eq!(list_nonempty_keys(&mut client), "app log sign-module:registry");
    client.assert_reply(format!("SIGN.TOP app {at}"), "[]");
}
