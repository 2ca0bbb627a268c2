//! Queries over all users. A query is one source, one aggregator and one renderer.
//!
//! The planner picks the source, which yields blocks of users. The aggregator reduces each block
//! into a partial result, and a command handler renders that result. A query advances in short
//! steps and keeps no pointer into the keyspace between them.

pub mod aggregate;
mod columnar;
mod driver;
mod input;
mod plan;
mod planner;
mod score_filter;
mod source;
#[cfg(test)]
mod tests;

pub use aggregate::{Join, MAX_TERMS};
pub use driver::Query;
pub use input::QueryInput;
pub use plan::{PageRequest, QueryPlan, SkipPolicy};
pub use planner::{Planner, check_hash_tag};
pub use score_filter::{InstantRange, RankedScore, ScoreFilter, ScoreRow};
pub use source::IterationTable;
