//! Builds the `COMMAND DOCS` metadata and the syntax lines from the command and option tables.

use super::command_table::{CommandId, CommandSpec, Operand};
use super::option_spec::{Group, OptionSpec, Value};
use super::option_table::{OPTIONS, OptionId};
use super::target::TargetSyntax;
use super::tokenizer::{JOIN_OPTIONS, TERM_OPTIONS};
use crate::host::{Access, ArgSpec, ArgType, CommandMetadata, KeySpec};

/// Mutually exclusive options: the pair's name, its options, and whether one is required.
const ALTERNATIVES: [(&str, [OptionId; 2], bool); 3] = [
    ("now", [OptionId::On, OptionId::At], false),
    ("source", [OptionId::Days, OptionId::From], true),
    ("ranked", [OptionId::User, OptionId::Score], true),
];

pub fn list_command_options(command_id: CommandId) -> impl Iterator<Item = &'static OptionSpec> {
    OPTIONS.iter().map(|(_, spec)| spec).filter(move |spec| command_id.is_in(spec.accepted_by))
}

pub fn list_group_options(group: Group) -> impl Iterator<Item = &'static OptionSpec> {
    OPTIONS.iter().map(|(_, spec)| spec).filter(move |spec| spec.group == Some(group))
}

impl OptionSpec {
    /// The option and its values, as `command_id` accepts them.
    pub fn describe(&self, command_id: CommandId) -> ArgSpec {
        let choice = |parts: &[&'static str]| {
            ArgSpec::new(
                self.name,
                ArgType::OneOf(parts.iter().copied().map(ArgSpec::flag).collect()),
            )
        };
        let value = |value: &Value| match *value {
            Value::Text(name) => ArgSpec::new(name, ArgType::Text),
            Value::Integer(name) => ArgSpec::new(name, ArgType::Integer),
            Value::Key(name) => ArgSpec::new(name, ArgType::Key),
            Value::KeyOr(name, option) => {
                let key = vec![ArgSpec::new(name, ArgType::Key), ArgSpec::flag(option).optional()];
                let choices =
                    vec![ArgSpec::new("keys", ArgType::Block(key)), ArgSpec::flag(option)];
                ArgSpec::new(self.name, ArgType::OneOf(choices))
            }
            Value::Choice(parts) => choice(parts),
            Value::OptionalChoice(parts) => choice(parts).optional(),
            Value::Target(syntax) => syntax.describe(command_id.is_for_all_users()),
        };
        let arg = match self.values {
            [] => ArgSpec::flag(self.name),
            [one] => value(one),
            values => ArgSpec::new(self.name, ArgType::Block(values.iter().map(value).collect())),
        };
        let (optional, repeated) = (!command_id.is_in(self.required_by), self.max_count > 1);
        ArgSpec { optional, repeated, ..arg.after(self.name) }
    }

    /// The option's group, if `command_id` accepts all of it. The syntax line then shows only the
    /// group's name.
    pub fn get_collapsed_group(&self, command_id: CommandId) -> Option<Group> {
        self.group.filter(|&group| {
            list_group_options(group).all(|spec| command_id.is_in(spec.accepted_by))
        })
    }
}

fn describe_operands(command: &CommandSpec) -> impl Iterator<Item = ArgSpec> {
    let for_all_users = command.id.is_for_all_users();
    command.operands.iter().flat_map(move |operand| match *operand {
        Operand::Target(TargetSyntax::Term) => [TargetSyntax::Term.describe(true)]
            .into_iter()
            .chain(describe_segment_steps())
            .collect(),
        Operand::Target(syntax) => vec![syntax.describe(for_all_users)],
        Operand::NewSchemeKey => vec![ArgSpec::new("key", ArgType::Key)],
        Operand::KeyList => vec![
            ArgSpec::new("numkeys", ArgType::Integer),
            ArgSpec::new("key", ArgType::Key).repeated(),
            TargetSyntax::MonthsOrYears.describe(false),
        ],
        Operand::Value(name, _) => vec![ArgSpec::new(name, ArgType::Text)],
        Operand::Cursor => vec![ArgSpec::new("cursor", ArgType::Integer)],
        Operand::Topic => vec![ArgSpec::new("command", ArgType::Text).optional()],
    })
}

/// Whether the option is documented inside a term or `LIST` of `SEGMENT`, not at the top level.
fn is_nested(command_id: CommandId, option: OptionId) -> bool {
    let nested = JOIN_OPTIONS | TERM_OPTIONS | OptionId::List.bit() | OptionId::PageCount.bit();
    command_id == CommandId::Segment && nested & option.bit() != 0
}

/// The arguments after the first term of `SEGMENT`.
fn describe_segment_steps() -> [ArgSpec; 2] {
    let describe = |option: OptionId| option.spec().describe(CommandId::Segment);
    let joins = [OptionId::Or, OptionId::And, OptionId::Not]
        .map(|option| ArgSpec::flag(option.spec().name));
    let step =
        vec![ArgSpec::new("join", ArgType::OneOf(joins.into())), TargetSyntax::Term.describe(true)];
    let page = vec![
        ArgSpec { optional: false, ..describe(OptionId::List) },
        describe(OptionId::PageCount),
    ];
    [
        ArgSpec::new("step", ArgType::Block(step)).optional().repeated(),
        ArgSpec::new("page", ArgType::Block(page)).optional(),
    ]
}

/// The options that pass `is_shown`. Each pair in `ALTERNATIVES` becomes one argument.
fn describe_options(
    command_id: CommandId,
    is_shown: impl Fn(&OptionSpec) -> bool,
) -> impl Iterator<Item = ArgSpec> {
    let is_accepted = move |option: &OptionId| command_id.is_in(option.spec().accepted_by);
    let parts = OPTIONS.iter().map(|&(option, _)| option).filter(is_accepted);
    let shown =
        parts.filter(move |&option| is_shown(option.spec()) && !is_nested(command_id, option));
    shown.filter_map(move |option| {
        let mut pairs = ALTERNATIVES.iter().filter(|(_, pair, _)| pair.iter().all(is_accepted));
        let Some((name, pair, is_required)) = pairs.find(|(_, pair, _)| pair.contains(&option))
        else {
            return Some(option.spec().describe(command_id));
        };
        let choices =
            pair.map(|option| ArgSpec { optional: false, ..option.spec().describe(command_id) });
        let either = ArgSpec {
            optional: !is_required,
            ..ArgSpec::new(name, ArgType::OneOf(choices.into()))
        };
        (option == pair[0]).then_some(either)
    })
}

/// Lists the operands, then the individual options, then the collapsed groups.
pub fn format_syntax_line(command: &CommandSpec) -> String {
    let command_id = command.id;
    let mut parts = vec![format!("SIGN.{}", command.name)];
    parts.extend(describe_operands(command).map(|arg| arg.to_string()));
    parts.extend(
        describe_options(command_id, |spec| spec.get_collapsed_group(command_id).is_none())
            .map(|arg| arg.to_string()),
    );
    let is_folded = |group: &Group| {
        list_command_options(command_id)
            .any(|spec| spec.get_collapsed_group(command_id) == Some(*group))
    };
    parts.extend(
        Group::ALL.into_iter().filter(is_folded).map(|group| format!("[{}]", group.name())),
    );
    parts.join(" ")
}

pub fn get_key_spec(command: &CommandSpec) -> KeySpec {
    let Some(&operand) = command.operands.first() else { return KeySpec::None };
    match operand {
        Operand::Topic => KeySpec::None,
        _ if command.id == CommandId::Drop => KeySpec::Key(1, Access::Update),
        Operand::NewSchemeKey => KeySpec::Key(1, Access::Update),
        Operand::KeyList => KeySpec::Key(2, Access::Read),
        Operand::Cursor => KeySpec::Query(2),
        _ if command.id.is_for_all_users() => KeySpec::Query(1),
        // For a write too: the key may be a scheme, which is only read.
        _ => KeySpec::Key(1, Access::Read),
    }
}

pub fn build_spec(command: &CommandSpec) -> CommandMetadata {
    let (command_id, keys) = (command.id, get_key_spec(command));
    CommandMetadata {
        name: command.name,
        summary: command.summary,
        complexity: command.complexity,
        since: command.since,
        // The arity is loose, because the parser's error names the missing operand. It is -1 for a
        // query, because the ACL check of `LOCAL` passes the command without arguments.
        arity: if matches!(keys, KeySpec::None | KeySpec::Query(1)) { -1 } else { -2 },
        reads: command_id != CommandId::Help,
        writes: command_id.writes(),
        grows: command_id.has_flag(super::Flag::DenyOom),
        keys,
        args: describe_operands(command).chain(describe_options(command_id, |_| true)).collect(),
    }
}
