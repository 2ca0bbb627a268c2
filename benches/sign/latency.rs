//! Wall-clock time of long queries, and their effect on another client's latency.

use std::thread;
use std::time::{Duration, Instant};

use crate::Bench;
use crate::fixture::{BenchmarkFixture, get_info_number};
use crate::report::{format_duration, format_number};
use crate::support::Reply;

/// One implementation of a query.
pub type Implementation<'a> = &'a dyn Fn(&mut BenchmarkFixture) -> Reply;

pub enum Baseline<'a> {
    /// Must return the same reply as the module.
    Equivalent(&'a str, Implementation<'a>),
    /// A different query, timed only for scale.
    Reference(&'a str, &'a str),
}

/// Returns the reply to `query`. If it contains `CURSOR`, iterates all pages and returns the sorted
/// rows.
pub fn run_query(fixture: &mut BenchmarkFixture, query: &str) -> Reply {
    if !query.contains("CURSOR") {
        return fixture.call_ok(query);
    }
    let (mut cursor, mut rows) = ("0".to_owned(), Vec::new());
    loop {
        let page = fixture.call_ok(&query.replace("CURSOR", &cursor));
        rows.extend_from_slice(page.as_array()[1].as_array());
        cursor = page.as_array()[0].to_text();
        if cursor == "0" {
            return sort_rows(rows);
        }
    }
}

pub fn sort_rows(mut rows: Vec<Reply>) -> Reply {
    rows.sort_unstable();
    rows.dedup();
    Reply::Array(rows)
}

/// Returns the result of `work` and its duration in nanoseconds.
pub fn measure_time<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_nanos() as f64)
}

impl Bench {
    /// Times `query` against `baselines`, or against the other build.
    pub fn compare_latency(
        &mut self,
        fixtures: &mut [BenchmarkFixture],
        name: &str,
        query: &str,
        baselines: &[Baseline],
    ) {
        if !self.options.is_selected(name) {
            return;
        }
        let module = |fixture: &mut BenchmarkFixture| run_query(fixture, query);
        if let Some(other) = fixtures.get_mut(1) {
            let reply = other.client.call(other.expand_template(&query.replace("CURSOR", "0"), 0));
            if let Some(error) = reply.as_error() {
                return self.report.add_value(
                    name,
                    "",
                    &format!("the other build replies {error}"),
                );
            }
            let times =
                self.measure_best_times(fixtures, &[(0, true, &module), (1, true, &module)]);
            return self.report.add_comparison(name, times[0], times[1]);
        }

        let run = |baseline: &Baseline, fixture: &mut BenchmarkFixture| match baseline {
            Baseline::Equivalent(_, implementation) => implementation(fixture),
            Baseline::Reference(_, query) => run_query(fixture, query),
        };
        let others = Vec::from_iter(
            baselines
                .iter()
                .map(|baseline| |fixture: &mut BenchmarkFixture| run(baseline, fixture)),
        );
        let mut implementations: Vec<(usize, bool, Implementation)> = vec![(0, true, &module)];
        for (baseline, implementation) in baselines.iter().zip(&others) {
            implementations.push((0, matches!(baseline, Baseline::Equivalent(..)), implementation));
        }
        let times = self.measure_best_times(fixtures, &implementations);
        let names = baselines
            .iter()
            .map(|(Baseline::Equivalent(name, _) | Baseline::Reference(name, _))| name);
        let baselines = names.map(|name| name.to_string()).zip(times[1..].to_vec()).collect();
        self.report.add_time(
            name,
            times[0],
            baselines,
            &[measure_interference(&mut fixtures[0], &module)],
        );
    }

    /// Returns the minimum time of each `(fixture index, must_match, implementation)`. Runs are
    /// interleaved until each has used its time budget. With `must_match`, the reply must equal the
    /// first implementation's.
    pub fn measure_best_times(
        &self,
        fixtures: &mut [BenchmarkFixture],
        implementations: &[(usize, bool, Implementation)],
    ) -> Vec<f64> {
        let seconds = if self.options.against.is_some() { 5.0 } else { 1.5 };
        let budget = if self.options.quick { 0.1 } else { seconds } * 1e9;
        let (mut times, mut expected) = (vec![Vec::new(); implementations.len()], None);
        for _ in 0..20 {
            for (&(fixture, must_match, implementation), times) in
                implementations.iter().zip(&mut times)
            {
                if times.iter().sum::<f64>() < budget {
                    let (reply, time) = measure_time(|| implementation(&mut fixtures[fixture]));
                    assert!(
                        reply != Reply::Int(0) && reply != Reply::Array(Vec::new()),
                        "the query matched no user"
                    );
                    let expected = expected.get_or_insert_with(|| reply.clone());
                    let format_excerpt = |reply: &Reply| format!("{:.300}", reply.to_string());
                    assert!(
                        !must_match || reply == *expected,
                        "{} against {}",
                        format_excerpt(expected),
                        format_excerpt(&reply)
                    );
                    times.push(time);
                }
            }
        }
        times.into_iter().map(|times| times.into_iter().fold(f64::INFINITY, f64::min)).collect()
    }
}

/// Runs `implementation` while another client polls `used_memory` every 3 ms, and reports that
/// client's maximum latency and the peak memory growth.
pub fn measure_interference(
    fixture: &mut BenchmarkFixture,
    implementation: Implementation,
) -> String {
    let mut observer = fixture.server.connect_resp2();
    let before = get_info_number(&mut observer, "memory", "used_memory");
    let (running, ended) = std::sync::mpsc::channel::<()>();
    let (latency, peak) = thread::scope(|scope| {
        let watcher = scope.spawn(move || {
            let (mut max_latency, mut peak) = (0.0, before);
            loop {
                let (used, latency) =
                    measure_time(|| get_info_number(&mut observer, "memory", "used_memory"));
                (max_latency, peak) = (latency.max(max_latency), used.max(peak));
                let pause = ended.recv_timeout(Duration::from_millis(3));
                if pause != Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                    return (max_latency, peak);
                }
            }
        });
        implementation(fixture);
        drop(running);
        watcher.join().expect("the observer thread panicked")
    });
    format!(
        "max latency {}, +{} MB",
        format_duration(latency),
        format_number((peak - before) / 1e6)
    )
}
