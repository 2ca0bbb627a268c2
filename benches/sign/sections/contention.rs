//! The effect of long queries on other clients' throughput and latency.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::months;
use crate::Bench;
use crate::data::TODAY;
use crate::fixture::BenchmarkFixture;
use crate::latency::measure_time;
use crate::report::{format_duration, format_number};
use crate::support::{Client, Reply};

/// Returns `GET`s per second and their p99 latency, on unpipelined connections, while `work` runs.
fn measure_get_traffic(clients: &mut [Client], work: impl FnOnce()) -> (f64, f64) {
    let done = AtomicBool::new(false);
    let get = |client: &mut Client| {
        let mut latencies = Vec::new();
        while !done.load(Relaxed) {
            latencies.push(measure_time(|| client.call_ok("GET greeting")).1);
        }
        latencies
    };
    let (mut latencies, time) = measure_time(|| {
        thread::scope(|scope| {
            let threads = Vec::from_iter(clients.iter_mut().map(|item| scope.spawn(|| get(item))));
            // The clients must stop if the work fails, too.
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            done.store(true, Relaxed);
            outcome.expect("the query failed");
            Vec::from_iter(
                threads.into_iter().flat_map(|item| item.join().expect("a client failed")),
            )
        })
    });
    latencies.sort_by(f64::total_cmp);
    (latencies.len() as f64 * 1e9 / time, latencies[latencies.len() * 99 / 100])
}

pub fn run(bench: &mut Bench) {
    let fixtures = &mut bench.start_fixtures(&months::make_dataset(bench));
    let top = months::format_query("TOP", "");
    let idle =
        bench.measure_best_times(fixtures, &[(0, true, &|fixture| fixture.call_ok(&top))])[0];
    let fixture = &mut fixtures[0];
    let expected = fixture.call_ok(&top);
    fixture.call_ok("SET greeting hello");

    let min_duration = Duration::from_millis(if bench.options.quick { 300 } else { 2000 });
    for (connections, name) in [(1, "1 connection"), (8, "8 connections"), (50, "50 connections")] {
        let name = format!("`TOP` by a scan, with {name}");
        if !bench.options.is_selected(&name) {
            continue;
        }
        let mut clients = Vec::from_iter((0..connections).map(|_| fixture.server.connect_resp2()));
        let (rate, p99) = measure_get_traffic(&mut clients, || thread::sleep(min_duration));
        let (start, mut times) = (Instant::now(), Vec::new());
        let (shared_rate, shared_p99) = measure_get_traffic(&mut clients, || {
            while start.elapsed() < min_duration {
                let (reply, time) = measure_time(|| fixture.call_ok(&top));
                assert_eq!(reply, expected);
                times.push(time);
            }
        });
        let throughput_note = format!(
            "`GET` throughput is {:.0}%, and p99 goes from {} to {}",
            100.0 * shared_rate / rate,
            format_duration(p99),
            format_duration(shared_p99),
        );
        let mean = times.iter().sum::<f64>() / times.len() as f64;
        bench.report.add_time(&name, mean, vec![("idle".into(), idle)], &[throughput_note]);
    }
    measure_short_query_latency(bench, fixture, &top, &expected);
}

fn measure_short_query_latency(
    bench: &mut Bench,
    fixture: &mut BenchmarkFixture,
    top: &str,
    expected: &Reply,
) {
    let name = "A one-byte `ACTIVE` during eight scans";
    if !bench.options.is_selected(name) {
        return;
    }
    fixture.call_ok(&format!("SETBIT dau:{} 1 1", TODAY.format("%Y%m%d")));
    let short = |fixture: &mut BenchmarkFixture| {
        measure_time(|| {
            fixture.client.assert_reply(format!("SIGN.ACTIVE dau:%Y%m%d DAILY IN {TODAY}"), 1)
        })
        .1
    };
    let slowest =
        |fixture: &mut BenchmarkFixture| (0..10).map(|_| short(fixture)).fold(0.0, f64::max);
    let idle = slowest(fixture);
    let mut clients =
        Vec::from_iter((0..8).map(|_| fixture.server.connect_resp2().without_read_timeout()));
    for client in &mut clients {
        client.call_ok("PING");
    }
    clients.iter_mut().for_each(|client| client.send(fixture.expand_template(top, 0)));
    fixture.call_ok("PING");
    let (latency, total_time) = measure_time(|| {
        let latency = slowest(fixture);
        clients.iter_mut().for_each(|client| assert_eq!(&client.receive(), expected));
        latency
    });
    let scans = format!("the scans take {} s", format_number(total_time / 1e9));
    bench.report.add_time(name, latency, vec![("idle".into(), idle)], &[scans]);
}
