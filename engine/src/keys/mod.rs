//! Maps a user and a date to a key name and a bit offset, and back. This module opens no keys.

mod bitmap_spec;
mod id;
mod key_scanner;
mod layout;
mod matching;
mod naming;
mod overlap;
mod pattern;
mod tag;

pub use bitmap_spec::BitmapSpec;
pub use id::UserId;
pub use key_scanner::KeyScanner;
pub use layout::Layout;
pub use naming::KeyNameBuffer;
pub use pattern::Pattern;
pub use tag::{SLOT_COUNT, find_fixed_tag, get_hashed_part, get_slot, get_slot_tag};
