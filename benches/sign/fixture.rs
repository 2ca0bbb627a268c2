//! A server loaded with the baseline scripts and a dataset.

use chrono::{NaiveDate, TimeDelta, Timelike, Utc};
use fastrand::Rng;

use crate::Bench;
use crate::data::Dataset;
use crate::support::{Client, Reply, Server, ServerBuilder};

/// Commands refer to these as `EVALSHA name …`.
const SCRIPTS: [(&str, &str); 3] = [
    ("monthly", include_str!("../lua/monthly.lua")),
    ("since", include_str!("../lua/since.lua")),
    ("call", "return redis.call(unpack(ARGV))"),
];

/// Returns a zone in which it is about noon, so that no run crosses midnight, and its date.
pub fn find_noon_zone() -> (String, NaiveDate) {
    static NOW: std::sync::LazyLock<chrono::DateTime<Utc>> = std::sync::LazyLock::new(Utc::now);
    let offset_hours = 12 - i64::from(NOW.hour());
    (format!("Etc/GMT{:+}", -offset_hours), (*NOW + TimeDelta::hours(offset_hours)).date_naive())
}

pub struct BenchmarkFixture {
    /// The connection for timed calls; RESP2 by default.
    pub client: Client,
    pub server: Server,
    pub data: Dataset,
    /// Shuffled, so that calls on a large dataset miss the CPU cache.
    pub users: Vec<u32>,
    hashes: Vec<(String, String)>,
}

impl BenchmarkFixture {
    pub fn new(server: Server, data: &Dataset) -> Self {
        let mut client = server.connect_resp2().without_read_timeout();
        client.call_ok(["CONFIG", "SET", "sign.timezone", &find_noon_zone().0]);
        client.call_ok(["FUNCTION", "LOAD", include_str!("../lua/tuned.lua")]);
        let hashes = SCRIPTS.map(|(name, code)| {
            let hash = client.call_ok(["SCRIPT", "LOAD", code]).to_text();
            (format!("EVALSHA {name}"), format!("EVALSHA {hash}"))
        });
        data.load(&mut client);
        let mut users = Vec::from_iter(data.ids());
        Rng::with_seed(1).shuffle(&mut users);
        Self { client, server, data: data.clone(), users, hashes: hashes.into() }
    }

    pub fn expand_template(&self, line: &str, user: u32) -> String {
        let line = self.data.expand_template(line, user);
        match self.hashes.iter().find(|(name, _)| line.starts_with(name)) {
            Some((name, hash)) => line.replacen(name, hash, 1),
            None => line,
        }
    }

    /// Expands `lines` for each of `users`.
    pub fn expand_commands(&self, lines: &[String], users: &[u32]) -> Vec<String> {
        users
            .iter()
            .flat_map(|user| lines.iter().map(|line| self.expand_template(line, *user)))
            .collect()
    }

    /// Runs a command that has no user id, and panics on an error reply.
    pub fn call_ok(&mut self, line: &str) -> Reply {
        self.client.call_ok(self.expand_template(line, 0))
    }

    pub fn run_for_users(&mut self, lines: &[String], users: &[u32]) {
        for users in users.chunks(5000) {
            self.client.pipeline(self.expand_commands(lines, users));
        }
    }

    pub fn run_for_all_users(&mut self, lines: &[String]) {
        self.run_for_users(lines, &self.users.clone());
    }
}

impl Bench {
    /// Starts a fixture with this build, and a second one with the `--against` build if there is
    /// one.
    pub fn start_fixtures(&self, data: &Dataset) -> Vec<BenchmarkFixture> {
        let other = self.options.against.iter().map(|module| {
            ServerBuilder::default().without_module().config(&format!("loadmodule {module:?}"))
        });
        let setups = [ServerBuilder::default()].into_iter().chain(other);
        setups.map(|setup| BenchmarkFixture::new(setup.start(), data)).collect()
    }
}

pub fn get_info_number(client: &mut Client, section: &str, field: &str) -> f64 {
    client.get_info_field(section, field).parse().expect("a number")
}
