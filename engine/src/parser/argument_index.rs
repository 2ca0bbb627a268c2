//! The positions of a call's operands and options in `argv`, found without parsing their values.

use std::ops::Range;

use smallvec::SmallVec;

use super::command_table::{CommandId, Operand};
use super::option_spec::OptionSet;
use super::option_table::OptionId;
use super::target::TargetKind;
use super::tokenizer::OptionTokenizer;
use crate::error::Result;
use crate::keys::find_fixed_tag;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Operand(&'static Operand),
    Option(OptionId),
}

pub(super) struct Entry {
    pub part: Part,
    /// The indexes of its values in `argv`.
    pub range: Range<usize>,
    /// `Some` if the values are a target.
    pub kind: Option<TargetKind>,
}

pub struct ArgumentIndex<'a> {
    pub(super) command_id: CommandId,
    pub(super) argv: &'a [&'a [u8]],
    pub(super) entries: SmallVec<Entry, 8>,
    given: OptionSet,
}

impl<'a> ArgumentIndex<'a> {
    pub fn new(command_id: CommandId, argv: &'a [&'a [u8]]) -> Self {
        let mut index = Self { command_id, argv, entries: SmallVec::new(), given: 0 };
        // A malformed call keeps the parts found so far. The parser reports the error.
        let _ = index.add_entries(&mut OptionTokenizer::new(command_id, argv));
        index
    }

    fn add_entries(&mut self, tokenizer: &mut OptionTokenizer) -> Result<()> {
        for operand in self.command_id.spec().operands {
            self.add_entry(Part::Operand(operand), tokenizer)?;
        }
        while let Some(option) = tokenizer.next_option()? {
            self.add_entry(Part::Option(option), tokenizer)?;
        }
        Ok(())
    }

    fn add_entry(&mut self, part: Part, tokenizer: &mut OptionTokenizer) -> Result<()> {
        let start = tokenizer.cursor.next;
        let kind = match part {
            Part::Operand(operand) => tokenizer.cursor.skip_operand(operand),
            Part::Option(option) => tokenizer.cursor.skip_option_values(option.spec()),
        };
        self.given = tokenizer.given;
        let range = start..tokenizer.cursor.next;
        self.entries.push(Entry { part, range, kind: *kind.as_ref().unwrap_or(&None) });
        kind.map(drop)
    }

    /// Whether the receiving node answers this query itself. That needs a call with no scheme, and
    /// either `LOCAL` or a pattern without a fixed hash tag, which any node can reject.
    pub fn is_node_local(&self) -> bool {
        let targets =
            || self.entries.iter().filter_map(|entry| Some((entry.kind?, entry.range.start)));
        let spans_slots = |(kind, position): (TargetKind, usize)| {
            kind != TargetKind::Ids && find_fixed_tag(self.argv[position]).is_none()
        };
        !targets().any(|(kind, _)| kind.is_scheme())
            && (self.given & OptionId::Local.bit() != 0 || targets().any(spans_slots))
    }

    pub fn has_option(&self, option: OptionId) -> bool {
        self.given & option.bit() != 0
    }

    /// The option's first value as the client sent it.
    pub fn get_option_value(&self, option: OptionId) -> &'a [u8] {
        let entry = self.find_option(option).map(|position| &self.entries[position]);
        entry.and_then(|entry| self.argv.get(entry.range.start)).copied().unwrap_or_default()
    }

    /// The option's position among the call's operands and options.
    pub fn find_option(&self, option: OptionId) -> Option<usize> {
        self.entries.iter().position(|entry| entry.part == Part::Option(option))
    }

    /// The arguments of `DEFINE` that are stored: all after the key, except `AT` and `REPLACE`.
    pub fn iter_stored_args(&self) -> impl Iterator<Item = &'a [u8]> {
        let kept = self.entries[1..]
            .iter()
            .filter(|entry| !matches!(entry.part, Part::Option(OptionId::At | OptionId::Replace)));
        kept.flat_map(|entry| {
            let name = match entry.part {
                Part::Option(option) => Some(option.spec().name.as_bytes()),
                Part::Operand(_) => None,
            };
            name.into_iter().chain(self.argv[entry.range.clone()].iter().copied())
        })
    }
}
