//! `SCHEMES`, `DROP`, `INFO`, the registry, and the index fields of `INFO sign`.

use super::fixture::*;
use crate::fixture::{get_change_count, has_error_code, run_during_query};
use crate::support::{Client, Server, ServerBuilder, wait_until};

/// Returns `state`, `progress`, `users` and `skipped_users`.
fn format_status(client: &mut Client, scheme: &str) -> String {
    let info = client.call_ok(["SIGN.INFO", scheme]);
    let fields = ["state", "progress", "users", "skipped_users"];
    fields.map(|name| info.get_field(name).to_string()).join(" ")
}

#[test]
fn info_reports_the_definition_and_the_index() {
    let (_server, mut client) = start_with_users(&ServerBuilder::default());
    assert_eq!(format_status(&mut client, "app"), "none 0 0 0");
    client.call_ok(DEFINE);
    assert_eq!(format_status(&mut client, "app"), format!("ready 100 {USER_COUNT} 0"));
    let info = client.call_ok("SIGN.INFO app");
    assert_eq!(info.get_field("definition"), &client.call_ok("GET app"));
    let memory_bytes = info.get_field("memory_bytes").as_int() as u64;
    assert!(memory_bytes > 8 * USER_COUNT);
    assert_eq!(get_metric(&mut client, "index_memory_bytes"), memory_bytes);

    client.call_ok("DEL s:1:202602 s:2:202602");
    assert_eq!(format_status(&mut client, "app"), format!("ready 100 {} 0", USER_COUNT - 2));
    client.call_ok("SIGN.DEFINE daily d:%Y%m%d DAILY TZ UTC BOARD daily-board INDEX");
    assert_eq!(format_status(&mut client, "daily"), "none 0 0 0");
    client.assert_error("SIGN.INFO missing", "ERR");
}

#[test]
fn user_with_a_damaged_key_is_skipped_until_it_is_repaired() {
    let (_server, mut client) = start_with_users(&ServerBuilder::default());
    client.pipeline(["HSET s:7:202603 a b", DEFINE, "HSET s:8:202603 a b"]);
    for (write, skipped_count) in [("PING", 2), ("DEL s:7:202603", 1), ("SET s:8:202603 \0", 0)] {
        client.call_ok(write);
        let info = client.call_ok("SIGN.INFO app");
        assert_eq!(info.get_field("skipped_users").as_int(), skipped_count, "{write}");
        let ranked_count = client.call_ok(RANK).get_field("of").as_int();
        assert_eq!(ranked_count, USER_COUNT as i64 - skipped_count, "{write}");
        assert_index_matches_scan(&mut client);
    }
}

#[test]
fn drop_deletes_the_definition_and_the_index_but_no_user_data() {
    let (_server, mut client) = start_with_users(&ServerBuilder::default());
    client.pipeline(["DEL app", "SET text hello"]);
    let digest = client.get_digest();
    client.call_ok(DEFINE);
    client.assert_reply("SIGN.DROP app", 1);
    client.assert_reply("SIGN.DROP app", 0);
    client.assert_error("SIGN.DROP text", "ERR");
    assert_eq!(client.get_digest(), digest);
    assert_eq!(get_metric(&mut client, "indexes_ready"), 0);
    client.assert_error(RANK, "ERR");
}

#[test]
fn schemes_lists_the_current_database_in_order() {
    let (_server, mut client) = start_with_users(&ServerBuilder::default());
    client.pipeline([
        "SIGN.DEFINE zeta z:%u:%Y YEARLY TZ UTC BOARD board",
        "COPY app copy",
        "COPY app elsewhere DB 1",
        "SET text SIGN",
        "HSET hash a b",
    ]);
    client.assert_reply("SIGN.SCHEMES", "[app, copy, zeta]");
    client.call_ok("SIGN.DROP copy");
    assert_eq!(client.call_in_multi("SIGN.SCHEMES").to_string(), "[app, zeta]");
    for (database, expected) in [(1, "[elsewhere]"), (2, "[]")] {
        client.call_ok(format!("SELECT {database}"));
        client.assert_reply("SIGN.SCHEMES", expected);
    }
}

#[test]
fn ranking_follows_the_stored_definition() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline(["SETBIT s:ada:202602 25 1", "SETBIT s:ada:202602 27 1", DEFINE]);
    let (change_count, text) = (get_change_count(&mut client), client.call_ok("GET app").to_text());
    client.pipeline([DEFINE, SYNC]);
    assert_eq!(get_change_count(&mut client), change_count);

    let top = format!("SIGN.TOP app {NOON}");
    for (text, expected) in [(&text.replace("UTC", "UTC REST FRI"), 2), (&text, 1)] {
        client.call_ok(["SET", "app", text]);
        wait_until("the ranking uses the stored definition", || {
            client.call(&top).to_string() == format!("[[ada, {expected}]]")
        });
    }
}

#[test]
fn board_name_is_not_a_key() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline(["SET board text", "ZADD totals 1 eve"]);
    let values = client.call_ok("DEBUG DIGEST-VALUE board totals");
    client.pipeline([DEFINE, "SIGN.IN app USER ada ON 2026-03-01", SYNC]);
    client.assert_reply(format!("SIGN.TOP app {NOON}"), "[[ada, 1]]");
    client.call_ok("SIGN.DROP app");
    assert_eq!(client.call_ok("DEBUG DIGEST-VALUE board totals"), values);
}

#[test]
fn server_info_counts_pending_updates_and_failed_queries() {
    let (server, mut client) = start_with_users(&ServerBuilder::default());
    client.call_ok(DEFINE);
    let writes = ["SETBIT s:1:202603 0 1", "SETBIT s:1:202604 0 1", "DEL s:2:202602", "SET x y"];
    let replies = client.pipeline(["MULTI"].into_iter().chain(writes).chain(["INFO sign", "EXEC"]));
    let info = replies[6].as_array()[4].to_text();
    assert!(info.contains("sign_index_pending_updates:2\r"), "{info}");
    wait_until("the updates are applied without a query", || {
        get_metric(&mut client, "index_pending_updates") == 0
    });

    let failed_count = get_metric(&mut client, "failed_queries");
    run_during_query(&server, &mut client, SYNC, ["FLUSHALL"]);
    assert!(has_error_code(&client.receive(), &["TRYAGAIN"]));
    assert_eq!(get_metric(&mut client, "failed_queries"), failed_count + 1);
}
