//! The keyspace subscription that feeds the indexes.

use crate::fixture::wrap_in_lua;
use crate::index::fixture::get_metric;
use crate::support::{Command, Server, get_module_path, wait_until};

const DEFINE: &str = "SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC BOARD board TOTAL";
const TOP: &str = "SIGN.TOP app BY TOTAL";

#[test]
fn subscription_starts_with_the_first_index_and_misses_no_write() {
    let server = Server::start();
    let client = &mut server.connect();
    client.call_ok("SIGN.DEFINE plain s:%u:%Y%m MONTHLY TZ UTC");
    client.call_ok("SIGN.IN plain USER 1 ON 2026-03-01");
    client.call_ok("SIGN.TOP plain BY TOTAL");
    assert_eq!(get_metric(client, "keyspace_subscription"), 0);

    client.pipeline(["MULTI", DEFINE, "SETBIT s:2:202603 0 1", "SETBIT s:2:202603 1 1", "EXEC"]);
    assert_eq!(get_metric(client, "keyspace_subscription"), 1);
    assert_eq!(get_metric(client, "indexes_ready"), 1);
    client.assert_reply(TOP, r#"[["2", 2], ["1", 1]]"#);
}

#[test]
fn updates_are_applied_without_a_query_or_a_help_command() {
    let server = Server::start();
    let client = &mut server.connect();
    client.call_ok(DEFINE);
    client.call_ok("CONFIG RESETSTAT");
    client.pipeline((0..5000).map(|id| format!("SETBIT s:{id}:202603 0 1")));
    wait_until("no update is pending", || get_metric(client, "index_pending_updates") == 0);
    assert!(get_metric(client, "index_memory_bytes") > 5000);
    assert!(!client.call("INFO commandstats").to_text().contains("sign.help"));
}

#[test]
fn move_and_copy_keep_the_selected_database() {
    let server = Server::start();
    let client = &mut server.connect();
    client.call_ok(DEFINE);
    client.pipeline(["SELECT 3", "SET name three", "SELECT 2", "SET name two", "SET moved 1"]);
    for command in ["MOVE moved 1", "COPY name copy DB 1"] {
        client.assert_reply(command, 1);
        client.assert_reply("GET name", "two");
    }

    // The first COPY copies nothing, as its destination exists.
    let copies = ["COPY name copy DB 1", "SELECT 3", "COPY name other DB 1", "GET name"];
    let replies = client.pipeline([&["MULTI"], &copies[..], &["EXEC"]].concat());
    assert_eq!(replies.last().unwrap().as_array()[3].to_text(), "three");

    let script = "redis.call('COPY', 'name', 'lua', 'DB', 1) return redis.call('GET', 'name')";
    client.assert_reply(Command::from("EVAL").arg(script).arg("0"), "three");
    client.assert_reply(wrap_in_lua("MOVE name 4"), 1);
    client.assert_reply("DBSIZE", 0);
}

#[test]
fn module_unloads_with_pending_updates_and_rebuilds_when_loaded() {
    let server = Server::start();
    let client = &mut server.connect();
    client.call_ok(DEFINE);
    let replies = client.pipeline(["SETBIT s:1:202603 0 1", "MODULE UNLOAD sign"]);
    assert_eq!(replies[1].as_error(), None);
    client.call_ok("SETBIT s:1:202603 1 1");

    client.call_ok(Command::from("MODULE LOAD").arg(get_module_path().to_str().unwrap()));
    wait_until("the index is ready", || get_metric(client, "indexes_ready") == 1);
    client.assert_reply(TOP, r#"[["1", 2]]"#);
}

#[test]
fn only_rules_that_cover_every_key_give_full_access() {
    let server = Server::start();
    for (rules, has_full_access) in [
        ("~* +@all", true),
        ("~app %R~s:* +@all", true),
        ("~app +@all (~app %R~s:* +sign.define)", true),
        ("~app %W~s:* +@all", false),
        ("~app ~s:?* +@all", false),
        ("~app ~s:[^x]* +@all (~* +get)", false),
    ] {
        let client = &mut server.connect();
        client.call_ok(format!("ACL SETUSER tester reset on nopass {rules}"));
        client.call_ok("AUTH tester password");
        let reply = client.call(DEFINE);
        assert_eq!(reply.as_error().is_none(), has_full_access, "{rules}: {reply}");
    }
}
