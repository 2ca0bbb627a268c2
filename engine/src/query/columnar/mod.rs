//! Operations on columns. A column is a bitmap with one bit per user, so each instruction
//! processes one day of many users.

mod block;
mod counter;
pub mod kernel;
mod score_accumulator;

pub use block::UserBlock;
pub use counter::BitSlicedCounter;
pub use score_accumulator::{DayMasks, GraceRule, ScoreAccumulator};
