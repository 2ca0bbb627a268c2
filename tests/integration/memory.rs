//! Checks that `used_memory` returns to its baseline after `SOAK_CALLS` mixed calls.

use crate::fixture::*;
use crate::mutator::Mutator;
use crate::support::{Client, Server, ServerBuilder, wait_until};

/// The server's own buffers vary by about this much. A leak of one byte per call would far exceed
/// it.
const TOLERANCE_BYTES: u64 = 8 * 1024;

struct Soak {
    mutator: Mutator,
    calls: u64,
    errors: u64,
    abandoned: u64,
}

impl Soak {
    /// Starts and ends with no data and no connections.
    fn run(&mut self, server: &Server, calls: u64) {
        let target_call_count = self.calls + calls;
        let (mut admin, mut client, mut restricted_client) =
            (server.connect(), server.connect(), server.connect());
        restricted_client.call_ok("AUTH restricted any");
        seed_large_dataset(&mut admin);
        client.call_ok("SELECT 1");
        while self.calls < target_call_count {
            for _ in 0..10 {
                self.send_mixed_calls(&mut client, &mut restricted_client);
            }
            self.abandon_queries(server, &mut admin);
        }
        admin.pipeline(["FLUSHALL SYNC", "ACL LOG RESET", "SCRIPT FLUSH SYNC", "CONFIG RESETSTAT"]);
    }

    fn send_mixed_calls(&mut self, client: &mut Client, restricted_client: &mut Client) {
        for _ in 0..6 {
            client.call_ok("FLUSHDB SYNC");
            seed_small_dataset(client);
            self.calls += client.pipeline(list_calls().chain(list_calls())).len() as u64;
        }
        let mutants: Vec<_> = (0..100).map(|_| self.mutator.generate_call()).collect();
        for (index, call) in mutants.iter().enumerate() {
            client.send(if index % 10 == 0 { wrap_in_lua(call) } else { call.clone() });
        }
        list_calls().for_each(|call| restricted_client.send(call));
        for (client, count) in [(client, mutants.len()), (restricted_client, list_calls().count())]
        {
            self.errors +=
                (0..count).filter(|_| client.receive().as_error().is_some()).count() as u64;
            self.calls += count as u64;
        }
    }

    /// Kills one client during its query, and disconnects another.
    fn abandon_queries(&mut self, server: &Server, admin: &mut Client) {
        let query = *self.mutator.rng.choice(&LONG_QUERIES).unwrap();
        let mut caller = server.connect();
        let kill = format!("CLIENT KILL ID {}", caller.call_ok("CLIENT ID"));
        run_during_query(server, &mut caller, query, [kill]);
        server.connect().send(query);
        wait_until("only three clients are connected", || {
            admin.get_info_field("clients", "connected_clients") == "3"
        });
        wait_until_idle(admin);
        (self.calls, self.abandoned) = (self.calls + 2, self.abandoned + 2);
    }
}

/// A blocked query takes two clients from the server's pool of temporary clients, which permanently
/// retains up to eight. Peak usage depends on timing, so this fills the pool up front.
fn fill_temporary_client_pool(server: &Server) {
    let mut admin = server.connect();
    seed_large_dataset(&mut admin);
    let mut callers = [(); 4].map(|()| server.connect());
    for caller in &mut callers {
        caller.send("BLPOP go 0");
        caller.send(LONG_QUERIES[0]);
    }
    wait_until("all clients are blocked", || {
        admin.get_info_field("clients", "blocked_clients") == "4"
    });
    admin.call_ok("RPUSH go 1 2 3 4");
    for caller in &mut callers {
        caller.receive();
        assert_eq!(caller.receive().as_error(), None);
    }
    admin.call_ok("FLUSHALL SYNC");
}

/// Returns `used_memory` while exactly one new connection is open.
fn get_used_memory(server: &Server) -> u64 {
    let mut client = server.connect();
    wait_until("the other clients have disconnected", || {
        client.get_info_field("clients", "connected_clients") == "1"
    });
    get_info_number(&mut client, "memory", "used_memory")
}

#[test]
fn mixed_calls_leak_no_memory() {
    // Logs and statistics of the server's own would grow with the calls.
    let server = ServerBuilder::default()
        .config("slowlog-log-slower-than -1\nlatency-tracking no")
        .config("sign.timezone Asia/Shanghai\nsign.max-key-bytes 16kb")
        .config("user restricted on nopass +@all ~*%* ~*:all")
        .start();
    let mut soak = Soak { mutator: Mutator::new(0), calls: 0, errors: 0, abandoned: 0 };
    // Warm up, so that the server's permanent allocations are in the baseline.
    fill_temporary_client_pool(&server);
    // The module caches the rules of each zone that it has used.
    let zones = chrono_tz::TZ_VARIANTS.iter().filter(|zone| zone.name().contains('/'));
    server.connect().pipeline(zones.map(|zone| format!("SIGN.CHECK k:%Y YEARLY TZ {zone}")));
    soak.run(&server, 10_000);
    let before = get_used_memory(&server);
    (soak.calls, soak.errors, soak.abandoned) = (0, 0, 0);
    soak.run(&server, get_env_number("SOAK_CALLS", 40_000));
    let after = get_used_memory(&server);
    let Soak { calls, errors, abandoned, .. } = soak;
    println!(
        "{calls} calls, {errors} errors, {abandoned} abandoned queries: \
         used_memory was {before} and is {after}"
    );
    assert!(after <= before + TOLERANCE_BYTES);
    assert_eq!(server.connect().get_info_field("sign", "sign_panics"), "0");
}
