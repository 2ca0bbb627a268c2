//! Runs the transcripts in `tests/transcripts`, and the `redis` blocks of the manual, through
//! `redis-cli`. Each file gets an empty server.
//!
//! A line that starts with `> ` is a command, and the lines after it are what `redis-cli -3` prints.
//! Blank lines and `#` comments may follow. With `BLESS=1`, replies that differ are rewritten.

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use crate::support::ServerBuilder;

/// A line that `redis-cli` rejects without sending anything, and the message that it prints. Unlike
/// a command, it can separate two replies inside `MULTI`.
const SEPARATOR: (&str, &str) = ("\"\n", "Invalid argument(s)\n");

struct Step<'a> {
    /// Zero-based.
    line: usize,
    command: &'a str,
    reply: Vec<&'a str>,
}

fn parse_steps<'a>(lines: &[&'a str], is_markdown: bool) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    let mut in_transcript = !is_markdown;
    for (line, text) in lines.iter().enumerate() {
        if text.trim_start().starts_with("```") {
            in_transcript = text.trim() == "```redis";
            assert!(!in_transcript || *text == "```redis", "line {}: indented", line + 1);
        } else if let Some(command) = text.strip_prefix("> ").filter(|_| in_transcript) {
            let ends_reply = |l: &str| l.is_empty() || l.starts_with(['>', '#', '`']);
            let reply = lines[line + 1..].iter().copied().take_while(|l| !ends_reply(l));
            steps.push(Step { line, command, reply: reply.collect() });
        } else if in_transcript && !text.is_empty() && !text.starts_with('#') {
            let is_reply = steps.last().is_some_and(|s| line <= s.line + s.reply.len());
            assert!(is_reply, "line {}: follows no command: {text}", line + 1);
        }
    }
    steps
}

/// Runs `steps` on one connection, and returns the output of `redis-cli` for each.
fn run_steps(steps: &[Step]) -> Vec<Vec<String>> {
    let server = ServerBuilder::default().config("sign.timezone Asia/Shanghai").start();
    let input = server.dir().join("input");
    let commands = steps.iter().map(|s| format!("{}\n{}", s.command, SEPARATOR.0));
    fs::write(&input, commands.collect::<String>()).unwrap();
    let output = process::Command::new(env::var("REDIS_CLI").unwrap_or("redis-cli".into()))
        .args(["-3", "--no-raw", "-p", &server.port.to_string()])
        .stdin(fs::File::open(input).unwrap())
        .output()
        .expect("cannot run redis-cli");
    assert!(output.status.success(), "{output:?}");

    // After a slow command it adds a line such as `(0.52s)`.
    let is_duration = |line: &str| {
        let seconds = line.strip_prefix('(').and_then(|l| l.strip_suffix("s)"));
        seconds.is_some_and(|seconds| seconds.parse::<f64>().is_ok())
    };
    let printed = String::from_utf8(output.stdout).unwrap();
    let replies: Vec<Vec<_>> = printed
        .split_terminator(SEPARATOR.1)
        .map(|reply| reply.lines().filter(|line| !is_duration(line)))
        .map(|lines| lines.map(|line| line.trim_end().to_owned()).collect())
        .collect();
    assert_eq!(replies.len(), steps.len(), "unbalanced quotes?\n{printed}");
    replies
}

/// Truncates `line` at its stream entry id, if any, because the id depends on the current time.
fn strip_stream_id(line: &str) -> &str {
    let is_id = |text: &str| {
        let parts = text.trim_end_matches('"').split_once('-');
        parts.is_some_and(|(ms, n)| ms.len() == 13 && [ms, n].concat().parse::<u128>().is_ok())
    };
    match line.split_once('"') {
        Some((start, rest)) if is_id(rest) => start,
        _ => line.trim_end(),
    }
}

/// Returns the number of commands run, and appends each mismatch to `failures`.
fn run_transcript(path: &Path, failures: &mut Vec<String>) -> usize {
    let text = fs::read_to_string(path).unwrap();
    let mut lines: Vec<_> = text.lines().collect();
    println!("{}", path.display());
    let steps = parse_steps(&lines, path.extension().unwrap() == "md");
    let replies = run_steps(&steps);
    let mut mismatches: Vec<_> = steps.iter().zip(&replies).collect();
    mismatches.retain(|(step, reply)| {
        let expected = step.reply.iter().copied().map(strip_stream_id);
        !expected.eq(reply.iter().map(|line| strip_stream_id(line)))
    });

    if env::var("BLESS").is_ok_and(|value| value == "1") && !mismatches.is_empty() {
        for (step, reply) in mismatches.drain(..).rev() {
            let old = step.line + 1..step.line + 1 + step.reply.len();
            lines.splice(old, reply.iter().map(String::as_str));
        }
        fs::write(path, lines.join("\n") + "\n").unwrap();
    }
    for (step, reply) in mismatches {
        let location = format!("{}:{}", path.display(), step.line + 1);
        let (command, expected, actual) = (step.command, step.reply.join("\n"), reply.join("\n"));
        failures.push(format!("{location}\n> {command}\n{expected}\n-- but got --\n{actual}"));
    }
    steps.len()
}

fn list_files(directory: &str, prefix: &str, suffix: &str) -> Vec<PathBuf> {
    let entries =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)).expect(directory);
    let paths = entries.map(|entry| entry.unwrap().path());
    let matches = |name: &str| name.starts_with(prefix) && name.ends_with(suffix);
    let matching_paths = paths.filter(|path| matches(&path.file_name().unwrap().to_string_lossy()));
    matching_paths.collect()
}

fn run_all(paths: &[PathBuf]) {
    let mut failures = Vec::new();
    let commands: usize = paths.iter().map(|path| run_transcript(path, &mut failures)).sum();
    assert!(commands > 0, "no command in {paths:?}");
    assert!(failures.is_empty(), "\n{}\n", failures.join("\n\n"));
}

#[test]
fn transcripts_match_server_replies() {
    run_all(&list_files("tests/transcripts", "", ".txt"));
}

#[test]
fn manual_examples_match_server_replies() {
    run_all(&[list_files(".", "README", ".md"), list_files("docs", "", ".md")].concat());
}
