//! Queries over all users.

mod admin_commands;
mod counts;
mod read_side_effects;
mod replaced_database;
mod scans;
mod scheduling;
