//! Sends mutated calls to a server. `MUTATIONS` sets their number and `MUTATION_SEED` the seed.

use crate::cluster::start_single_node_cluster;
use crate::fixture::*;
use crate::mutator::Mutator;
use crate::support::{Client, Command, Reply, Server, get_test_timeout};

const BATCH_SIZE: u64 = 50;

/// Returns the server's CPU time, which, unlike wall time, does not depend on machine load.
pub fn parse_cpu_seconds(info: &Reply) -> f64 {
    let time = |name| parse_info_field(info, name).parse::<f64>().unwrap();
    time("used_cpu_user") + time("used_cpu_sys")
}

/// Returns 0.5 s, scaled like the test timeout under a wrapper such as valgrind.
pub fn get_cpu_limit() -> f64 {
    0.5 * get_test_timeout().as_secs_f64() / 60.0
}

fn parse_info_field(info: &Reply, name: &str) -> String {
    let (text, label) = (info.to_text(), format!("{name}:"));
    let value = text.lines().find_map(|line| line.strip_prefix(&label));
    value.expect(name).to_owned()
}

struct ServerState {
    cpu: f64,
    data: (String, Reply),
}

impl ServerState {
    fn request(client: &mut Client) {
        client.send("INFO cpu persistence");
        client.send("DEBUG DIGEST");
    }

    fn receive(client: &mut Client) -> Self {
        let (info, digest) = (client.receive(), client.receive());
        Self {
            cpu: parse_cpu_seconds(&info),
            data: (parse_info_field(&info, "rdb_changes_since_last_save"), digest),
        }
    }
}

/// Returns whether `reply` reports a change, or `None` if it does not say.
fn reports_change(call: &Command, reply: &Reply) -> Option<bool> {
    let count = match (&call.0[0][..], reply) {
        (_, Reply::Error(_)) => 0,
        (b"SIGN.IN" | b"SIGN.MAKEUP" | b"SIGN.REVOKE", _) => reply.get_field("changed").as_int(),
        (b"SIGN.GRANT", _) => reply.get_field("granted").as_int(),
        (b"SIGN.EXCUSE", _) => reply.get_field("days").as_int(),
        (b"SIGN.DEL", _) => reply.as_int(),
        // With `days: 0`, it may still have imported frozen days.
        (b"SIGN.IMPORT", _) => return (reply.get_field("days").as_int() > 0).then_some(true),
        // With 0, it may still have unregistered a scheme whose key was deleted.
        (b"SIGN.DROP", _) => return (reply.as_int() > 0).then_some(true),
        (b"SIGN.DEFINE" | b"SIGN.ALTER" | b"SIGN.SYNC", _) => return None,
        _ => 0,
    };
    Some(count != 0)
}

fn run_mutations(server: &Server, with_scripts: bool) {
    let total = get_env_number("MUTATIONS", 10_000);
    let mut mutator =
        Mutator::new(get_env_number("MUTATION_SEED", 1) * 2 + u64::from(with_scripts));
    let mut client = server.connect();
    client.call_ok("CONFIG SET sign.max-key-bytes 16kb sign.timezone UTC maxmemory 256mb");
    let internal_error = sign_engine::error::ErrorReason::Internal.into_error();
    let (mut error_count, mut max_cpu_time) = (0, 0.0_f64);
    for _ in 0..total / BATCH_SIZE {
        client.call_ok("FLUSHALL");
        seed_small_dataset(&mut client);
        let calls: Vec<_> = (0..BATCH_SIZE).map(|_| mutator.generate_call()).collect();
        ServerState::request(&mut client);
        for (index, call) in calls.iter().enumerate() {
            client.send(Command::from("COMMAND GETKEYSANDFLAGS").args(call));
            client.send(if with_scripts && index % 5 == 0 {
                wrap_in_lua(call)
            } else {
                call.clone()
            });
            ServerState::request(&mut client);
        }
        let mut before = ServerState::receive(&mut client);
        for call in &calls {
            let (_keys, reply) = (client.receive(), client.receive());
            let after = ServerState::receive(&mut client);
            max_cpu_time = max_cpu_time.max(after.cpu - before.cpu);
            assert!(max_cpu_time < get_cpu_limit(), "{call} took {max_cpu_time} s");
            assert!(
                !reply.as_error().is_some_and(
                    |line| line == internal_error.as_str() || line.starts_with("TRYAGAIN")
                ),
                "{call}: {reply}"
            );
            if let Some(changed) = reports_change(call, &reply) {
                assert_eq!(after.data != before.data, changed, "{call}: {reply}");
            }
            error_count += u64::from(reply.as_error().is_some());
            before = after;
        }
        // A key that is stored under the wrong slot appears in KEYS but not in EXISTS.
        for key in client.call_ok("KEYS *").as_array() {
            client.assert_reply(Command::from("EXISTS").arg(key.as_bytes()), 1);
        }
    }
    assert_eq!(client.get_info_field("sign", "sign_panics"), "0");
    assert!(error_count > total / 10 && error_count < total * 9 / 10);
    println!("{total} mutated calls, {error_count} rejected, maximum CPU time {max_cpu_time:.3} s");
}

#[test]
fn mutated_calls_are_safe_on_a_standalone_server() {
    run_mutations(&Server::start(), true);
}

/// Without scripts: on Valkey 9.1, one that accesses two slots makes all later calls fail.
#[test]
fn mutated_calls_are_safe_on_a_cluster_node() {
    run_mutations(&start_single_node_cluster(), false);
}
