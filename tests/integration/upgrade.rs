//! Data that release 0.1.0 wrote gets the replies that the release gave.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Client, Reply, Server, ServerBuilder, wait_until};

const RECORDING: &str = include_str!("../cases/release.txt");
const RDB: &[u8] = include_bytes!("../cases/release.rdb");

pub type Step = (&'static str, Value);

/// The recorded reads, the next check-ins, and the reads after those.
pub fn parse_recording(recording: &'static str) -> [Vec<Step>; 3] {
    let (_, transcript) = recording.split_once("> SAVE\n").unwrap();
    let steps = |part: &'static str| {
        let lines: Vec<_> = part.lines().skip(1).filter(|line| !line.is_empty()).collect();
        let step = |pair: &[&'static str]| (&pair[0][2..], pair[1].parse().unwrap());
        lines.chunks(2).map(step).collect()
    };
    Vec::from_iter(transcript.split("\n# ").skip(1).map(steps)).try_into().unwrap()
}

fn to_json(reply: &Reply) -> Value {
    match reply {
        Reply::Nil => Value::Null,
        Reply::Int(number) => json!(number),
        Reply::Array(items) => items.iter().map(to_json).collect(),
        Reply::Map(pairs) => {
            pairs.iter().map(|(name, value)| (name.to_text(), to_json(value))).collect()
        }
        text => json!(text.to_text()),
    }
}

#[track_caller]
pub fn verify_steps(client: &mut Client, steps: &[Step]) {
    assert!(!steps.is_empty());
    for (command, recorded) in steps {
        let mut reply = client.call_ok(*command);
        if let (Reply::Map(pairs), Some(fields)) = (&mut reply, recorded.as_object()) {
            pairs.truncate(fields.len());
        }
        assert_eq!(&to_json(&reply), recorded, "{command}");
    }
}

pub fn start_from_rdb(rdb: &[u8], builder: &ServerBuilder) -> Server {
    let mut server = builder.start();
    fs::write(server.dir().join("dump.rdb"), rdb).unwrap();
    server.restart(builder);
    server
}

#[test]
fn release_data_gives_the_recorded_replies() {
    let [reads, check_ins, later_reads] = parse_recording(RECORDING);
    let server = start_from_rdb(RDB, &ServerBuilder::default());
    let mut client = server.connect();
    let digest = client.get_digest();
    verify_steps(&mut client, &reads);
    assert_eq!(client.get_digest(), digest, "a read changed the data");
    verify_steps(&mut client, &check_ins);
    verify_steps(&mut client, &later_reads);
    client.assert_reply("MGET z:ada z:bo z:gus", "[0 2026-03-02, 2 2026-03-02, 0 2026-03-02]");
}

/// The release replicates only native commands, so a primary without the module can simulate it.
#[test]
fn rolling_upgrade_gives_the_recorded_replies() {
    let [reads, check_ins, later_reads] = parse_recording(RECORDING);
    let old = ServerBuilder::default().without_module();
    let mut primary = start_from_rdb(RDB, &old);
    let replica_config = format!("replicaof 127.0.0.1 {}", primary.port);
    let mut replica = old.config(&replica_config).start();
    let wait_for_sync = |primary: &Server, replica: &Server| {
        let (digest, mut replica) = (primary.connect().get_digest(), replica.connect());
        wait_until("the replica has caught up", || {
            replica.get_info_field("replication", "master_link_status") == "up"
                && replica.get_digest() == digest
        });
    };
    wait_for_sync(&primary, &replica);

    replica.restart(&ServerBuilder::default().config(&replica_config));
    wait_for_sync(&primary, &replica);
    verify_steps(&mut replica.connect(), &reads);

    // The commands that the release replicates for a check-in that freezes one day, and for a
    // purchase.
    let writes = ["SETBIT s:new:2026 57 1", "SETBIT f:new:2026 58 1", "SETBIT s:new:2026 59 1"];
    primary.connect().pipeline(writes.into_iter().chain(["SET z:new 0 KEEPTTL", "INCRBY z:new 1"]));
    wait_for_sync(&primary, &replica);
    let streak = "SIGN.STREAK s:new:%Y YEARLY FROZEN f:new:%Y FREEZES z:new ON 2026-03-03";
    replica.connect().assert_reply(streak, 2);

    wait_until("the primary has saved", || primary.connect().call("SAVE").as_error().is_none());
    primary.restart(&ServerBuilder::default());
    verify_steps(&mut primary.connect(), &reads);
    verify_steps(&mut primary.connect(), &check_ins);
    wait_for_sync(&primary, &replica);
    for server in [&primary, &replica] {
        verify_steps(&mut server.connect(), &later_reads);
        server.connect().assert_reply(streak, 2);
    }
}
