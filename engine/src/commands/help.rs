//! `SIGN.HELP`, generated from the command and option tables.

use crate::error::{ErrorReason, Result};
use crate::host::{ArgSpec, Reply};
use crate::parser::{
    COMMANDS, CommandId, CommandSpec, Group, LAYOUT_HELP, Operand, OptionId, OptionSpec,
};
use crate::parser::{
    LAYOUT_HELP_FOR_ALL, format_syntax_line, list_command_options, list_group_options,
};

/// A name in the syntax lines that stands for several forms of arguments.
#[derive(Clone, Copy)]
enum Placeholder {
    User,
    Users,
    Term,
    Layout,
}

impl Placeholder {
    const ALL: [Self; 4] = [Self::User, Self::Users, Self::Term, Self::Layout];

    fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Users => "users",
            Self::Term => "term",
            Self::Layout => "layout",
        }
    }

    fn explain(self, for_all_users: bool) -> Vec<String> {
        let forms: &[_] = match self {
            Self::User => &[
                ("key layout", "The user's own keys."),
                ("scheme USER id", "A user of a scheme."),
                ("scheme@{id}", "The same, as one argument."),
            ],
            Self::Users => &[
                ("pattern layout", "With %u for the id, or DAILY."),
                ("scheme", "See SIGN.DEFINE."),
            ],
            Self::Term => &[
                ("users IN span", "Those who signed in it. MIN n or EVERY may follow."),
                ("key IDS", "A set, or a bitmap beside DAILY."),
            ],
            Self::Layout if for_all_users => &LAYOUT_HELP_FOR_ALL,
            Self::Layout => &LAYOUT_HELP,
        };
        format_section(self.name(), forms.iter().map(|&(form, help)| (form.to_owned(), help)))
    }
}

pub fn handle_help(topic: Option<&[u8]>) -> Result<Reply> {
    let Some(topic) = topic else {
        let names = Placeholder::ALL
            .into_iter()
            .map(Placeholder::name)
            .chain(["span"])
            .chain(Group::ALL.map(Group::name));
        let glossary = names.filter_map(|name| explain_placeholder(name.as_bytes())).flatten();
        return Ok(Reply::Lines(
            COMMANDS.iter().flat_map(format_heading).chain(glossary).collect(),
        ));
    };
    let name = topic.to_ascii_uppercase();
    let name = name.strip_prefix(b"SIGN.").unwrap_or(&name);
    let command = COMMANDS.iter().find(|command| command.name.as_bytes() == name);
    let lines =
        command.map(explain_command).or_else(|| explain_placeholder(&name.to_ascii_lowercase()));
    lines.map(Reply::Lines).ok_or_else(|| ErrorReason::UnknownCommand.with_value("command", topic))
}

/// Explains a placeholder of the syntax lines, such as `layout`.
fn explain_placeholder(name: &[u8]) -> Option<Vec<String>> {
    if let Some(placeholder) =
        Placeholder::ALL.into_iter().find(|placeholder| placeholder.name().as_bytes() == name)
    {
        return Some(placeholder.explain(false));
    } else if name == b"span" {
        return Some(format_options("span", CommandId::In, std::iter::once(OptionId::In.spec())));
    }
    let group = Group::ALL.into_iter().find(|group| group.name().as_bytes() == name)?;
    Some(format_options(group.name(), CommandId::In, list_group_options(group)))
}

fn explain_command(command: &CommandSpec) -> Vec<String> {
    let (command_id, mut lines) = (command.id, format_heading(command).to_vec());
    let names: Vec<_> = lines[0].split([' ', '|', '[', ']', '<', '>']).map(str::to_owned).collect();
    let is_used = |placeholder: &Placeholder| match placeholder {
        Placeholder::Layout => {
            !matches!(
                command_id,
                CommandId::Rank
                    | CommandId::Alter
                    | CommandId::Sync
                    | CommandId::Drop
                    | CommandId::Info
            ) && matches!(command.operands.last(), Some(Operand::Target(_) | Operand::Value(..)))
        }
        Placeholder::Users if command_id == CommandId::Segment => true,
        _ => names.iter().any(|name| name == placeholder.name()),
    };
    for placeholder in Placeholder::ALL.into_iter().filter(is_used) {
        lines.extend(placeholder.explain(command_id.is_for_all_users()));
    }
    for group in std::iter::once(None).chain(Group::ALL.map(Some)) {
        let mut specs = list_command_options(command_id)
            .filter(|spec| spec.get_collapsed_group(command_id) == group)
            .peekable();
        if specs.peek().is_some() {
            lines.extend(format_options(group.map_or("options", Group::name), command_id, specs));
        }
    }
    lines
}

/// The syntax line and the summary.
fn format_heading(command: &CommandSpec) -> [String; 2] {
    [format_syntax_line(command), format!("    {}", command.summary)]
}

fn format_options(
    name: &str,
    command_id: CommandId,
    specs: impl Iterator<Item = &'static OptionSpec>,
) -> Vec<String> {
    format_section(
        name,
        specs.map(|spec| {
            (ArgSpec { optional: false, ..spec.describe(command_id) }.to_string(), spec.help)
        }),
    )
}

fn format_section(
    name: &str,
    entries: impl Iterator<Item = (String, &'static str)>,
) -> Vec<String> {
    let entries = entries.map(|(syntax, help)| format!("    {syntax:<23} {help}"));
    std::iter::once(format!("{name}:")).chain(entries).collect()
}
