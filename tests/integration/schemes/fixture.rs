//! A random scheme and its users in the model.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use fastrand::Rng;

use crate::model::random::{self, one_in, pick, pick_date_near};
use crate::model::{Account, Call, Clock, Day, Layout, LayoutKind, Options, Rules, SIGNED, Span};
use crate::model::{Store, User, Zone, add_days, parse_date, random_calls, to_midnight_ms};
use crate::support::{Client, Reply};

/// These ids sort differently as text and as numbers.
pub const IDS: [&str; 7] = ["0", "7", "9", "10", "64", "100", "1001"];
/// The approximate length of each user's history.
pub const HISTORY_DAYS: i64 = 35;

/// A user's id and score.
pub type Row = (String, i64);

pub struct SchemeFixture {
    pub layout: Layout,
    pub rules: Rules,
    pub options: Options,
    pub tz: Zone,
    /// Minutes after midnight.
    pub day_start: i64,
    pub users: BTreeMap<&'static str, User>,
    /// A Unix second.
    pub now: i64,
}

impl SchemeFixture {
    /// The start date is near a daylight saving transition, a far-future new year or the current
    /// date.
    pub fn new(rng: &mut Rng) -> Self {
        let current_date = add_days(Utc::now().date_naive(), -8);
        let start = pick(
            rng,
            &[
                parse_date("2013-03-01"),
                parse_date("2013-10-15"),
                parse_date("2090-12-25"),
                current_date,
            ],
        );
        let today = pick_date_near(rng, start, 6, 6);
        Self::on_date(rng, today)
    }

    pub fn on_date(rng: &mut Rng, today: Day) -> Self {
        let mut app = Self {
            layout: pick(rng, &Layout::list_all()),
            rules: Rules::on(today),
            options: Options::default(),
            tz: Zone::Fixed(0),
            day_start: 0,
            users: BTreeMap::new(),
            now: to_midnight_ms(today) / 1000 + rng.i64(0..96) * 900,
        };
        app.change_rules(rng);
        for id in IDS {
            let mut user = random::generate_user(rng, &app.layout, &app.rules, HISTORY_DAYS);
            if app.is_daily() {
                (user.freezes, user.zone) = (None, None);
            }
            app.users.insert(id, User { cards: 0, ..user });
        }
        app
    }

    pub fn is_daily(&self) -> bool {
        matches!(self.layout.kind, LayoutKind::Daily { .. })
    }

    pub fn today(&self) -> Day {
        self.tz.get_date_at(self.now, self.day_start)
    }

    pub fn change_rules(&mut self, rng: &mut Rng) {
        let today = self.today();
        self.rules = random::generate_rules(rng, today, HISTORY_DAYS);
        self.rules.freezes &= !self.is_daily();
        // Without a span, DAILY reads one key per day since 1970, which is slow.
        if self.is_daily() && self.rules.span.is_none() && !one_in(rng, 8) {
            self.rules.span = Some(Span::UpToToday(add_days(today, -2 * HISTORY_DAYS)));
        }
        self.options = Options {
            earn: (self.rules.freezes && rng.bool()).then(|| pick(rng, &[2, 7])),
            zone: !self.is_daily() && !one_in(rng, 4),
            ..Options::default()
        };
        if matches!(self.rules.span, Some(Span::LastDays(_))) {
            self.options.earn = None;
        }
        (self.tz, self.day_start) =
            (random_calls::generate_zone(rng, today), pick(rng, &[0, 0, 240, 780]));
    }

    /// Flushes the server and writes the users' keys.
    pub fn load(&self, client: &mut Client) {
        self.build_store().load(client);
    }

    pub fn build_store(&self) -> Store {
        let mut store = Store::default();
        for (id, user) in &self.users {
            let (mut layout, mut account) =
                (self.layout, Account { id: format!(":{id}"), user: user.clone() });
            if let LayoutKind::Daily { id: bit } = &mut layout.kind {
                (*bit, account.id) = (id.parse().unwrap(), String::new());
            }
            account.save(&mut store, &layout);
        }
        store
    }

    /// Returns a call on `user` at Unix time `at`, with an optional `TZ`.
    pub fn build_call(&self, user: &User, at: i64, tz: Option<Zone>) -> Call {
        let zone = tz.or(user.zone.filter(|_| self.options.zone)).unwrap_or(self.tz);
        let (today, day_start) = (zone.get_date_at(at, self.day_start), self.day_start);
        Call {
            layout: self.layout,
            rules: Rules { today, ..self.rules.clone() },
            options: self.options.clone(),
            clock: Clock { today, at: Some(at), tz, zone: Some(zone), day_start },
        }
    }

    /// Returns the keys, rules and options, without `TZ`, for the user `id`; pass `%u` for all
    /// users.
    pub fn format_arguments(
        &self,
        id: &str,
        operand: &str,
        rules: &Rules,
        options: &Options,
    ) -> String {
        let call = self.build_call(&User::default(), self.now, None);
        let call = Call { rules: rules.clone(), options: options.clone(), ..call };
        let target = self.layout.format_target(&format!("{SIGNED}:%u"));
        let day_start = format!("DAYSTART {:02}:{:02}", self.day_start / 60, self.day_start % 60);
        format!("{target} {operand} {} {day_start}", call.format_arguments(":%u").join(" "))
            .replace(":%u:%Y%m%d", ":%Y%m%d")
            .replace("DAILY 1001", &format!("DAILY {}", id.replace("%u", "")))
            .replace("%u", id)
    }

    pub fn format_definition(&self) -> String {
        format!("{} TZ {}", self.format_arguments("%u", "", &self.rules, &self.options), self.tz)
    }

    /// Returns the users with a positive score, highest first.
    pub fn rank_users(&self, by: &str) -> Vec<Row> {
        let score = |user: &User| {
            user.compute_score(by, &self.build_call(user, self.now, None).rules) as i64
        };
        let mut rows: Vec<_> =
            self.users.iter().map(|(id, user)| (id.to_string(), score(user))).collect();
        rows.retain(|row| row.1 > 0);
        rows.sort_by_key(|(id, score)| (-score, if self.is_daily() { id.len() } else { 0 }));
        rows
    }
}

/// Returns the clock options without `DAYSTART`, which the scheme provides.
pub fn format_clock_options(clock: &Clock) -> String {
    Clock { day_start: 0, ..*clock }.format_options().join(" ")
}

pub fn parse_row_id(row: &Reply) -> String {
    match &row.as_array()[0] {
        Reply::Int(number) => number.to_string(),
        id => id.to_text(),
    }
}

pub fn parse_rows(rows: &[Reply]) -> Vec<Row> {
    rows.iter().map(|row| (parse_row_id(row), row.as_array()[1].as_int())).collect()
}

/// Returns the rows of all `SIGN.SCAN` pages, sorted by id. `between_pages` runs after each page
/// but the last.
pub fn scan_all_pages(
    client: &mut Client,
    arguments: &str,
    mut between_pages: impl FnMut(&mut Client),
) -> Vec<Reply> {
    let (mut cursor, mut rows) = ("0".to_owned(), Vec::new());
    loop {
        let page = client.call_ok(format!("SIGN.SCAN {cursor} {arguments}"));
        rows.extend_from_slice(page.as_array()[1].as_array());
        cursor = page.as_array()[0].to_text();
        if cursor == "0" {
            rows.sort_by_key(parse_row_id);
            return rows;
        }
        between_pages(client);
    }
}

pub fn format_at_option(second: i64) -> String {
    format!("AT {}", format_instant(second))
}

pub fn format_instant(second: i64) -> String {
    DateTime::from_timestamp(second, 0).unwrap().to_rfc3339()
}
