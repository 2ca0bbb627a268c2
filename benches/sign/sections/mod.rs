//! What is measured. Each section starts its own servers.

mod calls;
mod client;
mod contention;
mod daily;
mod features;
mod index;
mod interfaces;
mod memory;
mod months;
mod worst;

use crate::Bench;

pub type Section = (&'static str, fn(&mut Bench));

pub const ALL: [Section; 10] = [
    ("calls", calls::run),
    ("client", client::run),
    ("features", features::run),
    ("interfaces", interfaces::run),
    ("worst", worst::run),
    ("memory", memory::run),
    ("daily", daily::run),
    ("months", months::run),
    ("index", index::run),
    ("contention", contention::run),
];

/// Those that `--against` can run. Every release can take part in them.
pub const COMPARED: [&str; 3] = ["calls", "daily", "months"];
