//! Properties that hold for any input, in addition to the absence of panics.

pub mod calls;
pub mod parsers;
