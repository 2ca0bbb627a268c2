//! Prints results as they are measured, and writes them to docs/benchmarks.md.

use std::{env, fs, thread};

use crate::support::Server;
use crate::{ROOT, Result};

/// Times are in nanoseconds.
pub struct Row {
    pub name: String,
    pub time: f64,
    pub baselines: Vec<(String, f64)>,
    line: String,
}

pub struct Report {
    pub server: String,
    machine: String,
    pub rows: Vec<Row>,
    /// This build's time over the other's, since the last summary.
    ratios: Vec<(f64, String)>,
}

impl Report {
    pub fn new() -> Result<Self> {
        let probe_server = Server::start();
        let version = probe_server.connect().call_ok("HELLO 3").get_field("version").to_text();
        let server = format!("{:?} {version}", probe_server.get_flavour());
        let processors = fs::read_to_string("/proc/cpuinfo")?;
        let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: "));
        let machine = format!(
            "Measured on {server}, Linux, {} cores of {}, {}.",
            thread::available_parallelism()?,
            model.unwrap_or("an unnamed processor"),
            env::consts::ARCH,
        );
        println!("{machine}");
        Ok(Self { server, machine, rows: Vec::new(), ratios: Vec::new() })
    }

    /// Adds a row with `time`, its ratio to each of `baselines`, and `notes`.
    pub fn add_time(
        &mut self,
        name: &str,
        time: f64,
        baselines: Vec<(String, f64)>,
        notes: &[String],
    ) {
        let comparison = baselines.iter().map(|(baseline, other)| match time / other {
            ratio @ 0.8.. => {
                format!("{}× {baseline} ({})", format_number(ratio), format_duration(*other))
            }
            ratio => format!(
                "{}× less than {baseline} ({})",
                format_number(1.0 / ratio),
                format_duration(*other)
            ),
        });
        let comparison: Vec<_> = comparison.chain(notes.iter().cloned()).collect();
        let line = print_row(name, &format_duration(time), &comparison.join("; "));
        self.rows.push(Row { name: name.into(), time, baselines, line });
    }

    /// Adds a row whose value is not a time.
    pub fn add_value(&mut self, name: &str, value: &str, comparison: &str) {
        let line = print_row(name, value, comparison);
        self.rows.push(Row { name: name.into(), time: f64::NAN, baselines: Vec::new(), line });
    }

    pub fn add_comparison(&mut self, name: &str, time: f64, other: f64) {
        self.ratios.push((time / other, name.into()));
        self.add_time(name, time, vec![("the other build".into(), other)], &[]);
    }

    pub fn print_summary(&mut self) {
        let ratios = std::mem::take(&mut self.ratios);
        if let Some((max_ratio, name)) = ratios.iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
            let count = ratios.len();
            let mean = (ratios.iter().map(|row| row.0.ln()).sum::<f64>() / count as f64).exp();
            println!("\nGeometric mean of {count}: {mean:.3}×. Highest: {max_ratio:.3}×, {name}.");
        }
    }

    /// Updates each row of the page whose name matches a measured case. If `is_full_run`, a row
    /// without a match is an error, because it would become stale.
    pub fn write_page(&self, is_full_run: bool) -> Result {
        let path = format!("{ROOT}/docs/benchmarks.md");
        let (mut page, mut stale) = (String::new(), Vec::new());
        for old in fs::read_to_string(&path)?.lines() {
            let name = old.strip_prefix("| ").and_then(|cells| cells.split(" | ").next());
            page += match self.rows.iter().find(|row| Some(row.name.as_str()) == name) {
                Some(row) => &row.line,
                None if old.starts_with("Measured on ") => &self.machine,
                None => {
                    let name = name.filter(|name| is_full_run && !["Case", "---"].contains(name));
                    stale.extend(name.map(String::from));
                    old
                }
            };
            page.push('\n');
        }
        fs::write(&path, page)?;
        if stale.is_empty() { Ok(()) } else { Err(format!("not measured: {stale:?}").into()) }
    }
}

fn print_row(name: &str, value: &str, comparison: &str) -> String {
    let line = format!("| {name} | {value} | {comparison} |");
    println!("{line}");
    line
}

/// Formats `value` with at least three digits.
pub fn format_number(value: f64) -> String {
    let decimals = match value.abs() {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

pub fn format_duration(nanoseconds: f64) -> String {
    match nanoseconds.abs() {
        ..1e6 => format!("{} µs", format_number(nanoseconds / 1e3)),
        ..1e9 => format!("{} ms", format_number(nanoseconds / 1e6)),
        _ => format!("{} s", format_number(nanoseconds / 1e9)),
    }
}
