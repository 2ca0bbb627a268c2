//! A build runs in the background, loses no write, and does not depend on its client.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use super::fixture::*;
use crate::fixture::{
    has_error_code, run_during_query, start_replica, wait_for_replica, wait_until_idle, wrap_in_lua,
};
use crate::support::{Client, Command, ServerBuilder, wait_until};
use crate::traffic::StopOnDrop;

fn count_ranked_users(client: &mut Client) -> u64 {
    client.call_ok(RANK).get_field("of").as_int() as u64
}

#[test]
fn concurrent_writes_are_not_lost() {
    let (server, mut client) = start_with_users(&ServerBuilder::default());
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        scope.spawn(|| {
            let (mut writer, mut rng) = (server.connect(), fastrand::Rng::with_seed(1));
            while !stop.load(SeqCst) {
                let writes = [
                    "SIGN.IN app USER @ ON 2026-03-01",
                    "SIGN.MAKEUP app USER @ 2026-01-31 ON 2026-03-01",
                    "SIGN.REVOKE app USER @ 2026-02-28 ON 2026-03-01",
                    "SETBIT s:@:202602 25 1",
                    "DEL s:@:202603",
                ];
                writer.pipeline(writes.map(|write| {
                    write.replace('@', &rng.u64(USER_COUNT / 2..USER_COUNT * 3 / 2).to_string())
                }));
            }
        });
        client.assert_reply(DEFINE, "OK");
        let mut builder = server.connect();
        for rebuild in [SYNC, DEFINE_WITH_REST] {
            builder.send(rebuild);
            assert!(count_ranked_users(&mut client) >= USER_COUNT / 2);
            assert_eq!(builder.receive().to_text(), "OK");
        }
    });
    assert_index_matches_scan(&mut client);
}

#[test]
fn writes_between_two_slices_are_indexed() {
    let (server, mut client) = start_with_users(&ServerBuilder::default());
    for (round, build) in (1..).zip([DEFINE, SYNC, DEFINE_WITH_REST]) {
        let writes = [
            format!("SIGN.IN app USER 1 {NOON}"),
            format!("SIGN.IN app USER new{round} {NOON}"),
            format!("SIGN.REVOKE app USER 2{round} 2026-02-28 {NOON}"),
            format!("SIGN.DEL app USER 3{round}"),
            // This day is older than every key that the build has seen.
            format!("SIGN.IMPORT app USER 4 DAYS 2026-01-0{round} {NOON}"),
        ];
        let replies = run_during_query(&server, &mut client, build, &writes);
        assert!(replies.iter().all(|reply| reply.as_error().is_none()), "{replies:?}");
        assert_eq!(client.receive().to_text(), "OK");
        assert_eq!(count_ranked_users(&mut client), USER_COUNT - round);
        assert_index_matches_scan(&mut client);
    }
}

#[test]
fn first_build_gives_noboard_in_a_transaction_or_script_and_counts_scan() {
    let (server, mut client) = start_with_users(&ServerBuilder::default());
    let calls = ["MULTI", RANK, "SIGN.INFO app", "SIGN.ACTIVE app IN 2026", "GET app", "EXEC"];
    let calls = calls.map(Command::from).into_iter().chain([wrap_in_lua(RANK)]);
    let replies = run_during_query(&server, &mut client, DEFINE, calls);
    let [rank, info, active, definition] = replies[5].as_array() else { panic!("{replies:?}") };
    assert_eq!(info.get_field("state").to_text(), "building");
    let progress = format!("({}% done)", info.get_field("progress"));
    for reply in [rank, &replies[6]] {
        assert!(has_error_code(reply, &["NOBOARD"]), "{reply}");
        assert!(reply.to_string().contains(&progress), "{reply}");
    }
    assert_eq!(active.as_int() as u64, USER_COUNT);
    assert!(definition.to_text().contains("BOARD"));
    assert_eq!(client.receive().to_text(), "OK");
    assert_eq!(client.call_in_multi(RANK).get_field("of").as_int() as u64, USER_COUNT);
}

#[test]
fn previous_ranking_answers_until_every_user_is_rescored() {
    let (server, mut client) = start_with_users(&ServerBuilder::default());
    client.pipeline(["SETBIT s:7:202602 25 1", DEFINE]);
    let rank = format!("SIGN.RANK app USER 7 {NOON}");
    let streak = format!("SIGN.STREAK app USER 7 {NOON}");
    let calls = ["MULTI", "SETBIT s:new:202602 27 1", &rank, &streak, "EXEC"];
    let replies = run_during_query(&server, &mut client, DEFINE_WITH_REST, calls);
    let user_count = USER_COUNT + 1;
    assert_eq!(replies[4].to_string(), format!("[0, {{rank: 1, score: 1, of: {user_count}}}, 2]"));
    assert_eq!(client.receive().to_text(), "OK");
    client.assert_reply(&rank, format!("{{rank: 1, score: 2, of: {user_count}}}"));

    let replies = run_during_query(&server, &mut client, SYNC, ["MULTI", &rank, "EXEC"]);
    assert_eq!(replies[2].to_string(), format!("[{{rank: 1, score: 2, of: {user_count}}}]"));
    assert_eq!(client.receive().to_text(), "OK");
}

#[test]
fn build_outlives_its_client() {
    let (server, mut client) = start_with_users(&ServerBuilder::default());
    client.call_ok("SETBIT s:7:202602 25 1");
    for (define, score) in [(DEFINE, 1), (DEFINE_WITH_REST, 2)] {
        let mut caller = server.connect();
        let kill = format!("CLIENT KILL ID {}", caller.call_ok("CLIENT ID"));
        run_during_query(&server, &mut caller, define, [kill]);
        wait_for_indexes(&mut client, 1);
        let rank = client.call_in_multi(format!("SIGN.RANK app USER 7 {NOON}"));
        assert_eq!(rank.get_field("score").as_int(), score);
        assert_index_matches_scan(&mut client);
        wait_until_idle(&mut client);
    }
}

#[test]
fn identical_defines_join_the_running_build() {
    let (server, mut client) = start_with_users(&ServerBuilder::default());
    let (mut callers, mut previous_progress) = (Vec::new(), 0);
    wait_until("the index is ready", || {
        if callers.len() < 20 {
            callers.push_mut(server.connect()).send(DEFINE);
        }
        let progress = client.call_ok("SIGN.INFO app").get_field("progress").as_int();
        assert!(progress >= previous_progress, "the build restarted at {previous_progress}%");
        previous_progress = progress;
        progress == 100
    });
    for caller in &mut callers {
        assert_eq!(caller.receive().to_text(), "OK");
    }
    assert_index_matches_scan(&mut client);
}

#[test]
fn concurrent_defines_and_syncs_all_complete() {
    let (server, mut client) = start_with_users(&ServerBuilder::default());
    let callers = [DEFINE, DEFINE, SYNC, DEFINE, SYNC].map(|build| {
        let mut caller = server.connect();
        caller.send(build);
        wait_until("the definition is stored", || {
            client.call_ok("GET app").to_text().contains("BOARD")
        });
        caller
    });
    for mut caller in callers {
        assert_eq!(caller.receive().to_text(), "OK");
        assert_eq!(client.call_in_multi(RANK).get_field("of").as_int() as u64, USER_COUNT);
    }
    assert_index_matches_scan(&mut client);
}

#[test]
fn last_define_wins() {
    let (server, mut client) = start_with_users(&ServerBuilder::default());
    client.call_ok("SETBIT s:7:202602 25 1");
    for (initial, first, last, score) in [
        (DEFINE, DEFINE_WITH_REST, DEFINE, 1),
        (DEFINE_UNINDEXED, DEFINE, DEFINE_WITH_REST, 2),
        (DEFINE_UNINDEXED, DEFINE_WITH_REST, DEFINE, 1),
    ] {
        client.call_ok(initial);
        let replies = run_during_query(&server, &mut client, first, [last]);
        assert_eq!([replies[0].to_text(), client.receive().to_text()], ["OK", "OK"]);
        assert_eq!(client.call_ok("GET app").to_text().contains("REST"), score == 2);
        let rank = client.call_ok(format!("SIGN.RANK app USER 7 {NOON}"));
        assert_eq!(rank.get_field("score").as_int(), score);
        assert_index_matches_scan(&mut client);
    }
}

#[test]
fn removing_the_definition_during_a_build_frees_the_index() {
    let (server, mut client) = start_with_users(&ServerBuilder::default());
    for removal in ["SIGN.DROP app", "DEL app", "RENAME app other", DEFINE_UNINDEXED] {
        run_during_query(&server, &mut client, DEFINE, [removal]);
        assert_eq!(client.receive().to_text(), "OK", "{removal}");
        wait_for_indexes(&mut client, 0);
        assert_eq!(get_metric(&mut client, "index_memory_bytes"), 0, "{removal}");
        assert!(!client.call_ok("GET app").to_string().contains("BOARD"), "{removal}");
    }
    client.pipeline(["DEL s:1:202602", DEFINE]);
    assert_eq!(count_ranked_users(&mut client), USER_COUNT - 1);
}

#[test]
fn registered_scheme_is_built_without_a_query() {
    let builder = ServerBuilder::default().config("appendonly yes\nappendfsync always");
    let (mut server, mut client) = start_with_users(&builder);
    client.call_ok(DEFINE);
    let assert_built = |client: &mut Client| {
        wait_for_indexes(client, 1);
        assert_eq!(client.call_in_multi(RANK).get_field("of").as_int() as u64, USER_COUNT);
    };
    client.call_ok("DEBUG RELOAD");
    assert_built(&mut client);
    client.pipeline(["SWAPDB 0 5", "SELECT 5"]);
    assert_built(&mut client);
    client.pipeline(["SWAPDB 0 5", "SELECT 0", "SAVE"]);

    // The kill interrupts a build, and the restarts load the AOF and then the RDB file.
    run_during_query(&server, &mut client, DEFINE_WITH_REST, ["PING"]);
    server.kill();
    for builder in [builder, ServerBuilder::default()] {
        server.restart(&builder);
        assert_built(&mut server.connect());
        assert_index_matches_scan(&mut server.connect());
    }
}

#[test]
fn replica_has_a_ready_index_at_failover() {
    for load_mode in ["disabled", "swapdb"] {
        let (primary, mut client) = start_with_users(&ServerBuilder::default());
        let builder = ServerBuilder::default().config(&format!("repl-diskless-load {load_mode}"));
        let replica = start_replica(&primary, builder);
        let mut reader = replica.connect();
        client.call_ok(DEFINE);
        wait_for_indexes(&mut reader, 1);
        reader.assert_error(SYNC, "READONLY");

        // The write on the replica forces a full resynchronisation, which removes that user.
        reader.pipeline(["REPLICAOF NO ONE", "SETBIT s:local:202602 27 1"]);
        assert_eq!(count_ranked_users(&mut reader), USER_COUNT + 1);
        client.call_ok("DEL s:0:202602");
        reader.call_ok(format!("REPLICAOF 127.0.0.1 {}", primary.port));
        wait_for_replica(&primary, &replica);
        wait_for_indexes(&mut reader, 1);

        client.call_ok(format!("SIGN.IN app USER 7 {NOON}"));
        wait_for_replica(&primary, &replica);
        assert_eq!(reader.get_digest(), client.get_digest());
        reader.call_ok("REPLICAOF NO ONE");
        let expected = format!("{{rank: 2, score: 1, of: {}}}", USER_COUNT - 1);
        assert_eq!(reader.call_in_multi(RANK).to_string(), expected);
        assert_index_matches_scan(&mut reader);
    }
}
