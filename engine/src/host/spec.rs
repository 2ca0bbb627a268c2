//! Command metadata that is registered with the server.

use std::fmt;

pub struct CommandMetadata {
    /// In upper case, without `SIGN.`.
    pub name: &'static str,
    pub summary: &'static str,
    pub complexity: &'static str,
    /// The module version that introduced the command.
    pub since: &'static str,
    pub arity: i32,
    pub reads: bool,
    pub writes: bool,
    /// Whether the command can increase memory use, and so is rejected above `maxmemory`.
    pub grows: bool,
    pub keys: KeySpec,
    pub args: Vec<ArgSpec>,
}

/// The one argument that the server sees as a key. The host checks all other keys itself.
#[derive(Clone, Copy, PartialEq)]
pub enum KeySpec {
    None,
    /// The server routes by the argument at this position, and checks this access to it.
    Key(usize, Access),
    /// The scheme or pattern of a query over all users. It is a key only in a cluster, for routing:
    /// elsewhere a caller whose rules match only some users' keys must be able to pass a pattern.
    Query(usize),
}

impl KeySpec {
    pub fn position(self) -> Option<usize> {
        match self {
            Self::None => None,
            Self::Key(position, _) | Self::Query(position) => Some(position),
        }
    }
}

/// How a command accesses a key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Update,
    Append,
}

/// An argument, as `COMMAND DOCS` and the syntax lines show it.
#[derive(Clone)]
pub struct ArgSpec {
    pub name: &'static str,
    /// The keyword before the value.
    pub token: Option<&'static str>,
    pub shape: ArgType,
    pub optional: bool,
    pub repeated: bool,
    /// Whether a syntax line shows the argument's name instead of its parts.
    pub folded: bool,
}

#[derive(Clone)]
pub enum ArgType {
    /// A keyword with no value.
    Flag,
    Key,
    Text,
    Integer,
    OneOf(Vec<ArgSpec>),
    Block(Vec<ArgSpec>),
}

impl ArgSpec {
    pub fn new(name: &'static str, shape: ArgType) -> Self {
        Self { name, token: None, shape, optional: false, repeated: false, folded: false }
    }

    pub fn flag(keyword: &'static str) -> Self {
        Self::new(keyword, ArgType::Flag).after(keyword)
    }

    pub fn after(self, token: &'static str) -> Self {
        Self { token: Some(token), ..self }
    }

    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    pub fn repeated(self) -> Self {
        Self { repeated: true, ..self }
    }

    pub fn folded(self) -> Self {
        Self { folded: true, ..self }
    }
}

impl fmt::Display for ArgSpec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let join = |parts: &[ArgSpec], separator| {
            parts.iter().map(ArgSpec::to_string).collect::<Vec<_>>().join(separator)
        };
        let value = match &self.shape {
            ArgType::Flag => None,
            ArgType::OneOf(choices) if !self.folded => Some(match join(choices, "|") {
                // Without spaces, `|` would appear to separate only the two adjacent words.
                elements if !elements.contains(' ') => elements,
                _ if self.optional && self.token.is_none() => join(choices, " | "),
                _ => format!("<{}>", join(choices, " | ")),
            }),
            ArgType::Block(parts) if !self.folded => Some(join(parts, " ")),
            _ => Some(self.name.to_owned()),
        };
        let elements = [self.token, value.as_deref(), self.repeated.then_some("...")];
        let text = elements.into_iter().flatten().collect::<Vec<_>>().join(" ");
        if self.optional { write!(out, "[{text}]") } else { out.write_str(&text) }
    }
}
