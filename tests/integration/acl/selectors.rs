//! One selector must allow both the command and each real key.

use super::log_in;
use crate::fixture::*;
use crate::support::{Client, Flavour, ServerBuilder};

const TOP: &str = "SIGN.TOP s:%u:%Y YEARLY ON 2150-01-01";

fn seed_two_users(client: &mut Client) {
    client.pipeline(["SETBIT s:1:2150 0 1", "SETBIT s:2:2150 0 1"]);
}

#[test]
fn selector_for_another_command_grants_no_key() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    let before = admin.take_snapshot();
    for call in list_calls() {
        // The root rules allow only the literal arguments. The selector allows all keys, but only
        // for other commands.
        let command = call.split(' ').next().unwrap();
        let literal = call.split(' ').filter(|argument| argument.contains("{t}"));
        let mut rules: Vec<_> = literal.map(|argument| format!("~{argument}")).collect();
        rules.push("+@all".into());
        let mut caller_without_selector = log_in(&server, rules.clone());
        let mut replies = |caller: &mut Client| {
            let replies = Route::ALL.map(|route| route.call(caller, call));
            admin.call_ok("FLUSHALL");
            seed_small_dataset(&mut admin);
            replies
        };
        let expected = replies(&mut caller_without_selector);
        rules.push(format!("(+@all -{command} ~*)"));
        let mut caller = log_in(&server, rules);
        assert_eq!(caller.call_ok("EXISTS {t}:7:215002").as_int(), 1);
        assert_eq!(replies(&mut caller), expected, "{call}");
    }
    let mut caller = log_in(&server, ["+@all", "~*%*", "(+get +setbit ~*)"]);
    caller.assert_error(KEYED_READS[0], "NOPERM key '{t}:7:215002'");
    caller.assert_error(WRITES[3], "NOPERM key '{t}:8:215003'");
    assert_eq!(admin.take_snapshot(), before);
}

#[test]
fn selector_for_the_command_grants_its_keys() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    let (_reference, mut reference) = start_seeded_server(ServerBuilder::default());
    let mut caller = log_in(&server, ["+@all", "~public:*", "(+@all ~{t}:*)"]);
    for route in Route::ALL {
        for call in list_calls() {
            assert_eq!(route.call(&mut caller, call), route.call(&mut reference, call), "{call}");
        }
    }
    seed_large_dataset(&mut admin);
    assert_eq!(caller.pipeline(LONG_QUERIES), admin.pipeline(LONG_QUERIES));
}

#[test]
fn a_ranking_shows_only_the_users_of_its_own_selectors() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    seed_two_users(&mut admin);
    for (rules, expected) in [
        (["+sign.top", "~s:1:*", "(+get ~s:*)"], r#"[["1", 1]]"#),
        (["+sign.top", "~s:1:*", "(+sign.crossstreak ~s:*)"], r#"[["1", 1]]"#),
        (["+sign.top", "~s:1:*", "(+sign.top %W~s:*)"], r#"[["1", 1]]"#),
        (["+sign.top", "~s:1:*", "(+sign.top %R~s:2:*)"], r#"[["1", 1], ["2", 1]]"#),
        (["+get", "~s:*", "(+sign.top)"], "[]"),
    ] {
        log_in(&server, rules).assert_reply(TOP, expected);
    }
}

#[test]
fn a_write_needs_its_access_in_the_selector_of_its_command() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    let write = "SIGN.IN s:%Y YEARLY ON 2150-03-03";
    log_in(&server, ["+@all", "~*%*", "%R~s:*", "(+setbit ~*)"]).assert_error(write, "NOPERM");
    admin.assert_reply("EXISTS s:2150", 0);
    log_in(&server, ["+@all", "~*%*", "%R~s:*", "(+sign.in +setbit ~s:*)"]).call_ok(write);
    admin.assert_reply("BITCOUNT s:2150", 1);
}

#[test]
fn selector_for_another_database_grants_no_key() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    if server.get_flavour() != Flavour::Valkey || server.get_version() < (9, 1) {
        admin.assert_error("ACL SETUSER caller db=1", "ERR");
        return;
    }
    let rules = ["db=1", "+@all", "~s:1:*", "~*%*", "(db=2 +@all ~*)"];
    let (mut caller, streak) = (log_in(&server, rules), "SIGN.STREAK s:2:%Y YEARLY ON 2150-01-01");
    for select in ["SELECT 1", "SELECT 2"] {
        admin.call_ok(select);
        seed_two_users(&mut admin);
        seed_large_dataset(&mut admin);
    }
    caller.call_ok("SELECT 1");
    caller.assert_reply(TOP, r#"[["1", 1]]"#);
    caller.assert_error(streak, "NOPERM");
    caller.assert_reply(LONG_QUERIES[3], "[]");
    caller.call_ok("SELECT 2");
    caller.assert_reply(TOP, r#"[["1", 1], ["2", 1]]"#);
    caller.assert_reply(streak, 1);
    assert_eq!(caller.pipeline(LONG_QUERIES), admin.pipeline(LONG_QUERIES));
}
