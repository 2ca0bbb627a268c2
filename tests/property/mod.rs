//! Property tests: compare the module with the naive model on seeded random input.

mod activity;
mod invariants;
mod large_bitmaps;
mod patterns;
mod ranking;
mod ranking_sources;
mod reads;
mod rewards;
mod rule_changes;
pub mod segments;
mod writes;

use fastrand::Rng;

use crate::model::random::{self, PrintOnFailure, one_in, pick};
use crate::model::{Account, Call, Day, FROZEN, Layout, MADE_UP, Period, Rules, SIGNED, Span};
use crate::model::{Store, random_calls};
use crate::support::{Client, Command};

/// One random user, with a layout and a combination of rules.
struct UserFixture {
    layout: Layout,
    rules: Rules,
    account: Account,
    store: Store,
    /// The approximate length of the user's history.
    history_days: i64,
}

impl UserFixture {
    fn new(rng: &mut Rng, today: Day, history_day_choices: &[i64]) -> Self {
        let history_days = pick(rng, history_day_choices);
        let layout = random::generate_layout(rng, today, history_days);
        let rules = random::generate_rules(rng, today, history_days);
        let account = Account {
            id: String::new(),
            user: random::generate_user(rng, &layout, &rules, history_days),
        };
        let mut store = Store::default();
        account.save(&mut store, &layout);
        store.set_unused_bits(rng, &layout, SIGNED, &account.user.signed);
        store.set_unused_bits(rng, &layout, FROZEN, &account.user.frozen);
        store.set_unused_bits(rng, &layout, MADE_UP, &account.user.made_up);
        Self { layout, rules, account, store, history_days }
    }

    /// Prints the user's current state if the test fails.
    fn print_on_failure(&self) -> PrintOnFailure {
        PrintOnFailure(format!("{:?}", self.account.user))
    }

    /// Returns a call with `rules`, a random clock and random write options.
    fn generate_call(&self, rng: &mut Rng, rules: &Rules) -> Call {
        random_calls::generate_call(rng, self.layout, rules.clone(), &self.account.user, false)
    }

    /// Asserts that `STREAK`, `STATS` and `RUNS` match the model.
    fn verify_reads(&self, rng: &mut Rng, client: &mut Client, call: &Call) {
        let (user, rules) = (&self.account.user, &call.rules);
        client.assert_reply(build_command(rng, "STREAK", "", call), user.compute_streak(rules));
        client.assert_reply(build_command(rng, "RUNS", "", call), user.format_runs(rules));
        let marks = one_in(rng, 2).then(|| random::generate_span(rng, rules.today, 20));
        let mut stats = build_command(rng, "STATS", "", call);
        if let Some(span) = marks {
            stats = stats.args(format!("MARKS {span}"));
            if span == Span::Current(Period::Week) && !rules.has_weeks() {
                stats = stats.args(format!("WEEKSTART {}", rules.week_start));
            }
        }
        client.assert_reply(stats, user.format_stats(call, marks));
    }
}

/// Builds `SIGN.<name>` on the user's keys, with the options of `call` in random order.
fn build_command(rng: &mut Rng, name: &str, operand: &str, call: &Call) -> Command {
    let prefix = format!("SIGN.{name} {} {operand}", call.layout.format_target(SIGNED));
    random::shuffle_into_command(
        rng,
        prefix,
        [call.format_arguments(""), call.clock.format_options()].concat(),
    )
}
