//! Shared test data and calls. Every key has the hash tag `{t}`, and the dates are in the far
//! future so that no `KEEP` expiry has passed.

use chrono::{Days, NaiveDate};

use crate::support::{Client, Command, Reply, Server, ServerBuilder, wait_until};

/// User 7 signed from 1 January to 26 February, and has freezes for the gap up to 3 March.
pub fn seed_small_dataset(client: &mut Client) {
    client.pipeline([
        "BITFIELD {t}:7:215001 SET i31 0 -1",
        "BITFIELD {t}:7:215002 SET i26 0 -1",
        "BITFIELD {t}:year:2150 SET i57 0 -1",
        "BITFIELD {t}:all SET i57 0 -1",
        "SETBIT {t}:day:21500226 7 1",
        "SETBIT {t}:day:21500302 7 1",
        "SETBIT {t}:day:21500303 7 1",
        "SETBIT {t}:new:21500226 7 1",
        "SETBIT {t}:among 7 1",
        "MSET {t}:freezes:7 9 {t}:cards 2",
    ]);
    seed_scheme(client);
}

/// Writes users 7 and 8 of a scheme whose index is ready, and a sorted set from release 0.2 that
/// the next `SYNC` or `ALTER` deletes.
fn seed_scheme(client: &mut Client) {
    let text = "SIGN.SCHEME 1 {t}:app:days:%u:%Y YEARLY IN 2150-01-01.. TZ UTC \
         ZONE {t}:app:zone:%u FROZEN {t}:app:frozen:%u:%Y FREEZES {t}:app:freezes:%u EARN 7 \
         SETTINGS {t}:app:settings:%u LOG {t}:log BOARD {t}:board END";
    client.pipeline([
        Command::from(["MSET", "{t}:app", text, "{t}:app:freezes:7", "2 2150-03-01"]),
        "BITFIELD {t}:app:days:7:2150 SET i60 0 -1".into(),
        "BITFIELD {t}:app:days:8:2150 SET i3 58 -1".into(),
        "SIGN.SYNC {t}:app".into(),
        "ZADD {t}:board -4774720853334539 :of:{t}:app 568563840099996 8 568572480099939 7".into(),
        "SADD {t}:friends 7 8".into(),
    ]);
}

pub const WRITES: [&str; 19] = [
    "SIGN.MAKEUP {t}:7:%Y%m MONTHLY 2150-02-27 ON 2150-03-03 WITHIN 7 CARDS {t}:cards KEEP 30",
    FULL_WRITE,
    "SIGN.REVOKE {t}:7:%Y%m MONTHLY 2150-01-05 ON 2150-03-03 ALSO {t}:year:%Y YEARLY LOG {t}:log",
    "SIGN.IN {t}:8:%Y%m MONTHLY BASE 1 ON 2150-03-03",
    "SIGN.IN {t}:year:%Y YEARLY AT 2150-03-04T00:00:00Z TZ Asia/Shanghai DAYSTART 04:00",
    "SIGN.IN {t}:all SINCE 2150-01-01 ON 2150-03-04 KEEP 30",
    "SIGN.IN {t}:all SINCE 2150-01-01 ON 2150-03-05 KEEP 30",
    "SIGN.IN {t}:day:%Y%m%d DAILY 9 ON 2150-03-03 LOG {t}:log",
    "SIGN.IN {t}:app USER 7 ON 2150-03-03 TZ +08:00 NOTE USER",
    "SIGN.REVOKE {t}:app USER 7 2150-01-05 ON 2150-03-03",
    "SIGN.MAKEUP {t}:app USER 8 2150-02-26..2150-02-27 ON 2150-03-03",
    "SIGN.GRANT {t}:app USER 7 2 ON 2150-03-03",
    "SIGN.EXCUSE {t}:app USER 7 2150-03-05..2150-03-06 ON 2150-03-03",
    "SIGN.SYNC {t}:app USER 7 TZ -12:00 AT 2150-03-03T01:00:00Z",
    "SIGN.ALTER {t}:app USER 8 REST FRI,SAT HIDDEN YES NOTE FROM ON 2150-03-03",
    "SIGN.IMPORT {t}:app USER 9 FROM {t}:app USER 8 ON 2150-03-03",
    "SIGN.DEL {t}:app USER 8 ALL",
    "SIGN.DEFINE {t}:second {t}:app:days:%u:%Y YEARLY TZ UTC GRACE 1",
    "SIGN.ALTER {t}:app REST SUN,2150-03-09 ON 2150-03-03",
];

/// On the small dataset, this sets bits in five keys, sets expiries, consumes freezes and logs.
pub const FULL_WRITE: &str = "SIGN.IN {t}:7:%Y%m MONTHLY ON 2150-03-03 FROZEN {t}:frozen:7:%Y%m \
     FREEZES {t}:freezes:7 ALSO {t}:year:%Y YEARLY ALSO {t}:copy:%Y%m%d DAILY 7 KEEP 30 \
     LOG {t}:log NOTE LOG";

pub const KEYED_READS: [&str; 26] = [
    "SIGN.STREAK {t}:7:%Y%m MONTHLY ON 2150-02-26",
    "SIGN.STREAK {t}:7:%Y%m MONTHLY ON 2150-03-03 FROZEN {t}:frozen:7:%Y%m FREEZES {t}:freezes:7",
    "SIGN.STREAK {t}:year:%Y YEARLY ON 2150-02-26 GOAL 3 WEEK WEEKSTART SUN",
    "SIGN.STREAK {t}:all OFFSET 56 STRICT",
    "SIGN.CROSSSTREAK 2 {t}:7:215002 {t}:7:215001 MONTHLY ON 2150-02-26",
    "SIGN.CHECK {t}:day:%Y%m%d DAILY 7 ON 2150-03-03",
    "SIGN.LOCATE {t}:7:%Y%m MONTHLY ON 2150-03-03",
    "SIGN.COUNT {t}:7:%Y%m MONTHLY IN 2150",
    "SIGN.CALENDAR {t}:7:%Y%m MONTHLY IN 2150-02 AS MARKS FROZEN {t}:frozen:7:%Y%m",
    "SIGN.CALENDAR {t}:year:%Y YEARLY ON 2150-02-26 AS GRID REST SAT,SUN WORK 2150-02-28",
    "SIGN.STATS {t}:7:%Y%m MONTHLY IN 2150-01-01.. ON 2150-03-03",
    "SIGN.RUNS {t}:all SINCE 2150-01-01 ON 2150-03-03 REST SUN,2150-02-27..2150-03-02",
    "SIGN.ACTIVE {t}:day:%Y%m%d DAILY IN 30d ON 2150-03-03 MIN 2 BY MONTH AMONG {t}:among",
    "SIGN.RETENTION {t}:day:%Y%m%d DAILY IN 6d ON 2150-03-03 COHORT {t}:new:%Y%m%d",
    "SIGN.RETENTION {t}:day:%Y%m%d DAILY IN 2150 BY MONTH AS GRID",
    "SIGN.STREAK {t}:app USER 7 WITH 8 ON 2150-03-03",
    "SIGN.STATS {t}:app USER 7 MARKS WEEK ON 2150-03-03",
    "SIGN.TOP {t}:app AT 2150-03-03T12:00:00Z",
    "SIGN.TOP {t}:app BY TOTAL AMONG {t}:friends ON 2150-03-03",
    "SIGN.LIFECYCLE {t}:day:%Y%m%d DAILY IN 2150-03 BY WEEK AMONG {t}:among",
    "SIGN.RETENTION {t}:day:%Y%m%d DAILY IN 6d ON 2150-03-03 COHORT {t}:new:%Y%m%d FIRST AFTER 1..2,2..",
    "SIGN.HISTOGRAM {t}:app BY TOTAL IN MONTH AMONG {t}:friends ON 2150-03-03 AS GRID",
    "SIGN.RANK {t}:app USER 8 AROUND 2 AT 2150-03-03T12:00:00Z",
    "SIGN.SCAN 0 {t}:app LOST 2150-03-01T00:00:00Z 2150-03-09T00:00:00Z MIN 4 COUNT 1000 AT 2150-03-09T20:00:00Z",
    "SIGN.RANK {t}:app USER 8 AT 2150-03-03T12:00:00Z",
    "SIGN.SCAN 0 {t}:app ENDS 2150-03-03T23:00:00Z 2150-03-04T00:00:00Z AT 2150-03-03T20:00:00Z \
     MIN 4 COUNT 10000",
];

/// This call and `BUILDS` scan the keyspace.
const SCANNED_RANK: &str = "SIGN.RANK {t}:app SCORE 3 BY LONGEST ON 2150-03-03";
pub const BUILDS: [&str; 2] = [
    "SIGN.DEFINE {t}:third {t}:app:days:%u:%Y YEARLY TZ UTC BOARD {t}:totals TOTAL \
     AT 2150-03-03T12:00:00Z",
    "SIGN.SYNC {t}:app AT 2150-02-01T12:00:00Z",
];

pub const SCANS: [&str; 4] = [
    "SIGN.TOP {t}:%u:%Y%m MONTHLY ON 2150-03-03 FROZEN {t}:frozen:%u:%Y%m FREEZES {t}:freezes:%u",
    "SIGN.TOP {t}:day:%Y%m%d DAILY ON 2150-03-03 COUNT 3",
    "SIGN.SCAN 0 {t}:%u:%Y%m MONTHLY ON 2150-02-27 ATRISK COUNT 10000",
    "SIGN.SCAN 0 {t}:day:%Y%m%d DAILY ON 2150-03-03 MIN 2",
];

pub fn list_reads() -> impl Iterator<Item = &'static str> + Clone {
    let help = ["SIGN.HELP", "SIGN.HELP IN"];
    KEYED_READS.into_iter().chain(SCANS).chain([SCANNED_RANK]).chain(help)
}

pub fn list_calls() -> impl Iterator<Item = &'static str> + Clone {
    list_reads().chain(WRITES)
}

pub fn run_reads(client: &mut Client) -> Vec<Reply> {
    client.pipeline(list_reads())
}

pub fn start_seeded_server(builder: ServerBuilder) -> (Server, Client) {
    let server = builder.start();
    let mut client = server.connect();
    seed_small_dataset(&mut client);
    (server, client)
}

pub fn get_test_date(day_index: u64) -> NaiveDate {
    NaiveDate::from_ymd_opt(2150, 1, 1).unwrap() + Days::new(day_index)
}

/// On [`seed_large_dataset`], each of these takes more than one slice.
pub const LONG_QUERIES: [&str; 5] = [
    "SIGN.ACTIVE {t}:large:%Y%m%d DAILY IN 100d MIN 50 ON 2150-04-10",
    "SIGN.RETENTION {t}:large:%Y%m%d DAILY IN 40d ON 2150-04-10",
    "SIGN.TOP {t}:large:%Y%m%d DAILY ON 2150-04-10",
    "SIGN.TOP {t}:member:%u:%Y YEARLY ON 2150-04-10",
    "SIGN.SCAN 0 {t}:large:%Y%m%d DAILY ON 2150-04-10 MIN 101 COUNT 10000",
];

/// Write commands that take more than one slice on the same dataset.
pub const LONG_DEFINE: &str = "SIGN.DEFINE {t}:large-scheme {t}:member:%u:%Y YEARLY TZ UTC \
     BOARD {t}:large-board AT 2150-04-10T12:00:00Z";
pub const LONG_DELETE: &str = "SIGN.DEL {t}:large:%Y%m%d DAILY 1";

/// Writes 100 daily keys of two million ids, half of them signed, and 3,000 per-user keys.
pub fn seed_large_dataset(client: &mut Client) {
    let key = |index| format!("{{t}}:large:{}", get_test_date(index).format("%Y%m%d"));
    client.call_ok(Command::from(["SET", &key(0)]).arg(vec![0x55; 1 << 18]));
    client.pipeline((1..100).map(|index| format!("COPY {} {}", key(0), key(index))));
    client.pipeline((0..3000).map(|id| format!("SETBIT {{t}}:member:{id}:2150 99 1")));
}

/// Sends `query` on `caller`, runs `actions` while it is running, and returns their replies.
pub fn run_during_query(
    server: &Server,
    caller: &mut Client,
    query: &str,
    actions: impl IntoIterator<Item: Into<Command>>,
) -> Vec<Reply> {
    run_during_queries(server, std::slice::from_mut(caller), &[query], actions)
}

/// Like [`run_during_query`], with one query for each of `callers`.
///
/// All connections block on one list, with their next commands pipelined. One push unblocks them in
/// the same event loop iteration, so the order does not depend on timing.
pub fn run_during_queries(
    server: &Server,
    callers: &mut [Client],
    queries: &[&str],
    actions: impl IntoIterator<Item: Into<Command>>,
) -> Vec<Reply> {
    let (mut controller, mut action_client) = (server.connect(), server.connect());
    let mut blocked_count = 0;
    let mut block_on_list = |client: &mut Client, commands: &[Command]| {
        client.send("CLIENT REPLY SKIP");
        client.send("BLPOP {t}:go 0");
        commands.iter().for_each(|command| client.send(command));
        blocked_count += 1;
        wait_until("the client is blocked", || {
            get_info_number(&mut controller, "clients", "blocked_clients") == blocked_count
        });
    };
    for (caller, query) in callers.iter_mut().zip(queries) {
        block_on_list(caller, &[Command::from(*query)]);
    }
    let mut commands = vec![Command::from("INFO sign")];
    commands.extend(actions.into_iter().map(Into::into));
    block_on_list(&mut action_client, &commands);
    controller.call_ok(Command::from("RPUSH {t}:go").args(vec!["now"; queries.len() + 1]));

    let info = action_client.receive().to_text();
    let expected = format!("sign_running_queries:{}\r", queries.len());
    assert!(info.contains(&expected), "{queries:?}: {info}");
    commands[1..].iter().map(|_| action_client.receive()).collect()
}

pub fn wait_until_idle(client: &mut Client) {
    wait_until("no query runs", || {
        client.get_info_field("sign", "sign_running_queries") == "0"
            && client.get_info_field("clients", "blocked_clients") == "0"
    });
}

pub fn get_info_number(client: &mut Client, section: &str, field: &str) -> u64 {
    client.get_info_field(section, field).parse().unwrap()
}

/// Returns the server's dirty counter. A save resets it, so the caller must not save between
/// readings.
pub fn get_change_count(client: &mut Client) -> u64 {
    get_info_number(client, "persistence", "rdb_changes_since_last_save")
}

pub fn start_replica(primary: &Server, builder: ServerBuilder) -> Server {
    let replica = builder.config(&format!("replicaof 127.0.0.1 {}", primary.port));
    let replica = replica.start();
    wait_for_replica(primary, &replica);
    replica
}

pub fn wait_for_replica(primary: &Server, replica: &Server) {
    let (mut primary, mut replica) = (primary.connect(), replica.connect());
    wait_until("the replica has caught up", || {
        let primary_offset = get_info_number(&mut primary, "replication", "master_repl_offset");
        let state = replica.call_ok("INFO replication").to_text();
        state.contains("master_link_status:up")
            && get_info_number(&mut replica, "replication", "slave_repl_offset") >= primary_offset
    });
}

/// How a command is invoked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Plain,
    Multi,
    Lua,
    /// A script that declares the call's keys and patterns, as a cluster requires.
    KeyedLua,
}

impl Route {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Multi, Self::Lua];
    pub const CLUSTER_ROUTES: [Self; 3] = [Self::Plain, Self::Multi, Self::KeyedLua];

    /// Returns the command's reply, or the error from the enclosing transaction or script.
    pub fn call(self, client: &mut Client, command: impl Into<Command>) -> Reply {
        match self {
            Self::Plain => client.call(command),
            Self::Lua => client.call(wrap_in_lua(command)),
            Self::KeyedLua => {
                let command = command.into();
                let keys = command.0.iter().filter(|argument| argument.starts_with(b"{t}"));
                let keys: Vec<_> = keys.collect();
                let script = Command::from(["EVAL", SCRIPT, &keys.len().to_string()]);
                client.call(script.args(keys).args(command))
            }
            Self::Multi => {
                client.call_ok("MULTI");
                match (client.call(command), client.call("EXEC")) {
                    (error @ Reply::Error(_), _) | (_, error @ Reply::Error(_)) => error,
                    (_, replies) => replies.as_array()[0].clone(),
                }
            }
        }
    }
}

const SCRIPT: &str = "redis.setresp(3) return redis.pcall(unpack(ARGV))";

pub fn wrap_in_lua(command: impl Into<Command>) -> Command {
    Command::from(["EVAL", SCRIPT, "0"]).args(command)
}

pub fn has_error_code(reply: &Reply, codes: &[&str]) -> bool {
    let code = reply.as_error().and_then(|line| line.split(' ').next());
    code.is_some_and(|code| codes.contains(&code))
}

/// Reads the environment variable `name`, which scripts set for a longer run.
pub fn get_env_number(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}
