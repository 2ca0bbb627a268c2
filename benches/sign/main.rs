//! Benchmarks the module against baselines, on servers that it starts. See docs/benchmarks.md.

mod chart;
mod cpu;
mod data;
mod fixture;
mod latency;
mod options;
mod report;
mod sections;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::Instant;

use options::Options;
use report::Report;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Bench {
    options: Options,
    report: Report,
}

fn run() -> Result {
    let mut bench = Bench { options: Options::parse()?, report: Report::new()? };
    for (name, section) in bench.options.sections.clone() {
        let start = Instant::now();
        println!("\n## {name}\n\n| Case | Module | Comparison |\n| --- | ---: | --- |");
        section(&mut bench);
        bench.report.print_summary();
        println!("\n({name} took {:.0?})", start.elapsed());
    }
    if bench.report.rows.is_empty() {
        return Err("no case has such a name".into());
    }
    if bench.options.write {
        chart::draw_chart(&bench.report)?;
        bench.report.write_page(bench.options.sections.len() == sections::ALL.len())?;
    }
    Ok(())
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this file too, without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        println!("Run the benchmark with `make bench`.");
    } else if let Err(error) = run() {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
