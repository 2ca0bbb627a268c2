//! Recognizes option keywords, and rejects unknown or repeated ones.

use super::command_table::CommandId;
use super::cursor::Cursor;
use super::option_spec::OptionSet;
use super::option_table::OptionId;
use crate::calendar::parse_weekday;
use crate::decimal;
use crate::error::{Error, ErrorReason, Result};
use crate::text::matches_keyword;

/// The options that start a term of `SEGMENT`.
pub const JOIN_OPTIONS: OptionSet = OptionId::Or.bit() | OptionId::And.bit() | OptionId::Not.bit();
/// The options that may be given once per term.
pub const TERM_OPTIONS: OptionSet =
    OptionId::In.bit() | OptionId::MinDays.bit() | OptionId::Every.bit();

pub struct OptionTokenizer<'a> {
    pub cursor: Cursor<'a>,
    pub given: OptionSet,
    /// One entry for every occurrence of an option after its first.
    repeats: Vec<OptionId>,
}

impl<'a> OptionTokenizer<'a> {
    /// `argv[0]` is the command's name.
    pub fn new(command_id: CommandId, argv: &'a [&'a [u8]]) -> Self {
        let is_option =
            |text: &[u8], command_id| OptionId::from_keyword(text, command_id).is_some();
        Self {
            cursor: Cursor { command_id, argv, next: 1, is_option },
            given: 0,
            repeats: Vec::new(),
        }
    }

    /// Consumes the next option's keyword. Returns `None` at the end of `argv`.
    pub fn next_option(&mut self) -> Result<Option<OptionId>> {
        let Some(&text) = self.cursor.argv.get(self.cursor.next) else {
            return Ok(None);
        };
        let option = OptionId::from_keyword(text, self.cursor.command_id)
            .ok_or_else(|| self.build_unknown_option_error(text))?;
        self.cursor.next += 1;
        if self.given & option.bit() != 0 {
            self.count_repetition(option)?;
        }
        self.given |= option.bit();
        if option.bit() & JOIN_OPTIONS != 0 {
            self.given &= !TERM_OPTIONS;
        }
        Ok(Some(option))
    }

    #[cold]
    fn build_unknown_option_error(&self, text: &[u8]) -> Error {
        let has_days = [OptionId::Rest, OptionId::Work, OptionId::NewRest]
            .into_iter()
            .any(|option| self.given & option.bit() != 0);
        let reason = if matches_keyword(text, "BASE") {
            ErrorReason::Misplaced("MONTHLY or YEARLY")
        } else if has_days && parse_weekday(text).is_ok() {
            ErrorReason::Expected("a day list as one argument, with commas: SAT,SUN")
        } else if matches_keyword(self.cursor.argv[self.cursor.next - 1], "DAILY")
            && decimal::parse_digits(text).is_some()
        {
            return ErrorReason::UnexpectedDailyId.with_value("DAILY", text);
        } else {
            ErrorReason::UnsupportedOption(self.cursor.command_id.spec().name)
        };
        reason.with_value("option", text)
    }

    #[cold]
    fn count_repetition(&mut self, option: OptionId) -> Result<()> {
        self.repeats.push(option);
        let spec = option.spec();
        if spec.max_count == 1 {
            Err(ErrorReason::Repeated.with_argument(spec.name))
        } else if self.repeats.iter().filter(|&&other| other == option).count() >= spec.max_count {
            Err(ErrorReason::Limit(spec.max_count, spec.item_name).with_argument(spec.name))
        } else {
            Ok(())
        }
    }
}
