//! Random sequences of module writes, plain `SETBIT`s and late calls. After each step, the reply
//! and all stored bytes must match the model.

use fastrand::Rng;

use super::{UserFixture, build_command};
use crate::model::random::{self, PrintOnFailure, for_each_seed, one_in, pick, pick_date_near};
use crate::model::{
    Call, Clock, LOG, Rules, SIGNED, Write, parse_date, random_calls, to_midnight_ms,
};
use crate::support::{Client, Command, Server};

struct Simulation {
    fixture: UserFixture,
    /// Whether the dates are far enough in the future that no `KEEP` expiry has passed.
    allow_keep: bool,
    log: Vec<String>,
}

impl Simulation {
    fn new(rng: &mut Rng, allow_keep: bool) -> Self {
        let today = match allow_keep {
            true => pick_date_near(rng, parse_date("2150-01-01"), 10, 60),
            false => random::generate_today(rng),
        };
        let mut fixture = UserFixture::new(rng, today, &[3, 10, 40]);
        for key in fixture.store.values.keys() {
            if rng.bool() {
                let expiry =
                    to_midnight_ms(pick_date_near(rng, parse_date("2150-01-01"), 100, 500));
                fixture.store.expiries.insert(key.clone(), expiry);
            }
        }
        Self { fixture, allow_keep, log: Vec::new() }
    }

    /// Checks in with a plain `SETBIT`, bypassing the module.
    fn set_bit(&mut self, client: &mut Client) -> Command {
        let UserFixture { layout, rules, account, store, .. } = &mut self.fixture;
        let (key, offset) =
            (layout.format_key(SIGNED, rules.today), layout.get_bit_offset(rules.today));
        account.user.signed.insert(rules.today);
        store.set_bit(&key, offset, true);
        let command = Command::from(format!("SETBIT {key} {offset} 1"));
        client.call_ok(&command);
        command
    }

    fn delete(&mut self, client: &mut Client) -> Command {
        let UserFixture { layout, account, store, .. } = &mut self.fixture;
        let command = Command::from(format!("SIGN.DEL {}", layout.format_target(SIGNED)));
        client.assert_reply(&command, account.delete(store, layout));
        command
    }

    fn write(&mut self, rng: &mut Rng, client: &mut Client) -> Command {
        let UserFixture { layout, rules, account, store, .. } = &mut self.fixture;
        let delay = pick(rng, &[0, 0, 0, 0, 0, 1, 6]);
        let rules = Rules { today: pick_date_near(rng, rules.today, delay, 0), ..rules.clone() };
        let call = random_calls::generate_call(rng, *layout, rules, &account.user, self.allow_keep);
        let write = random_calls::generate_write(rng, &call);
        if let Write::ImportFrom(name, layout, days) = &write {
            store.set_days(layout, name, days);
            let set = |day| {
                format!("SETBIT {} {} 1", layout.format_key(name, day), layout.get_bit_offset(day))
            };
            client.pipeline(days.iter().copied().map(set));
        }
        let once = if one_in(rng, 4) { "ONCE request" } else { "" };
        let operand = format!("{} {once}", write.format_operand());
        let command = build_command(rng, write.name(), &operand, &call);
        match account.apply(&write, &call, store, &mut self.log) {
            Ok(reply) => {
                client.assert_reply(&command, &reply);
                if !once.is_empty() {
                    // The repeat has another clock, and its options are in another order.
                    let clock = Clock::on(pick_date_near(rng, call.rules.today, 3, 3));
                    let repeat = Call { clock, ..call.clone() };
                    client.assert_reply(build_command(rng, write.name(), &operand, &repeat), reply);
                    client.assert_reply("DEL request", 1);
                }
                let _failure_context = PrintOnFailure(format!("after {command}"));
                self.fixture.verify_reads(rng, client, &call);
            }
            Err(code) => drop(client.assert_error(&command, code)),
        }
        command
    }
}

fn run_simulations(case_count: u64, allow_keep: bool) {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(case_count, |rng| {
        let mut simulation = Simulation::new(rng, allow_keep);
        simulation.fixture.store.load(&mut client);
        for _ in 0..25 {
            let _failure_context = simulation.fixture.print_on_failure();
            let can_store = simulation.fixture.layout.can_store(simulation.fixture.rules.today);
            let command = match rng.u8(..120) {
                0 => simulation.delete(&mut client),
                1..20 if can_store => simulation.set_bit(&mut client),
                _ => simulation.write(rng, &mut client),
            };
            simulation.fixture.store.verify(
                &mut client,
                usize::from(!simulation.log.is_empty()),
                &command,
            );

            let rules = &mut simulation.fixture.rules;
            let max_step = pick(rng, &[0, 1, 2, 5]);
            rules.today = pick_date_near(rng, rules.today, 0, max_step);
            if one_in(rng, 40) {
                *rules = random::generate_rules(rng, rules.today, simulation.fixture.history_days);
            }
        }
        let entries = client.call_ok(["XRANGE", LOG, "-", "+"]);
        let entries = entries.as_array().iter().map(|e| e.as_array()[1].to_string());
        assert_eq!(entries.collect::<Vec<_>>(), simulation.log);
    });
}

#[test]
fn write_sequences_match_model() {
    run_simulations(300, false);
}

#[test]
fn write_sequences_with_keep_match_model() {
    run_simulations(80, true);
}
