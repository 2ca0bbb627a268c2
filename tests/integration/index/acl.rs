//! A caller without full access sees a registered board's ranking, and nothing else of an index.

use super::fixture::*;
use crate::acl::log_in;
use crate::support::{Client, Command, Server, wait_until};

const DEFINITION: &str = "s:%u:%Y%m MONTHLY TZ UTC ZONE zone:%u BOARD board INDEX";
/// Everything about the user `ada`, and nothing about `bob`.
const OWN_KEYS: &str = "+@all ~app ~mine ~s:ada:* ~zone:ada";
const FULL_RANKING: &str = "[[bob, 2], [ada, 1]]";

fn start_with_two_users() -> (Server, Client) {
    let server = Server::start();
    let mut admin = server.connect();
    admin.pipeline([
        &format!("SIGN.DEFINE app {DEFINITION}"),
        "SIGN.IMPORT app USER ada DAYS 2026-02-28",
        "SIGN.IMPORT app USER bob DAYS 2026-02-27..2026-02-28",
    ]);
    (server, admin)
}

/// Asserts that `query` gives `caller` the reply that it gives through a scheme with no index, on a
/// server that has only the keys of `ada`, or else `NOPERM`.
#[track_caller]
fn assert_hides_other_users(caller: &mut Client, reference: &mut Client, query: &str) {
    let (reply, expected) = (caller.call(query), reference.call_ok(query));
    assert!(reply == expected || reply.to_string().starts_with("-NOPERM"), "{query}: {reply}");
}

#[test]
fn board_name_grants_the_ranking() {
    let (server, _admin) = start_with_two_users();
    let mut caller = log_in(&server, "+@all %R~app %R~board");
    caller.assert_reply(format!("SIGN.TOP app {NOON}"), FULL_RANKING);
    caller.assert_reply(format!("SIGN.RANK app USER bob {NOON}"), "{rank: 1, score: 2, of: 2}");
    caller.assert_error(format!("SIGN.TOP app AMONG friends {NOON}"), "NOPERM");

    let mut caller = log_in(&server, OWN_KEYS);
    for query in ["TOP app", "RANK app USER ada", "RANK app SCORE 1", "SCAN 0 app"] {
        caller.assert_error(format!("SIGN.{query} {NOON}"), "NOPERM");
    }
    // A write does not need the board's name.
    caller.call_ok(format!("SIGN.IN app USER ada {NOON}"));

    // Neither does a caller with full access.
    let mut caller = log_in(&server, "+@all %R~app %R~s:* %R~zone:*");
    caller.assert_reply(format!("SIGN.TOP app {NOON}"), "[[ada, 2], [bob, 2]]");
}

#[test]
fn board_name_grants_nothing_else() {
    let (server, _admin) = start_with_two_users();
    let (_reference_server, mut reference) = start_with_two_users();
    reference.pipeline(["SIGN.DEL app USER bob", "SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC"]);
    let mut caller = log_in(&server, format!("{OWN_KEYS} %R~board"));
    for query in [
        "ACTIVE app IN 2026-02",
        "ACTIVE s:%u:%Y%m MONTHLY IN 2026-02 TZ UTC",
        "RETENTION app IN 2026-02-27..2026-02-28",
        "SEGMENT app IN 2026-02",
        "SEGMENT app IN 2026-02 LIST 0 COUNT 1000",
        "TOP app BY LONGEST",
        "TOP app BY TOTAL IN 2026-02",
        "TOP app IN 2026-02-28",
        "TOP app TZ +01:00",
        "SCAN 0 app ATRISK COUNT 1000",
        "SCAN 0 app ENDS 2026-03-01T23:00:00Z 2026-03-02T00:00:00Z COUNT 1000",
    ] {
        assert_hides_other_users(&mut caller, &mut reference, &format!("SIGN.{query} {NOON}"));
    }
    assert_hides_other_users(&mut caller, &mut reference, "SIGN.TOP app ON 2026-03-01");
    caller.assert_error(format!("SIGN.STATS app USER bob {NOON}"), "NOPERM");

    let info = caller.call_ok("SIGN.INFO app");
    let fields = ["state", "users", "skipped_users", "memory_bytes"];
    assert_eq!(fields.map(|name| info.get_field(name).to_string()), ["ready", "nil", "nil", "nil"]);
}

#[test]
fn registration_requires_full_access() {
    let (server, mut admin) = start_with_two_users();
    let snapshot = admin.take_snapshot();
    for keys in ["~s:ada:* ~zone:*", "~s:* ~zone:ada", "~s:[a-z]* ~zone:*", "%W~s:* ~zone:*"] {
        let mut caller = log_in(&server, format!("+@all ~app ~mine ~board {keys}"));
        caller.assert_error(format!("SIGN.DEFINE mine {DEFINITION}"), "NOPERM");
        caller.assert_error(SYNC, "NOPERM");
        assert_eq!(admin.take_snapshot(), snapshot, "{keys}");
    }
    assert_eq!(get_metric(&mut admin, "indexes_ready"), 1);

    // The caller needs no permission on the registry.
    let mut caller = log_in(&server, "+@all ~mine ~board %R~s:* %R~zone:*");
    caller.assert_reply(format!("SIGN.DEFINE mine {DEFINITION}"), "OK");
    caller.assert_reply("SIGN.SYNC mine", "OK");
}

#[test]
fn unregistered_definition_gives_no_ranking() {
    let (server, mut admin) = start_with_two_users();
    let text = admin.call_ok("GET app").to_text();
    let own_board_text = text.replace("BOARD board", "BOARD own-board");
    let mut caller = log_in(&server, format!("{OWN_KEYS} ~board ~own-board"));
    for (scheme, store) in [
        ("mine", Command::from(["SET", "mine", &own_board_text])),
        ("mine", Command::from("COPY app mine REPLACE")),
        ("app", Command::from(["SET", "app", &own_board_text])),
    ] {
        caller.call_ok(&store);
        let top = format!("SIGN.TOP {scheme} {NOON}");
        caller.assert_error(&top, "NOBOARD");
        // The first use with full access builds an index, which must not serve `caller`.
        wait_until("the index is ready", || admin.call(&top).to_string() == FULL_RANKING);
        for query in ["TOP @", "RANK @ USER bob", "SCAN 0 @"] {
            let query = format!("SIGN.{} {NOON}", query.replace('@', scheme));
            assert!(caller.assert_error(query, "NOBOARD").contains("not registered"), "{store}");
        }
    }
    admin.call_ok(SYNC);
    caller.assert_reply(format!("SIGN.TOP app {NOON}"), FULL_RANKING);
}

#[test]
fn caller_without_full_access_starts_no_build() {
    let (server, mut admin) = start_with_two_users();
    let mut caller = log_in(&server, format!("{OWN_KEYS} ~board"));
    caller.call_ok("COPY app mine");
    for query in ["TOP mine", "ACTIVE mine IN 2026", "INFO mine", "STATS mine USER ada"] {
        caller.call(format!("SIGN.{query}"));
    }
    assert_eq!(get_state(&mut admin, "mine"), "none");
}

#[test]
fn schemes_and_drop_follow_key_permissions() {
    let (server, mut admin) = start_with_two_users();
    admin.pipeline(["COPY app mine", "COPY app secret"]);
    let mut caller = log_in(&server, "+@all %R~app ~mine");
    caller.assert_reply("SIGN.SCHEMES", "[app, mine]");
    caller.assert_error("SIGN.INFO secret", "NOPERM");
    caller.assert_error("SIGN.DROP app", "NOPERM");
    caller.assert_reply("SIGN.DROP mine", 1);
    admin.assert_reply("SIGN.SCHEMES", "[app, secret]");
}
