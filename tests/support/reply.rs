//! A server reply, and the one-line format in which tests write expected replies.

use std::fmt;

use redis::Value;

/// Displays as `4`, `OK`, `nil`, `[a, b]`, `{streak: 4}` or `-ERR text`. A string that looks like a
/// number or nil is quoted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Nil,
    Int(i64),
    Status(String),
    Bulk(Vec<u8>),
    Error(String),
    Array(Vec<Reply>),
    Map(Vec<(Reply, Reply)>),
}

impl Reply {
    #[track_caller]
    pub fn as_int(&self) -> i64 {
        match self {
            Self::Int(number) => *number,
            _ => panic!("not an integer: {self}"),
        }
    }

    #[track_caller]
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Bulk(bytes) => bytes,
            Self::Status(text) => text.as_bytes(),
            _ => panic!("not a string: {self}"),
        }
    }

    #[track_caller]
    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(self.as_bytes()).into_owned()
    }

    #[track_caller]
    pub fn as_array(&self) -> &[Reply] {
        match self {
            Self::Array(items) => items,
            _ => panic!("not an array: {self}"),
        }
    }

    /// Returns the error line, including its code.
    pub fn as_error(&self) -> Option<&str> {
        match self {
            Self::Error(line) => Some(line),
            _ => None,
        }
    }

    /// Looks up `name` in a RESP3 map or a RESP2 array of name-value pairs.
    #[track_caller]
    pub fn get(&self, name: &str) -> Option<&Reply> {
        let pairs: Vec<_> = match self {
            Self::Map(pairs) => pairs.iter().map(|(name, value)| (name, value)).collect(),
            _ => self.as_array().chunks(2).map(|p| (&p[0], &p[1])).collect(),
        };
        let found = pairs.into_iter().find(|p| p.0.as_bytes() == name.as_bytes());
        found.map(|(_, value)| value)
    }

    #[track_caller]
    pub fn get_field(&self, name: &str) -> &Reply {
        match self.get(name) {
            Some(value) => value,
            None => panic!("no field {name} in {self}"),
        }
    }
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        match value {
            Value::Nil => Self::Nil,
            Value::Int(number) => Self::Int(number),
            Value::Okay => Self::Status("OK".into()),
            Value::SimpleString(text) => Self::Status(text),
            Value::BulkString(bytes) => Self::Bulk(bytes),
            Value::VerbatimString { text, .. } => Self::Bulk(text.into()),
            Value::Double(number) => Self::Bulk(number.to_string().into()),
            Value::ServerError(error) => {
                Self::Error(format!("{} {}", error.code(), error.details().unwrap_or_default()))
            }
            Value::Array(items) | Value::Set(items) | Value::Push { data: items, .. } => {
                Self::Array(items.into_iter().map(Self::from).collect())
            }
            Value::Map(pairs) => Self::Map(
                pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            ),
            other => panic!("unsupported reply type: {other:?}"),
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nil => write!(f, "nil"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Status(text) => write!(f, "{text}"),
            Self::Error(line) => write!(f, "-{line}"),
            Self::Bulk(bytes) if bytes == b"nil" || bytes.iter().all(u8::is_ascii_digit) => {
                write!(f, "\"{}\"", bytes.escape_ascii())
            }
            Self::Bulk(bytes) => write!(f, "{}", bytes.escape_ascii()),
            Self::Array(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
            Self::Map(pairs) => {
                let pairs: Vec<_> = pairs.iter().map(|(k, v)| format!("{k}: {v}")).collect();
                write!(f, "{{{}}}", pairs.join(", "))
            }
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
