//! Compares the rankings of a scheme with the model, from a scan, a board, the day columns and
//! daily keys.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::ranking::{LeaderboardFixture, Query, SERVER_ZONE, scan_all};
use crate::model::random::{self, PrintOnFailure, for_each_seed, one_in, pick};
use crate::model::{
    LayoutKind, Period, Span, ZONE, Zone, add_days, format_array, format_map, parse_date,
};
use crate::support::{Client, Command, Reply, Server};

const METRICS: [&str; 3] = ["STREAK", "LONGEST", "TOTAL"];
const BOARDS: &str = "BOARD b1 BOARD b2 LONGEST BOARD b3 TOTAL";

struct SchemeFixture {
    leaderboard: LeaderboardFixture,
    query: Query,
    at: i64,
    hidden_ids: BTreeSet<Reply>,
}

impl SchemeFixture {
    fn verify_metric(&self, rng: &mut Rng, client: &mut Client, metric: &str) {
        let mut rows = self
            .leaderboard
            .list_expected_rows(&self.query, |user, rules| user.compute_score(metric, rules));
        let get_score = |row: &Reply| row.as_array()[1].as_int();
        let options = format!("BY {metric} AT {}", self.at);
        let mut histogram = BTreeMap::<i64, usize>::new();
        rows.iter().for_each(|row| *histogram.entry(get_score(row)).or_default() += 1);
        let expected =
            format_array(histogram.iter().map(|(score, count)| format!("[{score}, {count}]")));
        client.assert_reply(format!("SIGN.HISTOGRAM app {options}"), expected);

        let scores =
            BTreeMap::from_iter(rows.iter().map(|row| (row.as_array()[0].clone(), get_score(row))));
        rows.retain(|row| !self.hidden_ids.contains(&row.as_array()[0]));
        rows.sort_by_key(|row| Reverse(get_score(row)));
        let offset = rng.usize(..8);
        let expected = format_array(rows.iter().skip(offset).take(10));
        client.assert_reply(format!("SIGN.TOP app OFFSET {offset} {options}"), expected);

        for id in rng.choose_multiple(self.leaderboard.users.keys(), 3) {
            let (score, side_len) =
                (scores.get(id).copied().unwrap_or(0), pick(rng, &[0, 1, 3, 100]));
            let position = rows.iter().position(|row| row.as_array()[0] == *id);
            let window = position.map_or(0..0, |position| {
                position.saturating_sub(side_len)..rows.len().min(position + side_len + 1)
            });
            let rank = position.map(|_| rows.partition_point(|row| get_score(row) > score));
            let format_ordinal =
                |index: Option<usize>| index.map_or("nil".into(), |it| (it + 1).to_string());
            let expected = format_map(&vec![
                ("rank", format_ordinal(rank)),
                ("score", score.to_string()),
                ("of", rows.len().to_string()),
                ("position", format_ordinal(position)),
                ("rows", format_array(&rows[window])),
            ]);
            let id = if let Reply::Int(id) = id { id.to_string() } else { id.to_text() };
            client.assert_reply(
                format!("SIGN.RANK app USER {id} AROUND {side_len} {options}"),
                expected,
            );
        }
    }

    fn verify_lost(&self, rng: &mut Rng, client: &mut Client) {
        let hours = [pick(rng, &[12, 48, 200, 900]), pick(rng, &[-30, 0, 0, 10])];
        let [after, until] = hours.map(|hours| (self.at / 3600 - hours) * 3600);
        let min_length = pick(rng, &[1, 1, 3]);
        let rows = self.leaderboard.users.iter().filter_map(|(id, user)| {
            let (length, end_date) = user.find_lost_streak(&self.query.get_user_rules(user))?;
            let expired = user.zone.unwrap_or(SERVER_ZONE).find_day_start(end_date, 0);
            (after < expired && expired <= until && length >= min_length).then(|| {
                Reply::Array(vec![id.clone(), Reply::Int(length as i64), Reply::Int(expired)])
            })
        });
        let count = pick(rng, &[3, 1000]);
        let arguments =
            format!("app LOST {after} {until} MIN {min_length} COUNT {count} AT {}", self.at);
        let found = scan_all(client, &Command::from(arguments.as_str()));
        assert_eq!(found, BTreeSet::from_iter(rows), "SIGN.SCAN 0 {arguments}");
    }
}

fn verify_sources(case_count: u64, is_daily: bool) {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(case_count, |rng| {
        // A board answers from its stored scores only near the server's time.
        let at = match rng.bool() {
            true => client.call_ok("TIME").as_array()[0].to_text().parse().unwrap(),
            false => {
                Zone::Fixed(0).find_day_start(parse_date("2026-03-01"), 0)
                    + rng.i64(-50_000..50_000)
            }
        };
        let today = SERVER_ZONE.get_date_at(at, 0);
        let layout = std::iter::repeat_with(|| random::generate_layout(rng, today, 40))
            .filter(|layout| [-2, 2].iter().all(|&days| layout.can_store(add_days(today, days))))
            .find(|layout| matches!(layout.kind, LayoutKind::Daily { .. }) == is_daily)
            .unwrap();
        let mut rules = random::generate_rules(rng, today, 40);
        rules.freezes &= !is_daily;
        if one_in(rng, 3) {
            rules.span = Some(Span::Current(Period::Month));
        }
        let mut leaderboard = LeaderboardFixture::new(rng, layout, &rules, 40, 3000);
        leaderboard.users.values_mut().filter(|_| is_daily).for_each(|user| user.zone = None);
        leaderboard.load(&mut client);

        let (target, rule_options) = leaderboard.format_target_and_rules(&rules);
        let user_keys =
            if is_daily { String::new() } else { format!("ZONE {ZONE}:%u SETTINGS own:%u") };
        let define = format!(
            "SIGN.DEFINE app {target} TZ {SERVER_ZONE} {} {user_keys}",
            rule_options.join(" ")
        );
        client.call_ok(&define);
        let hidden_ids = leaderboard.users.keys().filter(|_| !is_daily && one_in(rng, 5)).cloned();
        let hidden_ids = BTreeSet::from_iter(hidden_ids);
        client.pipeline(
            hidden_ids
                .iter()
                .map(|id| format!("SIGN.ALTER app USER {} HIDDEN YES AT {at}", id.to_text())),
        );

        let fixture =
            SchemeFixture { leaderboard, query: Query { rules, at: Some(at) }, at, hidden_ids };
        for index_options in if is_daily { &[""][..] } else { &["", "INDEX", BOARDS] } {
            let _context = PrintOnFailure(format!("{define} {index_options}"));
            client.call_ok(format!("{define} {index_options}"));
            METRICS.iter().for_each(|metric| fixture.verify_metric(rng, &mut client, metric));
            fixture.verify_lost(rng, &mut client);
        }
    });
}

#[test]
fn scan_board_and_columns_match_model() {
    verify_sources(40, false);
}

#[test]
fn daily_keys_match_model() {
    verify_sources(30, true);
}
