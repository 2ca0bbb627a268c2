//! Client-side latency including round trips, compared with client code that does not use the
//! module.

use chrono::{Datelike, Days};

use super::calls::make_job;
use crate::Bench;
use crate::data::Layout::Monthly;
use crate::data::{Dataset, History, TODAY, days_ago};
use crate::fixture::BenchmarkFixture;
use crate::latency::Implementation;
use crate::support::Reply;

fn call_for_first_user(fixture: &mut BenchmarkFixture, line: &str) -> Reply {
    fixture.client.call_ok(fixture.expand_template(line, fixture.users[0]))
}

fn compute_streak_by_getbit(fixture: &mut BenchmarkFixture) -> Reply {
    let signed = |age: &u32| {
        call_for_first_user(
            fixture,
            &format!("GETBIT {}", Monthly.format_key_and_offset(days_ago(*age))),
        )
        .as_int()
            == 1
    };
    Reply::Int((0..).take_while(signed).count() as i64)
}

fn compute_streak_by_bitfield(fixture: &mut BenchmarkFixture) -> Reply {
    let (mut streak, mut day) = (0, TODAY);
    loop {
        let bits = call_for_first_user(
            fixture,
            &format!("BITFIELD {} GET u{} 0", Monthly.format_key(day), day.day()),
        );
        let run = bits.as_array()[0].as_int().trailing_ones();
        streak += run;
        if run < day.day() {
            return Reply::Int(streak.into());
        }
        day = day - Days::new(run.into());
    }
}

pub fn run(bench: &mut Bench) {
    let name = "Streak of a year, month keys, from a client";
    if !bench.options.is_selected(name) {
        return;
    }
    let fixtures = &mut bench.start_fixtures(&Dataset::new(Monthly, History::Streak(365), 1));
    let module = make_job("STREAK", Monthly, "").lines.concat();
    let script =
        format!("EVALSHA monthly 1 {} {}", Monthly.get_key_prefix(), TODAY.format("%Y %-m %-d"));
    let implementations: [Implementation; 4] = [
        &|fixture| call_for_first_user(fixture, &module),
        &|fixture| call_for_first_user(fixture, &script),
        &compute_streak_by_bitfield,
        &compute_streak_by_getbit,
    ];
    let times = bench.measure_best_times(
        fixtures,
        &implementations.map(|implementation| (0, true, implementation)),
    );
    let names = ["Lua script", "`BITFIELD` per month", "`GETBIT` per day"].map(String::from);
    bench.report.add_time(
        name,
        times[0],
        names.into_iter().zip(times[1..].to_vec()).collect(),
        &[],
    );
}
