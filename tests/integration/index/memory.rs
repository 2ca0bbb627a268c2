//! An index under `maxmemory`, bulk loads and user turnover.

use super::fixture::*;
use crate::fixture::{get_info_number, has_error_code, run_during_query};
use crate::support::{Client, Command, Server, ServerBuilder, wait_until};

fn limit_headroom(client: &mut Client, byte_count: u64) -> u64 {
    let limit = get_info_number(client, "memory", "used_memory") + byte_count;
    client.call_ok(format!("CONFIG SET maxmemory {limit}"));
    limit
}

fn get_info_count(client: &mut Client, field: &str) -> u64 {
    client.call_ok("SIGN.INFO app").get_field(field).as_int() as u64
}

#[test]
fn build_that_does_not_fit_evicts_nothing_and_sync_retries() {
    const TOTAL_USER_COUNT: u64 = 50_000;
    let builder = ServerBuilder::default().config("maxmemory-policy allkeys-lru");
    let (_server, mut client) = start_with_users(&builder);
    client.call_ok(build_script_call(USER_COUNT..TOTAL_USER_COUNT, LUA_CHECK_IN));
    // The first build stops before it starts, and the second after it has allocated memory.
    for headroom in [500_000, 2_000_000] {
        client.call_ok(DEFINE_UNINDEXED);
        let limit = limit_headroom(&mut client, headroom);
        client.assert_error(DEFINE, "OOM");
        assert!(client.call_ok("GET app").to_text().contains("BOARD"));
        assert_eq!(get_state(&mut client, "app"), "oom");
        assert_eq!(get_metric(&mut client, "indexes_oom"), 1);
        assert!(client.assert_error(RANK, "NOBOARD").contains("maxmemory"));
        client.call_ok(format!("SIGN.IN app USER 7 {NOON}"));
        client.assert_reply("SIGN.ACTIVE app IN 2026-03", 1);
        wait_until("the build's memory is freed", || {
            get_info_number(&mut client, "memory", "used_memory") < limit - headroom + 400_000
        });
        client.assert_error(SYNC, "OOM");
        assert_eq!(get_info_number(&mut client, "stats", "evicted_keys"), 0);
    }
    client.pipeline(["CONFIG SET maxmemory 0", SYNC]);
    assert_eq!(client.call_ok(RANK).get_field("of").as_int() as u64, TOTAL_USER_COUNT);
}

#[test]
fn rebuild_that_does_not_fit_keeps_only_an_index_of_the_same_rules() {
    let (server, mut client) = start_with_users(&ServerBuilder::default());
    client.call_ok(DEFINE);
    limit_headroom(&mut client, 500_000);
    client.assert_error(SYNC, "OOM");
    client.call_ok("CONFIG SET maxmemory 0");
    assert_index_matches_scan(&mut client);

    run_during_query(&server, &mut client, DEFINE_WITH_REST, ["CONFIG SET maxmemory 1"]);
    let reply = client.receive();
    assert!(has_error_code(&reply, &["OOM"]), "{reply}");
    client.assert_error(RANK, "NOBOARD");
    client.pipeline(["CONFIG SET maxmemory 0", DEFINE_WITH_REST]);
    assert_index_matches_scan(&mut client);
}

#[test]
fn bulk_load_queues_each_user_once() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok(DEFINE);
    let write = "redis.call('SETBIT', 's:' .. id % 100 .. ':202602', id % 27, 1)";
    let script = Command::from(build_script_call(0..50_000, write));
    let replies = client.pipeline(["MULTI".into(), script, "INFO sign".into(), "EXEC".into()]);
    let info = replies[3].as_array()[1].to_text();
    assert!(info.contains("sign_index_pending_updates:100\r"), "{info}");
    assert_index_matches_scan(&mut client);
}

#[test]
fn deleted_users_memory_is_reused() {
    const ROUND_USER_COUNT: u64 = 3000;
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok(DEFINE);
    let byte_counts = Vec::from_iter((100..116).map(|round| {
        let ids = round * ROUND_USER_COUNT..(round + 1) * ROUND_USER_COUNT;
        client.call_ok(build_script_call(ids.clone(), LUA_CHECK_IN));
        assert_eq!(get_info_count(&mut client, "users"), ROUND_USER_COUNT);
        client.call_ok(build_script_call(ids, "redis.call('DEL', 's:' .. id .. ':202602')"));
        assert_eq!(get_info_count(&mut client, "users"), 0);
        get_info_count(&mut client, "memory_bytes")
    }));
    assert!(byte_counts[15] <= 2 * byte_counts[1], "{byte_counts:?}");
}

#[test]
fn index_shrinks_with_evictions_on_a_full_server() {
    let builder = ServerBuilder::default().config("maxmemory-policy volatile-random");
    let server = builder.start();
    let mut client = server.connect();
    client.call_ok(DEFINE);
    limit_headroom(&mut client, 3_000_000);
    // The padding makes the keys, and not the index, fill the server.
    let write = "redis.call('SET', 's:' .. id .. ':202602', '\\128' .. string.rep('\\0', 1000), \
                 'EX', 100000)";
    let byte_counts = Vec::from_iter((0..300).map(|batch| {
        client.call_ok(build_script_call(batch * 100..(batch + 1) * 100, write));
        get_info_count(&mut client, "memory_bytes")
    }));
    assert!(get_info_number(&mut client, "stats", "evicted_keys") > 20_000);
    assert!(byte_counts[299] <= 2 * byte_counts[50], "{byte_counts:?}");
    client.call_ok("CONFIG SET maxmemory 0");
    let user_key_count = client.call_ok("KEYS s:*").as_array().len() as u64;
    assert_eq!(get_info_count(&mut client, "users"), user_key_count);
    assert_index_matches_scan(&mut client);
}
