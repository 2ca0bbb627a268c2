//! Hash tags, which determine a key's cluster slot.

use std::ops::Range;
use std::sync::LazyLock;

pub const SLOT_COUNT: u16 = 16_384;

fn find_tag(key: &[u8]) -> Option<Range<usize>> {
    let start = key.iter().position(|&byte| byte == b'{')? + 1;
    let len = key[start..].iter().position(|&byte| byte == b'}')?;
    (len > 0).then_some(start..start + len)
}

/// Returns the bytes that are hashed for the slot: the hash tag, or else the entire key.
pub fn get_hashed_part(key: &[u8]) -> &[u8] {
    find_tag(key).map_or(key, |tag| &key[tag])
}

pub fn get_slot(key: &[u8]) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(get_hashed_part(key)) % SLOT_COUNT
}

/// The smallest number whose decimal digits hash to `slot`.
pub fn get_slot_tag(slot: u16) -> u32 {
    static TAGS: LazyLock<[u32; SLOT_COUNT as usize]> = LazyLock::new(|| {
        /// Every slot has a tag below this.
        const TAG_LIMIT: u32 = 110_000;
        let mut tags = [0; _];
        for tag in (0..TAG_LIMIT).rev() {
            tags[usize::from(get_slot(itoa::Buffer::new().format(tag).as_bytes()))] = tag;
        }
        tags
    });
    TAGS[usize::from(slot)]
}

/// Returns the hash tag of `pattern`, if it is the same for every date and id.
pub fn find_fixed_tag(pattern: &[u8]) -> Option<&[u8]> {
    let tag = find_tag(pattern)?;
    let follows_id = pattern[..tag.start].windows(2).any(|pair| pair == b"%u");
    Some(&pattern[tag]).filter(|tag| !follows_id && !tag.contains(&b'%'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hash_tags_follow_the_cluster_specification() {
        for (key, hashed) in
            [("a{b}c{d}", "b"), ("a{}{b}", "a{}{b}"), ("a{{b}}", "{b"), ("}a{", "}a{")]
        {
            assert_eq!(get_hashed_part(key.as_bytes()), hashed.as_bytes());
        }
    }

    #[test]
    fn every_slot_has_a_tag() {
        assert_eq!(get_slot(b"a{123456789}"), 0x31c3);
        assert!(
            (0..SLOT_COUNT).all(|slot| get_slot(get_slot_tag(slot).to_string().as_bytes()) == slot)
        );
    }

    #[test]
    fn tag_that_depends_on_id_or_date_is_not_fixed() {
        assert_eq!(find_fixed_tag(b"%Y:{7}:%u"), Some(&b"7"[..]));
        for pattern in ["s:{%u}", "s:%u:{7}", "{%m}:%u", "s:%u"] {
            assert_eq!(find_fixed_tag(pattern.as_bytes()), None, "{pattern}");
        }
    }
}
