//! Finds where an operand or an option's values end, without parsing them.

use super::command_table::{CommandId, Operand};
use super::option_spec::{OptionSpec, Value};
use super::target::{TargetKind, TargetSyntax, split_short_form};
use crate::decimal;
use crate::error::{ErrorReason, Result};
use crate::text::{has_pattern_token, matches_keyword};

const MAX_KEYS: usize = 3000;

pub struct Cursor<'a> {
    pub command_id: CommandId,
    pub argv: &'a [&'a [u8]],
    /// The index in `argv` of the next unconsumed argument.
    pub next: usize,
    pub is_option: fn(&[u8], CommandId) -> bool,
}

impl<'a> Cursor<'a> {
    /// Consumes `operand`, and returns its kind if it is a target.
    #[inline(always)]
    pub fn skip_operand(&mut self, operand: &Operand) -> Result<Option<TargetKind>> {
        match *operand {
            Operand::Target(syntax) => {
                self.take("pattern", &ErrorReason::Required("sign:%u:%Y%m"))?;
                return self.skip_target(syntax).map(Some);
            }
            Operand::KeyList => {
                self.skip_key_list()?;
                return self.skip_target(TargetSyntax::MonthsOrYears).map(Some);
            }
            Operand::NewSchemeKey => _ = self.take("key", &ErrorReason::Required("checkin"))?,
            Operand::Value(name, example) => {
                let name = name.split('[').next().unwrap_or(name);
                self.take_value(name, &ErrorReason::Required(example))?;
            }
            Operand::Cursor => {
                let text = self.take("cursor", &ErrorReason::Required("0"))?;
                decimal::parse_cursor(text).map_err(|reason| reason.with_value("cursor", text))?;
            }
            Operand::Topic => self.next = self.argv.len().min(self.next + 1),
        }
        Ok(None)
    }

    fn skip_key_list(&mut self) -> Result<()> {
        let text = self.take("numkeys", &ErrorReason::Required("2"))?;
        let reason = match decimal::parse_digits(text).map(|count| count as usize) {
            None | Some(0) => ErrorReason::NotInRange(1, MAX_KEYS as u64),
            Some(count) if count > MAX_KEYS => ErrorReason::Limit(MAX_KEYS, "keys"),
            Some(count) if self.next + count >= self.argv.len() => ErrorReason::TooFewKeys,
            Some(count) => {
                self.next += count;
                return Ok(());
            }
        };
        Err(reason.with_value("numkeys", text))
    }

    /// Consumes the layout, `USER id`, `OFFSET n` or `IDS` that follows a key.
    #[inline(always)]
    fn skip_target(&mut self, syntax: TargetSyntax) -> Result<TargetKind> {
        let (key, keyword) = (self.argv[self.next - 1], self.argv.get(self.next).copied());
        let kind = match keyword.and_then(|keyword| syntax.match_kind(keyword)) {
            Some(kind) => kind,
            None if syntax == TargetSyntax::Scheme => return Ok(TargetKind::Scheme),
            None if syntax.accepts_bare_scheme() && !has_pattern_token(key) => {
                return Ok(TargetKind::Scheme);
            }
            None if syntax.accepts_short_form() && split_short_form(key).is_some() => {
                return Ok(TargetKind::Scheme);
            }
            None => {
                let expected = ErrorReason::Expected(syntax.describe_expected(key.contains(&b'%')));
                return Err(keyword.map_or_else(
                    || expected.with_argument("layout"),
                    |keyword| expected.with_value("layout", keyword),
                ));
            }
        };
        self.next += 1;
        match kind.get_value_label(self.command_id.is_for_all_users()) {
            Some(name) if kind == TargetKind::User => {
                _ = self.take(name, &ErrorReason::MissingValue)?
            }
            Some(name) => self.take_value(name, &ErrorReason::MissingValue)?,
            None if matches!(kind, TargetKind::Monthly | TargetKind::Yearly)
                && self.skip_keyword(&["BASE"]) =>
            {
                self.take_value("BASE", &ErrorReason::MissingValue)?;
            }
            None => {}
        }
        Ok(kind)
    }

    /// Consumes an option's values, and returns their kind if they are a target.
    #[inline(always)]
    pub fn skip_option_values(&mut self, spec: &OptionSpec) -> Result<Option<TargetKind>> {
        for value in spec.values {
            match *value {
                Value::OptionalChoice(choices) => _ = self.skip_keyword(choices),
                Value::KeyOr(_, keyword) => {
                    if !matches_keyword(self.take(spec.name, &ErrorReason::MissingValue)?, keyword)
                    {
                        self.skip_keyword(&[keyword]);
                    }
                }
                _ => _ = self.take(spec.name, &ErrorReason::MissingValue)?,
            }
            if let Value::Target(syntax) = *value {
                return self.skip_target(syntax).map(Some);
            }
        }
        Ok(None)
    }

    /// Consumes one argument. If there is none, fails with `if_missing` for `label`.
    fn take(&mut self, label: &str, if_missing: &ErrorReason) -> Result<&'a [u8]> {
        let text = self.argv.get(self.next).ok_or_else(|| if_missing.with_argument(label))?;
        self.next += 1;
        Ok(text)
    }

    /// Like [`Self::take`], but an option keyword also counts as a missing value.
    fn take_value(&mut self, label: &str, if_missing: &ErrorReason) -> Result<()> {
        let text = self.take(label, if_missing)?;
        let is_option = text.first().is_some_and(u8::is_ascii_alphabetic)
            && (self.is_option)(text, self.command_id);
        if is_option { Err(if_missing.with_argument(label)) } else { Ok(()) }
    }

    /// Consumes the next argument if it is one of `keywords`, and returns whether it was.
    fn skip_keyword(&mut self, keywords: &[&str]) -> bool {
        let next = self.argv.get(self.next);
        let found =
            next.is_some_and(|text| keywords.iter().any(|keyword| matches_keyword(text, keyword)));
        self.next += usize::from(found);
        found
    }
}
