//! Compares an ACL key pattern with a `SCAN` glob symbolically, without enumerating keys.

use smallvec::SmallVec;

#[derive(Clone, PartialEq)]
enum Token {
    Byte(u8),
    /// `[...]`. Bit `n` of `members` is the ASCII character `n`.
    Class {
        members: u128,
        is_negated: bool,
    },
    /// `?`
    AnyByte,
    /// `*`
    AnyString,
}

/// A pattern in the syntax of the server's `stringmatchlen`.
pub struct Glob(SmallVec<Token, 16>);

/// The byte that stands for a wildcard in a sample key. No ACL pattern can contain it.
const SAMPLE_BYTE: u8 = b' ';

impl Glob {
    /// Returns `None` for a class that is unterminated or not ASCII, as servers differ on those.
    pub fn parse(mut pattern: &[u8]) -> Option<Self> {
        let mut tokens = SmallVec::new();
        loop {
            let token;
            (token, pattern) = match pattern {
                [] => return Some(Self(tokens)),
                [b'*', rest @ ..] => (Token::AnyString, rest),
                [b'?', rest @ ..] => (Token::AnyByte, rest),
                [b'[', b'^', rest @ ..] => parse_class(rest, true)?,
                [b'[', rest @ ..] => parse_class(rest, false)?,
                [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (Token::Byte(*byte), rest),
            };
            tokens.push(token);
        }
    }

    /// A glob that matches only `key`.
    pub fn from_key(key: &[u8]) -> Self {
        Self(key.iter().copied().map(Token::Byte).collect())
    }

    /// Returns a key that the glob matches, if it has no class.
    pub fn build_sample_key(&self) -> Vec<u8> {
        self.0
            .iter()
            .map(|token| if let Token::Byte(byte) = token { *byte } else { SAMPLE_BYTE })
            .collect()
    }

    /// Returns true only if `self` matches every key that `other` matches. This is wildcard matching
    /// on tokens, in which only a `*` of `self` matches a `*` of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        let (mut pattern, mut subject) = (&self.0[..], &other.0[..]);
        let mut backtrack = None;
        while let [token, subject_rest @ ..] = subject {
            (pattern, subject) = match (pattern, backtrack) {
                ([Token::AnyString], _) => return true,
                ([Token::AnyString, rest @ ..], _) => *backtrack.insert((rest, subject)),
                ([first, rest @ ..], _) if first.covers(token) => (rest, subject_rest),
                // The last `*` consumes one more token.
                (_, Some((rest, start))) => *backtrack.insert((rest, &start[1..])),
                (_, None) => return false,
            };
        }
        pattern.iter().all(|token| *token == Token::AnyString)
    }
}

impl Token {
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::AnyString) => false,
            (Self::AnyByte, _) => true,
            (Self::Class { members, is_negated }, Self::Byte(byte)) => {
                (byte.is_ascii() && members >> byte & 1 == 1) != *is_negated
            }
            _ => self == other,
        }
    }
}

/// Parses a class from after its `[` or `[^`, and returns it with the rest of the pattern.
fn parse_class(mut pattern: &[u8], is_negated: bool) -> Option<(Token, &[u8])> {
    let mut members = 0;
    loop {
        let range;
        (range, pattern) = match pattern {
            [] => return None,
            [b'\\', byte, rest @ ..] => (*byte..=*byte, rest),
            [b']', rest @ ..] => return Some((Token::Class { members, is_negated }, rest)),
            [first, b'-', last, rest @ ..] => (*first.min(last)..=*first.max(last), rest),
            [byte, rest @ ..] => (*byte..=*byte, rest),
        };
        for byte in range {
            members |= 1_u128.checked_shl(byte.into())?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pattern: &str) -> Glob {
        Glob::parse(pattern.as_bytes()).unwrap()
    }

    #[test]
    fn only_a_star_covers_a_star() {
        for (pattern, glob, expected) in [
            ("*", "s:*:*", true),
            ("s:*", "s:*:*", true),
            ("s:*:*", "s:*:**", true),
            ("*:*", "s:*:*", true),
            ("?:*", "s:*", true),
            ("[r-t]:*", "s:*", true),
            ("[^x]:*", "s:*", true),
            (r"a\**", r"a\*:*", true),
            ("??s*", "a?s*", true),
            ("s:?", "s:*", false),
            ("s:?*", "s:*", false),
            ("s:[^x]*", "s:*", false),
            (r"s:\*", "s:*", false),
            ("s:[*]", "s:*", false),
            ("s:1*", "s:*", false),
            ("s:*:2026*", "s:*:*", false),
            ("[^s]:*", "s:*", false),
            ("[^x]*", "?*", false),
            ("", "*", false),
        ] {
            assert_eq!(parse(pattern).covers(&parse(glob)), expected, "{pattern} and {glob}");
        }
    }

    #[test]
    fn unterminated_and_non_ascii_classes_are_rejected() {
        for pattern in ["s:[a", "s:[a-]", "s:[é]"] {
            assert!(Glob::parse(pattern.as_bytes()).is_none(), "{pattern}");
        }
    }

    fn matches_naively(pattern: &[Token], key: &[u8]) -> bool {
        match pattern {
            [] => key.is_empty(),
            [Token::AnyString, rest @ ..] => {
                (0..=key.len()).any(|len| matches_naively(rest, &key[len..]))
            }
            [token, rest @ ..] => key.split_first().is_some_and(|(byte, key_rest)| {
                token.covers(&Token::Byte(*byte)) && matches_naively(rest, key_rest)
            }),
        }
    }

    #[test]
    fn covering_pattern_matches_every_key_of_the_glob() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut generate = |parts: &[&str]| -> String {
            (0..rng.usize(..5)).map(|_| parts[rng.usize(..parts.len())]).collect()
        };
        let mut covered_count = 0;
        for _ in 0..20_000 {
            let pattern = parse(&generate(&["a", "b", "*", "*", "?", "[^a]"]));
            let glob = parse(&generate(&["a", "b", "*", "?"]));
            let key = generate(&["a", "b", "c"]).into_bytes();
            let is_match = matches_naively(&pattern.0, &key);
            assert_eq!(pattern.covers(&Glob::from_key(&key)), is_match);
            if pattern.covers(&glob) && matches_naively(&glob.0, &key) {
                assert!(is_match);
                covered_count += 1;
            }
        }
        assert!(covered_count > 100, "{covered_count}");
    }
}
