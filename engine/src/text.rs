//! Matching of keywords and pattern tokens in arguments.

/// Whether `text` equals `keyword`, ignoring letter case. `keyword` must be upper-case letters.
pub fn matches_keyword(text: &[u8], keyword: &str) -> bool {
    // Clearing bit 5 yields an upper-case letter only if the byte was that letter in either case.
    text.len() == keyword.len()
        && text.iter().zip(keyword.bytes()).all(|(byte, expected)| byte & !0x20 == expected)
}

/// Whether `key` contains `%Y`, `%y` or `%u`, and so was probably intended as a pattern.
pub fn has_pattern_token(key: &[u8]) -> bool {
    key.windows(2).any(|pair| matches!(pair, b"%Y" | b"%y" | b"%u"))
}
