//! Builds a key name from a pattern, a date and a user id.

use super::pattern::{JAVA_HEADER_LEN, JAVA_MAGIC, Token};
use super::{Pattern, UserId};
use crate::calendar::Day;
use crate::decimal::format_two_digits;
use crate::host::{Key, KeyName};

impl Pattern {
    pub fn format_key(&self, day: Day, id: &UserId) -> KeyName {
        self.with_key(day, id, |key| KeyName::from(key.name))
    }

    /// Returns the user's key for a pattern that has no date token.
    pub fn format_undated_key(&self, id: &UserId) -> KeyName {
        self.format_key(Day::MIN, id)
    }

    /// Calls `callback` with the user's key for `day`. A literal key is not copied, and keeps its
    /// [`Key::declared`] index.
    pub fn with_key<T>(&self, day: Day, id: &UserId, callback: impl FnOnce(Key) -> T) -> T {
        if !self.has_tokens() {
            return callback(self.as_key());
        }
        let mut name = KeyName::from([0; 64]);
        self.write_key(day.to_ymd(), id, &mut name, |_, _| {});
        callback(Key::derived(&name))
    }

    /// Overwrites `name` with the key for `date`. Calls `on_token_end` with each token's end
    /// offset.
    fn write_key(
        &self,
        date: [u32; 3],
        id: &UserId,
        name: &mut KeyName,
        mut on_token_end: impl FnMut(Token, usize),
    ) {
        let mut digits = itoa::Buffer::new();
        let id = id.as_bytes(&mut digits);
        // `%Y` expands by two bytes. No other date token expands.
        let max_len = self.text().len() + 2 + id.len();
        if name.len() < max_len {
            name.resize(max_len, 0);
        }
        let (key, mut len) = (&mut name[..], self.header().len());
        let mut write_bytes = |len: &mut usize, bytes: &[u8]| {
            if !bytes.is_empty() {
                key[*len..][..bytes.len()].copy_from_slice(bytes);
                *len += bytes.len();
            }
        };
        for (literal, token) in self.parts() {
            write_bytes(&mut len, literal);
            token.write(date, id, |value| write_bytes(&mut len, value));
            on_token_end(token, len);
        }
        write_bytes(&mut len, self.tail());
        if !self.header().is_empty() {
            write_bytes(
                &mut 0,
                &[JAVA_MAGIC, &((len - JAVA_HEADER_LEN) as u16).to_be_bytes()].concat(),
            );
        }
        name.truncate(len);
    }
}

/// Builds successive key names of one user and pattern.
///
/// Fast path: only the date digits are rewritten. Without this, a streak over twelve monthly keys
/// takes 10% more instructions.
pub struct KeyNameBuffer {
    name: KeyName,
    /// The century in `name`, or `None` if the next name must be built from scratch.
    century: Option<u32>,
    /// The end offsets of the year, month and day in `name`; 0 for an absent field.
    field_ends: [usize; 3],
}

impl Default for KeyNameBuffer {
    fn default() -> Self {
        Self { name: KeyName::from([0; 64]), century: None, field_ends: [0; 3] }
    }
}

impl KeyNameBuffer {
    #[inline(always)]
    pub fn format_key(&mut self, pattern: &Pattern, day: Day, id: &UserId) -> Key<'_> {
        let date = day.to_ymd();
        if self.century == Some(date[0] / 100) {
            let name = &mut self.name[..];
            let [year, month, day] = date;
            let mut write_bytes = |end: usize, value| {
                if end > 0 {
                    name[end - 2..end].copy_from_slice(&format_two_digits(value));
                }
            };
            write_bytes(self.field_ends[0], year % 100);
            write_bytes(self.field_ends[1], month);
            write_bytes(self.field_ends[2], day);
        } else {
            self.rebuild_name(pattern, date, id);
        }
        Key::derived(&self.name)
    }

    fn rebuild_name(&mut self, pattern: &Pattern, date: [u32; 3], id: &UserId) {
        self.century = Some(date[0] / 100);
        pattern.write_key(date, id, &mut self.name, |token, end| match token {
            _ if token.is_unpadded() => self.century = None,
            Token::Id | Token::Percent => {}
            _ => self.field_ends[token.field_index()] = end,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::super::pattern::tests::parse;
    use super::*;
    use crate::calendar::Unit;

    #[test]
    fn reused_buffer_matches_format_key() {
        let (long, id) = ("k".repeat(60) + "%Y%m", &UserId::Number(7));
        for (text, unit) in [
            ("d:%Y%m%d", Unit::Day),
            ("%d/%-m/%y:%u", Unit::Day),
            ("%u:%m%%%Y", Unit::Month),
            (&long, Unit::Month),
            ("%y", Unit::Year),
        ] {
            let (pattern, mut names) = (parse(text, unit).unwrap(), KeyNameBuffer::default());
            for day in pattern.extent().days().rev().step_by(11) {
                assert_eq!(
                    names.format_key(&pattern, day, id).name,
                    &pattern.format_key(day, id)[..],
                    "{text}"
                );
            }
        }
    }
}
