//! Compares `SIGN.TOP` and `SIGN.SCAN` with each user's streak in the model.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use chrono::DateTime;
use fastrand::Rng;

use crate::model::random::{self, for_each_seed, one_in, pick};
use crate::model::{
    Account, BALANCE, Day, FROZEN, Layout, LayoutKind, MAX_DATE, MIN_DATE, Rules, SIGNED,
};
use crate::model::{Store, User, ZONE, Zone, add_days, format_array};
use crate::support::{Client, Command, Reply, ServerBuilder};

/// The default zone, for users without a `ZONE` key.
pub const SERVER_ZONE: Zone = Zone::Fixed(-180);

/// Iterates `SIGN.SCAN` to the end, and asserts that no row repeats. No key may change meanwhile.
pub fn scan_all(client: &mut Client, arguments: &Command) -> BTreeSet<Reply> {
    let (mut cursor, mut rows) = ("0".to_owned(), BTreeSet::new());
    loop {
        let reply = client.call_ok(Command::from(["SIGN.SCAN", &cursor]).args(arguments));
        for row in reply.as_array()[1].as_array() {
            assert!(rows.insert(row.clone()), "{row} was returned twice: SIGN.SCAN 0 {arguments}");
        }
        cursor = reply.as_array()[0].to_text();
        if cursor == "0" {
            return rows;
        }
    }
}

/// The rules, and an optional `AT` time that each user's own zone converts to a date.
pub struct Query {
    pub rules: Rules,
    pub at: Option<i64>,
}

impl Query {
    pub fn get_user_rules(&self, user: &User) -> Rules {
        let get_local_date = |at| user.zone.unwrap_or(SERVER_ZONE).get_date_at(at, 0);
        Rules { today: self.at.map_or(self.rules.today, get_local_date), ..self.rules.clone() }
    }
}

pub struct LeaderboardFixture {
    layout: Layout,
    /// Keyed by the id as replied, so the map order is the tie-break order.
    pub users: BTreeMap<Reply, User>,
}

impl LeaderboardFixture {
    pub fn new(
        rng: &mut Rng,
        layout: Layout,
        rules: &Rules,
        history_days: i64,
        limit: u32,
    ) -> Self {
        let mut users = BTreeMap::new();
        for number in super::activity::generate_ids(rng, 60, limit) {
            let id = match layout.kind {
                LayoutKind::Daily { .. } => Reply::Int(number.into()),
                _ => Reply::Bulk(format!("{}{number}", pick(rng, &["", "", "u-", "*é"])).into()),
            };
            users.insert(id, random::generate_user(rng, &layout, rules, history_days));
        }
        Self { layout, users }
    }

    pub fn load(&self, client: &mut Client) {
        let mut store = Store::default();
        for (id, user) in &self.users {
            if let Reply::Int(id) = id {
                let layout = Layout { kind: LayoutKind::Daily { id: *id as u32 }, ..self.layout };
                Account { id: String::new(), user: user.clone() }.save(&mut store, &layout);
            } else {
                let account = Account { id: format!(":{}", id.to_text()), user: user.clone() };
                account.save(&mut store, &self.layout);
            }
        }
        store.load(client);
    }

    fn is_daily(&self) -> bool {
        matches!(self.layout.kind, LayoutKind::Daily { .. })
    }

    fn generate_query(&self, rng: &mut Rng, mut rules: Rules) -> Query {
        rules.freezes &= !self.is_daily();
        let can_store = |day: Day| self.layout.can_store(day) && MIN_DATE < day && day < MAX_DATE;
        let has_zones =
            !self.is_daily() && [-1, 1].iter().all(|n| can_store(add_days(rules.today, *n)));
        let at = Zone::Fixed(0).find_day_start(rules.today, 0) + rng.i64(0..86_400);
        Query { rules, at: (has_zones && one_in(rng, 3)).then_some(at) }
    }

    pub fn format_target_and_rules(&self, rules: &Rules) -> (String, Vec<String>) {
        let (id, layout_arguments) = match self.is_daily() {
            true => ("", "DAILY".into()),
            false => (":%u", self.layout.format_arguments()),
        };
        let pattern = |role| self.layout.format_pattern(&format!("{role}{id}"));
        let options = rules.format_options(&pattern(FROZEN), &format!("{BALANCE}:%u"));
        (format!("{} {layout_arguments}", pattern(SIGNED)), options)
    }

    /// Returns the arguments after the command name and cursor.
    fn build_arguments(&self, rng: &mut Rng, query: &Query, extra_options: Vec<String>) -> Command {
        let (target, rules) = self.format_target_and_rules(&query.rules);
        let mut options = [rules, extra_options].concat();
        options.push(match query.at.and_then(|at| DateTime::from_timestamp(at, 0)) {
            Some(at) => format!("ZONE {ZONE}:%u AT {}", at.to_rfc3339()),
            None => random::generate_clock_options(rng, query.rules.today),
        });
        random::shuffle_into_command(rng, target, options)
    }

    /// Returns `[id, score]` for each user with a positive score, ordered by id.
    pub fn list_expected_rows(
        &self,
        query: &Query,
        score: impl Fn(&User, &Rules) -> usize,
    ) -> Vec<Reply> {
        let row = |(id, user): (&Reply, &User)| {
            let score = score(user, &query.get_user_rules(user)) as i64;
            (score > 0).then(|| Reply::Array(vec![id.clone(), Reply::Int(score)]))
        };
        self.users.iter().filter_map(row).collect()
    }

    fn verify_top(&self, rng: &mut Rng, client: &mut Client, query: &Query) {
        let count = pick(rng, &[None, Some(1), Some(3), Some(1000)]);
        let offset = pick(rng, &[None, None, Some(0), Some(2), Some(55)]);
        let by = pick(rng, &[None, Some("STREAK"), Some("LONGEST"), Some("TOTAL")]);
        let mut rows = self.list_expected_rows(query, |user, rules| {
            user.compute_score(by.unwrap_or("STREAK"), rules)
        });
        rows.sort_by_key(|row| Reverse(row.as_array()[1].as_int()));
        let rows = rows.into_iter().skip(offset.unwrap_or(0)).take(count.unwrap_or(10));
        let rows = Vec::from_iter(rows);
        let options = [
            count.map(|n| format!("COUNT {n}")),
            offset.map(|n| format!("OFFSET {n}")),
            by.map(|by| format!("BY {by}")),
        ];
        let arguments = self.build_arguments(rng, query, options.into_iter().flatten().collect());
        let top = Command::from("SIGN.TOP").args(arguments);
        client.assert_reply(&top, format_array(&rows));
        assert_eq!(client.call_in_multi(&top).as_array(), rows, "in MULTI: {top}");
    }

    fn verify_scan(&self, rng: &mut Rng, client: &mut Client, query: &Query) {
        let min = pick(rng, &[1, 1, 2, 7, 30]);
        let at_risk = !query.rules.strict && query.rules.goal.is_none() && rng.bool();
        let options = [
            (min > 1).then(|| format!("MIN {min}")),
            at_risk.then(|| "ATRISK".into()),
            pick(rng, &[None, Some(3), Some(1000)]).map(|n| format!("COUNT {n}")),
        ];
        let arguments = self.build_arguments(rng, query, options.into_iter().flatten().collect());
        let expected =
            self.list_expected_rows(query, |user, rules| match user.compute_streak(rules) {
                streak
                    if streak >= min
                        && (!at_risk || user.find_due_date(rules) == Some(rules.today)) =>
                {
                    streak
                }
                _ => 0,
            });
        let found = Vec::from_iter(scan_all(client, &arguments));
        assert_eq!(found, expected, "SIGN.SCAN 0 {arguments}");
    }
}

fn verify_rankings(case_count: u64, is_daily: bool, limit: u32) {
    let server = ServerBuilder::default().config(&format!("sign.timezone {SERVER_ZONE}")).start();
    let mut client = server.connect();
    for_each_seed(case_count, |rng| {
        let today = random::generate_today(rng);
        let history_days = pick(rng, if limit > 10_000 { &[10, 40] } else { &[10, 40, 300] });
        let layout = std::iter::repeat_with(|| random::generate_layout(rng, today, history_days))
            .find(|layout| matches!(layout.kind, LayoutKind::Daily { .. }) == is_daily)
            .unwrap();
        let mut rules = random::generate_rules(rng, today, history_days);
        let fixture = LeaderboardFixture::new(rng, layout, &rules, history_days, limit);
        fixture.load(&mut client);
        for _ in 0..4 {
            let query = fixture.generate_query(rng, rules);
            fixture.verify_top(rng, &mut client, &query);
            fixture.verify_scan(rng, &mut client, &query);
            rules = random::generate_rules(rng, today, history_days);
        }
    });
}

#[test]
fn per_user_keys_match_model() {
    verify_rankings(200, false, 2000);
}

#[test]
fn daily_keys_match_model() {
    verify_rankings(150, true, 700);
}

#[test]
fn multi_block_daily_keys_match_model() {
    verify_rankings(10, true, 3_000_000);
}
