//! The fingerprint by which `ONCE` recognizes a repeat: a hash of the call in a canonical spelling.
//!
//! It is stored, so a change to it needs a new version of the `ONCE` record.

use xxhash_rust::xxh3::xxh3_128;

use super::argument_index::{ArgumentIndex, Entry, Part};
use super::command_table::CommandId;
use super::option_spec::Value;
use super::option_table::OptionId;
use super::target::{TargetKind, split_short_form};
use crate::calendar::{Span, parse_weekday};
use crate::decimal::parse_digits;
use crate::text::matches_keyword;

type Arguments = Vec<Vec<u8>>;

impl ArgumentIndex<'_> {
    /// The call must have parsed without an error.
    pub(super) fn compute_fingerprint(&self) -> u128 {
        let mut operands = vec![vec![self.command_id.spec().name.into()]];
        let mut options = Vec::new();
        for entry in &self.entries {
            match entry.part {
                Part::Operand(_) => operands.push(self.normalize_entry(entry)),
                Part::Option(option) if self.is_significant(option) => options
                    .push([vec![option.spec().name.into()], self.normalize_entry(entry)].concat()),
                Part::Option(_) => {}
            }
        }
        options.sort_unstable();
        let mut text = Vec::new();
        for argument in operands.iter().chain(&options).flatten() {
            text.extend((argument.len() as u64).to_le_bytes());
            text.extend(argument);
        }
        xxh3_128(&text)
    }

    fn is_significant(&self, option: OptionId) -> bool {
        match option {
            // The target's entry includes `USER`.
            OptionId::On | OptionId::At | OptionId::Note | OptionId::Once | OptionId::User => false,
            // Clock options are ignored, except that `SYNC` stores its `TZ`. The `DAYSTART` that
            // `ALTER` stores is another option, `NewDayStart`.
            OptionId::Tz => self.command_id == CommandId::Sync,
            OptionId::DayStart => false,
            OptionId::GrantType => !matches_keyword(self.get_option_value(option), "FREEZES"),
            _ => true,
        }
    }

    fn normalize_entry(&self, entry: &Entry) -> Arguments {
        let args = &self.argv[entry.range.clone()];
        let starts_with_key = match entry.part {
            Part::Option(option) => matches!(option.spec().values, [Value::Key(_), ..]),
            Part::Operand(_) => false,
        };
        let (scheme, id) = match entry.kind {
            Some(TargetKind::User) => (args[0], args[2]),
            Some(TargetKind::Scheme) if self.has_option(OptionId::User) => {
                (args[0], self.get_option_value(OptionId::User))
            }
            Some(TargetKind::Scheme) => split_short_form(args[0]).unwrap_or((args[0], b"")),
            kind => {
                let (keys, values) = args.split_at(usize::from(kind.is_some() || starts_with_key));
                let keys = keys.iter().map(|key| key.to_vec());
                return keys.chain(values.iter().map(|value| normalize_value(value))).collect();
            }
        };
        vec![scheme.into(), b"USER".into(), id.into()]
    }
}

/// A keyword, number, date or comma list of them, in one spelling and order.
fn normalize_value(value: &[u8]) -> Vec<u8> {
    let normalize_item = |item: &[u8]| {
        if let Ok(span) = Span::parse(item) {
            span.to_iso()
        } else if let Some(number) = parse_digits(item) {
            number.to_string().into()
        } else {
            parse_weekday(item)
                .map_or_else(|_| item.to_ascii_uppercase(), |day| day.to_string().into())
        }
    };
    let items = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    let mut items: Arguments = items.map(normalize_item).collect();
    items.sort_unstable();
    items.join(&b',')
}
