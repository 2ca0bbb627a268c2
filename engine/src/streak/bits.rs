//! Reads a Redis bitmap without copying. Bit 0 is the most significant bit of byte 0, and bits past
//! the end read as 0.

/// The days per word: a multiple of 7 that one 64-bit load can supply at any bit offset.
pub const WORD_DAYS: u32 = 56;

/// Returns a mask of the low `count` bits. `count` must be below 64.
pub fn make_low_mask(count: u32) -> u64 {
    (1 << count) - 1
}

pub fn is_set(bytes: &[u8], offset: u64) -> bool {
    bytes.get((offset / 8) as usize).is_some_and(|byte| byte << (offset % 8) >= 0x80)
}

/// Returns a word whose bit `i` is the bitmap's bit `last - i`. At least [`WORD_DAYS`] bits are
/// valid.
pub fn read_word(bytes: &[u8], last: u64) -> u64 {
    let end = (last / 8) as usize + 1;
    let stored = &bytes[..end.min(bytes.len())];
    let tail = match (stored.last_chunk(), stored.try_into()) {
        (Some(&chunk), _) => u64::from_be_bytes(chunk),
        (_, Ok(month)) => u32::from_be_bytes(month).into(),
        _ => stored.iter().fold(0, |tail, &byte| tail << 8 | u64::from(byte)),
    };
    let absent = (end - stored.len()).min(8) as u32;
    tail.checked_shl(absent * 8).unwrap_or(0) >> (7 - last % 8)
}

/// Counts the consecutive bits equal to `SET` that end at offset `last`.
pub fn count_run_ending_at<const SET: bool>(bytes: &[u8], last: u64) -> u64 {
    let Some([before @ .., byte]) = bytes.get(..=(last / 8) as usize) else {
        if SET {
            return 0;
        }
        let end = (bytes.len() as u64 * 8).checked_sub(1);
        return end.map_or(last + 1, |end| last - end + count_run_ending_at::<SET>(bytes, end));
    };
    let run_len = u64::from((if SET { *byte } else { !byte } >> (7 - last % 8)).trailing_ones());
    if run_len <= last % 8 {
        return run_len;
    }
    let fill_word = if SET { !0 } else { 0 };
    let rest = trim_filled_chunks::<8>(trim_filled_chunks::<64>(before, fill_word), fill_word);
    let end = (rest.len() as u64 * 8).checked_sub(1);
    let edge = end.map_or(0, |end| (read_word(rest, end) ^ fill_word).trailing_zeros());
    // `read_word` pads with zeros before offset 0, and the run must not include them.
    (run_len + (before.len() - rest.len()) as u64 * 8 + u64::from(edge)).min(last + 1)
}

/// Removes trailing chunks in which every word equals `fill_word`. The fold has no early exit, so
/// that the compiler vectorises it.
fn trim_filled_chunks<const CHUNK: usize>(mut bytes: &[u8], fill_word: u64) -> &[u8] {
    let accumulate_difference = |any, &word| any | (u64::from_ne_bytes(word) ^ fill_word);
    while let Some((rest, chunk)) = bytes.split_last_chunk::<CHUNK>()
        && chunk.as_chunks().0.iter().fold(0, accumulate_difference) == 0
    {
        bytes = rest;
    }
    bytes
}

/// Counts the set bits at offsets `first..=last`.
pub fn count_ones(bytes: &[u8], first: u64, last: u64) -> u32 {
    let end = (last / 8) as usize + 1;
    let stored = bytes[..end.min(bytes.len())].get((first / 8) as usize..).unwrap_or_default();
    let (words, rest) = stored.as_chunks();
    let total = words.iter().map(|&word| u64::from_ne_bytes(word).count_ones()).sum::<u32>()
        + rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)).count_ones();
    // Subtract the bits of the first and last bytes that are outside the range.
    let before = stored.first().map_or(0, |&byte| u32::from(byte) >> (8 - first % 8));
    let after = bytes.get(end - 1).map_or(0, |&byte| u32::from(byte) & 0x7f >> (last % 8));
    total - (before << 8 | after).count_ones()
}

/// Iterates over the indexes of the set bits in `word`, lowest first.
pub fn iter_set_bits(word: u64) -> impl Iterator<Item = i32> {
    let if_nonzero = |word: u64| (word != 0).then_some(word);
    std::iter::successors(if_nonzero(word), move |word| if_nonzero(word & (word - 1)))
        .map(|word| word.trailing_zeros() as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn word_operations_match_per_bit_reads() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let mut bytes = vec![0xff; random.usize(..300) >> random.u32(..6)];
            for _ in 0..random.usize(..3).min(bytes.len()) {
                let offset = random.usize(..bytes.len());
                bytes[offset] = random.u8(..);
            }
            let bit = |offset: u64| {
                bytes.get(offset as usize / 8).is_some_and(|b| b << (offset % 8) >= 0x80)
            };
            let last = random.u64(..bytes.len() as u64 * 8 + 80);
            let ones = (0..=last).rev().take_while(|&offset| bit(offset)).count();
            assert_eq!(is_set(&bytes, last), bit(last));
            assert_eq!(count_run_ending_at::<true>(&bytes, last), ones as u64);
            let first = random.u64(..=last);
            assert_eq!(
                count_ones(&bytes, first, last),
                (first..=last).filter(|&offset| bit(offset)).count() as u32
            );
            let inverse: Vec<_> = bytes.iter().map(|byte| !byte).collect();
            let zeros = (0..=last).rev().take_while(|&offset| !is_set(&inverse, offset)).count();
            assert_eq!(count_run_ending_at::<false>(&inverse, last), zeros as u64);
            let set =
                (0..56).filter(|&distance| last.checked_sub(distance as u64).is_some_and(bit));
            assert!(iter_set_bits(read_word(&bytes, last) & make_low_mask(WORD_DAYS)).eq(set));
        }
    }
}
