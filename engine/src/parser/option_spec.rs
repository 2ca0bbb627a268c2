//! The description of one option in the option table.

use super::command_table::CommandSet;
use super::target::TargetSyntax;

/// One bit per `OptionId`.
pub type OptionSet = u128;

/// An argument after an option's keyword. A variant's `&str` is its name in the documentation.
#[derive(Clone, Copy)]
pub enum Value {
    Text(&'static str),
    Integer(&'static str),
    Key(&'static str),
    /// The key's name in the documentation, and a keyword that may replace or follow the key.
    KeyOr(&'static str, &'static str),
    Choice(&'static [&'static str]),
    /// One of these keywords, or no argument.
    OptionalChoice(&'static [&'static str]),
    Target(TargetSyntax),
}

/// Options that a syntax line shows as one name.
#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Clock,
    Rules,
    Writes,
}

impl Group {
    pub const ALL: [Self; 3] = [Self::Clock, Self::Rules, Self::Writes];

    pub fn name(self) -> &'static str {
        ["clock", "rules", "writes"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub struct OptionSpec {
    pub name: &'static str,
    pub values: &'static [Value],
    pub help: &'static str,
    pub group: Option<Group>,
    pub accepted_by: CommandSet,
    /// Commands that ignore the option in a call with a scheme, and reject it otherwise.
    pub ignored_by: CommandSet,
    pub required_by: CommandSet,
    /// Shown in the error when a required option is missing.
    pub example: &'static str,
    /// How many times one call may give the option.
    pub max_count: usize,
    /// What `max_count` counts, in the error for exceeding it.
    pub item_name: &'static str,
    /// Options that must be given with this one.
    pub dependencies: OptionSet,
    /// Names `dependencies` in the error when one is missing.
    pub dependencies_text: &'static str,
    pub conflicts: OptionSet,
}

impl OptionSpec {
    pub const fn new(
        name: &'static str,
        values: &'static [Value],
        accepted_by: CommandSet,
    ) -> Self {
        Self {
            name,
            values,
            help: "",
            group: None,
            accepted_by,
            ignored_by: 0,
            required_by: 0,
            example: "",
            max_count: 1,
            item_name: "",
            dependencies: 0,
            dependencies_text: "",
            conflicts: 0,
        }
    }

    pub const fn has_key_value(&self) -> bool {
        matches!(self.values, [Value::Key(_) | Value::KeyOr(..) | Value::Target(_), ..])
    }

    pub const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    pub const fn group(self, group: Group) -> Self {
        Self { group: Some(group), ..self }
    }

    pub const fn ignored_by(self, ignored_by: CommandSet) -> Self {
        assert!(
            self.accepted_by & ignored_by == 0,
            "a command cannot both accept and ignore an option"
        );
        Self { ignored_by, ..self }
    }

    pub const fn required_by(self, commands: CommandSet, example: &'static str) -> Self {
        Self { required_by: commands, example, ..self }
    }

    pub const fn repeatable(self, max_count: usize, item_name: &'static str) -> Self {
        Self { max_count, item_name, ..self }
    }

    pub const fn needs(self, options: OptionSet, text: &'static str) -> Self {
        Self { dependencies: options, dependencies_text: text, ..self }
    }

    pub const fn conflicts(self, conflicts: OptionSet) -> Self {
        Self { conflicts, ..self }
    }
}
