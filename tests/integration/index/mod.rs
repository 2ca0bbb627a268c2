//! The in-memory index of a scheme with `BOARD` or `INDEX`.

mod acl;
mod builds;
mod dates;
mod equivalence;
pub mod fixture;
mod management;
mod memory;
mod paging;
mod query;
pub mod simulation;
mod upgrade;
