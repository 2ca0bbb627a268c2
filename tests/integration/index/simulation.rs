//! Applies random changes to a scheme's keys on a primary, and compares the indexed answers with a
//! scan's and the model's, there and on the replica.
//!
//! The model's users are read back from the keys, so any command may change them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use chrono::Utc;
use fastrand::Rng;

use super::fixture::get_state;
use super::query::{FRIENDS, METRICS, Query, Source};
use crate::fixture::get_info_number;
use crate::model::random::{PrintOnFailure, one_in, pick, pick_date_near};
use crate::model::random_calls::generate_zone;
use crate::model::{BALANCE, Day, Days, FROZEN, Freezes, Layout, LayoutKind, MAX_DATE, SIGNED};
use crate::model::{User, ZONE, Zone, add_days, iter_days, parse_date};
use crate::schemes::fixture::{HISTORY_DAYS, IDS, SchemeFixture, format_at_option};
use crate::support::{Client, Command, Reply, wait_until};

/// A test may give this zone the rules of `Simulation::custom_zone`.
pub const CUSTOM_ZONE_NAME: &str = "America/Vancouver";

pub struct Simulation {
    pub app: SchemeFixture,
    pub primary: Client,
    pub replica: Client,
    pub custom_zone: Zone,
    /// The start of every key name. In a cluster it is a hash tag.
    prefix: &'static str,
    /// The instant around which all writes and queries are.
    start_instant: i64,
    /// Covers every day that a write can name.
    writable_days: RangeInclusive<Day>,
    command_log: PrintOnFailure,
}

/// Most fixtures are at the current date, because the stored scores are those of the server's clock.
pub fn generate_fixture(rng: &mut Rng) -> SchemeFixture {
    if one_in(rng, 3) {
        return SchemeFixture::new(rng);
    }
    let mut app = SchemeFixture::on_date(rng, Utc::now().date_naive());
    app.now = Utc::now().timestamp();
    app
}

impl Simulation {
    pub fn start(
        rng: &mut Rng,
        app: SchemeFixture,
        prefix: &'static str,
        primary: Client,
        replica: Client,
    ) -> Self {
        let today = app.today();
        let mut simulation = Self {
            primary,
            replica,
            custom_zone: Zone::Fixed(0),
            prefix,
            start_instant: app.now,
            writable_days: add_days(today, -2 * HISTORY_DAYS)..=add_days(today, 2 * HISTORY_DAYS),
            command_log: PrintOnFailure(format!("{:#?}", app.users)),
            app,
        };
        simulation.flush_and_load(rng, "FLUSHALL");
        simulation
    }

    pub fn send(&mut self, command: impl Into<Command>) -> Reply {
        let command = command.into();
        let reply = self.primary.call(&command);
        self.command_log.0 += &format!("\n{command} -> {reply}");
        reply
    }

    #[track_caller]
    pub fn send_ok(&mut self, command: impl Into<Command>) -> Reply {
        let reply = self.send(command);
        assert_eq!(reply.as_error(), None);
        reply
    }

    /// Runs `flush`, then writes the model's users and the schemes in either order.
    pub fn flush_and_load(&mut self, rng: &mut Rng, flush: &str) {
        self.send_ok(flush);
        let (prefix, defines_first) = (self.prefix, rng.bool());
        if defines_first {
            self.define_schemes(rng);
        }
        let values = self.app.build_store().values.into_iter();
        self.primary.pipeline(
            values.map(|(key, value)| Command::from(format!("SET {prefix}{key}")).arg(value)),
        );
        let is_daily = self.app.is_daily();
        for (set, ids) in [("friends", &FRIENDS[..]), ("everyone", &IDS)] {
            self.primary.pipeline(ids.iter().map(|id| match is_daily {
                true => format!("SETBIT {prefix}{set} {id} 1"),
                false => format!("SADD {prefix}{set} {id}"),
            }));
        }
        if !defines_first {
            self.define_schemes(rng);
        }
    }

    /// Defines `app` with a random index, and `plain` with the same rules and none.
    fn define_schemes(&mut self, rng: &mut Rng) {
        let (prefix, definition) = (self.prefix, self.app.format_definition());
        let add_prefix = |word: &str| match word.contains('%') {
            true => format!("{prefix}{word}"),
            false => word.into(),
        };
        let definition = Vec::from_iter(definition.split_whitespace().map(add_prefix)).join(" ");
        let boards = METRICS.map(|metric| format!("BOARD {prefix}{metric} {metric}"));
        let mut options = [&boards[..], &["INDEX".into()]].concat();
        if one_in(rng, 3) {
            rng.shuffle(&mut options);
            options.truncate(rng.usize(1..4));
        }
        self.send_ok(format!("SIGN.DEFINE {prefix}app {definition} {}", options.join(" ")));
        self.send_ok(format!("SIGN.DEFINE {prefix}plain {definition}"));
    }

    fn pick_day(&self, rng: &mut Rng) -> Day {
        let days_before = pick(rng, &[2, 2, HISTORY_DAYS]);
        pick_date_near(rng, self.app.today(), days_before, 2)
    }

    /// Returns the layout and the key name, without its date, of a user's bitmap.
    fn locate_bitmap(&self, role: &str, id: &str) -> (Layout, String) {
        let (layout, prefix) = (self.app.layout, self.prefix);
        match self.app.is_daily() {
            true => {
                let kind = LayoutKind::Daily { id: id.parse().unwrap() };
                (Layout { kind, ..layout }, format!("{prefix}{role}"))
            }
            false => (layout, format!("{prefix}{role}:{id}")),
        }
    }

    /// Returns the key and bit offset of a random day of a random user.
    fn pick_bit(&self, rng: &mut Rng) -> (String, u32) {
        let role = pick(rng, &[SIGNED, SIGNED, SIGNED, FROZEN]);
        let ((layout, name), day) = (self.locate_bitmap(role, pick(rng, &IDS)), self.pick_day(rng));
        (layout.format_key(&name, day), layout.get_bit_offset(day))
    }

    /// Returns a random key of a user. It may not exist.
    pub fn pick_key(&self, rng: &mut Rng) -> String {
        match one_in(rng, 4) {
            true => format!("{}{}:{}", self.prefix, pick(rng, &[ZONE, BALANCE]), pick(rng, &IDS)),
            false => self.pick_bit(rng).0,
        }
    }

    /// The rules may reject the write, which then changes nothing.
    fn send_module_write(&mut self, rng: &mut Rng) {
        let (day, zone) = (self.pick_day(rng), generate_zone(rng, self.app.today()));
        let (name, operand) = match rng.u8(..12) {
            0 => ("MAKEUP", day.to_string()),
            1 => ("REVOKE", day.to_string()),
            2 => ("EXCUSE", day.to_string()),
            3 => ("GRANT", rng.i8(-2..5).to_string()),
            4 => ("IMPORT", format!("DAYS {}..{day}", add_days(day, -rng.i64(0..9)))),
            5 => (pick(rng, &["SYNC", "IN"]), format!("TZ {zone}")),
            6 => ("DEL", pick(rng, &["", "ALL"]).into()),
            _ => ("IN", String::new()),
        };
        let scheme = format!("{}{}", self.prefix, pick(rng, &["app", "plain"]));
        let (id, at) = (pick(rng, &IDS), format_at_option(self.app.now));
        self.send(format!("SIGN.{name} {scheme} USER {id} {operand} {at}"));
    }

    /// The write fails if a key is missing or has the wrong type.
    fn send_native_write(&mut self, rng: &mut Rng) {
        let ((key, offset), (other_key, _)) = (self.pick_bit(rng), self.pick_bit(rng));
        let (prefix, id) = (self.prefix, pick(rng, &IDS));
        let command = match rng.u8(..14) {
            0 => format!("{} {}", pick(rng, &["DEL", "UNLINK"]), self.pick_key(rng)),
            1 => format!("RENAME {key} {other_key}"),
            2 => format!("COPY {key} {other_key} REPLACE"),
            3 => format!("BITOP {} {key} {key} {other_key}", pick(rng, &["OR", "AND", "XOR"])),
            4 => format!("RENAME {key} {prefix}unrelated"),
            5 => format!("RENAME {prefix}unrelated {key}"),
            6 => format!("SET {prefix}{BALANCE}:{id} {}", rng.u8(..6)),
            7 => format!("SET {prefix}{ZONE}:{id} {}", generate_zone(rng, self.app.today())),
            8 => format!("BITFIELD {key} SET u1 {offset} 1"),
            _ => format!("SETBIT {key} {offset} {}", pick(rng, &[0, 1, 1])),
        };
        self.send(command);
    }

    /// Sets a short TTL, lets the indexes read the key, and waits until the TTL has passed. With
    /// active expiry disabled, the key then stays until a call reads it.
    fn expire_key(&mut self, rng: &mut Rng) {
        let key = self.pick_key(rng);
        let expiry_millis = Utc::now().timestamp_millis() + 10;
        self.send_ok(format!("PEXPIREAT {key} {expiry_millis}"));
        self.wait_for_indexes();
        wait_until("the TTL has passed", || Utc::now().timestamp_millis() > expiry_millis + 1);
    }

    /// Makes a key the only candidate for eviction, and fills the server.
    fn evict_key(&mut self, rng: &mut Rng) {
        let key = self.pick_key(rng);
        self.wait_for_indexes();
        self.send_ok(format!("EXPIRE {key} 100000"));
        self.send_ok("CONFIG SET maxmemory-policy volatile-random maxmemory 1");
        wait_until("the key is evicted", || self.primary.call_ok(["EXISTS", &key]).as_int() == 0);
        self.send_ok("CONFIG SET maxmemory 0");
    }

    /// Applies one change that is valid both in a cluster and on a standalone server.
    pub fn apply_random_change(&mut self, rng: &mut Rng) {
        match rng.u8(..40) {
            0 => {
                self.app.change_rules(rng);
                self.define_schemes(rng);
            }
            1 => drop(self.send_ok(format!("SIGN.SYNC {}app", self.prefix))),
            2 | 3 => self.expire_key(rng),
            4 | 5 => self.evict_key(rng),
            6..22 => self.send_module_write(rng),
            _ => self.send_native_write(rng),
        }
    }

    /// Waits until the replica has caught up, and both nodes have finished their builds.
    pub fn wait_for_indexes(&mut self) {
        let offset = get_info_number(&mut self.primary, "replication", "master_repl_offset");
        wait_until("the replica has caught up", || {
            get_info_number(&mut self.replica, "replication", "slave_repl_offset") >= offset
        });
        let expected = if self.app.is_daily() { "none" } else { "ready" };
        for node in [&mut self.primary, &mut self.replica] {
            let scheme = format!("{}app", self.prefix);
            wait_until("the index is ready", || get_state(node, &scheme) == expected);
        }
    }

    /// Replaces the model's users with those that the primary's keys hold.
    fn read_users(&mut self) {
        let keys = self.primary.call_ok(format!("KEYS {}*:*", self.prefix));
        let keys = keys.as_array().iter().map(Reply::to_text);
        let keys = keys.filter(|key| !key.starts_with("sign-module:"));
        let values: BTreeMap<_, _> =
            keys.map(|key| (key.clone(), self.primary.get_bytes(key))).collect();
        for id in IDS {
            let read_text =
                |role| Some(values.get(&format!("{}{role}:{id}", self.prefix))?.to_text());
            let user = User {
                signed: self.decode_days(&values, SIGNED, id),
                frozen: self.decode_days(&values, FROZEN, id),
                freezes: read_text(BALANCE).map(|text| parse_freezes(&text)),
                zone: read_text(ZONE).map(|text| self.parse_zone(&text)),
                ..User::default()
            };
            self.app.users.insert(id, user);
        }
    }

    fn decode_days(&self, values: &BTreeMap<String, Reply>, role: &str, id: &str) -> Days {
        let ((layout, name), mut days) = (self.locate_bitmap(role, id), Days::new());
        let writable_days = iter_days(*self.writable_days.start(), *self.writable_days.end());
        let mut key_ranges =
            Vec::from_iter(writable_days.map(|day| layout.get_key_date_range(day, MAX_DATE)));
        key_ranges.dedup();
        for (first, last) in key_ranges {
            let Some(value) = values.get(&layout.format_key(&name, first)) else { continue };
            for (index, byte) in (0..).zip(value.as_bytes()).filter(|(_, byte)| **byte != 0) {
                let offsets = (0..8).filter(|bit| byte & (0x80 >> bit) != 0);
                let first_offset = i64::from(layout.get_bit_offset(first));
                let set_days = offsets.map(|bit| add_days(first, index * 8 + bit - first_offset));
                days.extend(set_days.filter(|day| (first..=last).contains(day)));
            }
        }
        days
    }

    fn parse_zone(&self, text: &str) -> Zone {
        match text.parse::<chrono::FixedOffset>() {
            Ok(offset) => Zone::Fixed(offset.local_minus_utc() / 60),
            Err(_) if text == CUSTOM_ZONE_NAME => self.custom_zone,
            Err(_) => Zone::Named(text.parse().unwrap()),
        }
    }

    /// Moves the instant of the following calls, and returns random queries.
    fn generate_queries(&mut self, rng: &mut Rng, count: usize) -> Vec<Query> {
        let max_quarters = pick(rng, &[0, 0, 30, 200, 800]);
        self.app.now = self.start_instant + rng.i64(-max_quarters / 4..=max_quarters) * 900;
        self.command_log.0 += &format!("\nqueries {}", format_at_option(self.app.now));
        (0..count).map(|_| Query::generate(rng, &self.app)).collect()
    }

    pub fn verify_queries(&mut self, rng: &mut Rng, count: usize) {
        self.wait_for_indexes();
        let queries = self.generate_queries(rng, count);
        // The indexes answer first, because a scan on the primary deletes the expired keys.
        let [replica_replies, primary_replies] =
            [&mut self.replica, &mut self.primary].map(|node| {
                let send = |query: &Query| query.send(node, &self.app, self.prefix, Source::Index);
                Vec::from_iter(queries.iter().map(send))
            });
        self.read_users();
        for (index, query) in queries.iter().enumerate() {
            let _failure_context = PrintOnFailure(format!("{query:?}\n{:#?}", self.app.users));
            let scan_reply = query.send(&mut self.primary, &self.app, self.prefix, Source::Scan);
            assert_eq!(primary_replies[index], scan_reply, "the primary's index and the scan");
            assert_eq!(replica_replies[index], scan_reply, "the replica's index and the scan");
            assert_eq!(scan_reply, query.compute_reply(&mut self.app), "the scan and the model");
        }
    }

    /// Damages a key, compares the indexes with the scan, and deletes the key. The model has no
    /// damaged keys.
    pub fn verify_queries_with_damaged_key(&mut self, rng: &mut Rng) {
        let key = self.pick_key(rng);
        self.send_ok(["DEL", &key]);
        self.send_ok(["HSET", &key, "field", "value"]);
        self.wait_for_indexes();
        for query in self.generate_queries(rng, 8) {
            let expected = query.send(&mut self.primary, &self.app, self.prefix, Source::Scan);
            for node in [&mut self.primary, &mut self.replica] {
                let reply = query.send(node, &self.app, self.prefix, Source::Index);
                assert_eq!(reply, expected, "{query:?}");
            }
        }
        self.send_ok(["DEL", &key]);
    }

    /// Asserts that both nodes of a slot migration give the model's reply or a retryable error. The
    /// keys must not have changed since `verify_queries`.
    pub fn verify_queries_during_migration(
        &mut self,
        rng: &mut Rng,
        source: &mut Client,
        target: &mut Client,
    ) {
        // `NOBOARD` comes from a new owner whose build has not finished.
        const RETRYABLE_ERRORS: [&str; 4] = ["-TRYAGAIN ", "-ASK ", "-MOVED ", "-NOBOARD "];
        for query in self.generate_queries(rng, 16).iter().filter(|query| !query.is_paged()) {
            let source_reply = query.send(source, &self.app, self.prefix, Source::Index);
            if source_reply.starts_with("-ASK ") {
                target.call_ok("ASKING");
            }
            for reply in [source_reply, query.send(target, &self.app, self.prefix, Source::Index)] {
                if !RETRYABLE_ERRORS.iter().any(|prefix| reply.starts_with(prefix)) {
                    assert_eq!(reply, query.compute_reply(&mut self.app), "{query:?}");
                }
            }
        }
    }
}

fn parse_freezes(text: &str) -> Freezes {
    let mut parts = text.split(' ');
    Freezes { count: parts.next().unwrap().parse().unwrap(), from: parts.next().map(parse_date) }
}
