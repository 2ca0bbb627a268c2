//! Compares `SIGN.SEGMENT` with sets of ids. Each term has its own layout and rules.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::activity::generate_ids;
use crate::model::random::{self, for_each_seed, one_in, pick, pick_date_near};
use crate::model::{
    Day, Layout, LayoutKind, Rules, Span, Store, User, evaluate_segment, format_array, parse_date,
};
use crate::support::{Client, Reply, Server};

const HISTORY_DAYS: i64 = 50;

/// A kind of user activity, with its own keys and scheme.
struct EventType {
    name: &'static str,
    /// The pattern and its layout.
    keys: String,
    rules: Rules,
    users: BTreeMap<u32, User>,
}

impl EventType {
    fn new(rng: &mut Rng, name: &'static str, layout: Layout, today: Day, ids: &[u32]) -> Self {
        let mut rules = random::generate_rules(rng, today, HISTORY_DAYS);
        rules.freezes &= !is_daily(&layout);
        let active_ids: Vec<_> = ids.iter().copied().filter(|_| !one_in(rng, 4)).collect();
        let users = active_ids
            .into_iter()
            .map(|id| (id, random::generate_user(rng, &layout, &rules, HISTORY_DAYS)));
        let arguments = if is_daily(&layout) { "DAILY".into() } else { layout.format_arguments() };
        let keys = format!("{} {arguments}", format_pattern(&layout, name));
        Self { name, keys, users: users.collect(), rules }
    }

    /// Returns the command that defines the scheme.
    fn save(&self, store: &mut Store, layout: &Layout) -> String {
        let (name, frozen) = (self.name, format!("{}-frozen", self.name));
        for (&id, user) in &self.users {
            for (name, days) in [(name, &user.signed), (&frozen, &user.frozen)] {
                match is_daily(layout) {
                    true => store.set_days(
                        &Layout { kind: LayoutKind::Daily { id }, ..*layout },
                        name,
                        days,
                    ),
                    false => store.set_days(layout, &format!("{name}:{id}"), days),
                }
            }
            if let Some(freezes) = user.freezes {
                store.set_text(&format!("{name}-freezes:{id}"), freezes);
            }
        }
        let rules = self
            .rules
            .format_options(&format_pattern(layout, &frozen), &format!("{name}-freezes:%u"));
        format!("SIGN.DEFINE {name} {} {}", self.keys, rules.join(" "))
    }

    /// Returns a random term on this event type, and the users that match it.
    fn generate_term(&self, rng: &mut Rng, clock: &Rules) -> (String, BTreeSet<u32>) {
        let history_days = pick(rng, &[4, 12, HISTORY_DAYS]);
        let (span, by_scheme) =
            (random::generate_span(rng, clock.today, history_days), !one_in(rng, 3));
        let (from, to) = span.resolve_bounds(clock.today, clock.week_start);
        let rules = if by_scheme { &self.rules } else { clock };
        let min = pick(rng, &[None, None, Some(1), Some(1), Some(2), Some(9)]);
        let is_match = |user: &User| match min {
            Some(min) => user.signed.iter().filter(|day| (from..=to).contains(day)).count() >= min,
            None if matches!(span, Span::Current(_)) => {
                user.satisfies_every((from, clock.today), rules)
            }
            None => user.satisfies_every((from, to), rules),
        };
        let predicate = min.map_or("EVERY".into(), |min| format!("MIN {min}"));
        let target = if by_scheme { self.name } else { &self.keys };
        let users = self.users.iter().filter(|(_, user)| is_match(user)).map(|(id, _)| *id);
        (format!("{target} IN {span} {predicate}"), users.collect())
    }
}

fn is_daily(layout: &Layout) -> bool {
    matches!(layout.kind, LayoutKind::Daily { .. })
}

fn format_pattern(layout: &Layout, name: &str) -> String {
    layout.format_pattern(&format!("{name}{}", if is_daily(layout) { "" } else { ":%u" }))
}

/// Returns the ids of all `LIST` pages, in reply order.
pub fn list_segment_ids(client: &mut Client, terms: &str, count: usize) -> Vec<u32> {
    let (mut ids, mut cursor) = (Vec::new(), "0".to_owned());
    loop {
        let page = client.call_ok(format!("SIGN.SEGMENT {terms} LIST {cursor} COUNT {count}"));
        ids.extend(page.as_array()[1].as_array().iter().map(|id| match id {
            Reply::Int(id) => *id as u32,
            id => id.to_text().parse().unwrap(),
        }));
        cursor = page.as_array()[0].to_text();
        if cursor == "0" {
            return ids;
        }
    }
}

fn verify_segments(case_count: u64, layouts: &[Layout], limits: &[u32]) {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(case_count, |rng| {
        let (today, limit) =
            (pick_date_near(rng, parse_date("2028-01-01"), 40, 70), pick(rng, limits));
        let (ids, mut store, mut setup) =
            (generate_ids(rng, 60, limit), Store::default(), Vec::new());
        let event_types = ["lesson", "buy", "post"].map(|name| {
            let layout = pick(rng, layouts);
            let event_type = EventType::new(rng, name, layout, today, &ids);
            setup.push(event_type.save(&mut store, &layout));
            event_type
        });
        let id_sets = ["club", "staff"].map(|name| {
            let members: BTreeSet<_> = ids.iter().copied().filter(|_| rng.bool()).collect();
            setup.extend(members.iter().map(|id| match is_daily(&layouts[0]) {
                true => format!("SETBIT {name} {id} 1"),
                false => format!("SADD {name} {id}"),
            }));
            (format!("{name} IDS"), members)
        });
        store.load(&mut client);
        client.pipeline(setup);
        let digest = client.get_digest();

        for _ in 0..12 {
            // Without a WEEKSTART in the call, the first scheme's applies to all terms.
            let clock = Rules { week_start: event_types[0].rules.week_start, ..Rules::on(today) };
            let (mut arguments, mut terms) = (Vec::new(), Vec::new());
            let count = pick(rng, &[1, 1, 2, 3, 4, 6, 16]);
            let dated_term_index = rng.usize(..count);
            for index in 0..count {
                let operator =
                    if index == 0 { "OR" } else { pick(rng, &["OR", "OR", "AND", "NOT"]) };
                let (text, users) = match index != dated_term_index && one_in(rng, 3) {
                    true => id_sets[rng.usize(..2)].clone(),
                    false => event_types[rng.usize(..3)].generate_term(rng, &clock),
                };
                arguments.push(if index == 0 { text } else { format!("{operator} {text}") });
                terms.push((operator, users));
            }
            let arguments =
                format!("{} WEEKSTART {} ON {today}", arguments.join(" "), clock.week_start);
            let remaining = evaluate_segment(&terms);
            client.assert_reply(
                format!("SIGN.SEGMENT {arguments}"),
                format_array(remaining.iter().map(BTreeSet::len)),
            );
            let mut listed =
                list_segment_ids(&mut client, &arguments, pick(rng, &[7, 100, 10_000]));
            listed.sort_unstable();
            assert_eq!(
                listed,
                Vec::from_iter(remaining[remaining.len() - 1].clone()),
                "{arguments}"
            );
        }
        assert_eq!(client.get_digest(), digest, "a query wrote a key");
    });
}

#[test]
fn daily_keys_match_model() {
    verify_segments(15, &Layout::list_all()[6..], &[70, 5000, 400_000]);
}

#[test]
fn per_user_keys_match_model() {
    verify_segments(20, &Layout::list_all()[..6], &[70, 5000]);
}
