//! Calls through a full-featured scheme, in each protocol and server configuration.

use chrono::{Days, Utc};

use crate::Bench;
use crate::cpu::Job;
use crate::data::Layout::Monthly;
use crate::data::{Dataset, History};
use crate::fixture::{BenchmarkFixture, find_noon_zone};
use crate::report::format_number;
use crate::support::{Server, ServerBuilder, wait_until};

const USER_COUNT: u32 = 200;

fn format_define() -> String {
    format!(
        "SIGN.DEFINE checkin:@ {} TZ {} ZONE tz:@:%u FROZEN frozen:@:%u:%Y%m FREEZES freezes:@:%u \
         EARN 7 CAP 2 CYCLE 7 CARDS cards:@:%u MADEUP madeup:@:%u:%Y%m QUOTA 5 BOARD board:@",
        Monthly.format_all_users_target(),
        find_noon_zone().0,
    )
}

/// Reads come first, and the calls that erase users last.
fn list_jobs() -> Vec<(&'static str, Job)> {
    let (today, now) = (find_noon_zone().1, Utc::now().timestamp());
    let (ago, ahead) = (|days| today - Days::new(days), |days| today + Days::new(days));
    let format_line =
        |command_name: &str, rest: &str| format!("SIGN.{command_name} checkin:@ USER # {rest}");
    let make_user_job = |command_name, rest: &str| Job::from(format_line(command_name, rest));
    let make_query_job =
        |command_name, rest: &str| Job::from(format!("SIGN.{command_name} checkin:@ {rest}"));
    let make_explicit_job =
        |rule| Job::from(format!("SIGN.STREAK {} {rule}", Monthly.format_target()));
    let revoke = |day: chrono::NaiveDate| format_line("REVOKE", &day.to_string());
    let month = format!("DAYS {}..{today}", ago(29));

    let makeup =
        make_user_job("MAKEUP", &format!("{}..{}", ago(4), ago(2))).with_expected_reply("days, 3");
    let makeup = Job { reset: [2, 3, 4].map(ago).map(revoke).into(), ..makeup };
    let frozen =
        [1, 7].map(|days| Monthly.format_key(ahead(days)).replace("sign:", "frozen:")).join(" ");
    let excuse = make_user_job("EXCUSE", &format!("{}..{}", ahead(1), ahead(7)))
        .with_expected_reply("days, 7");
    let months = [0, 15, 29].map(|days| Monthly.format_key(ago(days))).join(" ");
    let import = make_user_job("IMPORT", &month)
        .with_reset(format!("DEL {months}"))
        .with_expected_reply("days, 30");
    let merge =
        make_user_job("IMPORT", "FROM checkin:@ USER guest").with_expected_reply("days, 30");
    vec![
        ("`STREAK` through a full scheme", make_user_job("STREAK", "").with_expected_reply(30)),
        (
            "`STATS` through a full scheme, with `MARKS WEEK`",
            make_user_job("STATS", "MARKS WEEK").with_expected_reply("streak, 30"),
        ),
        ("`STREAK` with a friend", make_user_job("STREAK", "WITH guest").with_expected_reply(30)),
        ("`STREAK` with `GRACE`", make_explicit_job("GRACE 1")),
        ("`STREAK` with `GOAL` and `REST`", make_explicit_job("GOAL 3 WEEK REST SAT,SUN")),
        ("`TOP` through a full scheme", make_query_job("TOP", "").with_expected_reply(30)),
        ("`TOP` among 3 friends", make_query_job("TOP", "AMONG friends:@").with_expected_reply(30)),
        ("`RANK` through a full scheme", make_user_job("RANK", "").with_expected_reply("rank, 1")),
        ("`SCAN` with `ENDS`", make_query_job("SCAN 0", &format!("ENDS {now} {}", now + 86_400))),
        ("`ACTIVE` with `WINDOW`, 200 users", make_query_job("ACTIVE", "IN 7d BY DAY WINDOW 30")),
        (
            "`RETENTION` of new users, 200 users",
            make_query_job("RETENTION", "IN 30d COHORT FIRST AFTER 1,7"),
        ),
        (
            "`SEGMENT`, 200 users",
            make_query_job("SEGMENT", "IN 7d NOT friends:@ IDS")
                .with_expected_reply(USER_COUNT - 2),
        ),
        ("`DEFINE`, unchanged", format_define().into()),
        ("`SYNC` of one user", make_user_job("SYNC", "")),
        (
            "Check-in through a full scheme",
            make_user_job("IN", "").with_reset(revoke(today)).with_expected_reply("changed, 1"),
        ),
        (
            "`REVOKE` through a full scheme",
            Job::from(revoke(today))
                .with_reset(format_line("IN", ""))
                .with_expected_reply("changed, 1"),
        ),
        ("`MAKEUP` of 3 days, with cards and a quota", makeup.with_reset("SET cards:@:# 3")),
        (
            "`GRANT`",
            make_user_job("GRANT", "1")
                .with_reset(format_line("GRANT", "-2"))
                .with_expected_reply("granted, 1"),
        ),
        ("`EXCUSE` of a week", excuse.with_reset(format!("DEL {frozen}"))),
        ("`IMPORT` of 30 days", import.with_reset(format_line("SYNC", ""))),
        ("`IMPORT` of a guest", merge.with_reset(format_line("DEL", ""))),
        ("`DEL` of a user", make_user_job("DEL", "ALL").with_reset(format_line("IMPORT", &month))),
    ]
}

fn create_fixture(server: Server) -> BenchmarkFixture {
    let today = find_noon_zone().1;
    let data = Dataset {
        current_dates: vec![today],
        ..Dataset::new(Monthly, History::Streak(30), USER_COUNT)
    };
    let mut fixture = BenchmarkFixture::new(server, &data);
    fixture.call_ok(&format_define());
    fixture.call_ok(&format!(
        "SIGN.IMPORT checkin:@ USER guest DAYS {}..{today}",
        today - Days::new(29)
    ));
    fixture.call_ok("SADD friends:@ 1001 1002 1003");
    fixture
}

fn create_cluster_fixture() -> BenchmarkFixture {
    let node = ServerBuilder::default().config("cluster-enabled yes").start();
    let mut client = node.connect();
    client.call_ok("CLUSTER ADDSLOTSRANGE 0 16383");
    wait_until("the node is up", || {
        client.call_ok("CLUSTER INFO").to_text().contains("cluster_state:ok")
    });
    create_fixture(node)
}

/// Only the last of `rules` should match, which is the worst case.
fn create_acl_fixture(rules: &str) -> BenchmarkFixture {
    let mut fixture = create_fixture(
        ServerBuilder::default().config(&format!("user app on nopass {rules}")).start(),
    );
    fixture.call_ok("AUTH app any");
    fixture
}

pub fn run(bench: &mut Bench) {
    let primary =
        ServerBuilder::default().config("appendonly yes\nauto-aof-rewrite-percentage 0").start();
    let _replica =
        ServerBuilder::default().config(&format!("replicaof 127.0.0.1 {}", primary.port)).start();
    wait_until("the replica is in sync", || primary.connect().call_ok("WAIT 1 100").as_int() == 1);
    let mut resp3 = create_fixture(Server::start());
    resp3.call_ok("HELLO 3");
    let mut fixtures = [
        create_fixture(Server::start()),
        resp3,
        create_cluster_fixture(),
        create_acl_fixture("+@all ~cache:* ~session:* %R~report:* ~queue:* ~*:{0}*"),
        create_acl_fixture("+info ~cache:* (+get ~session:*) (+@all ~*:{0}*)"),
        create_fixture(primary),
    ];
    let names = ["RESP3", "cluster", "ACL", "selectors", "replica and AOF", "`MULTI`", "Lua"];

    for (name, job) in list_jobs() {
        if !bench.options.is_selected(name) {
            continue;
        }
        let line = &job.lines[0];
        let multi = Job { lines: ["MULTI", line, "EXEC"].map(String::from).into(), ..job.clone() };
        let lua = job.with_command(format!("EVALSHA call 0 {line}"));
        let implementations =
            (0..fixtures.len()).map(|fixture| (fixture, &job)).chain([(0, &multi), (0, &lua)]);
        let costs = bench.measure_jobs(&mut fixtures, &Vec::from_iter(implementations));
        let ratio =
            |(name, cost): (&&str, &f64)| format!("{name} {}×", format_number(cost / costs[0]));
        let ratios = Vec::from_iter(names.iter().zip(&costs[1..]).map(ratio));
        bench.report.add_time(name, costs[0], Vec::new(), &[ratios.join(", ")]);
    }
}
