//! A scheme whose index takes several slices to build, and assertions on it.

use crate::fixture::get_info_number;
use crate::support::{Client, Server, ServerBuilder, wait_until};

pub const USER_COUNT: u64 = 6000;
/// The day after the seeded check-ins.
pub const NOON: &str = "AT 2026-03-01T12:00:00Z";
pub const DEFINE_UNINDEXED: &str = "SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC";
pub const DEFINE: &str =
    "SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC BOARD board BOARD totals TOTAL INDEX";
/// As `DEFINE`, with a rule that joins 26 and 28 February into one streak.
pub const DEFINE_WITH_REST: &str =
    "SIGN.DEFINE app s:%u:%Y%m MONTHLY TZ UTC REST 2026-02-27 BOARD board BOARD totals TOTAL INDEX";
pub const SYNC: &str = "SIGN.SYNC app";
pub const RANK: &str = "SIGN.RANK app SCORE 1 AT 2026-03-01T12:00:00Z";

/// Runs the Lua statements `body` for each `id` in `ids`.
pub fn build_script_call(ids: std::ops::Range<u64>, body: &str) -> [String; 3] {
    let script = format!("for id = {}, {} do {body} end", ids.start, ids.end - 1);
    ["EVAL".into(), script, "0".into()]
}

/// Signs 28 February for the user `id`.
pub const LUA_CHECK_IN: &str = "redis.call('SETBIT', 's:' .. id .. ':202602', 27, 1)";

/// Starts a server with `USER_COUNT` users and a scheme that has no index.
pub fn start_with_users(builder: &ServerBuilder) -> (Server, Client) {
    let server = builder.start();
    let mut client = server.connect();
    client.call_ok(build_script_call(0..USER_COUNT, LUA_CHECK_IN));
    client.call_ok(DEFINE_UNINDEXED);
    (server, client)
}

pub fn get_state(client: &mut Client, scheme: &str) -> String {
    client.call_ok(["SIGN.INFO", scheme]).get_field("state").to_text()
}

pub fn get_metric(client: &mut Client, name: &str) -> u64 {
    get_info_number(client, "sign", &format!("sign_{name}"))
}

/// Waits until exactly `count` indexes are ready. Unlike `SIGN.INFO`, it starts no build.
#[track_caller]
pub fn wait_for_indexes(client: &mut Client, count: u64) {
    wait_until(&format!("{count} indexes are ready"), || {
        get_metric(client, "indexes_ready") == count && get_metric(client, "indexes_building") == 0
    });
}

/// Asserts that the index is ready, and that its answers equal those of a scan.
#[track_caller]
pub fn assert_index_matches_scan(client: &mut Client) {
    assert_eq!(get_state(client, "app"), "ready");
    for metric in ["STREAK", "TOTAL"] {
        let top = format!("SIGN.TOP app COUNT 10000 BY {metric}");
        // A call with `ON` scans.
        let expected = client.call_ok(format!("{top} ON 2026-03-01"));
        assert!(
            client.call_ok(format!("{top} {NOON}")) == expected,
            "the {metric} ranking differs"
        );
        if metric == "TOTAL" {
            assert!(client.call_ok(&top) == expected, "the stored ranking differs");
            client.assert_reply("SIGN.ACTIVE app IN 2026", expected.as_array().len());
        }
    }
}
