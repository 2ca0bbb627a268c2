//! The stored format of a scheme: `SIGN.SCHEME 1`, the arguments of its definition, and `END`.
//! Without `END`, a truncated text would parse as a scheme with fewer rules. Arguments are quoted
//! where necessary, as in `redis-cli`.
//!
//! A scheme that `ALTER` has changed is `SIGN.SCHEME 2`, the arguments, `END`, the changes, `END`.

use crate::error::ErrorReason;
use crate::streak::{ChangeOwner, RuleChanges};

pub const MAGIC: &[u8] = b"SIGN.SCHEME ";
const VERSION: &[u8] = b"1 ";
const VERSION_WITH_CHANGES: &[u8] = b"2 ";
const END: &[u8] = b" END";
pub const MAX_BYTES: usize = 128 * 1024;

pub struct StoredScheme {
    pub args: Vec<Vec<u8>>,
    pub changes: Option<RuleChanges>,
}

pub fn is_scheme(text: &[u8]) -> bool {
    text.starts_with(MAGIC)
}

pub fn serialize<'a>(
    args: impl Iterator<Item = &'a [u8]>,
    changes: Option<&RuleChanges>,
) -> Vec<u8> {
    let needs_quotes =
        |character: char| character.is_whitespace() || character.is_control() || character == '"';
    let quote = |arg: &[u8]| match str::from_utf8(arg) {
        Ok(text) if !matches!(text, "" | "END") && !text.contains(needs_quotes) => arg.to_vec(),
        _ => format!("\"{}\"", arg.escape_ascii()).into_bytes(),
    };
    let args = &args.map(quote).collect::<Vec<_>>().join(&b' ');
    match changes.map(RuleChanges::to_text) {
        None => [MAGIC, VERSION, args, END].concat(),
        Some(changes) => {
            [MAGIC, VERSION_WITH_CHANGES, args, END, b" ", changes.as_bytes(), END].concat()
        }
    }
}

pub fn deserialize(text: &[u8]) -> Result<StoredScheme, ErrorReason> {
    let text = text.strip_prefix(MAGIC).ok_or(ErrorReason::NotAScheme)?;
    let body = text.trim_ascii_end().strip_suffix(END).filter(|_| text.len() <= MAX_BYTES);
    body.and_then(parse_body).ok_or(ErrorReason::DamagedScheme)
}

/// `body` runs from the version to before the last `END`.
fn parse_body(body: &[u8]) -> Option<StoredScheme> {
    if let Some(args) = body.strip_prefix(VERSION) {
        return Some(StoredScheme { args: split_args(args)?, changes: None });
    }
    let body = body.strip_prefix(VERSION_WITH_CHANGES)?;
    // A quoted argument can contain `END`, and the changes cannot.
    let (args, rest) = body.split_at(body.windows(END.len()).rposition(|window| window == END)?);
    let changes = RuleChanges::parse(rest[END.len()..].strip_prefix(b" ")?, ChangeOwner::Scheme)?;
    Some(StoredScheme { args: split_args(args)?, changes: Some(changes) })
}

fn split_args(mut text: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut args = Vec::new();
    loop {
        let arg;
        (arg, text) = match text.trim_ascii_start() {
            [] => return Some(args),
            [b'"', quoted @ ..] => unquote(quoted)?,
            text => {
                let len = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
                (text[..len].to_vec(), &text[len..])
            }
        };
        args.push(arg);
    }
}

/// Returns the unescaped argument before the closing quote, and the text after that quote.
fn unquote(mut text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut arg = Vec::new();
    loop {
        let byte;
        (byte, text) = match text {
            [b'"', rest @ ..] => return Some((arg, rest)),
            [b'\\', b'x', high, low, rest @ ..] => {
                let digit = |byte: &u8| char::from(*byte).to_digit(16);
                ((digit(high)? * 16 + digit(low)?) as u8, rest)
            }
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'r', rest @ ..] => (b'\r', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return None,
        };
        arg.push(byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn args_round_trip_and_truncated_text_is_rejected() {
        let (mut random, bytes) =
            (fastrand::Rng::with_seed(3), b"ab \"'\\x4\n\t\0\xff\xe7\xad\xbe");
        for _ in 0..2000 {
            let mut arg =
                || (0..random.usize(..6)).map(|_| *random.choice(bytes).unwrap()).collect();
            let args: Vec<Vec<u8>> = vec![arg(), b"END".to_vec(), b"a END b".to_vec(), arg()];
            let changes = RuleChanges::parse(b"FROM 2026-03-05 GRACE 2", ChangeOwner::Scheme);
            let changes = random.bool().then_some(changes.unwrap());
            let text = serialize(args.iter().map(Vec::as_slice), changes.as_ref());
            let stored = deserialize(&text).unwrap();
            assert!(stored.args == args && stored.changes == changes);
            assert!((0..text.len()).all(|len| deserialize(&text[..len]).is_err()));
        }
    }
}
