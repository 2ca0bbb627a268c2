//! Administrative commands that run between two slices of a query.

use crate::fixture::*;
use crate::support::{Client, Reply, Server, ServerBuilder, wait_until};

fn start_with_large_dataset(builder: ServerBuilder) -> (Server, Client, Vec<Reply>) {
    let (server, mut client) = start_seeded_server(builder);
    seed_large_dataset(&mut client);
    let expected = client.pipeline(LONG_QUERIES);
    (server, client, expected)
}

#[test]
fn a_query_cannot_be_unblocked_but_can_be_killed() {
    let (server, mut admin, expected) = start_with_large_dataset(ServerBuilder::default());
    for (query, expected) in LONG_QUERIES.into_iter().zip(expected) {
        let mut caller = server.connect();
        let id = caller.call_ok("CLIENT ID");
        let unblock = ["TIMEOUT", "ERROR"].map(|mode| format!("CLIENT UNBLOCK {id} {mode}"));
        assert_eq!(run_during_query(&server, &mut caller, query, unblock), [0, 0].map(Reply::Int));
        assert_eq!(caller.receive(), expected);

        let killed =
            run_during_query(&server, &mut caller, query, [format!("CLIENT KILL ID {id}")]);
        assert_eq!(killed[0].as_int(), 1);
        assert!(caller.try_call("PING").is_err());
        wait_until_idle(&mut admin);
    }
}

#[test]
fn query_survives_a_fork_and_a_pause() {
    let (server, mut client, expected) = start_with_large_dataset(ServerBuilder::default());
    let actions =
        [["BGSAVE", "MEMORY PURGE"], ["CONFIG SET sign.timezone UTC", "CONFIG SET maxmemory 1"]];
    for (index, actions) in actions.into_iter().enumerate() {
        let replies = run_during_query(&server, &mut client, LONG_QUERIES[index], actions);
        assert!(replies.iter().all(|reply| reply.as_error().is_none()), "{replies:?}");
        assert_eq!(client.receive(), expected[index]);
    }
    client.call_ok("CONFIG SET maxmemory 0");
    run_during_query(&server, &mut client, LONG_QUERIES[0], ["CLIENT PAUSE 3600000 WRITE"]);
    assert_eq!(client.receive(), expected[0]);
}

#[test]
fn demotion_to_replica_unblocks_queries() {
    let (server, mut admin, _) = start_with_large_dataset(ServerBuilder::default());
    let (primary, mut caller) = (Server::start(), server.connect());
    let replicaof = format!("REPLICAOF 127.0.0.1 {}", primary.port);
    run_during_query(&server, &mut caller, LONG_QUERIES[1], [replicaof]);
    assert!(has_error_code(&caller.receive(), &["UNBLOCKED"]));
    wait_for_replica(&primary, &server);
    wait_until_idle(&mut admin);
    admin.assert_reply(LONG_QUERIES[0], 0);
}

#[test]
fn expiry_during_a_slice_is_replicated() {
    let (server, mut client) =
        start_seeded_server(ServerBuilder::default().config("appendonly yes"));
    let replica = start_replica(&server, ServerBuilder::default());
    client.call_ok("DEBUG SET-ACTIVE-EXPIRE 0");
    let expire =
        "for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('PEXPIRE', key, 1) end";
    for query in LONG_QUERIES {
        client.call_ok("FLUSHALL");
        seed_large_dataset(&mut client);
        let actions = [vec!["EVAL", expire, "0"], vec!["DEBUG", "SLEEP", "0.003"]];
        run_during_query(&server, &mut client, query, actions);
        assert!(client.receive().as_error().is_none());
        let key_count = client.call_ok("DBSIZE");
        assert!(key_count.as_int() < 3100, "{query}");
        let mut replica = replica.connect();
        wait_until("the replica has the deletions", || replica.call_ok("DBSIZE") == key_count);
    }
}

#[test]
fn shutdown_during_a_query_is_clean() {
    let (mut server, mut client, _) = start_with_large_dataset(ServerBuilder::default());
    // The pipelined backlog keeps a query running until the shutdown.
    for _ in 0..200 {
        client.send(LONG_QUERIES[1]);
    }
    let mut admin = server.connect();
    wait_until("a query runs", || admin.get_info_field("sign", "sign_running_queries") == "1");
    server.stop();
}
