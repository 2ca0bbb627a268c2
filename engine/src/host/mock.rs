//! An in-memory [`Host`] for unit tests and fuzzers. It panics on any operation that would crash a
//! real server, bypass its checks, or leave a write half applied.

mod command;
mod dict;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use chrono::{DateTime, Offset, TimeZone};

pub use command::{MockCall, check_error};
use dict::Dict;

use super::{Expiry, Host, Key, KeyName, ReadScope, WriteHost, WriteOp};
use crate::Engine;
use crate::calendar::Zone;
use crate::error::{ErrorReason, Result};
use crate::index::IndexWork;

/// The initial time of a [`MockHost`], 2026-03-02T00:00:00Z, in Unix seconds.
pub const START_TIME: i64 = 1_772_409_600;
const MAX_KEY_BYTES: u64 = 16 * 1024;

#[derive(Clone, PartialEq)]
enum MockValue {
    String(Vec<u8>),
    Set(Dict<()>),
    Hash(BTreeMap<Vec<u8>, Vec<u8>>),
    /// The number of entries.
    Stream(usize),
}

#[derive(Clone, PartialEq)]
struct MockEntry {
    value: MockValue,
    /// Unix milliseconds.
    expires_at: Option<i64>,
}

/// What the running command declared to the server.
#[derive(Clone)]
struct CallDeclaration {
    /// The argument index and name of each key that it may read.
    keys: Vec<(usize, Vec<u8>)>,
    may_write: bool,
    may_scan: bool,
}

pub struct MockHost {
    /// The engine that runs this host's commands.
    pub engine: Rc<Engine>,
    pub is_cluster: bool,
    /// The setting `sign.timezone`. It starts as +08:00.
    pub default_zone: Option<Zone>,
    /// Caps the `count` of every scan. It starts at 5, so that a few keys fill several pages.
    pub max_scan_count: usize,
    /// The value of [`Host::get_memory_headroom`].
    pub memory_headroom: u64,
    /// The number of key lookups so far, as a measure of work that does not depend on timing.
    pub lookup_count: Cell<u64>,
    read_scope: ReadScope,
    earliest_expiry: Cell<Option<i64>>,
    now_millis: i64,
    entries: Dict<MockEntry>,
    /// `None` outside a command: a test that calls engine functions directly may do anything.
    declaration: Option<CallDeclaration>,
}

impl Default for MockHost {
    fn default() -> Self {
        Self {
            engine: Rc::default(),
            is_cluster: false,
            default_zone: Some(Zone::Fixed(8 * 3600)),
            max_scan_count: 5,
            memory_headroom: u64::MAX,
            lookup_count: Cell::new(0),
            read_scope: ReadScope::Caller,
            earliest_expiry: Cell::new(None),
            now_millis: START_TIME * 1000,
            entries: Dict::default(),
            declaration: None,
        }
    }
}

/// Evaluates to the key's contents, if it exists. Returns `WRONGTYPE` for another type.
macro_rules! read_as {
    ($host:expr, $key:expr, $kind:path) => {
        match $host.get_entry($key).map(|entry| &entry.value) {
            None => None,
            Some($kind(contents)) => Some(contents),
            Some(_) => return Err(ErrorReason::WrongType.with_value("key", $key.name)),
        }
    };
}

/// Evaluates to the key's mutable contents, and creates a missing key. Panics for another type.
macro_rules! write_as {
    ($host:expr, $key:expr, $kind:path) => {{
        let empty = MockEntry { value: $kind(Default::default()), expires_at: None };
        match &mut $host.entries.get_or_insert($key, empty).value {
            $kind(contents) => contents,
            _ => panic!("write to key '{}' of another type", $key.escape_ascii()),
        }
    }};
}

impl MockHost {
    /// Returns a copy with the same keys and settings and a new engine, as after a server restart.
    pub fn clone_restarted(&self) -> Self {
        let Self { is_cluster, default_zone, max_scan_count, now_millis, .. } = *self;
        let entries = self.entries.clone();
        Self { is_cluster, default_zone, max_scan_count, now_millis, entries, ..Self::default() }
    }

    /// Runs the engine's background work to completion.
    pub fn run_maintenance(&mut self) {
        let engine = Rc::clone(&self.engine);
        engine.poll(self);
        for work in [IndexWork::Build, IndexWork::Update] {
            while engine.indexes.find_work(work, self.now_millis).is_some() {
                engine.indexes.run_step(work, self);
            }
        }
    }

    /// Sets the clock to `unix_seconds`, and deletes the keys that have expired by then. It sends no
    /// notification, because a server may send one much later.
    pub fn set_time(&mut self, unix_seconds: i64) {
        let now = unix_seconds * 1000;
        self.now_millis = now;
        self.entries.retain(|entry| entry.expires_at.is_none_or(|expires_at| expires_at >= now));
    }

    /// `SET`.
    pub fn set_string(&mut self, key: impl AsRef<[u8]>, value: impl Into<Vec<u8>>) {
        let value = MockValue::String(value.into());
        self.entries.insert(key.as_ref(), MockEntry { value, expires_at: None });
        self.notify_key(key.as_ref());
    }

    /// `SETBIT`.
    pub fn set_bit(&mut self, key: impl AsRef<[u8]>, offset: u64, on: bool) {
        let bytes = write_as!(self, key.as_ref(), MockValue::String);
        let (index, mask) = (offset as usize / 8, 0x80 >> (offset % 8));
        assert!(index < bytes.len().max(MAX_KEY_BYTES as usize), "key exceeds MAX_KEY_BYTES");
        bytes.resize(bytes.len().max(index + 1), 0);
        bytes[index] = if on { bytes[index] | mask } else { bytes[index] & !mask };
        self.notify_key(key.as_ref());
    }

    /// `SADD`.
    pub fn add_set_member(&mut self, key: impl AsRef<[u8]>, member: impl AsRef<[u8]>) {
        write_as!(self, key.as_ref(), MockValue::Set).insert(member.as_ref(), ());
        self.notify_key(key.as_ref());
    }

    /// `DEL`.
    pub fn delete_key(&mut self, key: impl AsRef<[u8]>) {
        self.entries.remove(key.as_ref());
        self.notify_key(key.as_ref());
    }

    fn notify_key(&self, key: &[u8]) {
        self.engine.indexes.notify_key(self.get_database(), key);
    }

    fn get_hash(&self, key: &[u8]) -> Option<&BTreeMap<Vec<u8>, Vec<u8>>> {
        match &self.entries.get(key)?.value {
            MockValue::Hash(hash) => Some(hash),
            _ => None,
        }
    }

    fn get_entry(&self, key: Key) -> Option<&MockEntry> {
        if let Some((index, call)) = key.declared.zip(self.declaration.as_ref()) {
            let is_declared = call.keys.contains(&(index, key.name.into()));
            assert!(is_declared, "key '{}' bypasses the ACL check", key.name.escape_ascii());
        }
        self.lookup_count.update(|count| count + 1);
        let entry = self.entries.get(key.name)?;
        let expiry = entry.expires_at.filter(|_| self.read_scope == ReadScope::Server);
        self.earliest_expiry.update(|earliest| earliest.into_iter().chain(expiry).min());
        Some(entry)
    }

    /// `PEXPIREAT`.
    pub fn set_expiry(&mut self, key: impl AsRef<[u8]>, millis: i64) {
        assert!(millis > self.now_millis, "PEXPIREAT in the past");
        if let Some(entry) = self.entries.get_mut(key.as_ref()) {
            entry.expires_at = Some(millis);
            self.notify_key(key.as_ref());
        }
    }

    fn apply_op(&mut self, op: &WriteOp) {
        let key = op.key();
        match op {
            WriteOp::SetBit { offset, on, .. } => self.set_bit(key, *offset, *on),
            WriteOp::SetBits { fields, .. } => {
                for field in fields {
                    assert!((1..64).contains(&field.width) && field.value >> field.width == 0);
                    for (offset, bit_index) in (field.offset..).zip((0..field.width).rev()) {
                        self.set_bit(key, offset, field.value >> bit_index & 1 == 1);
                    }
                }
            }
            WriteOp::ExpireAt { millis, .. } => self.set_expiry(key, *millis),
            WriteOp::Set { value, .. } => write_as!(self, key, MockValue::String).clone_from(value),
            WriteOp::Delete { .. } | WriteOp::DeleteLegacyBoard { .. } => self.delete_key(key),
            WriteOp::Append { .. } => *write_as!(self, key, MockValue::Stream) += 1,
            WriteOp::UpdateRegistry { field, value, .. } => {
                let hash = write_as!(self, key, MockValue::Hash);
                match value {
                    Some(value) => hash.insert(field.to_vec(), value.clone()),
                    None => hash.remove(&field[..]),
                };
                if hash.is_empty() {
                    self.delete_key(key);
                }
            }
        }
        self.notify_key(key);
    }
}

fn matches_glob(glob: &[u8], key: &[u8]) -> bool {
    match (glob, key) {
        ([b'*', rest @ ..], _) => (0..=key.len()).any(|at| matches_glob(rest, &key[at..])),
        ([b'?', rest @ ..], [_, key @ ..]) => matches_glob(rest, key),
        ([b'\\', expected, rest @ ..] | [expected, rest @ ..], [byte, key @ ..]) => {
            expected == byte && matches_glob(rest, key)
        }
        _ => glob.is_empty() && key.is_empty(),
    }
}

impl Host for MockHost {
    fn now_millis(&self) -> i64 {
        self.now_millis
    }

    fn default_zone(&self) -> Option<Zone> {
        self.default_zone
    }

    fn utc_offset(&self, zone: Zone, instant: i64) -> i32 {
        let instant = DateTime::from_timestamp(instant, 0).expect("an instant").naive_utc();
        match zone {
            Zone::Fixed(offset) => offset,
            Zone::Named(zone) => zone.offset_from_utc_datetime(&instant).fix().local_minus_utc(),
        }
    }

    fn max_key_bytes(&self) -> u64 {
        MAX_KEY_BYTES
    }

    fn get_free_memory(&self) -> u64 {
        u64::MAX
    }

    fn get_memory_headroom(&self) -> u64 {
        self.memory_headroom
    }

    fn get_database(&self) -> u32 {
        0
    }

    fn count_keys(&self) -> u64 {
        self.entries.len() as u64
    }

    fn can_block(&self) -> bool {
        true
    }

    fn may_read_all(&self, _: &[KeyName]) -> bool {
        true
    }

    fn set_read_scope(&mut self, scope: ReadScope) -> ReadScope {
        std::mem::replace(&mut self.read_scope, scope)
    }

    fn take_earliest_expiry(&self) -> Option<i64> {
        self.earliest_expiry.take()
    }

    fn is_cluster(&self) -> bool {
        self.is_cluster
    }

    fn pin_hash_tag(&mut self, _: &[u8]) {}

    fn limit_reads(&mut self, _: u32, _: u32) {}

    fn try_select_slot(&mut self, _: &[u8]) -> Result<bool> {
        Ok(true)
    }

    fn read_string(&self, key: Key) -> Result<Option<&[u8]>> {
        Ok(read_as!(self, key, MockValue::String).map(Vec::as_slice))
    }

    fn read_expiry(&self, key: Key) -> Result<Expiry> {
        let expires_at = self.get_entry(key).map(|entry| entry.expires_at);
        Ok(expires_at.map_or(Expiry::NoKey, |millis| millis.map_or(Expiry::Never, Expiry::At)))
    }

    fn key_exists(&self, key: Key) -> Result<bool> {
        Ok(self.get_entry(key).is_some())
    }

    fn scan_keys(
        &mut self,
        cursor: u64,
        glob: &[u8],
        count: usize,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<u64> {
        let may_scan = self.declaration.as_ref().is_none_or(|call| call.may_scan);
        assert!(may_scan, "an undeclared keyspace scan would crash a cluster node");
        Ok(self.entries.scan(cursor, count.min(self.max_scan_count), |key| {
            if matches_glob(glob, key) {
                visit(key);
            }
        }))
    }

    fn scan_set(
        &self,
        set: Key,
        cursor: u64,
        count: usize,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<u64> {
        let set = read_as!(self, set, MockValue::Set);
        Ok(set.map_or(0, |set| set.scan(cursor, count.min(self.max_scan_count), visit)))
    }

    fn is_member(&self, set: Key, member: &[u8]) -> Result<bool> {
        Ok(read_as!(self, set, MockValue::Set).is_some_and(|set| set.get(member).is_some()))
    }

    fn has_string_prefix(&self, key: &[u8], prefix: &[u8]) -> bool {
        matches!(self.read_string(Key::derived(key)), Ok(Some(value)) if value.starts_with(prefix))
    }

    fn read_hash_field(&self, key: &[u8], field: &[u8]) -> Option<Vec<u8>> {
        self.get_hash(key)?.get(field).cloned()
    }

    fn list_hash_fields(&self, key: &[u8]) -> Vec<KeyName> {
        self.get_hash(key).into_iter().flatten().map(|(field, _)| field[..].into()).collect()
    }

    fn has_sorted_set_member(&self, _: &[u8], _: &[u8]) -> bool {
        false
    }
}

impl WriteHost for MockHost {
    fn apply(&mut self, ops: &[WriteOp]) -> Result<()> {
        let may_write = self.declaration.as_ref().is_none_or(|call| call.may_write);
        assert!(may_write || ops.is_empty(), "a read-only command writes");
        for op in ops {
            match op {
                WriteOp::Append { key, .. } => {
                    _ = read_as!(self, Key::derived(key), MockValue::Stream)
                }
                WriteOp::UpdateRegistry { key, .. } => {
                    _ = read_as!(self, Key::derived(key), MockValue::Hash)
                }
                _ => {}
            }
        }
        ops.iter().for_each(|op| self.apply_op(op));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calendar::Day;

    #[test]
    fn keys_expire_by_the_mock_clock() {
        let mut host = MockHost::default();
        host.run("SIGN.IN sign:%Y%m MONTHLY KEEP 30").unwrap();
        assert_eq!(host.run("SIGN.STREAK sign:%Y%m MONTHLY"), Ok(1u32.into()));

        let count = "SIGN.COUNT sign:%Y%m MONTHLY IN 2026-03";
        host.set_time(START_TIME + 50 * Day::SECONDS);
        assert_eq!(host.run("SIGN.STREAK sign:%Y%m MONTHLY"), Ok(0u32.into()));
        assert_eq!(host.run(count), Ok(1u32.into()));
        host.set_time(START_TIME + 70 * Day::SECONDS);
        assert_eq!(host.run(count), Ok(0u32.into()));
    }

    #[test]
    fn query_keeps_its_date_while_the_clock_advances_between_steps() {
        let mut host = MockHost::default();
        for id in 0..50 {
            host.run(format!("SIGN.IN sign:{id}:%Y%m MONTHLY")).unwrap();
        }
        let query = "SIGN.TOP sign:%u:%Y%m MONTHLY COUNT 50";
        let expected = host.run(query);
        let mut call = host.start(query).unwrap();
        assert_eq!(call.step(&mut host), Ok(None));
        host.set_time(START_TIME + 5 * Day::SECONDS);
        assert_eq!(call.finish(&mut host), expected);
        assert_ne!(host.run(query), expected);
    }
}
