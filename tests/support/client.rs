//! A connection to a test server. Error replies are values, so that tests can compare them.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};

use redis::RedisResult;

use super::{Reply, get_test_timeout};

/// A command, built from a line that is split at whitespace or from a list of binary-safe
/// arguments.
#[derive(Clone, Default)]
pub struct Command(pub Vec<Vec<u8>>);

impl Command {
    /// Appends one argument without splitting it.
    pub fn arg(mut self, argument: impl AsRef<[u8]>) -> Self {
        self.0.push(argument.as_ref().to_vec());
        self
    }

    /// Appends several arguments.
    pub fn args(mut self, arguments: impl Into<Command>) -> Self {
        self.0.extend(arguments.into().0);
        self
    }
}

impl From<&str> for Command {
    fn from(line: &str) -> Self {
        Self(line.split_whitespace().map(Vec::from).collect())
    }
}

impl From<String> for Command {
    fn from(line: String) -> Self {
        line.as_str().into()
    }
}

impl From<&String> for Command {
    fn from(line: &String) -> Self {
        line.as_str().into()
    }
}

impl From<&Command> for Command {
    fn from(command: &Command) -> Self {
        command.clone()
    }
}

impl<T: AsRef<[u8]>> From<Vec<T>> for Command {
    fn from(arguments: Vec<T>) -> Self {
        arguments.into_iter().fold(Self::default(), Self::arg)
    }
}

impl<T: AsRef<[u8]>, const N: usize> From<[T; N]> for Command {
    fn from(arguments: [T; N]) -> Self {
        Vec::from(arguments).into()
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let format_argument =
            |argument: &Vec<u8>| argument[..argument.len().min(400)].escape_ascii().to_string();
        let arguments: Vec<_> = self.0.iter().take(100).map(format_argument).collect();
        f.write_str(&arguments.join(" "))
    }
}

pub struct Client {
    stream: TcpStream,
    parser: redis::Parser,
}

impl Client {
    /// Connects in RESP2.
    pub fn connect(port: u16) -> Self {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).expect("connect");
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(get_test_timeout())).unwrap();
        let parser = redis::Parser::new();
        Self { stream, parser }
    }

    /// Disables the read timeout.
    #[allow(dead_code, reason = "only the benchmark's largest queries need it")]
    pub fn without_read_timeout(self) -> Self {
        self.stream.set_read_timeout(None).unwrap();
        self
    }

    /// Sends without waiting for the reply.
    pub fn send(&mut self, command: impl Into<Command>) {
        self.write(&[command.into()]).expect("send");
    }

    /// Reads the next reply or Pub/Sub message.
    #[track_caller]
    pub fn receive(&mut self) -> Reply {
        self.read().expect("receive")
    }

    /// Returns `Err` only for a connection error.
    pub fn try_call(&mut self, command: impl Into<Command>) -> RedisResult<Reply> {
        self.write(&[command.into()])?;
        self.read()
    }

    /// Returns the reply, which may be an error.
    #[track_caller]
    pub fn call(&mut self, command: impl Into<Command>) -> Reply {
        let command = command.into();
        match self.try_call(&command) {
            Ok(reply) => reply,
            Err(error) => panic!("{command}: {error}"),
        }
    }

    /// Returns the reply, and panics if it is an error.
    #[track_caller]
    pub fn call_ok(&mut self, command: impl Into<Command>) -> Reply {
        let command = command.into();
        let reply = self.call(&command);
        assert!(reply.as_error().is_none(), "{command}: {reply}");
        reply
    }

    /// Asserts that the `Display` form of the reply equals `expected`.
    #[track_caller]
    pub fn assert_reply(&mut self, command: impl Into<Command>, expected: impl fmt::Display) {
        let command = command.into();
        let reply = self.call(&command);
        assert_eq!(reply.to_string(), expected.to_string(), "{command}");
    }

    /// Asserts that the reply is an error that starts with `prefix`, and returns the error line.
    #[track_caller]
    pub fn assert_error(&mut self, command: impl Into<Command>, prefix: &str) -> String {
        let command = command.into();
        match self.call(&command) {
            Reply::Error(line) if line.starts_with(prefix) => line,
            reply => panic!("{command}: expected -{prefix}, got {reply}"),
        }
    }

    /// Sends all `commands` before reading any reply, and panics on an error reply.
    #[track_caller]
    pub fn pipeline(&mut self, commands: impl IntoIterator<Item: Into<Command>>) -> Vec<Reply> {
        let commands: Vec<Command> = commands.into_iter().map(Into::into).collect();
        self.write(&commands).expect("send");
        let mut replies = Vec::new();
        for command in &commands {
            let reply = self.receive();
            assert!(reply.as_error().is_none(), "{command}: {reply}");
            replies.push(reply);
        }
        replies
    }

    /// Runs `command` inside `MULTI` and returns its reply.
    #[track_caller]
    pub fn call_in_multi(&mut self, command: impl Into<Command>) -> Reply {
        let replies = self.pipeline(["MULTI".into(), command.into(), "EXEC".into()]);
        replies[2].as_array()[0].clone()
    }

    /// Returns `field` of `INFO section`.
    #[track_caller]
    pub fn get_info_field(&mut self, section: &str, field: &str) -> String {
        let text = self.call_ok(["INFO", section]).to_text();
        let mut lines = text.lines().filter_map(|line| line.split_once(':'));
        match lines.find(|(name, _)| *name == field) {
            Some((_, value)) => value.to_owned(),
            None => panic!("no {field} in INFO {section}:\n{text}"),
        }
    }

    /// The bytes of a string or a native bitmap.
    pub fn get_bytes(&mut self, key: impl AsRef<[u8]>) -> Reply {
        match self.call(Command::from("GET").arg(&key)) {
            Reply::Error(_) => self.call_ok(Command::from("DEBUG BITMAP-RAW").arg(&key)),
            value => value,
        }
    }

    /// Gives non-empty strings the encoding that the server's bit writes use. No bit changes.
    pub fn convert_to_bitmaps(&mut self, keys: impl IntoIterator<Item: AsRef<[u8]>>) {
        let write = |key| Command::from("BITFIELD").arg(key).args("INCRBY u1 0 0");
        self.pipeline(keys.into_iter().map(write));
    }

    /// Returns `DEBUG DIGEST`, which covers whether a key expires but not when.
    pub fn get_digest(&mut self) -> String {
        self.call_ok("DEBUG DIGEST").to_text()
    }

    /// Returns each key's value digest and exact expiry.
    pub fn take_snapshot(&mut self) -> BTreeMap<Reply, Vec<Reply>> {
        let keys = self.call_ok("KEYS *").as_array().to_vec();
        let commands = keys.iter().flat_map(|key| {
            ["DEBUG DIGEST-VALUE", "PEXPIRETIME"]
                .map(|name| Command::from(name).arg(key.as_bytes()))
        });
        let replies = self.pipeline(commands);
        keys.into_iter().zip(replies.chunks(2).map(Vec::from)).collect()
    }

    fn write(&mut self, commands: &[Command]) -> std::io::Result<()> {
        let mut packed = Vec::new();
        for command in commands {
            packed.extend(redis::pack_command(&command.0));
        }
        self.stream.write_all(&packed)
    }

    fn read(&mut self) -> RedisResult<Reply> {
        self.parser.parse_value(&self.stream).map(Reply::from)
    }
}
