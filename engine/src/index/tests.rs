//! Compares indexed answers with scans on the mock host, whose clock a test controls.

use crate::calendar::Day;
use crate::host::mock::{MockHost, START_TIME};
use crate::host::{Host, Key, Reply, Scalar};

const KEYS: [(&str, &str); 3] = [
    ("s:%u:%Y%m MONTHLY", "FROZEN f:%u:%Y%m"),
    ("s:%u:%Y YEARLY", "FROZEN f:%u:%Y"),
    ("s:%u SINCE 2026-01-01", "FROZEN f:%u"),
];
const RULES: [&str; 14] = [
    "",
    "STRICT",
    "REST SAT,SUN",
    "GRACE 2",
    "GOAL 2 WEEK",
    "IN WEEK",
    "IN MONTH GRACE 1",
    "IN 5d",
    "IN 2026-03-01..2026-03-12",
    "IN 2026-03-06..",
    "{FROZEN} GOAL 3 WEEK REST SUN",
    "{FROZEN} FREEZES n:%u",
    "{FROZEN} FREEZES n:%u REST SAT IN MONTH",
    "{FROZEN} FREEZES n:%u STRICT",
];
const CHANGES: [&str; 11] = [
    "REST TUE,WED",
    "REST NONE",
    "GOAL 1 WEEK",
    "GRACE 0",
    "GRACE 3",
    "DAYSTART 00:00",
    "DAYSTART 14:00",
    "HIDDEN YES",
    "HIDDEN YES",
    "HIDDEN NO",
    "RESET",
];
/// New York changes its offset on 2026-03-08.
const ZONES: [&str; 4] = ["UTC", "America/New_York", "+14:00", "-12:00"];
const USER_COUNT: u32 = 8;

struct Scenario {
    host: MockHost,
    /// The `DEFINE` command without its index options.
    definition: String,
    random: fastrand::Rng,
    now: i64,
}

impl Scenario {
    fn new(seed: u64) -> Self {
        let mut scenario = Self {
            host: MockHost::default(),
            definition: String::new(),
            random: fastrand::Rng::with_seed(seed),
            now: START_TIME,
        };
        scenario.define_scheme(seed as usize);
        scenario
    }

    fn choose<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn define_scheme(&mut self, layout: usize) {
        let (bitmap, frozen) = KEYS[layout % KEYS.len()];
        let rules = self.choose(&RULES).replace("{FROZEN}", frozen);
        let (zone, extra) =
            (self.choose(&ZONES), self.choose(&["", "ZONE z:%u", "DAYSTART 02:30", "KEEP 3"]));
        let settings = self.choose(&["", "SETTINGS o:%u", "SETTINGS o:%u"]);
        let definition = format!("SIGN.DEFINE c {bitmap} TZ {zone} {rules} {extra} {settings}");
        self.definition = definition.split_whitespace().collect::<Vec<_>>().join(" ");
        let all_options = "BOARD b1 BOARD b2 LONGEST BOARD b3 TOTAL INDEX";
        let boards = self.choose(&[all_options, all_options, "INDEX"]);
        assert_eq!(self.host.run(format!("{} {boards}", self.definition)), Ok(Reply::Ok));
    }

    /// The key and bit offset of one of the user's days near today.
    fn locate_day(&mut self, layout: usize, id: u32) -> (Vec<u8>, u64) {
        let instant = self.now + self.random.i64(-12..3) * Day::SECONDS;
        let target = KEYS[layout % KEYS.len()].0.replace("%u", &id.to_string());
        let reply = self.host.run(format!("SIGN.LOCATE {target} TZ UTC AT {instant}")).unwrap();
        let Reply::Map(fields) = reply else { panic!("expected a map") };
        let [_, (_, Scalar::Bytes(key)), (_, Scalar::Integer(offset))] = &fields[..] else {
            panic!()
        };
        let mut key = key.to_vec();
        key[0] = self.choose(b"ssssf");
        (key, *offset as u64)
    }

    fn apply_random_change(&mut self, layout: usize) {
        let id = self.random.u32(..USER_COUNT);
        let (key, offset) = self.locate_day(layout, id);
        match self.random.u32(..45) {
            0..14 => _ = self.host.run(format!("SIGN.IN c USER {id}")),
            14..26 => {
                if self.host.run([b"SIGN.STREAK ", &key[..], b" OFFSET 0"].concat()).is_ok() {
                    self.host.set_bit(key, offset, self.random.u32(..5) > 0);
                }
            }
            26 | 27 => self.host.delete_key(key),
            28 | 29 => self.host.set_expiry(key, (self.now + self.random.i64(1..200_000)) * 1000),
            30 => {
                self.host.delete_key(&key);
                self.host.add_set_member(key, "wrong type");
            }
            31 | 32 => {
                let zone = self.choose(&[&ZONES[..], &["damaged"]].concat());
                self.host.set_string(format!("z:{id}"), zone);
            }
            33 => {
                let value = self.choose(&["1", "3", "damaged"]);
                self.host.set_string(format!("n:{id}"), value);
            }
            34 => _ = self.host.run(format!("SIGN.GRANT c USER {id} 2")),
            35 if self.random.u32(..4) == 0 => self.define_scheme(layout),
            35 => self.host.run_maintenance(),
            40..45 => self.alter_rules(id),
            _ => {
                self.now += self.random.i64(0..130_000);
                self.host.set_time(self.now);
            }
        }
    }

    /// A change that does not fit the definition fails, and so changes nothing.
    fn alter_rules(&mut self, id: u32) {
        let from = Day::MIN + (self.now / Day::SECONDS) as i32 + self.random.i32(-6..3);
        let change = self.choose(&CHANGES);
        match self.random.u32(..16) {
            0 => self.host.set_string(format!("o:{id}"), "damaged"),
            1 => self.host.delete_key(format!("o:{id}")),
            2 => _ = self.host.run(format!("SIGN.ALTER c REST {from}")),
            3..6 => _ = self.host.run(format!("SIGN.ALTER c {change} FROM {from}")),
            6..10 => _ = self.host.run(format!("SIGN.ALTER c USER {id} {change} FROM {from}")),
            _ => _ = self.host.run(format!("SIGN.ALTER c USER {id} {change}")),
        }
    }

    fn list_queries(&mut self) -> Vec<String> {
        let at = match self.random.u32(..4) {
            0 => format!(" AT {}", self.now + self.random.i64(-300_000..300_000)),
            _ => String::new(),
        };
        let (id, now) = (self.random.u32(..USER_COUNT), self.now);
        let mut queries = Vec::from([
            "SIGN.SCAN 0 c COUNT 1000".to_owned(),
            "SIGN.SCAN 0 c COUNT 1000 ATRISK".into(),
            format!("SIGN.SCAN 0 c COUNT 1000 ENDS {now} {}", now + 40_000),
            "SIGN.ACTIVE c IN 14d BY DAY".into(),
            "SIGN.RETENTION c IN 2026-03-01..2026-03-09 COHORT FIRST".into(),
            "SIGN.SEGMENT c IN 7d MIN 2 NOT c IN 1d".into(),
            "SIGN.SEGMENT c IN 3d EVERY".into(),
            format!("SIGN.STATS c USER {id}"),
            "SIGN.LIFECYCLE c IN 5d".into(),
            "SIGN.RETENTION c IN 9d AFTER 1..2,3..".into(),
            format!("SIGN.SCAN 0 c COUNT 1000 LOST {} {}", now - 150_000, now + 100_000),
            format!("SIGN.SCAN 0 c COUNT 1000 LOST {} {}", now - 900_000, now - 150_000),
        ]);
        let span = self.choose(&["MONTH", "WEEK", "3d", "2026-03", "2d TZ +09:00"]);
        for metric in ["STREAK", "LONGEST", "TOTAL", &format!("TOTAL IN {span}")] {
            queries.extend([
                format!("SIGN.TOP c BY {metric}"),
                format!("SIGN.RANK c USER {id} BY {metric}"),
                format!("SIGN.RANK c USER {id} BY {metric} AROUND 1"),
                format!("SIGN.HISTOGRAM c BY {metric}"),
            ]);
        }
        queries.into_iter().map(|query| query + &at).collect()
    }
}

/// An index and a scan list a page's rows in different orders.
fn sort_page(reply: Reply) -> Reply {
    let Reply::Array(parts) = &reply else { return reply };
    let [_, Reply::Rows { width, cells }] = &parts[..] else { return reply };
    let mut rows = Vec::from_iter(cells.chunks(*width).map(|row| format!("{row:?}")));
    rows.sort();
    Reply::Lines(rows)
}

#[test]
fn indexed_answers_equal_scans_under_writes_expiry_and_passing_time() {
    for seed in 0..150 {
        let mut scenario = Scenario::new(seed);
        for round in 0..12 {
            (0..15).for_each(|_| scenario.apply_random_change(seed as usize));
            let mut unindexed = scenario.host.clone_restarted();
            unindexed.max_scan_count = 1000;
            let stored_text = unindexed.read_string(Key::derived(b"c")).unwrap().unwrap();
            let changes = crate::scheme::text::deserialize(stored_text).unwrap().changes;
            unindexed.set_string(
                "c",
                crate::scheme::text::serialize(
                    scenario.definition.as_bytes().split(|&byte| byte == b' ').skip(2),
                    changes.as_ref(),
                ),
            );
            for query in scenario.list_queries() {
                let [actual, expected] = [&mut scenario.host, &mut unindexed]
                    .map(|host| host.run(&query).map(sort_page));
                assert_eq!(
                    actual, expected,
                    "seed {seed}, round {round}: {}; {query}",
                    scenario.definition
                );
            }
        }
    }
}

#[test]
fn ranking_reads_no_user_key_after_a_restart_or_a_midnight() {
    let mut host = MockHost::default();
    host.run("SIGN.DEFINE c s:%u:%Y%m MONTHLY TZ UTC BOARD b").unwrap();
    for id in 0..100 {
        host.set_bit(format!("s:{id}:202603"), u64::from(id % 2 == 0), true);
    }
    let mut host = host.clone_restarted();
    host.run_maintenance();
    for (days, ranked_count) in [(0, 100u32), (1, 50), (2, 0)] {
        host.set_time(START_TIME + days * Day::SECONDS);
        host.lookup_count.set(0);
        let Ok(Reply::Map(fields)) = host.run("SIGN.RANK c SCORE 1") else {
            panic!("expected a map")
        };
        assert_eq!(fields[2], ("of", ranked_count.into()));
        assert_eq!(host.lookup_count.get(), 1, "only the scheme is read");
    }
}

#[test]
fn queries_over_several_blocks_equal_scans_and_read_few_keys() {
    const MONTH_END: i64 = 1_775_001_600;
    let (mut host, mut random) = (MockHost::default(), fastrand::Rng::with_seed(1));
    host.max_scan_count = 1000;
    host.set_time(MONTH_END);
    for id in 0..super::BLOCK_USERS + 2000 {
        host.set_string(format!("s:{id}:202603"), random.u32(..).to_be_bytes());
        host.set_bit(format!("s:{id}:202604"), 0, random.bool());
        host.set_string(format!("z:{id}"), ZONES[id % ZONES.len()]);
    }
    let definition = "SIGN.DEFINE c s:%u:%Y%m MONTHLY TZ UTC ZONE z:%u";
    let mut unindexed = host.clone_restarted();
    unindexed.max_scan_count = 1000;
    unindexed.run(definition).unwrap();
    host.run(format!("{definition} BOARD b INDEX")).unwrap();
    for query in [
        "SIGN.TOP c BY TOTAL IN MONTH COUNT 50",
        "SIGN.RANK c USER 7 BY TOTAL IN MONTH AROUND 5",
        "SIGN.RANK c USER 7 AROUND 5",
        "SIGN.HISTOGRAM c BY TOTAL IN MONTH",
        "SIGN.HISTOGRAM c",
        "SIGN.LIFECYCLE c IN 2026-03 BY WEEK",
    ] {
        host.lookup_count.set(0);
        assert_eq!(host.run(query).unwrap(), unindexed.run(query).unwrap(), "{query}");
        assert!(host.lookup_count.get() < 10, "{query}");
    }

    let Ok(Reply::Rows { cells, .. }) = host.run("SIGN.TOP c OFFSET 20000 COUNT 1") else {
        panic!("expected rows")
    };
    let Scalar::Bytes(id) = &cells[0] else { panic!("expected an id") };
    let id = str::from_utf8(id).unwrap();
    let Ok(Reply::NestedMap(fields)) = unindexed.run(format!("SIGN.RANK c USER {id} AROUND 0"))
    else {
        panic!("expected a map")
    };
    assert_eq!(fields[3], ("position", 20_001u32.into()));

    host.lookup_count.set(0);
    let page = host.run(format!("SIGN.SCAN 0 c LOST {} {MONTH_END} COUNT 10000", MONTH_END - 900));
    let Reply::Lines(rows) = sort_page(page.unwrap()) else { panic!("expected a page") };
    assert!(rows.len() > 500 && (host.lookup_count.get() as usize) < 8 * rows.len());
}

#[test]
fn ranking_follows_a_date_that_begins_twice() {
    // New York sets its clocks back from 02:00 to 01:00 at this instant, across DAYSTART.
    const TRANSITION: i64 = 1_793_512_800;
    let mut host = MockHost::default();
    host.set_time(TRANSITION - 7200);
    host.run("SIGN.DEFINE c s:%u:%Y%m MONTHLY TZ America/New_York DAYSTART 01:30 BOARD b").unwrap();
    host.set_bit("s:1:202610", 29, true);
    for (seconds, score) in [(-3600, 1u32), (-900, 0), (900, 1), (2700, 0)] {
        host.set_time(TRANSITION + seconds);
        assert_eq!(host.run("SIGN.STREAK c USER 1"), Ok(score.into()));
        let Ok(Reply::Map(fields)) = host.run("SIGN.RANK c USER 1") else {
            panic!("expected a map")
        };
        assert_eq!(fields[1..], [("score", score.into()), ("of", score.into())], "{seconds}");
    }
}
