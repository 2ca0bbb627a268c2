//! Memory per user for a year of check-ins.

use crate::Bench;
use crate::data::Layout::{Daily, Monthly, Since, Yearly};
use crate::data::{Dataset, History, finish_rehash, make_date};
use crate::fixture::{BenchmarkFixture, get_info_number};
use crate::report::format_number;
use crate::support::{Server, wait_until};

/// Returns the growth of `used_memory` per user after `lines` have run for `users`.
fn measure_bytes_per_user(lines: &[String], users: &[u32]) -> f64 {
    let mut fixture =
        BenchmarkFixture::new(Server::start(), &Dataset::new(Monthly, History::New, 0));
    // A command's first call allocates its statistics.
    fixture.run_for_users(lines, &[1]);
    fixture.call_ok("FLUSHALL");
    // Reconnect, to free the writing client's buffers.
    let get_used_memory = |fixture: &mut BenchmarkFixture| {
        // The server's timer shrinks a table that has emptied.
        std::thread::sleep(std::time::Duration::from_millis(150));
        finish_rehash(&mut fixture.client);
        fixture.client = fixture.server.connect_resp2();
        wait_until("the writing client has disconnected", || {
            fixture.client.get_info_field("clients", "connected_clients") == "1"
        });
        get_info_number(&mut fixture.client, "memory", "used_memory")
    };
    let before = get_used_memory(&mut fixture);
    lines.chunks(1).for_each(|line| fixture.run_for_users(line, users));
    (get_used_memory(&mut fixture) - before) / f64::from(users[users.len() - 1])
}

pub fn run(bench: &mut Bench) {
    let count = if bench.options.quick { 500 } else { 2000 };
    for (name, layout) in [
        ("A year in month keys", Monthly),
        ("A year in a year key", Yearly),
        ("A year in one key that starts 9 years before", Since),
        ("A year in daily keys", Daily),
    ] {
        if !bench.options.is_selected(name) {
            continue;
        }
        // Sampled days or ids give the same key sizes as daily use by all users. A DAILY key has
        // one bit per user, so it needs many more users to amortise the per-key overhead.
        let (day_step, last, id_step) =
            if layout == Daily { (1, count * 500, 5000) } else { (4, count, 1) };
        let users = Vec::from_iter((0..=last).step_by(id_step).skip(1));
        let days = || make_date(2025, 1, 1).iter_days().take(365).step_by(day_step);
        let sign = Vec::from_iter(
            days().map(|day| format!("SIGN.IN {} ON {day}", layout.format_target())),
        );
        let set = Vec::from_iter(days().map(|day| layout.format_setbit(day, 1)));
        let (bytes, native) =
            (measure_bytes_per_user(&sign, &users), measure_bytes_per_user(&set, &users));
        let comparison = format!("{}× `SETBIT`", format_number(bytes / native));
        bench.report.add_value(name, &format!("{bytes:.0} bytes"), &comparison);
        if layout == Monthly {
            let import = format!(
                "SIGN.IMPORT {} FROM {} ON 2025-12-31",
                Yearly.format_target(),
                layout.format_target()
            );
            let imported_bytes = measure_bytes_per_user(
                &[set, vec![import, format!("SIGN.DEL {}", layout.format_target())]].concat(),
                &users,
            );
            let comparison =
                format!("{:.0}% less than before", 100.0 * (1.0 - imported_bytes / bytes));
            bench.report.add_value(
                "The same, imported into a year key",
                &format!("{imported_bytes:.0} bytes"),
                &comparison,
            );
        }
    }
}
