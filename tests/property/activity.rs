//! Compares `SIGN.ACTIVE`, `SIGN.RETENTION` and `SIGN.LIFECYCLE` with sets of ids, for daily keys,
//! per-user keys and an index.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::model::random::{self, DAILY_SUFFIXES, for_each_seed, one_in, pick, pick_date_near};
use crate::model::{Activity, ActivityQuery, Day, Layout, LayoutKind, Period, Rules, Span, Store};
use crate::model::{OffsetRange, add_days, find_first_check_ins, iter_days, parse_date};
use crate::support::{Client, Server};

const PERIODS: [Period; 3] = [Period::Day, Period::Week, Period::Month];

/// Returns a random subset of a random prefix of `ids`, so that keys differ in length.
fn pick_subset(rng: &mut Rng, ids: &[u32]) -> BTreeSet<u32> {
    let density = pick(rng, &[0.0, 0.1, 0.5, 0.9, 1.0]);
    let length = rng.usize(..ids.len() * 3).min(ids.len());
    let ids = ids[..length].iter().copied();
    ids.filter(|_| rng.f64() < density).collect()
}

fn generate_activity(
    rng: &mut Rng,
    layout: &Layout,
    today: Day,
    history_days: i64,
    ids: &[u32],
) -> Activity {
    let days = iter_days(
        pick_date_near(rng, today, history_days * 3 / 2, 0),
        pick_date_near(rng, today, 0, 3),
    );
    let days = days.filter(|day| layout.can_store(*day));
    days.map(|day| (day, pick_subset(rng, ids))).collect()
}

/// Returns ascending ids below `limit`, many of them at word and block boundaries.
pub fn generate_ids(rng: &mut Rng, count: usize, limit: u32) -> Vec<u32> {
    let id = |_| {
        let (id, step) = (rng.u32(..limit), 1 << rng.u32(..20));
        (id / step * step).saturating_sub(rng.u32(..2))
    };
    Vec::from_iter((0..count).map(id).collect::<BTreeSet<_>>())
}

/// One copy of the `dau` and `new` bitmaps, stored in `layout`. `tag` makes its key names unique.
struct Dataset {
    layout: Layout,
    tag: usize,
}

impl Dataset {
    fn is_daily(&self) -> bool {
        matches!(self.layout.kind, LayoutKind::Daily { .. })
    }

    fn format_pattern(&self, name: &str) -> String {
        let id = if self.is_daily() { "" } else { ":%u" };
        self.layout.format_pattern(&format!("{name}{}{id}", self.tag))
    }

    fn format_target(&self) -> String {
        let layout_arguments =
            if self.is_daily() { "DAILY".into() } else { self.layout.format_arguments() };
        format!("{} {layout_arguments}", self.format_pattern("dau"))
    }

    fn save(&self, store: &mut Store, name: &str, activity: &Activity) {
        let name = format!("{name}{}", self.tag);
        for (day, ids) in activity {
            let daily_key = self.layout.format_key(&name, *day);
            for id in ids {
                match self.is_daily() {
                    true => store.set_bit(&daily_key, *id, true),
                    false => store.set_day(&self.layout, &format!("{name}:{id}"), *day, true),
                }
            }
        }
    }
}

fn generate_offset_range(rng: &mut Rng) -> OffsetRange {
    let [first, other] = [(); 2].map(|()| pick(rng, &[1, 1, 2, 3, 7, 30, 400]));
    pick(rng, &[(first, Some(first)), (first, None), (first.min(other), Some(first.max(other)))])
}

fn format_offset_range(&(first, last): &OffsetRange) -> String {
    match last {
        Some(last) if last == first => first.to_string(),
        _ => format!("{first}..{}", last.map_or_default(|last| last.to_string())),
    }
}

/// Returns a command name, its options and the model's reply. The caller replaces `new` in `COHORT
/// new` with a pattern.
fn generate_query(
    rng: &mut Rng,
    query: &ActivityQuery,
    new: &Activity,
) -> (&'static str, Vec<String>, String) {
    let rules = query.rules;
    let by = rng.bool().then(|| pick(rng, &PERIODS));
    let mut options = rules.format_options("", "");
    options.push(random::generate_clock_options(rng, rules.today));
    options.extend(by.map(|by| format!("BY {by}")));
    if by == Some(Period::Week) && !rules.has_weeks() {
        options.push(format!("WEEKSTART {}", rules.week_start));
    }
    let (from, to) = rules.resolve_bounds();
    let too_long = (to - from).num_days() >= 400 && matches!(by, None | Some(Period::Day));
    if one_in(rng, 4) && !too_long {
        return ("LIFECYCLE", options, query.format_lifecycle(by.unwrap_or(Period::Day)));
    } else if rng.bool() || too_long {
        let min = pick(rng, &[1, 1, 1, 1, 1, 2, 3, 4, 7, 8, 16, 31, 130, 260]);
        options.extend((min > 1).then(|| format!("MIN {min}")));
        if by.is_some_and(|by| by != Period::Day) || too_long || one_in(rng, 3) {
            return ("ACTIVE", options, query.format_active(min, by));
        }
        let length = pick(rng, &[1, 2, 3, 7, 30, 90]);
        options.extend(by.is_none().then(|| "BY DAY".into()));
        options.push(format!("WINDOW {length}"));
        return ("ACTIVE", options, query.format_rolling_active(min, length));
    }
    let first = find_first_check_ins(query.activity);
    let first_new = find_first_check_ins(new);
    let cohorts = [("new", new), ("FIRST", &first), ("new FIRST", &first_new)];
    let cohorts = (!one_in(rng, 4)).then(|| pick(rng, &cohorts));
    options.extend(cohorts.map(|(argument, _)| format!("COHORT {argument}")));
    let columns = [(); 4].map(|()| generate_offset_range(rng));
    let after = rng.bool().then(|| &columns[..rng.usize(1..=4)]);
    options.extend(after.map(|after| {
        format!("AFTER {}", Vec::from_iter(after.iter().map(format_offset_range)).join(","))
    }));
    let expected =
        query.format_retention(by.unwrap_or(Period::Day), cohorts.map(|(_, users)| users), after);
    ("RETENTION", options, expected)
}

/// Stores the same users, with ids below `limit`, in each of `layouts`, and compares random queries
/// with the model.
fn verify_queries(
    rng: &mut Rng,
    client: &mut Client,
    layouts: &[Layout],
    today: Day,
    (history_days, limit): (i64, u32),
) {
    let ids = generate_ids(rng, 200, limit);
    let [active, new] =
        [(); 2].map(|()| generate_activity(rng, &layouts[0], today, history_days, &ids));
    let among = pick_subset(rng, &ids);
    let datasets: Vec<_> =
        (0..).zip(layouts).map(|(tag, &layout)| Dataset { layout, tag }).collect();
    let mut store = Store::default();
    for dataset in &datasets {
        dataset.save(&mut store, "dau", &active);
        dataset.save(&mut store, "new", &new);
    }
    among.iter().for_each(|id| store.set_bit("vip", *id, true));
    store.load(client);
    client.pipeline(among.iter().map(|id| format!("SADD club {id}")));
    client.pipeline(
        datasets.iter().map(|dataset| {
            format!("SIGN.DEFINE scheme{} {}", dataset.tag, dataset.format_target())
        }),
    );
    // An index serves every query on its keys, so only some layouts get one.
    for dataset in datasets.iter().filter(|dataset| dataset.tag % 2 == 1) {
        for name in ["dau", "new"] {
            let target = dataset.format_target().replacen("dau", name, 1);
            client.call_ok(format!("SIGN.DEFINE indexed-{name}{} {target} INDEX", dataset.tag));
        }
    }
    let changes_before = client.get_info_field("persistence", "rdb_changes_since_last_save");

    for _ in 0..8 {
        let mut rules: Rules = random::generate_rules(rng, today, history_days).to_span_only();
        rules.span = Some(random::generate_span(rng, today, history_days));
        let query = ActivityQuery {
            activity: &active,
            rules: &rules,
            among: one_in(rng, 3).then_some(&among),
        };
        let (name, options, expected) = generate_query(rng, &query, &new);
        // A scheme has its own first day of the week.
        let may_use_scheme = !options.iter().any(|option| option.starts_with("WEEKSTART"));
        for dataset in &datasets {
            let cohort = format!("COHORT {}", dataset.format_pattern("new"));
            let mut options: Vec<_> =
                options.iter().map(|o| o.replace("COHORT new", &cohort)).collect();
            let among = if dataset.is_daily() { "AMONG vip" } else { "AMONG club" };
            options.extend(query.among.map(|_| among.into()));
            let users = match may_use_scheme && rng.bool() {
                true => format!("scheme{}", dataset.tag),
                false => dataset.format_target(),
            };
            let command =
                random::shuffle_into_command(rng, format!("SIGN.{name} {users}"), options);
            client.assert_reply(&command, &expected);
            let unsliced_reply = client.call_in_multi(&command).to_string();
            assert_eq!(unsliced_reply, expected, "in MULTI: {command}");
        }
    }
    let changes_after = client.get_info_field("persistence", "rdb_changes_since_last_save");
    assert_eq!(changes_after, changes_before, "a query wrote a key");
}

fn verify_daily_layout(case_count: u64, history_days: i64, limits: &[u32]) {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(case_count, |rng| {
        let today = random::generate_today(rng);
        let layout =
            Layout { kind: LayoutKind::Daily { id: 0 }, suffix: pick(rng, &DAILY_SUFFIXES) };
        if layout.can_store(today) {
            let limit = pick(rng, limits);
            verify_queries(rng, &mut client, &[layout], today, (history_days, limit));
        }
    });
}

fn verify_all_layouts(case_count: u64, history_days: i64, limit: u32) {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(case_count, |rng| {
        let today = pick_date_near(rng, parse_date("2028-01-01"), 70, 70);
        verify_queries(rng, &mut client, &Layout::list_all(), today, (history_days, limit));
    });
}

#[test]
fn small_daily_keys_match_model() {
    verify_daily_layout(80, 50, &[1, 9, 70, 600, 5000]);
}

#[test]
fn multi_year_spans_match_model() {
    verify_daily_layout(20, 1000, &[9, 20]);
}

#[test]
fn multi_block_daily_keys_match_model() {
    verify_daily_layout(12, 50, &[600_000, 3_000_000]);
}

#[test]
fn every_layout_matches_model() {
    verify_all_layouts(16, 50, 100);
}

#[test]
fn every_layout_matches_model_over_years() {
    verify_all_layouts(8, 1200, 9);
}

#[test]
fn multi_batch_queries_match_model() {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(1, |rng| {
        let (today, ids) = (parse_date("2026-03-04"), Vec::from_iter(0..9000));
        let pick_users = |day| (day, ids.iter().copied().filter(|_| one_in(rng, 4)).collect());
        let activity = iter_days(parse_date("2026-02-22"), today).map(pick_users).collect();
        let (dataset, mut store) =
            (Dataset { layout: Layout::list_all()[0], tag: 0 }, Store::default());
        dataset.save(&mut store, "dau", &activity);
        store.load(&mut client);
        let rules = Rules { span: Some(Span::LastDays(7)), ..Rules::on(today) };
        let query = ActivityQuery { activity: &activity, rules: &rules, among: None };
        let format_query =
            |name, rest| format!("SIGN.{name} {} IN 7d ON {today} {rest}", dataset.format_target());
        client.assert_reply(
            format_query("ACTIVE", "BY DAY"),
            query.format_active(1, Some(Period::Day)),
        );
        client.assert_reply(
            format_query("ACTIVE", "BY DAY WINDOW 3"),
            query.format_rolling_active(1, 3),
        );
        client.assert_reply(format_query("LIFECYCLE", ""), query.format_lifecycle(Period::Day));
        let first = find_first_check_ins(&activity);
        let expected = query.format_retention(Period::Day, Some(&first), None);
        client.assert_reply(format_query("RETENTION", "COHORT FIRST"), expected);
    });
}

/// `TOP` skips a day whose key is shorter than the current block. Padding the keys must not change
/// the ranking.
#[test]
fn daily_key_length_does_not_affect_ranking() {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(40, |rng| {
        let today = pick_date_near(rng, parse_date("2028-01-01"), 70, 70);
        let (layout, mut store) = (Layout::list_all()[6], Store::default());
        for day in iter_days(add_days(today, -60), add_days(today, 1)) {
            for name in ["s", "f"] {
                store
                    .values
                    .insert(layout.format_key(&format!("padded-{name}"), day), vec![0; 1500]);
            }
        }
        for id in [0, 2047, 2048, 5000, 11_000] {
            for name in ["s", "f"] {
                let mut is_set = rng.bool();
                for day in iter_days(add_days(today, -60), add_days(today, 1)) {
                    is_set ^= one_in(rng, if is_set { 4 } else { 8 });
                    for name in [name.into(), format!("padded-{name}")].iter().filter(|_| is_set) {
                        store.set_bit(&layout.format_key(name, day), id, true);
                    }
                }
            }
        }
        store.load(&mut client);
        for _ in 0..20 {
            let today = pick_date_near(rng, today, 20, 0);
            let mut rules = Rules { freezes: false, ..random::generate_rules(rng, today, 50) };
            rules.span = rules.span.or(Some(Span::LastDays(70)));
            let by = pick(rng, &["STREAK", "LONGEST", "TOTAL"]);
            let [unpadded, padded] = ["", "padded-"].map(|prefix| {
                let options = rules.format_options(&format!("{prefix}f:%Y%m%d"), "").join(" ");
                format!("SIGN.TOP {prefix}s:%Y%m%d DAILY BY {by} ON {today} {options}")
            });
            let expected = client.call_ok(padded);
            client.assert_reply(unpadded, expected);
        }
    });
}
