//! Validation of `DEFINE`, and of the options of a call through a scheme.

use std::collections::BTreeSet;

use crate::model::random::{for_each_seed, pick};
use crate::support::{Client, Command, Server};

/// Each line of `table` is a call, `=>`, and a substring of its error. No call may change data.
fn assert_errors(client: &mut Client, prefix: &str, table: &str) {
    let before = client.take_snapshot();
    for line in table.lines() {
        let (arguments, cause) = line.split_once(" => ").unwrap();
        let reply = client.call(format!("{prefix} {arguments}"));
        assert!(
            reply.as_error().is_some_and(|error| error.contains(cause)),
            "{arguments}: {reply}"
        );
        assert_eq!(client.take_snapshot(), before, "{arguments}");
    }
}

#[test]
fn invalid_definitions_are_rejected() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok("SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC BOARD board");
    assert_errors(
        &mut client,
        "SIGN.DEFINE app",
        "s:%Y%m MONTHLY => exactly one %u
         s:%u:%Y%m => layout
         s:%u:%Y%m%d DAILY => not with DAILY
         d:%Y%m%d DAILY 7 => id is not allowed
         d:%Y%m%d DAILY FROZEN f:%Y%m%d FREEZES n:%u => DAILY
         d:%Y%m%d DAILY ZONE zone:%u => DAILY
         s:%u:%Y YEARLY FROZEN f:%Y => exactly one %u
         s:%u:%Y YEARLY CARDS cards => exactly one %u
         s:%u:%Y YEARLY ALSO c:%Y YEARLY => exactly one %u
         s:%u:%Y YEARLY TZ UTC BOARD board:%u => shared by all users
         s:%u:%Y YEARLY ON 2026-03-01 => does not accept
         s:%u:%Y YEARLY LOG log NOTE a => does not accept
         s:%u:%Y YEARLY EARN 7 => requires FREEZES
         s:%u:%Y YEARLY CYCLE 7 IN 30d => 30d
         s:%u:%Y YEARLY CYCLE 7 KEEP 30 => KEEP
         s:%u:%Y YEARLY FROZEN s:%u:%Y => only one role
         s:%u:%Y YEARLY FROZEN s:f%u:%Y => only one role
         s:%u:%Y YEARLY CARDS s:cards:%u => only one role
         s:%u:%Y YEARLY CARDS c:%u ZONE %u:zone => only one role
         s:%u:%Y YEARLY ALSO s:%u:%y%m MONTHLY => only one role
         s:%u:%Y YEARLY LOG s:log:2026 => only one role
         s:%u:%Y YEARLY LOG app => only one role
         %u SINCE 2026-01-01 => only one role
         s:%u SINCE 2026-01-01 TZ UTC BOARD s:board => only one role
         s:%u:%Y YEARLY TZ UTC BOARD app => only one role
         s:%u:%Y YEARLY TZ UTC BOARD b LOG b => only one role
         s:%u:%Y YEARLY TZ UTC BOARD b BOARD b TOTAL => only one role
         s:%u:%Y YEARLY TZ UTC BOARD a BOARD b STREAK => one board for each
         s:%u:%Y YEARLY BOARD b => requires TZ",
    );
}

#[test]
fn call_cannot_override_scheme_rules() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline([
        "SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC GRACE 1 BOARD board",
        "SIGN.DEFINE daily y:%u:%Y YEARLY TZ UTC ALSO d:%Y%m%d DAILY",
    ]);
    let rules = "REST SUN,WORK 2026-03-01,FROZEN f:%Y%m,FREEZES n,GOAL 3 WEEK,GRACE 2,WEEKSTART SUN,\
                 DAYSTART 04:00,ZONE z,CAP 1,EARN 7,CYCLE 7,WITHIN 7,CARDS c,MADEUP m:%Y%m,QUOTA 1,\
                 ALSO a:%Y YEARLY,KEEP 30,LOG log";
    let table =
        rules.replace(',', " => must be set in the scheme\n") + " => must be set in the scheme";
    for call in ["SIGN.IN", "SIGN.STATS"] {
        assert_errors(&mut client, &format!("{call} app USER 7"), &table);
    }
    assert_errors(
        &mut client,
        "",
        "SIGN.IN app USER 7 STRICT => must be set in the scheme
         SIGN.IN app USER 7 IN 2026 => must be set in the scheme
         SIGN.SYNC app TZ +01:00 => requires USER
         SIGN.SYNC app ON 2026-03-01 => requires USER
         SIGN.DEL app USER 7 STRICT => does not accept
         SIGN.DEL app USER 7 ON never => expected a date
         SIGN.DEL s:7:%Y%m MONTHLY TZ UTC => does not accept
         SIGN.TOP s:%u:%Y%m MONTHLY TZ UTC NOTE a => does not accept
         SIGN.ACTIVE s:%u:%Y%m MONTHLY IN 2026 STRICT => does not accept
         SIGN.TOP app REST SUN => must be set in the scheme
         SIGN.TOP app OFFSET 9995 ON 2026-03-01 => limit of 10000
         SIGN.RANK app => USER or SCORE
         SIGN.RANK app USER 7 SCORE 1 => cannot be combined
         SIGN.STREAK app USER 7 STRICT => cannot be combined
         SIGN.STREAK app USER 7 WITH 8 => cannot be combined
         SIGN.STREAK s:7:%Y%m MONTHLY TZ UTC WITH 8 => requires a scheme
         SIGN.IN daily USER ada => an integer
         SIGN.IN daily USER 07 => an integer
         SIGN.IN daily USER 4294967296 => an integer
         SIGN.IN gone USER 7 => no such scheme
         SIGN.IMPORT app USER 7 FROM gone USER 8 => no such scheme
         SIGN.TOP gone => no such scheme",
    );
    let friends = |count| format!("SIGN.STREAK daily USER 7 {}", "WITH 8 ".repeat(count));
    client.assert_reply(friends(16), 0);
    client.assert_error(friends(17), "ERR WITH: exceeds the limit of 16");
}

#[test]
fn call_ignores_common_options_that_do_not_apply() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok("SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC ZONE zone:%u GRACE 1 BOARD board");
    for clock in ["ON 2150-03-01 TZ UTC", "AT 2150-03-01T12:00:00Z TZ UTC"] {
        client.call_ok(format!("SIGN.IN app USER 7 {clock}"));
        for (call, extra_options) in [
            ("TOP app", ""),
            ("RANK app USER 7", ""),
            ("SCAN 0 app COUNT 100", ""),
            ("SYNC app USER 7", ""),
            ("ACTIVE app IN 7d", "STRICT"),
            ("RETENTION app IN 2d", "STRICT"),
            ("SEGMENT app IN 1d EVERY", "STRICT"),
            ("SEGMENT club IDS OR app IN 7d", "STRICT"),
        ] {
            let expected = client.call_ok(format!("SIGN.{call} {clock}"));
            assert_eq!(
                client.call_ok(format!("SIGN.{call} {clock} NOTE ALL {extra_options}")),
                expected
            );
        }
        client.assert_reply(format!("SIGN.DEL app USER 7 {clock} NOTE ALL"), 1);
        client.assert_reply("EXISTS zone:7", 1);
    }
}

#[test]
fn define_never_overwrites_unrelated_keys() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline(["SET text hello", "SETBIT bits 7 1", "HSET hash a b", "ZADD scores 1 ada"]);
    for key in ["text", "bits", "hash", "scores"] {
        let is_string = client.call_ok(["TYPE", key]).to_text() == "string";
        let cause = if is_string { "is not a scheme" } else { "WRONGTYPE" };
        let table = format!(
            "SIGN.DEFINE {key} s:%u:%Y YEARLY => {cause}
             SIGN.STREAK {key} USER 7 => {cause}
             SIGN.DROP {key} => {cause}"
        );
        assert_errors(&mut client, "", &table);
    }
}

#[test]
fn definition_size_is_limited() {
    let server = Server::start();
    let mut client = server.connect();
    let define = |bytes| Command::from("SIGN.DEFINE app s:%u:%Y YEARLY LOG").arg("l".repeat(bytes));
    let max_log_key_bytes = 128 * 1024 - "SIGN.SCHEME 1 s:%u:%Y YEARLY LOG  END".len();
    client.assert_error(
        define(max_log_key_bytes + 1),
        "ERR scheme 'app': exceeds the limit of 131072 bytes",
    );
    client.assert_reply(define(max_log_key_bytes), "OK");
    client.assert_reply("SIGN.STREAK app USER 7 ON 2026-03-01", 0);
}

/// The names use a small alphabet, so that collisions are common.
#[test]
fn under_an_accepted_definition_no_two_ids_or_roles_share_a_key() {
    let server = Server::start();
    let mut client = server.connect();
    let letters = ["", "a", "2", "0", "26"];
    let ids = letters.iter().flat_map(|a| letters.iter().map(move |b| format!("{a}{b}")));
    let ids: BTreeSet<_> = ids.filter(|id| !id.is_empty()).collect();
    let (mut accepted, mut rejected) = (0, 0);
    for_each_seed(2000, |rng| {
        let mut name = |tokens: &[&str]| {
            let mut parts = tokens.to_vec();
            parts.extend((0..rng.u8(1..3)).map(|_| pick(rng, &["a", "a", "2", ":"])));
            rng.shuffle(&mut parts);
            parts.concat()
        };
        let names = [name(&[]), name(&["%u", "%y"]), name(&["%u", "%y"]), name(&["%u"]), name(&[])];
        let [scheme, days, frozen, cards, log] = &names;
        let define = format!(
            "SIGN.DEFINE {scheme} {days} YEARLY FROZEN {frozen} CARDS {cards} LOG {log} REPLACE"
        );
        if let Some(error) = client.call(&define).as_error() {
            assert!(error.contains("only one role"), "{define}: {error}");
            rejected += 1;
            return;
        }
        accepted += 1;
        let mut keys = BTreeSet::new();
        for name in &names {
            let expand_for_id =
                |id| ["02", "20", "22", "26"].map(|y| name.replace("%u", id).replace("%y", y));
            let role_keys: BTreeSet<_> =
                ids.iter().map(String::as_str).flat_map(expand_for_id).collect();
            assert!(keys.is_disjoint(&role_keys), "{define}");
            keys.extend(role_keys);
        }
    });
    assert!(accepted > 0 && rejected > 0);
}
