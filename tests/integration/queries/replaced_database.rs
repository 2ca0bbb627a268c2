//! A sliced job fails when its database is flushed, swapped or reloaded between two slices.

use crate::fixture::*;
use crate::support::{Client, Reply, Server, ServerBuilder, wait_until};

#[track_caller]
fn assert_aborted(caller: &mut Client, action: &str, context: &str) {
    let expected = format!("TRYAGAIN the database was {action} while the command ran; retry it");
    assert_eq!(caller.receive(), Reply::Error(expected), "{context}");
}

#[test]
fn flush_swap_and_reload_abort_reads_and_writes() {
    let server = Server::start();
    let (mut admin, mut caller) = (server.connect(), server.connect());
    for (command, action) in [
        ("FLUSHALL", "flushed"),
        ("FLUSHALL ASYNC", "flushed"),
        ("FLUSHDB", "flushed"),
        ("SWAPDB 0 1", "swapped"),
        ("SWAPDB 1 0", "swapped"),
        ("DEBUG RELOAD", "reloaded"),
    ] {
        for job in [LONG_QUERIES[0], LONG_QUERIES[3], LONG_DEFINE, LONG_DELETE] {
            admin.call_ok("FLUSHALL");
            seed_large_dataset(&mut admin);
            let replies = run_during_query(&server, &mut caller, job, [command, "DBSIZE"]);
            assert_aborted(&mut caller, action, &format!("{command} during {job}"));
            wait_until_idle(&mut admin);
            assert_eq!(admin.call_ok("DBSIZE"), replies[1], "{job} wrote after {command}");
        }
    }
}

#[test]
fn changes_to_other_databases_do_not_abort_a_query() {
    let server = Server::start();
    let mut client = server.connect();
    seed_large_dataset(&mut client);
    let expected = client.call_ok(LONG_QUERIES[0]);
    let commands = ["SWAPDB 1 2", "SWAPDB 0 0", "SELECT 1", "FLUSHDB"];
    let replies = run_during_query(&server, &mut client, LONG_QUERIES[0], commands);
    assert!(replies.iter().all(|reply| reply.as_error().is_none()), "{replies:?}");
    assert_eq!(client.receive(), expected);
}

#[test]
fn full_resync_aborts_a_job_on_the_replica() {
    for load_mode in ["disabled", "swapdb"] {
        let primary = Server::start();
        let mut admin = primary.connect();
        seed_large_dataset(&mut admin);
        let config = format!("replica-read-only no\nrepl-diskless-load {load_mode}");
        let replica = start_replica(&primary, ServerBuilder::default().config(&config));
        let mut caller = replica.connect();
        // A job that writes gets no slice while writes are paused, however long the resync takes.
        run_during_query(&replica, &mut caller, LONG_DELETE, ["CLIENT PAUSE 3600000 WRITE"]);
        admin.pipeline(["DEBUG CHANGE-REPL-ID", "CLIENT KILL TYPE replica"]);
        wait_until("a second full resync starts", || {
            get_info_number(&mut admin, "stats", "sync_full") == 2
        });
        let mut observer = replica.connect();
        wait_until("the resync completes", || {
            observer.get_info_field("replication", "master_link_status") == "up"
        });
        observer.call_ok("CLIENT UNPAUSE");
        assert_aborted(&mut caller, "reloaded", load_mode);
    }
}
