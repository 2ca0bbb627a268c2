//! Counts over all users in a cluster are complete, limited to one node by `LOCAL`, or rejected.

use super::nodes::{Cluster, connect_readonly};
use crate::support::{Command, Reply, Server};

const QUERIES: [&str; 7] = [
    "ACTIVE @ IN 7d BY DAY WINDOW 2",
    "ACTIVE @ IN 7d AMONG {t}:club",
    "RETENTION @ IN 3d COHORT FIRST AFTER 1",
    "SEGMENT @ IN 2150-02 OR {t}:club IDS NOT @ IN 2150-03",
    "SEGMENT {t}:club IDS NOT @ IN 2150-03",
    "SEGMENT @ IN 2150-02 NOT {t}:club IDS",
    "SEGMENT {t}:club IDS",
];

/// Returns `SETBIT` commands for 30 users whose keys start with `prefix`, where `#` is the id.
fn build_seed_commands(prefix: &str) -> Vec<String> {
    let days = |id| [(id % 2 == 0, "215002 27"), (id % 3 == 0, "215003 0")];
    let bits = (0..30).flat_map(|id| {
        let (prefix, days) = (prefix.replace('#', &id.to_string()), days(id).into_iter());
        days.filter(|day| day.0).map(move |(_, bit)| format!("SETBIT {prefix}:{bit} 1"))
    });
    bits.collect()
}

fn build_query(query: &str, users: &str) -> Command {
    format!("SIGN.{} ON 2150-03-02", query.replace('@', users)).into()
}

#[test]
fn counts_are_complete_local_or_rejected() {
    let (cluster, standalone) = (Cluster::start(), Server::start());
    let (mut router, mut standalone) = (cluster.connect(), standalone.connect());
    let (tagged, per_user_tags) = ("{t}:s:%u:%Y%m MONTHLY", "s:{%u}:%Y%m MONTHLY");
    let others = ["SADD {t}:club 1 2 3 4".into(), "SETBIT {t}:d:21500301 5 1".into()];
    for command in
        [build_seed_commands("{t}:s:#"), build_seed_commands("s:{#}"), others.into()].concat()
    {
        assert_eq!(router.call(&command), standalone.call_ok(&command));
    }
    let (owner, other) = cluster.find_owner_and_next_shard("{t}");
    let (mut owner_client, mut other_client) = (owner.primary.connect(), other.primary.connect());
    for client in [&mut owner_client, &mut standalone] {
        client.call_ok(format!("SIGN.DEFINE {{t}}:scheme {tagged}"));
    }
    cluster.wait_for_convergence();

    let mut replica = connect_readonly(&owner.replica);
    for query in QUERIES {
        for command in [build_query(query, tagged), build_query(query, "{t}:scheme")] {
            let expected = standalone.call_ok(&command);
            assert_eq!(router.call(&command), expected, "{command}");
            assert_eq!(replica.call_ok(&command), expected, "on the replica: {command}");
            assert_eq!(owner_client.call_ok(command.clone().arg("LOCAL")), expected, "{command}");
            other_client.assert_error(&command, "MOVED");
        }
    }
    for users in [tagged, "{t}:d:%Y%m%d DAILY"] {
        other_client.assert_reply(build_query("ACTIVE @ IN 7d LOCAL", users), 0);
        other_client
            .assert_reply(build_query("SEGMENT @ IN 7d NOT @ IN 1d LOCAL", users), "[0, 0]");
        other_client
            .assert_reply(build_query("SEGMENT @ IN 7d LIST 0 LOCAL", users), "[\"0\", []]");
        other_client.assert_error(build_query("SEGMENT @ IN 7d LIST 16 LOCAL", users), "TRYAGAIN");
    }

    // Users with a tag each are spread over the shards, whose counts add up.
    let churn = "SEGMENT @ IN 2150-02 NOT @ IN 2150-03";
    for query in [churn, QUERIES[0], QUERIES[2]] {
        assert!(
            owner_client
                .assert_error(build_query(query, per_user_tags), "ERR")
                .contains("add LOCAL")
        );
    }
    let local = build_query(churn, per_user_tags).arg("LOCAL");
    let shard_results: Vec<_> =
        cluster.shards.iter().map(|s| s.primary.connect().call_ok(&local)).collect();
    let sum = |step: usize| {
        shard_results.iter().map(|shard_result| shard_result.as_array()[step].as_int()).sum::<i64>()
    };
    assert_eq!([sum(0), sum(1)], [15, 10]);
    assert!(shard_results.iter().all(|shard_result| shard_result.as_array()[0].as_int() < 15));

    for query in [
        "SEGMENT @ IN 7d AND {u}:s:%u:%Y%m MONTHLY IN 7d",
        "SEGMENT @ IN 7d AND s:{%u}:%Y%m MONTHLY IN 7d LOCAL",
        "SEGMENT {t}:scheme IN 7d NOT club IDS LOCAL",
        "SEGMENT s:%u:%Y%m MONTHLY IN 7d LOCAL",
        "RETENTION @ IN 7d COHORT new:%u:%Y%m LOCAL",
        "ACTIVE @ IN 7d AMONG club LOCAL",
    ] {
        owner_client.assert_error(build_query(query, tagged), "CROSSSLOT");
    }
    // A set that is on another node would read as empty.
    for query in ["SEGMENT @ IN 7d NOT {t}:club IDS LOCAL", "ACTIVE @ IN 7d AMONG {t}:club LOCAL"] {
        other_client.assert_error(build_query(query, per_user_tags), "CROSSSLOT");
    }

    // A transaction is tied to one slot: it may read a set's users, but not the keyspace.
    assert_eq!(owner_client.call_in_multi(build_query(QUERIES[1], tagged)), Reply::Int(3));
    let scan = owner_client.call_in_multi(build_query(QUERIES[0], tagged));
    assert!(scan.as_error().is_some_and(|error| error.contains("MULTI")), "{scan}");
}
