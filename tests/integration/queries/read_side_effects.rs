//! A query over all users does not change idle times, LFU counters, memory usage or statistics.

use crate::fixture::*;
use crate::support::{
    Client, Flavour, Reply, Server, ServerBuilder, uses_native_bitmaps, wait_until,
};

const KEYS: [&str; 4] =
    ["{t}:7:215002", "{t}:freezes:7", "{t}:member:9:2150", "{t}:large:21500401"];

/// Short strings loaded from an RDB are `embstr` or `int` encoded, and direct access converts them
/// to `raw`.
fn start_from_rdb(config: &str) -> (Server, Client) {
    let (mut server, mut client) = start_seeded_server(ServerBuilder::default());
    seed_large_dataset(&mut client);
    client.call_ok(["SET", "{t}:freezes:7", "9 2150-02-26"]);
    client.call_ok("SAVE");
    server.restart(&ServerBuilder::default().config(config));
    let client = server.connect();
    (server, client)
}

fn run_queries(client: &mut Client) {
    client.pipeline(SCANS.into_iter().chain(LONG_QUERIES));
}

fn call_on_each_key(client: &mut Client, command: &str) -> Vec<i64> {
    client.pipeline(KEYS.map(|key| format!("{command} {key}"))).iter().map(Reply::as_int).collect()
}

#[test]
fn queries_preserve_idle_times_and_statistics() {
    let (_server, mut client) = start_from_rdb("");
    let mut idle = || call_on_each_key(&mut client, "OBJECT IDLETIME");
    wait_until("the keys have been idle", || idle().iter().all(|&seconds| seconds >= 2));
    client.call_ok("CONFIG RESETSTAT");
    run_queries(&mut client);
    let counts = ["keyspace_hits", "keyspace_misses"]
        .map(|name| get_info_number(&mut client, "stats", name));
    // The commands that read a native bitmap count as hits.
    assert_eq!((counts[0] > 0, counts[1]), (uses_native_bitmaps(), 0));
    let idle = call_on_each_key(&mut client, "OBJECT IDLETIME");
    assert!(idle.iter().all(|seconds| (2..1000).contains(seconds)), "{idle:?}");
}

#[test]
fn queries_preserve_lfu_counters_and_memory_usage() {
    let (server, mut client) =
        start_from_rdb("maxmemory-policy allkeys-lfu\nlfu-log-factor 0\nlfu-decay-time 0");
    let frequencies = call_on_each_key(&mut client, "OBJECT FREQ");
    let sizes = call_on_each_key(&mut client, "MEMORY USAGE");
    run_queries(&mut client);
    assert_eq!(call_on_each_key(&mut client, "OBJECT FREQ"), frequencies);
    let sizes_after = call_on_each_key(&mut client, "MEMORY USAGE");
    // On Valkey, a `raw` string takes up to 24 bytes more.
    let max_growth = if server.get_flavour() == Flavour::Valkey { 24 } else { 0 };
    for (index, key) in KEYS.iter().enumerate() {
        assert!(
            sizes_after[index] <= sizes[index] + max_growth,
            "{key}: {sizes:?} became {sizes_after:?}"
        );
    }

    // A single-user read counts as an access, like GETBIT.
    client.call_ok(KEYED_READS[0]);
    assert!(call_on_each_key(&mut client, "OBJECT FREQ")[0] > frequencies[0]);
}
