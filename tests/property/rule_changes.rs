//! `SIGN.ALTER`: dated rules of a scheme and of its users, read by one user and by rankings.

use chrono::Weekday;
use fastrand::Rng;

use crate::model::random::{self, PrintOnFailure, for_each_seed, one_in, pick, pick_date_near};
use crate::model::random_calls::generate_zone;
use crate::model::{Account, Call, Change, Clock, Day, Layout, LayoutKind, Options, Period, Rules};
use crate::model::{SIGNED, Span, Store, User, Zone, add_days, format_array, parse_date};
use crate::support::{Client, Server};

const HISTORY_DAYS: i64 = 90;
const USER_COUNT: u32 = 5;

struct Member {
    user: User,
    zone: Zone,
    changes: Vec<(Day, Change)>,
    is_hidden: bool,
}

struct SchemeFixture {
    /// The definition, with the scheme's changes.
    call: Call,
    definition: String,
    /// By id.
    members: Vec<Member>,
}

impl SchemeFixture {
    fn create(rng: &mut Rng, client: &mut Client) -> Self {
        let year = parse_date(pick(rng, &["2013-06-01", "2026-06-01"]));
        let today = pick_date_near(rng, year, 170, 170);
        let (kind, suffix) = match rng.u8(..3) {
            0 => (LayoutKind::Monthly { base: 0 }, ":%Y%m"),
            1 => (LayoutKind::Since { first: add_days(today, -400), last: None }, ""),
            _ => (LayoutKind::Daily { id: 0 }, ":%Y%m%d"),
        };
        let (layout, is_daily) =
            (Layout { kind, suffix }, matches!(kind, LayoutKind::Daily { .. }));
        let mut rules = random::generate_rules(rng, today, HISTORY_DAYS);
        rules.freezes &= !is_daily;
        // Without a span, each read of daily keys looks up every day since 1970.
        let default_span = is_daily.then(|| Span::UpToToday(add_days(today, -HISTORY_DAYS - 40)));
        rules.span = rules.span.filter(|_| rng.bool()).or(default_span);
        let scheme_zone = generate_zone(rng, today);
        let options = Options { zone: !is_daily && rng.bool(), ..Options::default() };

        let (mut store, mut members) = (Store::default(), Vec::new());
        for id in 0..USER_COUNT {
            let user = random::generate_user(rng, &layout, &rules, HISTORY_DAYS);
            let zone = user.zone.filter(|_| options.zone).unwrap_or(scheme_zone);
            let (suffix, layout) = match is_daily {
                true => (String::new(), Layout { kind: LayoutKind::Daily { id }, ..layout }),
                false => (format!(":{id}"), layout),
            };
            Account { id: suffix, user: user.clone() }.save(&mut store, &layout);
            members.push(Member { user, zone, changes: Vec::new(), is_hidden: false });
        }
        store.load(client);

        let day_start = pick(rng, &[0, 240]);
        let call = Call { layout, rules, options, clock: Clock { day_start, ..Clock::on(today) } };
        let (target, arguments) = match is_daily {
            true => (format!("{} DAILY", layout.format_pattern(SIGNED)), call.format_arguments("")),
            false => (
                layout.format_target(&format!("{SIGNED}:%u")) + " SETTINGS settings:%u",
                call.format_arguments(":%u"),
            ),
        };
        let definition = format!(
            "SIGN.DEFINE c {target} {} TZ {scheme_zone} DAYSTART {}:00 {}",
            arguments.join(" "),
            day_start / 60,
            pick(rng, &["", "BOARD b BOARD l LONGEST INDEX"]),
        );
        client.assert_reply(&definition, "OK");
        Self { call, definition, members }
    }

    fn has_settings(&self) -> bool {
        !matches!(self.call.layout.kind, LayoutKind::Daily { .. })
    }

    /// A row of `TOP` or `SCAN`. Only `DAILY` ids are integers.
    fn format_row(&self, id: usize, score: usize) -> String {
        if self.has_settings() {
            format!("[\"{id}\", {score}]")
        } else {
            format!("[{id}, {score}]")
        }
    }

    /// Returns a change that fits the definition.
    fn generate_change(&self, rng: &mut Rng, is_for_user: bool) -> Change {
        let rules = &self.call.rules;
        let first = pick_date_near(rng, rules.today, 30, 5);
        match (rng.u8(..10), rules.goal) {
            (0, _) => Change::Reset,
            (1 | 2, _) if is_for_user => Change::DayStart(pick(rng, &[0, 120, 780])),
            (1, _) => Change::Holidays(first, pick_date_near(rng, first, 0, 8)),
            (2, _) => Change::WorkingDays(first, pick_date_near(rng, first, 0, 3)),
            (5.., Some((_, Period::Week))) => Change::Goal(rng.usize(1..=7), Period::Week),
            (5.., Some(_)) => Change::Goal(pick(rng, &[1, 10, 25]), Period::Month),
            (5.., None) if !rules.strict && !rules.freezes => {
                Change::Grace(pick(rng, &[0, 0, 1, 2, 3, 60]))
            }
            _ => {
                let weekdays = (0..rng.u8(..4)).map(|_| Weekday::try_from(rng.u8(..7)).unwrap());
                Change::WeeklyRest(weekdays.collect())
            }
        }
    }

    fn pick_owner(&self, rng: &mut Rng) -> Option<usize> {
        (self.has_settings() && !one_in(rng, 3)).then(|| rng.usize(..self.members.len()))
    }

    /// Runs an `ALTER` on `today`. Without `from` the command has no `FROM`.
    fn alter(
        &mut self,
        client: &mut Client,
        owner: Option<usize>,
        change: Change,
        from: Option<Day>,
        today: Day,
    ) {
        let user = owner.map_or_default(|id| format!("USER {id}"));
        let from_option = from.map_or_default(|from| format!("FROM {from}"));
        let arguments = change.format_arguments();
        client.assert_reply(
            format!("SIGN.ALTER c {user} {arguments} {from_option} ON {today}"),
            "OK",
        );
        let changes = match owner {
            Some(id) => &mut self.members[id].changes,
            None => &mut self.call.rules.changes.scheme,
        };
        changes.push((from.unwrap_or(add_days(today, 1)), change));
    }

    fn apply_random_changes(&mut self, rng: &mut Rng, client: &mut Client) {
        for _ in 0..rng.usize(1..12) {
            let owner = self.pick_owner(rng);
            let change = self.generate_change(rng, owner.is_some());
            let days_back = pick(rng, &[3, 10, HISTORY_DAYS]);
            let from = pick_date_near(rng, self.call.rules.today, days_back, 3);
            self.alter(client, owner, change, rng.bool().then_some(from), add_days(from, -1));
        }
        if let Some(id) = self.pick_owner(rng) {
            self.members[id].is_hidden ^= true;
            let keyword = if self.members[id].is_hidden { "YES" } else { "NO" };
            client.assert_reply(format!("SIGN.ALTER c USER {id} HIDDEN {keyword}"), "OK");
        }
        if one_in(rng, 3) {
            client.assert_reply(&self.definition, "OK");
        }
    }

    /// The call that is equivalent to one through the scheme at the Unix second `at`.
    fn resolve_call(&self, member: &Member, at: i64) -> Call {
        let mut call = self.call.clone();
        call.rules.changes.user.clone_from(&member.changes);
        call.clock.zone = Some(member.zone);
        let calendar_date = member.zone.get_date_at(at, 0);
        let has_begun =
            member.zone.get_date_at(at, call.get_day_start(calendar_date)) == calendar_date;
        call.rules.today = if has_begun { calendar_date } else { add_days(calendar_date, -1) };
        call
    }

    fn verify_reads(&self, client: &mut Client, at: i64) {
        let calls = Vec::from_iter(self.members.iter().map(|member| self.resolve_call(member, at)));
        let users = || self.members.iter().zip(&calls).enumerate();
        for (id, (Member { user, .. }, call)) in users() {
            let _failure_context = PrintOnFailure(format!("{user:?}\n{call:?}"));
            let stats = user.format_stats(call, Some(Span::LastDays(40)));
            client.assert_reply(format!("SIGN.STATS c USER {id} MARKS 40d AT {at}"), stats);
            client.assert_reply(
                format!("SIGN.RUNS c USER {id} AT {at}"),
                user.format_runs(&call.rules),
            );
        }
        for metric in ["STREAK", "LONGEST"] {
            let visible = users().filter(|(_, (member, _))| !member.is_hidden);
            let scores =
                visible.map(|(id, (it, call))| (id, it.user.compute_score(metric, &call.rules)));
            let mut rows = Vec::from_iter(scores.filter(|&(_, score)| score > 0));
            rows.sort_by_key(|&(_, score)| std::cmp::Reverse(score));
            let rows = format_array(rows.iter().map(|&(id, score)| self.format_row(id, score)));
            client.assert_reply(format!("SIGN.TOP c BY {metric} AT {at}"), rows);
        }
        if !self.call.rules.strict && self.call.rules.goal.is_none() {
            let due = users().filter(|(_, (member, call))| {
                member.user.find_due_date(&call.rules) == Some(call.rules.today)
            });
            let expected = due
                .map(|(id, (it, call))| self.format_row(id, it.user.compute_streak(&call.rules)));
            let page = client.call_ok(format!("SIGN.SCAN 0 c ATRISK COUNT 10000 AT {at}"));
            let mut rows =
                Vec::from_iter(page.as_array()[1].as_array().iter().map(ToString::to_string));
            rows.sort();
            assert_eq!(rows, Vec::from_iter(expected), "ATRISK AT {at}");
        }
    }
}

#[test]
fn reads_and_rankings_under_dated_rules_match_model() {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(80, |rng| {
        let mut fixture = SchemeFixture::create(rng, &mut client);
        let _failure_context = PrintOnFailure(fixture.definition.clone());
        for _ in 0..3 {
            fixture.apply_random_changes(rng, &mut client);
            let noon = Zone::Fixed(0).find_day_start(fixture.call.rules.today, 720);
            fixture.verify_reads(&mut client, noon + rng.i64(-200_000..200_000));
        }
    });
}

#[test]
fn change_without_from_leaves_earlier_results() {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(60, |rng| {
        let mut fixture = SchemeFixture::create(rng, &mut client);
        let Rules { today, strict, goal, .. } = fixture.call.rules;
        // Under STRICT, whether the current period is excused depends on its future rest days.
        let last_day = match goal.filter(|_| strict) {
            Some((_, period)) => {
                add_days(period.find_bounds(today, fixture.call.rules.week_start).0, -1)
            }
            None => today,
        };
        fixture.apply_random_changes(rng, &mut client);
        let read_results = |client: &mut Client| {
            let commands = [0, 1, 9].into_iter().flat_map(|days_back| {
                let on = add_days(last_day, -days_back);
                let runs = (0..USER_COUNT).map(move |id| format!("SIGN.RUNS c USER {id} ON {on}"));
                runs.chain([format!("SIGN.TOP c ON {on}")])
            });
            Vec::from_iter(commands.map(|command| client.call_ok(command).to_string()))
        };
        let expected = read_results(&mut client);
        for _ in 0..6 {
            let owner = fixture.pick_owner(rng);
            let change = fixture.generate_change(rng, owner.is_some());
            if !matches!(change, Change::Holidays(..) | Change::WorkingDays(..)) {
                fixture.alter(&mut client, owner, change, None, today);
            }
        }
        assert_eq!(read_results(&mut client), expected, "{}", fixture.definition);
    });
}
