//! Scheduling of sliced queries: other clients run between slices and cannot corrupt a result.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::fixture::run_during_queries;
use crate::model::{add_days, parse_date};
use crate::support::{Client, Command, Reply, Server, wait_until};

/// Half the ids of a key of 512 KiB.
const ACTIVE_USER_COUNT: i64 = 1 << 21;
const QUERIES: [&str; 4] = [
    "SIGN.ACTIVE dau:%Y%m%d DAILY IN 300d MIN 200 ON 2026-12-31",
    "SIGN.RETENTION dau:%Y%m%d DAILY IN 60d ON 2026-12-31",
    "SIGN.TOP dau:%Y%m%d DAILY ON 2026-12-31",
    "SIGN.TOP user:%u:%Y YEARLY ON 2026-12-31",
];
const LONGEST_QUERY: &str = "SIGN.RETENTION dau:%Y%m%d DAILY IN 300d ON 2026-12-31";

/// The per-user keys give a streak of 2 to the ids that end in 9, and of 1 to all others.
fn reset_dataset(client: &mut Client) {
    client.call_ok("FLUSHALL");
    client.call_ok(Command::from("SET day").arg(vec![0x55; 1 << 19]));
    let days = (0..300).map(|days_ago| add_days(parse_date("2026-12-31"), -days_ago));
    client.pipeline(days.map(|day| format!("COPY day dau:{}", day.format("%Y%m%d"))));
    client.pipeline((0..30_000).map(|id| format!("SETBIT user:{id}:2026 364 1")));
    client.pipeline((9..30_000).step_by(10).map(|id| format!("SETBIT user:{id}:2026 363 1")));
}

/// Sends each query on its own connection, runs `lua` while all are running, and returns the
/// connections.
fn run_script_during_queries(server: &Server, queries: &[&str], lua: &str) -> Vec<Client> {
    let mut callers: Vec<_> = queries.iter().map(|_| server.connect()).collect();
    let replies = run_during_queries(server, &mut callers, queries, [["EVAL", lua, "0"]]);
    assert_eq!(replies, [Reply::Nil], "{lua}");
    callers
}

fn wait_until_idle(client: &mut Client) {
    wait_until("no query runs", || client.get_info_field("sign", "sign_running_queries") == "0");
    assert_eq!(client.get_info_field("clients", "blocked_clients"), "0");
    assert_eq!(client.get_info_field("sign", "sign_panics"), "0");
}

/// Whether `reply` has the structure and strings of `before` and `after`, with each number between
/// theirs.
fn is_between(reply: &Reply, [before, after]: [&Reply; 2]) -> bool {
    match (reply, before, after) {
        (Reply::Int(number), Reply::Int(max), Reply::Int(min)) => (min..=max).contains(&number),
        (Reply::Array(items), Reply::Array(before), Reply::Array(after)) => {
            let bounds = before.iter().zip(after);
            items.len() == before.len()
                && items.iter().zip(bounds).all(|(item, bounds)| is_between(item, bounds.into()))
        }
        _ => reply == before && reply == after,
    }
}

/// Asserts that `reply` is the per-user ranking `after` the ids that end in 9 changed, plus those
/// of them that the query read before the change, with their old streak.
#[track_caller]
fn assert_ranking_mixes_states(reply: &Reply, after: &Reply) {
    let parse_rows = |reply: &Reply| -> Vec<_> {
        let rows = reply.as_array().iter().map(Reply::as_array);
        rows.map(|row| (Reverse(row[1].as_int()), row[0].to_text())).collect()
    };
    let (actual, after) = (parse_rows(reply), parse_rows(after));
    let old_rows = actual.iter().filter(|(streak, id)| streak.0 == 2 && id.ends_with('9'));
    let candidates: BTreeSet<_> = old_rows.chain(&after).cloned().collect();
    assert_eq!(actual, Vec::from_iter(candidates.into_iter().take(after.len())));
}

fn find_max_number(reply: &Reply) -> i64 {
    match reply {
        Reply::Int(number) => *number,
        Reply::Array(items) => items.iter().map(find_max_number).max().unwrap_or(0),
        _ => 0,
    }
}

#[test]
fn concurrent_sliced_queries_match_unsliced_results() {
    let server = Server::start();
    let mut client = server.connect();
    reset_dataset(&mut client);
    let expected = QUERIES.map(|query| client.call_in_multi(query));
    assert_eq!(expected[0].as_int(), ACTIVE_USER_COUNT);

    let mut callers =
        run_script_during_queries(&server, &QUERIES.repeat(3), "redis.call('SET', 'other', 1)");
    for caller in &mut callers {
        caller.send("PING");
    }
    for (caller, expected) in callers.iter_mut().zip(expected.iter().cycle()) {
        assert_eq!(caller.receive(), *expected);
        assert_eq!(caller.receive().to_text(), "PONG");
    }
    wait_until_idle(&mut client);
}

#[test]
fn a_query_stays_in_its_callers_database() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok("SELECT 5");
    reset_dataset(&mut client);
    for query in QUERIES {
        let expected = client.call_in_multi(query);
        client.assert_reply(query, expected);
    }
}

#[test]
fn client_disconnect_cancels_query() {
    let server = Server::start();
    let mut client = server.connect();
    reset_dataset(&mut client);
    drop(run_script_during_queries(&server, &QUERIES, ""));
    wait_until_idle(&mut client);

    let _callers = run_script_during_queries(&server, &QUERIES, "");
    client.call_ok("CLIENT KILL TYPE normal SKIPME yes");
    wait_until_idle(&mut client);
    client.assert_reply(QUERIES[0], ACTIVE_USER_COUNT);
}

#[test]
fn result_reflects_each_changed_key_before_or_after() {
    let server = Server::start();
    let mut client = server.connect();
    reset_dataset(&mut client);
    let before = client.pipeline(QUERIES);
    assert!(before[3].as_array().iter().all(|row| row.as_array()[0].to_text().ends_with('9')));
    // A tenth of the days, so every count stays above zero, and all users at the top of the ranking.
    let for_changed_keys = |lua| {
        format!(
            "for _, glob in ipairs({{'dau:*5', 'user:*9:2026'}}) do
               for _, k in ipairs(redis.call('KEYS', glob)) do {lua} end
             end"
        )
    };
    for lua in [
        "redis.call('SETBIT', k, k:find('dau') and 8388607 or 735, 0)",
        "redis.call('SET', k, 'U')",
        "redis.call('PEXPIRE', k, 1)",
        "redis.call('UNLINK', k)",
    ] {
        reset_dataset(&mut client);
        let mut callers = run_script_during_queries(&server, &QUERIES, &for_changed_keys(lua));
        let replies: Vec<_> = callers.iter_mut().map(Client::receive).collect();
        let after = client.pipeline(QUERIES);
        assert!(
            after[0].as_int() == ACTIVE_USER_COUNT
                && after.iter().all(|reply| find_max_number(reply) > 0)
        );
        assert_ranking_mixes_states(&replies[3], &after[3]);
        for (index, reply) in replies[..3].iter().enumerate() {
            assert!(is_between(reply, [&before[index], &after[index]]), "{lua}: {reply}");
        }
    }

    // A daily key of the wrong type fails the query; a per-user key of the wrong type skips the user.
    reset_dataset(&mut client);
    let retype = for_changed_keys("redis.call('DEL', k) redis.call('HSET', k, 1, 1)");
    let mut callers = run_script_during_queries(&server, &QUERIES, &retype);
    for (caller, before) in callers[..3].iter_mut().zip(&before) {
        let reply = caller.receive();
        let is_wrong_type = reply.as_error().is_some_and(|error| error.starts_with("WRONGTYPE"));
        assert!(reply == *before || is_wrong_type, "{reply}");
    }
    assert_ranking_mixes_states(&callers[3].receive(), &client.call_ok(QUERIES[3]));
    wait_until_idle(&mut client);
}

/// Starts `count` queries that each need seconds of CPU time.
fn start_long_queries(server: &Server, count: usize) -> Vec<Client> {
    let mut callers: Vec<_> = (0..count).map(|_| server.connect()).collect();
    callers.iter_mut().for_each(|caller| caller.send(LONGEST_QUERY));
    let mut watcher = server.connect();
    wait_until("all queries are running", || {
        watcher.get_info_field("sign", "sign_running_queries") == count.to_string()
    });
    callers
}

/// The scheduler's unit test covers full tiers, with a simulated clock.
#[test]
fn a_shorter_query_does_not_wait_for_long_ones() {
    // Tiers depend on wall time, so on a loaded machine the short query can reach the last one.
    // That tier runs eight queries at once, and must have room for it.
    const LONG_QUERY_COUNT: usize = 7;
    let server = Server::start();
    reset_dataset(&mut server.connect());
    let mut callers = [(); LONG_QUERY_COUNT].map(|()| server.connect());
    // A long query has over 1,000 times the work, and INFO runs as soon as the short one ends.
    let actions = ["SIGN.ACTIVE dau:%Y%m%d DAILY IN 20d ON 2026-12-31", "INFO sign"];
    let replies =
        run_during_queries(&server, &mut callers, &[LONGEST_QUERY; LONG_QUERY_COUNT], actions);
    assert_eq!(replies[0].as_int(), ACTIVE_USER_COUNT);
    let info = replies[1].to_text();
    assert!(info.contains(&format!("sign_running_queries:{LONG_QUERY_COUNT}\r")), "{info}");
}

#[test]
fn waiting_queries_use_little_memory_and_end_on_disconnect() {
    const MAX_QUERY_COUNT: usize = 256;
    let server = Server::start();
    let mut client = server.connect();
    reset_dataset(&mut client);
    let mut get_used_memory =
        || client.get_info_field("memory", "used_memory").parse::<usize>().unwrap();
    let before = get_used_memory();
    let callers = start_long_queries(&server, MAX_QUERY_COUNT);
    // Most of this is the server's own buffers for a blocked client.
    let bytes_per_query = (get_used_memory() - before) / MAX_QUERY_COUNT;
    assert!(bytes_per_query < 200_000, "{bytes_per_query} bytes per query");

    client.assert_error(LONGEST_QUERY, "ERR 256 queries are already queued");
    // If the server is descheduled during the first slice, the query is rejected too, so retry.
    let tiny = "SIGN.ACTIVE none:%Y%m%d DAILY IN 1d ON 2026-12-31";
    wait_until("a tiny query is answered", || client.call(tiny) == Reply::Int(0));

    drop(callers);
    wait_until("the clients have disconnected", || {
        client.get_info_field("clients", "connected_clients") == "1"
    });
    assert_eq!(client.get_info_field("sign", "sign_running_queries"), "0");
    wait_until_idle(&mut client);
    client.call_ok("MODULE UNLOAD sign");
}

#[test]
fn restarted_queries_match_unsliced_results() {
    let server = Server::start();
    let mut client = server.connect();
    reset_dataset(&mut client);
    let query = "SIGN.ACTIVE dau:%Y%m%d DAILY IN 100d MIN 20 BY MONTH ON 2026-12-31";
    let expected = client.call_in_multi(query);
    // More queries than the scheduler keeps job state for, so some restart.
    for mut caller in run_script_during_queries(&server, &[query; 30], "") {
        assert_eq!(caller.receive(), expected);
    }
}
