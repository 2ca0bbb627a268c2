//! Property tests: after any change to the keys, an index answers as a scan and the model do.

use fastrand::Rng;
use tempfile::TempDir;

use super::simulation::{CUSTOM_ZONE_NAME, Simulation, generate_fixture};
use crate::clock::{install_zone, set_version};
use crate::fixture::start_replica;
use crate::model::Zone;
use crate::model::random::{for_each_seed, one_in, pick};
use crate::schemes::fixture::IDS;
use crate::support::{Reply, Server, ServerBuilder, wait_until};

/// Replaces database 0 with a copy that lacks some of the users' keys.
fn swap_databases(rng: &mut Rng, simulation: &mut Simulation) {
    simulation.primary.pipeline(["SELECT 1", "FLUSHDB", "SELECT 0"]);
    let keys = simulation.primary.call_ok("KEYS *");
    let mut keys = Vec::from_iter(keys.as_array().iter().map(Reply::to_text));
    keys.sort();
    let omitted_keys = [(); 3].map(|()| simulation.pick_key(rng));
    keys.retain(|key| !omitted_keys.contains(key));
    simulation.primary.pipeline(keys.iter().map(|key| format!("COPY {key} {key} DB 1")));
    simulation.send_ok("SWAPDB 0 1");
}

/// Applies one change that involves a whole database or two.
fn apply_database_change(rng: &mut Rng, simulation: &mut Simulation) {
    let key = simulation.pick_key(rng);
    match rng.u8(..8) {
        0 => {
            let flush = pick(rng, &["FLUSHDB", "FLUSHDB ASYNC", "FLUSHALL", "FLUSHALL ASYNC"]);
            simulation.app.users.insert(pick(rng, &IDS), Default::default());
            simulation.flush_and_load(rng, flush);
        }
        1 => swap_databases(rng, simulation),
        2 => drop(simulation.send_ok("DEBUG RELOAD")),
        3 => drop(simulation.replica.call_ok("DEBUG RELOAD")),
        4 | 5 => drop(simulation.send_ok(format!("MOVE {key} 1"))),
        _ => {
            for command in ["SELECT 1", &format!("MOVE {key} 0"), "SELECT 0"] {
                simulation.send_ok(command);
            }
        }
    }
}

#[test]
fn index_matches_scan_and_model_after_any_change() {
    let primary = Server::start();
    let replica = start_replica(&primary, ServerBuilder::default());
    primary.connect().call_ok("DEBUG SET-ACTIVE-EXPIRE 0");
    // `DEBUG RELOAD` fails until the replication child process has been reaped.
    wait_until("the primary has saved", || primary.connect().call("SAVE").as_error().is_none());
    for_each_seed(20, |rng| {
        let app = generate_fixture(rng);
        let simulation = &mut Simulation::start(rng, app, "", primary.connect(), replica.connect());
        for _ in 0..15 {
            simulation.verify_queries(rng, 5);
            if one_in(rng, 3) {
                apply_database_change(rng, simulation);
            }
            (0..rng.u8(..6)).for_each(|_| simulation.apply_random_change(rng));
            if one_in(rng, 8) && !simulation.app.is_daily() {
                simulation.verify_queries_with_damaged_key(rng);
            }
        }
    });
}

#[test]
fn index_matches_scan_and_model_after_zone_rule_updates() {
    let directory = TempDir::new().unwrap();
    let builder = ServerBuilder::default().env("TZDIR", directory.path());
    let primary = builder.start();
    let replica = start_replica(&primary, builder);
    let mut version = 2900;
    for_each_seed(2, |rng| {
        let mut fixtures = std::iter::repeat_with(|| generate_fixture(rng));
        let app = fixtures.find(|app| app.options.zone).unwrap();
        let simulation = &mut Simulation::start(rng, app, "", primary.connect(), replica.connect());
        for id in IDS {
            simulation.send_ok(format!("SET zone:{id} {CUSTOM_ZONE_NAME}"));
        }
        // These are 24 hours apart, so every user's date changes.
        for (source_zone, offset_hours) in [("Etc/GMT+11", -11), ("Etc/GMT-13", 13)] {
            version += 1;
            install_zone(directory.path(), CUSTOM_ZONE_NAME, source_zone);
            set_version(directory.path(), &format!("{version}a"));
            simulation.custom_zone = Zone::Fixed(offset_hours * 60);
            for node in [&mut simulation.primary, &mut simulation.replica] {
                wait_until("the new rules are loaded", || {
                    node.get_info_field("sign", "sign_zone_rules") == format!("host {version}a")
                });
            }
            (0..5).for_each(|_| simulation.verify_queries(rng, 8));
        }
    });
}
