//! Matches key names against a pattern, and extracts the user id and date.

use super::Pattern;
use super::pattern::{JAVA_MAGIC, Token, get_java_header_len};
use crate::calendar::Day;
use crate::decimal::parse_digits;
use crate::host::KeyName;

impl Pattern {
    /// Returns a `SCAN` glob for every user's key of `day`, or of any date if `day` is `None`.
    pub fn to_glob(&self, day: Option<Day>) -> KeyName {
        let escape = |text: &[u8], glob: &mut KeyName| {
            for &byte in text {
                glob.extend(b"*?[]\\".contains(&byte).then_some(b'\\'));
                glob.push(byte);
            }
        };
        let mut glob = KeyName::new();
        if !self.header().is_empty() {
            glob.extend_from_slice_copy(&[JAVA_MAGIC, b"??"].concat());
        }
        for (literal, token) in self.parts() {
            escape(literal, &mut glob);
            match day {
                Some(day) => {
                    token.write(day.to_ymd(), b"*", |value| glob.extend_from_slice_copy(value))
                }
                None => glob.push(b'*'),
            }
        }
        escape(self.tail(), &mut glob);
        glob
    }

    /// The bytes that every matching key starts with.
    pub fn get_literal_prefix(&self) -> &[u8] {
        match self.header() {
            [] => self.parts().next().map_or(self.tail(), |(literal, _)| literal),
            _ => JAVA_MAGIC,
        }
    }

    /// If `key` matches the pattern, returns its user id and the first day of its period.
    pub fn parse_key<'k>(&self, key: &'k [u8]) -> Option<(&'k [u8], Day)> {
        let start = self.header().len();
        let name = key.get(start..).filter(|_| start == 0 || get_java_header_len(key) == start)?;
        let name = name.strip_suffix(self.tail())?;
        self.iter_width_variants().find_map(|parts| match_parts(name, parts))
    }

    /// `%-m` and `%-d` are one or two digits wide. For each combination of those widths, yields the
    /// pattern's parts with each token's width. The width of `%u` is given as 0.
    pub(super) fn iter_width_variants(
        &self,
    ) -> impl Iterator<Item = impl Iterator<Item = (&[u8], Token, usize)> + Clone> {
        let unpadded_count = self.parts().filter(|(_, token)| token.is_unpadded()).count();
        (0..1 << unpadded_count).map(|two_digit_mask: usize| {
            self.parts().scan(two_digit_mask, |two_digit_mask, (literal, token)| {
                let width = match token {
                    Token::Id => 0,
                    Token::Percent => 1,
                    Token::Year => 4,
                    _ if token.is_unpadded() => {
                        1 + (std::mem::replace(two_digit_mask, *two_digit_mask >> 1) & 1)
                    }
                    _ => 2,
                };
                Some((literal, token, width))
            })
        })
    }
}

/// Matches `name` against `parts`, which are each a literal, a token and the token's width.
fn match_parts<'k, 'p>(
    name: &'k [u8],
    parts: impl Iterator<Item = (&'p [u8], Token, usize)> + Clone,
) -> Option<(&'k [u8], Day)> {
    let fixed_len: usize = parts.clone().map(|(literal, _, width)| literal.len() + width).sum();
    let id_len = name.len().checked_sub(fixed_len)?;
    let (mut rest, mut id, mut date) = (name, &name[..0], [1970, 1, 1]);
    for (literal, token, width) in parts {
        let width = if token == Token::Id { id_len } else { width };
        let value;
        (value, rest) = rest.strip_prefix(literal)?.split_at(width);
        match (token, value) {
            (Token::Id, [_, ..]) if !value.contains(&b':') => id = value,
            (Token::Percent, b"%") => {}
            (Token::Id | Token::Percent, _) => return None,
            (Token::UnpaddedMonth | Token::UnpaddedDay, [b'0', ..]) => return None,
            (Token::ShortYear, _) => date[0] = 2000 + parse_digits(value)?,
            _ => date[token.field_index()] = parse_digits(value)?,
        }
    }
    let day = Day::from_ymd(date[0], date[1], date[2]).ok()?;
    rest.is_empty().then_some((id, day))
}

#[cfg(test)]
mod tests {
    use super::super::pattern::CENTURY;
    use super::super::pattern::tests::parse;
    use crate::calendar::Unit;

    #[test]
    fn keys_of_other_shapes_do_not_match() {
        let pattern = parse("s:%u:%Y%-m", Unit::Month).unwrap();
        for key in ["s::20263", "s:a:b:20263", "s:a:202603", "s:a:202613", "t:a:20263", ""] {
            assert_eq!(pattern.parse_key(key.as_bytes()), None, "{key}");
        }
    }

    #[test]
    fn glob_escapes_literal_text() {
        let pattern = parse("a*[%u]:%Y%m", Unit::Month).unwrap();
        assert_eq!(&pattern.to_glob(Some(CENTURY.first))[..], br"a\*\[*\]:200001");
    }
}
