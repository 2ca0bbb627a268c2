//! Detects whether two patterns can produce the same key name, for any ids and dates.
//!
//! An id contains no colon. So two names are equal only if each colon-separated segment is equal,
//! and a segment contains at most one id.

use std::ops::RangeInclusive;

use super::Pattern;
use super::pattern::{JAVA_MAGIC, Token};

/// The byte values possible at one position of a key name, or `None` for the variable-length id.
type ByteClass = Option<RangeInclusive<u8>>;

impl Pattern {
    /// Conservative: it also returns true if the names are equal only for invalid dates.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (left, right) = (self.list_class_sequences(), other.list_class_sequences());
        left.iter().any(|left| right.iter().any(|right| can_names_match(left, right)))
    }

    /// Whether `other` is a different pattern that can match one of this pattern's keys.
    pub fn competes_with(&self, other: &Self) -> bool {
        self != other && self.overlaps(other)
    }

    fn list_class_sequences(&self) -> Vec<Vec<ByteClass>> {
        let to_literal_classes =
            |text: &[u8]| text.iter().map(|&byte| Some(byte..=byte)).collect::<Vec<_>>();
        let to_classes = |parts| {
            // The header's length field is skipped, because the rest of the name determines it.
            let mut classes =
                to_literal_classes(if self.header().is_empty() { b"" } else { JAVA_MAGIC });
            for (literal, token, width) in parts {
                classes.extend(to_literal_classes(literal));
                let first = match (token, width) {
                    (Token::Id, _) => None,
                    (Token::Percent, _) => Some(b'%'..=b'%'),
                    (Token::Year, _) => Some(b'1'..=b'2'),
                    (Token::Month | Token::UnpaddedMonth, 2) => Some(b'0'..=b'1'),
                    (Token::Day | Token::UnpaddedDay, 2) => Some(b'0'..=b'3'),
                    _ => Some(b'0'..=b'9'),
                };
                classes.push(first);
                classes.extend((1..width).map(|_| Some(b'0'..=b'9')));
            }
            classes.extend(to_literal_classes(self.tail()));
            classes
        };
        self.iter_width_variants().map(to_classes).collect()
    }
}

fn can_names_match(a: &[ByteClass], b: &[ByteClass]) -> bool {
    let is_colon = |class: &ByteClass| *class == Some(b':'..=b':');
    let (a, b) = (a.split(is_colon), b.split(is_colon));
    a.clone().count() == b.clone().count() && a.zip(b).all(|(a, b)| can_segments_match(a, b))
}

fn can_segments_match(a: &[ByteClass], b: &[ByteClass]) -> bool {
    let can_lengths_match = match (a.contains(&None), b.contains(&None)) {
        (true, true) => true,
        (true, false) => a.len() <= b.len(),
        (false, true) => a.len() >= b.len(),
        (false, false) => a.len() == b.len(),
    };
    can_lengths_match
        && can_prefixes_match(a.iter().zip(b))
        && can_prefixes_match(a.iter().rev().zip(b.iter().rev()))
}

/// Whether each pair of classes shares a byte value, up to the first id on either side.
fn can_prefixes_match<'a>(pairs: impl Iterator<Item = (&'a ByteClass, &'a ByteClass)>) -> bool {
    let mut ranges = pairs.map_while(|(a, b)| a.as_ref().zip(b.as_ref()));
    ranges.all(|(a, b)| a.start() <= b.end() && b.start() <= a.end())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calendar::Unit;

    fn parse(text: &str) -> Pattern {
        let units = [("%d", Unit::Day), ("m", Unit::Month), ("%Y", Unit::Year)];
        let unit = units.iter().find(|(token, _)| text.contains(token) && text.contains("%Y"));
        Pattern::parse(text.as_bytes(), unit.map(|unit| unit.1), text.contains("%u")).unwrap()
    }

    #[test]
    fn overlap_is_detected_in_either_order() {
        for (a, b, expected) in [
            ("s:%u:%Y%m", "s:f%u:%Y%m", true),
            ("s:%u:%Y%m", "s:%u:%Y%-m", true),
            ("s:%u:%Y%m", "%u:7:202603", true),
            ("s:%u", "s:board", true),
            ("s:%u", "s:%Y%m%d", true),
            ("a%u", "%ub", true),
            ("s:%u:%Y%m", "s:f:%u:%Y%m", false),
            ("s:%u:%Y%m", "s:%u:%Y", false),
            ("s:%u:%Y%m", "s:%u:frozen", false),
            ("s:%u", "s:", false),
            ("%ua", "%ub", false),
        ] {
            assert_eq!(parse(a).overlaps(&parse(b)), expected, "{a} {b}");
            assert_eq!(parse(b).overlaps(&parse(a)), expected, "{b} {a}");
        }
    }
}
