//! Replicas, the AOF and the RDB have the primary's data, with or without the module.

use std::fs;
use std::path::PathBuf;

use crate::fixture::*;
use crate::support::{Server, ServerBuilder, wait_until};
use crate::traffic::Traffic;

fn create_aof_builder() -> ServerBuilder {
    ServerBuilder::default().config("appendonly yes\nappendfsync always")
}

fn get_aof_path(server: &Server) -> PathBuf {
    server.dir().join("appendonlydir/appendonly.aof.1.incr.aof")
}

#[test]
fn every_kind_of_write_reaches_replicas_the_aof_and_the_rdb() {
    let mut primary = create_aof_builder().start();
    let without_module = ServerBuilder::default().without_module();
    let replicas = [ServerBuilder::default(), without_module.clone()]
        .map(|builder| start_replica(&primary, builder));
    let mut client = primary.connect();
    let write_with_server_clock = "SIGN.IN now:%Y%m MONTHLY TZ UTC KEEP 1 LOG now:log";
    for route in Route::ALL {
        client.call_ok("FLUSHALL");
        seed_small_dataset(&mut client);
        for write in WRITES.into_iter().chain(BUILDS).chain([write_with_server_clock]) {
            // `SYNC` writes only if there is a sorted set from release 0.2 to delete.
            client.call_ok("ZADD {t}:board 0 :of:{t}:app");
            let (before, reply) = (get_change_count(&mut client), route.call(&mut client, write));
            assert!(
                reply.as_error().is_none() && get_change_count(&mut client) != before,
                "{write}: {reply}"
            );
            for replica in &replicas {
                wait_for_replica(&primary, replica);
                assert_eq!(replica.connect().take_snapshot(), client.take_snapshot(), "{write}");
            }
        }
    }
    assert_eq!(run_reads(&mut replicas[0].connect()), run_reads(&mut client));

    let aof = fs::read(get_aof_path(&primary)).unwrap();
    let text = String::from_utf8_lossy(&aof).to_lowercase();
    assert!(
        text.contains("setbit")
            && !text.replace("sign.scheme", "").replace("sign.settings", "").contains("sign.")
    );

    // The replication child process may not have been reaped yet.
    wait_until("the primary has saved", || client.call("SAVE").as_error().is_none());
    let expected = (client.get_digest(), client.take_snapshot());
    drop(replicas);
    for builder in [
        create_aof_builder(),
        create_aof_builder().without_module(),
        ServerBuilder::default(),
        without_module,
    ] {
        primary.restart(&builder);
        let mut client = primary.connect();
        assert_eq!((client.get_digest(), client.take_snapshot()), expected);
    }
}

#[test]
fn reads_errors_and_retries_are_not_propagated() {
    let (server, mut client) = start_seeded_server(create_aof_builder());
    client.call_ok(FULL_WRITE);
    let before = fs::read(get_aof_path(&server)).unwrap();
    for route in Route::ALL {
        for call in
            list_reads().chain([FULL_WRITE, "SIGN.IN {t}:log SINCE 2150-01-01 ON 2150-03-03"])
        {
            route.call(&mut client, call);
        }
    }
    assert_eq!(fs::read(get_aof_path(&server)).unwrap(), before);
}

#[test]
fn truncated_aof_write_is_dropped_entirely() {
    let (mut server, mut client) = start_seeded_server(create_aof_builder());
    let (before, start) = (client.take_snapshot(), fs::read(get_aof_path(&server)).unwrap().len());
    client.call_ok(FULL_WRITE);
    let aof = fs::read(get_aof_path(&server)).unwrap();
    let boundaries = (start + 1..aof.len()).filter(|&index| aof[index - 1..=index] == *b"\n*");
    let truncation_offsets: Vec<_> = boundaries.chain([aof.len() - 1]).collect();
    assert!(truncation_offsets.len() > 10);
    for &offset in &truncation_offsets {
        server.stop();
        fs::write(get_aof_path(&server), &aof[..offset]).unwrap();
        server.restart(&create_aof_builder());
        assert_eq!(server.connect().take_snapshot(), before, "truncated at {offset}");
    }
    println!("{} truncated AOFs, no partial write", truncation_offsets.len());
}

#[test]
fn kill_9_under_load_loses_nothing_acknowledged() {
    let (mut server, traffic) = (create_aof_builder().start(), Traffic::new());
    let kill_count = get_env_number("KILLS", 5);
    let format_setup_command = traffic.streams.iter().map(|stream| stream.format_setup_command());
    server.connect().pipeline(format_setup_command);
    for round in 0..kill_count {
        let connections = [(); 5].map(|()| {
            let mut client = server.connect();
            move |command| client.try_call(command).ok()
        });
        traffic.run_while(connections, || {
            traffic.wait_for_all(10 + round % 7);
            server.kill();
        });
        server.restart(&create_aof_builder());
        let mut client = server.connect();
        traffic.verify(|command| client.call_ok(command));
    }
    let acknowledged = traffic.count_acknowledged();
    println!("{kill_count} kills: {acknowledged} check-ins acknowledged, none lost");
}
