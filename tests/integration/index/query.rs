//! Random queries that an index serves, and the model's reply to each.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::model::random::{one_in, pick, pick_date_near};
use crate::model::{Activity, ActivityQuery, Period, Rules, Span, User};
use crate::model::{add_days, evaluate_segment, find_first_check_ins, format_array};
use crate::property::segments::list_segment_ids;
use crate::schemes::fixture::{
    HISTORY_DAYS, IDS, Row, SchemeFixture, format_at_option, format_instant, parse_row_id,
    parse_rows, scan_all_pages,
};
use crate::support::Client;

/// The members of the set `friends`. The set `everyone` has all of `IDS`.
pub const FRIENDS: [&str; 4] = ["7", "10", "64", "1001"];
pub const METRICS: [&str; 3] = ["STREAK", "LONGEST", "TOTAL"];

/// Which of two schemes with the same keys and rules a query names.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Index,
    Scan,
}

#[derive(Clone, Copy, Debug)]
enum ScanFilter {
    None,
    AtRisk,
    Ends { after: i64, until: i64 },
}

/// A segment term. Without `min_days` it is `EVERY`.
#[derive(Clone, Copy, Debug)]
struct Term {
    span: Span,
    min_days: Option<usize>,
}

#[derive(Clone, Debug)]
enum QueryKind {
    Top { offset: usize, count: usize },
    UserRank(&'static str),
    ScoreRank(i64),
    Scan { min_streak: i64, page_size: usize, filter: ScanFilter },
    TopTotal(Span),
    Active { span: Span, min_days: usize, by: Option<Period> },
    Retention { span: Span, has_first_cohort: bool },
    Segment { terms: [Term; 2], operator: &'static str, page_size: Option<usize> },
}

#[derive(Clone, Debug)]
pub struct Query {
    kind: QueryKind,
    /// Applies only to rankings.
    metric: &'static str,
    /// Applies only to rankings.
    among_friends: bool,
}

fn generate_span(rng: &mut Rng, app: &SchemeFixture) -> Span {
    let first = pick_date_near(rng, app.today(), HISTORY_DAYS, 2);
    match rng.u8(..3) {
        0 => Span::LastDays(rng.i64(1..20)),
        _ => Span::Between(first, pick_date_near(rng, first, 0, 12)),
    }
}

fn generate_scan(rng: &mut Rng, app: &SchemeFixture) -> QueryKind {
    let after = app.now + rng.i64(-8..60) * 900;
    let ends = ScanFilter::Ends { after, until: after + pick(rng, &[1, 24, 48, 96]) * 900 };
    let filter = match app.rules.goal.is_some() || app.rules.strict {
        true => ScanFilter::None,
        false => pick(rng, &[ScanFilter::None, ScanFilter::AtRisk, ends, ends]),
    };
    let (min_streak, page_size) = (pick(rng, &[1, 1, 3]), pick(rng, &[1, 2, 100]));
    QueryKind::Scan { min_streak, page_size, filter }
}

impl Query {
    pub fn generate(rng: &mut Rng, app: &SchemeFixture) -> Self {
        let (span, mut metric) = (generate_span(rng, app), pick(rng, &METRICS));
        let (offset, count) = pick(rng, &[(0, 10), (0, 10), (0, 2), (1, 3), (4, 1)]);
        let kind = match rng.u8(..12) {
            0..3 => QueryKind::Top { offset, count },
            3 => QueryKind::UserRank(pick(rng, &IDS)),
            4 => QueryKind::ScoreRank(rng.i64(0..6)),
            5..8 => {
                metric = "STREAK";
                generate_scan(rng, app)
            }
            8 => QueryKind::TopTotal(span),
            9 => {
                let by = pick(rng, &[None, Some(Period::Day), Some(Period::Month)]);
                QueryKind::Active { span, min_days: pick(rng, &[1, 1, 3]), by }
            }
            10 => QueryKind::Retention { span, has_first_cohort: rng.bool() },
            _ => QueryKind::Segment {
                terms: [span, generate_span(rng, app)]
                    .map(|span| Term { span, min_days: pick(rng, &[None, Some(1), Some(4)]) }),
                operator: pick(rng, &["AND", "OR", "NOT"]),
                page_size: pick(rng, &[None, None, Some(2)]),
            },
        };
        Self { kind, metric, among_friends: one_in(rng, 5) }
    }

    pub fn is_paged(&self) -> bool {
        matches!(self.kind, QueryKind::Scan { .. } | QueryKind::Segment { page_size: Some(_), .. })
    }

    /// Returns the reply in a form that does not depend on paging or on the type of the ids.
    /// `prefix` starts every key name.
    pub fn send(
        &self,
        client: &mut Client,
        app: &SchemeFixture,
        prefix: &str,
        source: Source,
    ) -> String {
        let scheme = format!("{prefix}{}", if source == Source::Index { "app" } else { "plain" });
        let (at, metric) = (format_at_option(app.now), self.metric);
        let friends = self.among_friends.then(|| format!("AMONG {prefix}friends"));
        let ranking_options = format!("{} {at}", friends.unwrap_or_default());
        // Day columns serve every scheme with the same pattern, unless the query has a set of ids.
        let everyone = (source == Source::Scan).then(|| format!("AMONG {prefix}everyone"));
        let count_options = format!("{} {at}", everyone.unwrap_or_default());
        let command = match self.kind {
            QueryKind::Top { offset, count } => {
                format!("TOP {scheme} BY {metric} OFFSET {offset} COUNT {count} {ranking_options}")
            }
            QueryKind::UserRank(id) => {
                format!("RANK {scheme} USER {id} BY {metric} {ranking_options}")
            }
            QueryKind::ScoreRank(score) => {
                format!("RANK {scheme} SCORE {score} BY {metric} {ranking_options}")
            }
            QueryKind::Scan { min_streak, page_size, filter } => {
                let filter = match filter {
                    ScanFilter::None => String::new(),
                    ScanFilter::AtRisk => "ATRISK".into(),
                    ScanFilter::Ends { after, until } => {
                        format!("ENDS {} {}", format_instant(after), format_instant(until))
                    }
                };
                let arguments = format!(
                    "{scheme} MIN {min_streak} COUNT {page_size} {filter} {ranking_options}"
                );
                return format_array(scan_all_pages(client, &arguments, |_| {}).iter().map(
                    |row| format!("{} {}", parse_row_id(row), format_array(&row.as_array()[1..])),
                ));
            }
            QueryKind::TopTotal(span) => format!("TOP {scheme} BY TOTAL IN {span} {count_options}"),
            QueryKind::Active { span, min_days, by } => {
                let by = by.map(|by| format!("BY {by}")).unwrap_or_default();
                format!("ACTIVE {scheme} IN {span} MIN {min_days} {by} {count_options}")
            }
            QueryKind::Retention { span, has_first_cohort } => {
                let cohort = if has_first_cohort { "COHORT FIRST" } else { "" };
                format!("RETENTION {scheme} IN {span} {cohort} {count_options}")
            }
            QueryKind::Segment { terms, operator, page_size } => {
                let [first, second] = terms.map(|Term { span, min_days }| {
                    let predicate = min_days.map_or("EVERY".into(), |count| format!("MIN {count}"));
                    format!("{scheme} IN {span} {predicate}")
                });
                let empty_set = (source == Source::Scan).then(|| format!("OR {prefix}nobody IDS"));
                let (empty_set, today) = (empty_set.unwrap_or_default(), app.today());
                let arguments = format!("{first} {empty_set} {operator} {second} ON {today}");
                if let Some(page_size) = page_size {
                    let mut ids = list_segment_ids(client, &arguments, page_size);
                    ids.sort_unstable();
                    return format_array(ids);
                }
                format!("SEGMENT {arguments}")
            }
        };
        match client.call(format!("SIGN.{command}")) {
            reply if command.starts_with("TOP") && reply.as_error().is_none() => {
                format!("{:?}", parse_rows(reply.as_array()))
            }
            reply => reply.to_string(),
        }
    }

    pub fn compute_reply(&self, app: &mut SchemeFixture) -> String {
        let mut ranking = app.rank_users(self.metric);
        let all_users = ranking.clone();
        ranking.retain(|row| !self.among_friends || FRIENDS.contains(&row.0.as_str()));
        let format_rank = |score: i64| {
            let higher_count = ranking.iter().filter(|row| row.1 > score).count();
            let rank = if score > 0 { (higher_count + 1).to_string() } else { "nil".into() };
            format!("{{rank: {rank}, score: {score}, of: {}}}", ranking.len())
        };
        let (activity, today) = (&collect_activity(app), app.today());
        let get_rules = |span| Rules { span: Some(span), ..Rules::on(today) };
        match self.kind {
            QueryKind::Top { offset, count } => {
                format!("{:?}", Vec::from_iter(ranking.iter().skip(offset).take(count)))
            }
            QueryKind::UserRank(id) => {
                format_rank(all_users.iter().find(|row| row.0 == id).map_or(0, |row| row.1))
            }
            QueryKind::ScoreRank(score) => format_rank(score),
            QueryKind::Scan { min_streak, filter, .. } => {
                ranking.retain(|row| row.1 >= min_streak);
                ranking.sort();
                format_array(ranking.iter().filter_map(|row| format_scan_row(app, row, filter)))
            }
            QueryKind::TopTotal(span) => {
                let scheme_span = app.rules.span.replace(span);
                let ranking = app.rank_users("TOTAL");
                app.rules.span = scheme_span;
                format!("{ranking:?}")
            }
            QueryKind::Active { span, min_days, by } => {
                ActivityQuery { activity, rules: &get_rules(span), among: None }
                    .format_active(min_days, by)
            }
            QueryKind::Retention { span, has_first_cohort } => {
                let cohorts = has_first_cohort.then(|| find_first_check_ins(activity));
                ActivityQuery { activity, rules: &get_rules(span), among: None }.format_retention(
                    Period::Day,
                    cohorts.as_ref(),
                    None,
                )
            }
            QueryKind::Segment { terms, operator, page_size } => {
                let [first, second] = terms.map(|term| find_matching_users(app, term));
                let steps = evaluate_segment(&[("OR", first), (operator, second)]);
                match page_size {
                    Some(_) => format_array(steps.last().unwrap()),
                    None => format_array(steps.iter().map(BTreeSet::len)),
                }
            }
        }
    }
}

fn collect_activity(app: &SchemeFixture) -> Activity {
    let mut activity = Activity::new();
    for (id, user) in &app.users {
        for day in &user.signed {
            activity.entry(*day).or_default().insert(id.parse().unwrap());
        }
    }
    activity
}

fn find_matching_users(app: &SchemeFixture, term: Term) -> BTreeSet<u32> {
    let rules = Rules { today: app.today(), ..app.rules.clone() };
    let (first, last) = term.span.resolve_bounds(rules.today, rules.week_start);
    let is_match = |user: &User| match term.min_days {
        Some(count) => user.signed.range(first..=last).count() >= count,
        None => user.satisfies_every((first, last), &rules),
    };
    app.users.iter().filter(|(_, user)| is_match(user)).map(|(id, _)| id.parse().unwrap()).collect()
}

/// Returns `None` if `filter` omits the user.
fn format_scan_row(app: &SchemeFixture, (id, streak): &Row, filter: ScanFilter) -> Option<String> {
    let user = &app.users[id.as_str()];
    let call = app.build_call(user, app.now, None);
    let is_at_risk = || user.find_due_date(&call.rules) == Some(call.rules.today);
    match filter {
        ScanFilter::None => Some(format!("{id} [{streak}]")),
        ScanFilter::AtRisk => is_at_risk().then(|| format!("{id} [{streak}]")),
        ScanFilter::Ends { after, until } => {
            let find_start = |day| call.clock.zone.unwrap().find_day_start(day, app.day_start);
            let day_end = find_start(add_days(call.rules.today, 1));
            (is_at_risk() && after < day_end && day_end <= until).then(|| {
                let expires = user.find_streak_end(&call.rules).map(find_start);
                format!("{id} [{streak}, {}]", expires.map_or("nil".into(), |it| it.to_string()))
            })
        }
    }
}
