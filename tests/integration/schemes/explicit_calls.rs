//! A call through a scheme has the same reply and effect as the call with explicit keys and
//! options.

use chrono::Datelike;
use fastrand::Rng;

use super::fixture::{HISTORY_DAYS, IDS, SchemeFixture, format_clock_options, scan_all_pages};
use crate::model::random::{self, PrintOnFailure, for_each_seed, one_in, pick};
use crate::model::{Call, LOG, Options, Rules, Span, User, Write, random_calls};
use crate::support::{Client, Reply, Server};

/// One server for each form of call. For explicit calls the scheme's `TZ` is `sign.timezone`,
/// because `ZONE` overrides both.
struct ServerPair {
    app: SchemeFixture,
    via_scheme: Client,
    explicit: Client,
}

impl ServerPair {
    fn define(&mut self, rng: &mut Rng) {
        let app = &mut self.app;
        let allow_keep = app.today().year() > 2089;
        app.options = random_calls::generate_options(rng, &app.layout, &app.rules, allow_keep);
        (app.options.note, app.options.zone) = (None, app.options.zone && !app.is_daily());
        self.via_scheme
            .assert_reply(format!("SIGN.DEFINE app {} REPLACE", app.format_definition()), "OK");
        self.explicit.call_ok(format!("CONFIG SET sign.timezone {}", app.tz));
    }

    fn run_on_both(&mut self, commands: &[String]) {
        self.via_scheme.pipeline(commands);
        self.explicit.pipeline(commands);
    }

    /// Asserts equal replies, and returns whether the call succeeded.
    fn compare(&mut self, via_scheme: String, explicit: String) -> bool {
        let (actual, expected) = (self.via_scheme.call(&via_scheme), self.explicit.call(&explicit));
        assert_eq!(actual, expected, "\n{via_scheme}\n{explicit}");
        actual.as_error().is_none()
    }

    fn compare_write(&mut self, rng: &mut Rng, id: &str, call: &Call) -> bool {
        let mut write = random_calls::generate_write(rng, call);
        if let Write::ImportFrom(name, layout, days) = &mut write {
            // An explicit IN filters the source's days, but a scheme's IN does not.
            if !matches!(call.rules.span, Some(Span::Current(_) | Span::LastDays(_))) {
                days.retain(|&day| call.rules.is_in_span(day));
            }
            let set = |&day| {
                format!("SETBIT {} {} 1", layout.format_key(name, day), layout.get_bit_offset(day))
            };
            self.run_on_both(&Vec::from_iter(days.iter().map(set)));
        }
        let note = if call.options.log && rng.bool() { "NOTE USER" } else { "" };
        let (name, operand, clock) =
            (write.name(), write.format_operand(), format_clock_options(&call.clock));
        let arguments =
            self.app.format_arguments(id, "@", &call.rules, &call.options).replace('@', &operand);
        self.compare(
            format!("SIGN.{name} app USER {id} {operand} {clock} {note}"),
            format!("SIGN.{name} {arguments} {clock} {note}"),
        )
    }

    /// Returns the effective rules of a read, and the options that it adds to the scheme's.
    fn generate_read_rules(&self, rng: &mut Rng) -> (Rules, String) {
        let (mut rules, mut arguments) = (self.app.rules.clone(), String::new());
        if one_in(rng, 3) {
            let span = random::generate_span(rng, self.app.today(), HISTORY_DAYS);
            (rules.span, arguments) = (Some(span), format!("IN {span}"));
        }
        if !self.app.rules.has_weeks() {
            rules.week_start = chrono::Weekday::Mon;
        }
        if rules.grace.is_none() && one_in(rng, 4) {
            (rules.strict, arguments) = (true, arguments + " STRICT");
        }
        (rules, arguments)
    }

    fn compare_read(&mut self, rng: &mut Rng, id: &str, call: &Call) -> bool {
        let reads = "STREAK,CHECK,LOCATE,COUNT,RUNS,STATS,STATS MARKS 9d,CALENDAR,\
                     CALENDAR AS MARKS,CALENDAR AS GRID";
        let read = pick(rng, &Vec::from_iter(reads.split(',')));
        let (name, read_options) = read.split_once(' ').unwrap_or((read, ""));
        let (mut rules, extra_options) = self.generate_read_rules(rng);
        if name == "CALENDAR" && !extra_options.contains("IN") {
            rules.span = None;
        }
        let mut arguments = self.app.format_arguments(id, "", &rules, &call.options);
        if self.app.rules.has_weeks() && !arguments.contains("WEEKSTART") {
            arguments += &format!(" WEEKSTART {}", rules.week_start);
        }
        let clock = format_clock_options(&call.clock);
        self.compare(
            format!("SIGN.{name} app USER {id} {read_options} {extra_options} {clock}"),
            format!("SIGN.{name} {arguments} {read_options} {clock}"),
        )
    }

    fn compare_queries(&mut self, rng: &mut Rng, call: &Call) -> bool {
        let (rules, extra_options) = self.generate_read_rules(rng);
        let options = Options { zone: call.options.zone, ..Options::default() };
        let (arguments, clock) = (
            self.app.format_arguments("%u", "", &rules, &options),
            format_clock_options(&call.clock),
        );
        let (via_scheme, explicit) =
            (format!("app {extra_options} {clock}"), format!("{arguments} {clock}"));
        let [actual, expected] =
            [(&mut self.via_scheme, &via_scheme), (&mut self.explicit, &explicit)].map(
                |(client, arguments)| {
                    scan_all_pages(client, &format!("{arguments} COUNT 1000"), |_| {})
                },
            );
        assert_eq!(actual, expected, "\n{via_scheme}\n{explicit}");
        let by = pick(rng, &["STREAK", "LONGEST", "TOTAL"]);
        self.compare(
            format!("SIGN.TOP {via_scheme} BY {by}"),
            format!("SIGN.TOP {explicit} BY {by}"),
        )
    }

    fn compare_data(&mut self) {
        let [actual, expected] = [&mut self.via_scheme, &mut self.explicit].map(|client| {
            let entries = client.call_ok(["XRANGE", LOG, "-", "+"]);
            client.call_ok(["DEL", "app", LOG]);
            let is_name = |pair: &&[Reply]| matches!(pair[0].as_bytes(), b"key" | b"id");
            let fields = entries
                .as_array()
                .iter()
                .flat_map(|entry| entry.as_array()[1].as_array().chunks(2));
            let fields: Vec<_> = fields.filter(|pair| !is_name(pair)).map(Vec::from).collect();
            (fields, client.take_snapshot())
        });
        assert_eq!(actual, expected);
    }
}

#[test]
fn scheme_calls_match_explicit_calls() {
    let servers = [Server::start(), Server::start()];
    servers[0].connect().call_ok("CONFIG SET sign.timezone -11:00");
    let (mut call_count, mut success_count) = (0, 0);
    for_each_seed(100, |rng| {
        let [via_scheme, explicit] = servers.each_ref().map(Server::connect);
        let mut pair = ServerPair { app: SchemeFixture::new(rng), via_scheme, explicit };
        pair.app.load(&mut pair.via_scheme);
        pair.app.load(&mut pair.explicit);
        pair.run_on_both(&IDS.map(|id| format!("SET cards:{id} 3")));
        pair.define(rng);
        for _ in 0..30 {
            let _failure_context = PrintOnFailure(pair.app.format_definition());
            let (id, app) = (pick(rng, &IDS[..3]), &mut pair.app);
            app.now += rng.i64(0..60) * 900;
            let tz = one_in(rng, 3).then(|| random_calls::generate_zone(rng, app.today()));
            let mut call = app.build_call(&User::default(), app.now, tz);
            call.clock.at = call.clock.at.filter(|_| !one_in(rng, 3));
            call_count += 1;
            success_count += u32::from(match rng.u8(..10) {
                0..5 => pair.compare_write(rng, id, &call),
                5..9 => pair.compare_read(rng, id, &call),
                _ => pair.compare_queries(rng, &call),
            });
            if one_in(rng, 20) {
                pair.app.change_rules(rng);
                pair.define(rng);
            }
        }
        pair.compare_data();
    });
    assert!(success_count > call_count / 2, "only {success_count} of {call_count} calls succeeded");
}
