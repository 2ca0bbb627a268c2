//! A `DEFINE` that lengthens live streaks extends their `KEEP` expiries.

use super::fixture::{IDS, SchemeFixture, format_at_option};
use crate::fixture::{run_during_query, wait_until_idle};
use crate::model::random::{self, PrintOnFailure, for_each_seed, pick, pick_date_near};
use crate::model::{Account, Layout, Zone, add_days, parse_date, to_midnight_ms};
use crate::support::{Client, Server};

const DEFINE: &str = "SIGN.DEFINE app s:%u SINCE 2150-01-01 TZ UTC KEEP 3 AT 2150-01-10T12:00:00Z";
const HOLIDAY: &str = "REST 2150-01-11..2150-03-31";
const USER_COUNT: usize = 5000;

fn seed_users(client: &mut Client) {
    client.call_ok(DEFINE);
    client.pipeline((0..USER_COUNT).map(|id| format!("SIGN.IN app USER {id} ON 2150-01-10")));
}

/// How many users with an id below `id_limit` have a key that lasts through the holiday.
fn count_extended_users(client: &mut Client, id_limit: usize) -> usize {
    let expiries = client.pipeline((0..id_limit).map(|id| format!("PEXPIRETIME s:{id}")));
    expiries
        .iter()
        .filter(|expiry| expiry.as_int() == to_midnight_ms(parse_date("2150-04-03")))
        .count()
}

#[test]
fn expiries_match_the_model_under_random_rules() {
    let server = Server::start();
    let mut client = server.connect();
    let layouts = Vec::from_iter(Layout::list_all().into_iter().filter(Layout::is_open_ended));
    let mut extended_count = 0;
    for_each_seed(100, |rng| {
        let mut app = SchemeFixture::new(rng);
        let today = pick_date_near(rng, parse_date("2150-01-01"), 30, 30);
        (app.layout, app.now) = (pick(rng, &layouts), to_midnight_ms(today) / 1000);
        app.change_rules(rng);
        app.options.keep = Some(1);
        for user in app.users.values_mut() {
            *user = random::generate_user(rng, &app.layout, &app.rules, 20);
        }
        app.load(&mut client);
        let initial_expiry = to_midnight_ms(add_days(today, 3));
        let keys = client.call_ok("KEYS *");
        client.pipeline(
            keys.as_array()
                .iter()
                .map(|key| format!("PEXPIREAT {} {initial_expiry}", key.to_text())),
        );
        let define =
            format!("SIGN.DEFINE app {} {}", app.format_definition(), format_at_option(app.now));
        let _failure_context = PrintOnFailure(format!("{define}\n{:#?}", app.users));
        client.call_ok(&define);
        for id in IDS {
            let account = Account { id: format!(":{id}"), user: app.users[id].clone() };
            let call = app.build_call(&account.user, app.now, Some(Zone::Fixed(-12 * 60)));
            for (key, expected) in account.list_streak_expiries(&call) {
                if client.call_ok(["EXISTS", &key]).as_int() == 1 {
                    client.assert_reply(["PEXPIRETIME", &key], expected.max(initial_expiry));
                    extended_count += usize::from(expected > initial_expiry);
                }
            }
        }
    });
    assert!(extended_count > 0);
}

#[test]
fn users_written_during_the_pass_are_extended() {
    let server = Server::start();
    let mut client = server.connect();
    for board in ["", "BOARD board"] {
        client.call_ok("FLUSHALL");
        seed_users(&mut client);
        let id_limit = USER_COUNT + 500;
        let writes =
            (USER_COUNT..id_limit).map(|id| format!("SIGN.IN app USER {id} ON 2150-01-10"));
        run_during_query(&server, &mut client, &format!("{DEFINE} {HOLIDAY} {board}"), writes);
        assert_eq!(client.receive().to_text(), "OK");
        assert_eq!(count_extended_users(&mut client, id_limit), id_limit, "{board}");
    }
}

#[test]
fn repeating_an_interrupted_define_completes_it() {
    let server = Server::start();
    let (mut client, mut interrupted_client) = (server.connect(), server.connect());
    seed_users(&mut client);
    let (old_text, define) = (client.call_ok("GET app"), format!("{DEFINE} {HOLIDAY}"));
    let kill = format!("CLIENT KILL ID {}", interrupted_client.call_ok("CLIENT ID"));
    run_during_query(&server, &mut interrupted_client, &define, [kill]);
    wait_until_idle(&mut client);
    client.assert_reply("GET app", old_text);
    assert!(count_extended_users(&mut client, USER_COUNT) < USER_COUNT);
    client.call_ok(define);
    assert_eq!(count_extended_users(&mut client, USER_COUNT), USER_COUNT);
}

#[test]
fn a_later_define_wins_over_a_running_pass() {
    let server = Server::start();
    let mut client = server.connect();
    seed_users(&mut client);
    run_during_query(
        &server,
        &mut client,
        &format!("{DEFINE} {HOLIDAY}"),
        [format!("{DEFINE} WITHIN 7")],
    );
    assert!(client.receive().to_string().contains("another command changed it"));
    assert!(client.call_ok("GET app").to_text().ends_with("WITHIN 7 END"));
}

#[test]
fn extension_pass_is_skipped_when_streaks_cannot_lengthen() {
    let server = Server::start();
    let mut client = server.connect();
    let define = format!("{DEFINE} {HOLIDAY}");
    client.call_ok(&define);
    let initial_expiry = to_midnight_ms(parse_date("2150-01-15"));
    client.pipeline(["SETBIT s:0 9 1".into(), format!("PEXPIREAT s:0 {initial_expiry}")]);
    let without_keep = define.replace("KEEP 3", "GRACE 2");
    for unaffected in [define.clone(), format!("{define} WITHIN 7 LOG log"), without_keep] {
        client.call_ok(unaffected);
        client.assert_reply("PEXPIRETIME s:0", initial_expiry);
    }
    client.call_ok(define);
    assert_eq!(count_extended_users(&mut client, 1), 1);
}

#[test]
fn removing_strict_extends_keys_for_an_altered_grace() {
    let server = Server::start();
    let mut client = server.connect();
    let define = "SIGN.DEFINE app s:%u SINCE 2150-01-01 TZ UTC KEEP 3 AT 2150-01-10T12:00:00Z";
    client.pipeline([
        define,
        "SIGN.ALTER app GRACE 30 FROM 2150-01-01 AT 2150-01-10T12:00:00Z",
        &format!("{define} STRICT"),
        "SIGN.IN app USER 0 ON 2150-01-10",
        define,
    ]);
    let expiry = client.call_ok("PEXPIRETIME s:0").as_int();
    assert!(expiry >= to_midnight_ms(parse_date("2150-02-10")), "{expiry}");
}

#[test]
fn a_caller_who_may_not_extend_the_keys_changes_no_rule() {
    let server = Server::start();
    let (mut admin, mut caller) = (server.connect(), server.connect());
    admin.pipeline([DEFINE, "SIGN.IN app USER 0 ON 2150-01-10"]);
    let old_text = admin.call_ok("GET app");
    for key_rules in ["~app", "~app %R~s:*"] {
        admin.call_ok(format!("ACL SETUSER limited on nopass +@all resetkeys {key_rules}"));
        caller.call_ok("AUTH limited any");
        caller.assert_error(format!("{DEFINE} {HOLIDAY}"), "NOPERM");
        admin.assert_reply("GET app", &old_text);
    }
}
