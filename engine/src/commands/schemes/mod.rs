//! The commands that manage schemes and their indexes.

mod alter;
mod build_wait;
mod define;
mod inspect;

pub use alter::{handle_alter_scheme, handle_alter_user};
pub use define::{handle_define, handle_drop, handle_sync_scheme};
pub use inspect::{handle_info, handle_schemes};
