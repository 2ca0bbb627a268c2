//! Parses and validates key patterns such as `sign:%u:%Y%m`.

use std::num::NonZeroU32;
use std::ops::Range;

use chrono::NaiveDate;
use smallvec::SmallVec;

use crate::calendar::{Day, Span, Unit};
use crate::decimal::format_two_digits;
use crate::error::ErrorReason;
use crate::host::{Key, KeyName};

const MAX_PATTERN_BYTES: usize = 1024;
/// The dates that `%y` can represent.
pub(super) const CENTURY: Span = Span::new(
    Day::from_date(NaiveDate::from_ymd_opt(2000, 1, 1).unwrap()),
    Day::from_date(NaiveDate::from_ymd_opt(2099, 12, 31).unwrap()),
);
/// Java serialisation, Spring's default for keys, prefixes a name with these bytes and a two-byte
/// length.
pub(super) const JAVA_MAGIC: &[u8] = b"\xac\xed\x00\x05t";
pub(super) const JAVA_HEADER_LEN: usize = JAVA_MAGIC.len() + 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token {
    Year,
    ShortYear,
    Month,
    UnpaddedMonth,
    Day,
    UnpaddedDay,
    Id,
    /// `%%`.
    Percent,
}

impl Token {
    /// Returns the token at the start of `text`, and its length in bytes.
    fn parse_prefix(text: &[u8]) -> Option<(Self, usize)> {
        Some(match text {
            [b'%', b'Y', ..] => (Self::Year, 2),
            [b'%', b'y', ..] => (Self::ShortYear, 2),
            [b'%', b'm', ..] => (Self::Month, 2),
            [b'%', b'd', ..] => (Self::Day, 2),
            [b'%', b'u', ..] => (Self::Id, 2),
            [b'%', b'%', ..] => (Self::Percent, 2),
            [b'%', b'-', b'm', ..] => (Self::UnpaddedMonth, 3),
            [b'%', b'-', b'd', ..] => (Self::UnpaddedDay, 3),
            _ => return None,
        })
    }

    pub fn is_unpadded(self) -> bool {
        matches!(self, Self::UnpaddedMonth | Self::UnpaddedDay)
    }

    /// The token's index in the order year, month, day, id, `%%`.
    pub fn field_index(self) -> usize {
        match self {
            Self::Year | Self::ShortYear => 0,
            Self::Month | Self::UnpaddedMonth => 1,
            Self::Day | Self::UnpaddedDay => 2,
            Self::Id => 3,
            Self::Percent => 4,
        }
    }

    /// Passes the token's expansion to `write_bytes`.
    pub fn write(self, date: [u32; 3], id: &[u8], mut write_bytes: impl FnMut(&[u8])) {
        match self {
            Self::Id => write_bytes(id),
            Self::Percent => write_bytes(b"%"),
            Self::Year => write_bytes(
                [format_two_digits(date[0] / 100), format_two_digits(date[0] % 100)].as_flattened(),
            ),
            _ => match format_two_digits(date[self.field_index()] % 100) {
                [b'0', ones] if self.is_unpadded() => write_bytes(&[ones]),
                both => write_bytes(&both),
            },
        }
    }
}

/// A template for key names, or one literal key name.
#[derive(Clone)]
pub struct Pattern {
    /// The original text.
    text: KeyName,
    /// Each token, with the range in `text` of the literal before it.
    tokens: SmallVec<(Range<u16>, Token), 4>,
    /// The offset in `text` after any Java header.
    start: u16,
    /// The offset in `text` of the literal after the last token.
    tail: u16,
    has_short_year: bool,
    declared: Option<NonZeroU32>,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// Returns the length of the Java header at the start of `key`, or 0 if there is none.
pub(super) fn get_java_header_len(key: &[u8]) -> usize {
    match key.strip_prefix(JAVA_MAGIC).and_then(<[u8]>::split_first_chunk) {
        Some((&len, name)) if usize::from(u16::from_be_bytes(len)) == name.len() => JAVA_HEADER_LEN,
        _ => 0,
    }
}

impl Pattern {
    const EMPTY: Self = Self {
        text: KeyName::new(),
        tokens: SmallVec::new(),
        start: 0,
        tail: 0,
        has_short_year: false,
        declared: None,
    };

    /// The pattern for the key `text`, in which `%` has no special meaning.
    pub fn from_literal(text: &[u8]) -> Self {
        let start = get_java_header_len(text) as u16;
        Self { text: KeyName::from(text), start, tail: start, ..Self::EMPTY }
    }

    /// Rejects a literal key that contains `%Y`, `%y` or `%u`, which suggests a mistaken pattern.
    pub fn check_literal(text: &[u8]) -> Result<(), ErrorReason> {
        if !text.contains(&b'%') {
            return Ok(());
        }
        text[get_java_header_len(text)..].windows(2).try_for_each(|pair| match pair {
            b"%Y" | b"%y" => Err(ErrorReason::PatternAsKey),
            b"%u" => Err(ErrorReason::UnexpectedIdToken),
            _ => Ok(()),
        })
    }

    /// Parses a literal key that all users share.
    pub fn parse_shared(text: &[u8]) -> Result<Self, ErrorReason> {
        let map_reason = |reason| {
            if reason == ErrorReason::UnexpectedIdToken { ErrorReason::SharedKey } else { reason }
        };
        Self::parse(text, None, false).map_err(map_reason)
    }

    /// Parses a pattern with one key per `unit`, or with no date tokens if `unit` is `None`. `%u`
    /// is required if `with_id` is true, and forbidden otherwise.
    #[inline(always)]
    pub fn parse(text: &[u8], unit: Option<Unit>, with_id: bool) -> Result<Self, ErrorReason> {
        let (expected_counts, expected_tokens, example) = match unit {
            None if !with_id => {
                return Self::check_literal(text).map(|()| Self::from_literal(text));
            }
            None => ([0, 0, 0], "one %u", "sign:%u"),
            Some(Unit::Year) => ([1, 0, 0], "one %Y", "sign:1001:%Y"),
            Some(Unit::Month) => ([1, 1, 0], "one %Y, one %m", "sign:1001:%Y%m"),
            Some(_) => ([1, 1, 1], "one %Y, one %m, one %d", "dau:%Y%m%d"),
        };
        if text.len() > MAX_PATTERN_BYTES {
            return Err(ErrorReason::Limit(MAX_PATTERN_BYTES, "bytes in a pattern"));
        }
        let mut pattern = Self::from_literal(text);
        let (mut index, mut counts, mut has_unpadded) = (usize::from(pattern.start), [0; 5], false);
        while let Some(skipped) = text[index..].iter().position(|&byte| byte == b'%') {
            index += skipped;
            let Some((token, len)) = Token::parse_prefix(&text[index..]) else {
                index += 1;
                continue;
            };
            pattern.tokens.push((pattern.tail..index as u16, token));
            pattern.has_short_year |= token == Token::ShortYear;
            has_unpadded |= token.is_unpadded();
            counts[token.field_index()] += 1;
            index += len;
            pattern.tail = index as u16;
        }
        if counts[Token::Id.field_index()] != u32::from(with_id) {
            Err(if with_id { ErrorReason::MissingId } else { ErrorReason::UnexpectedIdToken })
        } else if counts[..3] != expected_counts {
            Err(ErrorReason::WrongDateTokens(expected_tokens, example))
        } else if has_unpadded && pattern.is_ambiguous() {
            Err(if with_id { ErrorReason::AmbiguousId } else { ErrorReason::AmbiguousPattern })
        } else {
            Ok(pattern)
        }
    }

    /// Records the argument index at which the server checked this key. See [`Key::declared`].
    pub fn declare(&mut self, position: Option<usize>) {
        self.declared = position.and_then(|index| NonZeroU32::new(index as u32));
    }

    /// Whether only digits separate two variable-width tokens. With `%-m%-d`, for example, January
    /// 11 and November 1 would both be `111`.
    fn is_ambiguous(&self) -> bool {
        let is_variable_width = |token: Token| token.is_unpadded() || token == Token::Id;
        let after_first = self.parts().skip_while(|&(_, token)| !is_variable_width(token)).skip(1);
        let mut digit_separated = after_first.take_while(|&(literal, token)| {
            token != Token::Percent && literal.iter().all(u8::is_ascii_digit)
        });
        digit_separated.any(|(_, token)| is_variable_width(token))
    }

    /// Each token with the literal text before it.
    pub(super) fn parts(&self) -> impl Iterator<Item = (&[u8], Token)> + Clone {
        let text = &self.text[..];
        self.tokens
            .iter()
            .map(move |(index, token)| (&text[index.start.into()..index.end.into()], *token))
    }

    pub(super) fn header(&self) -> &[u8] {
        &self.text[..self.start.into()]
    }

    pub(super) fn tail(&self) -> &[u8] {
        &self.text[self.tail.into()..]
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// The dates that the pattern can represent.
    pub fn extent(&self) -> Span {
        if self.has_short_year { CENTURY } else { Span::ALL }
    }

    /// Whether the pattern contains `%u`.
    pub fn has_id(&self) -> bool {
        self.tokens.iter().any(|(_, token)| *token == Token::Id)
    }

    pub(super) fn has_tokens(&self) -> bool {
        !self.tokens.is_empty()
    }

    /// Returns the text as a key, without expanding tokens.
    pub fn as_key(&self) -> Key<'_> {
        Key { name: &self.text, declared: self.declared.map(|index| index.get() as usize) }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::keys::UserId;

    pub fn parse(text: &str, unit: Unit) -> Result<Pattern, ErrorReason> {
        Pattern::parse(text.as_bytes(), Some(unit), text.contains("%u"))
    }

    #[test]
    fn keys_match_strftime_and_round_trip() {
        let long = "k".repeat(55) + "%Y%m%d%u";
        for (text, strftime) in [
            ("d:%Y%m%d", "d:%Y%m%d"),
            ("%y-%-m-%-d", "%y-%-m-%-d"),
            ("%-d%m%y%%", "%-d%m%y%%"),
            ("%x%%Y%%%Y%-m%d%", "%%x%%Y%%%Y%-m%d%%"),
            ("%Y%-m%%%-d:%u:", "%Y%-m%%%-d:7:"),
            (&long, &long.replace("%u", "7")),
        ] {
            let pattern = parse(text, Unit::Day).unwrap();
            let id: &[u8] = if text.contains("%u") { b"7" } else { b"" };
            for day in (0..800).map(|step| CENTURY.first + step * 11) {
                let key = pattern.format_key(day, &UserId::from_bytes(id));
                let date = day.to_string().parse::<NaiveDate>().unwrap();
                assert_eq!(&key[..], date.format(strftime).to_string().as_bytes());
                assert_eq!(pattern.parse_key(&key), Some((id, day)), "{text}");
            }
        }
    }

    #[test]
    fn java_header_has_the_expanded_name_length() {
        let serialised =
            |name: &str| [JAVA_MAGIC, &(name.len() as u16).to_be_bytes(), name.as_bytes()].concat();
        // With a 37-byte name the length byte is `%`, and the `u` after it must not parse as `%u`.
        for prefix in ["sign:".to_owned(), "u".repeat(30)] {
            let text = serialised(&format!("{prefix}%u:%Y%m"));
            let pattern = Pattern::parse(&text, Some(Unit::Month), true).unwrap();
            let key = pattern.format_key(CENTURY.first, &UserId::from_bytes(b"1001"));
            assert_eq!(&key[..], serialised(&format!("{prefix}1001:200001")));
            assert_eq!(pattern.parse_key(&key), Some((&b"1001"[..], CENTURY.first)));
        }
    }

    #[test]
    fn ambiguous_and_incomplete_patterns_are_rejected() {
        for text in ["%Y%-m%-d", "%-m%Y%-d", "%Y%-d1%-m"] {
            assert_eq!(parse(text, Unit::Day).err(), Some(ErrorReason::AmbiguousPattern), "{text}");
        }
        for text in ["s:%u%-m%Y", "%-m%Y%u", "%u0%Y%-m"] {
            assert_eq!(parse(text, Unit::Month).err(), Some(ErrorReason::AmbiguousId), "{text}");
        }
        for text in ["%Y", "%Y%m%d", "%Y%y%m", "%%Y%m", "%Y%m%m%m%m%m"] {
            assert!(
                matches!(parse(text, Unit::Month), Err(ErrorReason::WrongDateTokens(..))),
                "{text}"
            );
        }
    }
}
