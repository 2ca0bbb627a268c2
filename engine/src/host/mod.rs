//! The engine's interface to a server, and the values that it returns to one.

mod bitmap;
#[cfg(any(test, feature = "mock"))]
pub mod mock;
mod reply;
mod spec;
mod write_op;

use std::ops::Range;

pub use bitmap::BitmapSlice;
pub use reply::{Reply, Scalar};
pub use spec::{Access, ArgSpec, ArgType, CommandMetadata, KeySpec};
pub use write_op::{BitField, WriteOp};

use crate::Engine;
use crate::calendar::{ServerClock, Zone, ZoneRules};
use crate::error::Result;

/// A key name. Up to 64 bytes are stored inline.
pub type KeyName = smallvec::SmallVec<u8, 64>;

/// A key to read.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub name: &'a [u8],
    /// The argument index, if this is a [`KeySpec::Key`] argument. The server has already checked
    /// such a key's slot and read permission.
    pub declared: Option<usize>,
}

impl<'a> Key<'a> {
    /// A key that is not a declared argument, so the host must check its slot and ACL.
    pub fn derived(name: &'a [u8]) -> Self {
        Self { name, declared: None }
    }
}

pub enum Expiry {
    NoKey,
    Never,
    /// Unix milliseconds.
    At(i64),
}

/// Whose rights a host reads keys with.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadScope {
    /// The caller's ACL applies.
    Caller,
    /// No ACL applies, and a read changes no idle time, statistic or `ACL LOG` entry. It does not
    /// count towards [`Host::limit_reads`]. A key whose expiry has passed reads as missing, on a
    /// replica too.
    Server,
}

/// A server, for the duration of one call or one time slice of a [`Job`].
///
/// Every method that takes a key checks the caller's ACL and, in a cluster, that the key is in the
/// slot selected by [`Host::try_select_slot`] or [`Host::pin_hash_tag`]. A key of the wrong type is
/// an error, and so is a missing key that may be on another node. A borrowed value stays valid,
/// because every method that can free one takes `&mut self`.
pub trait Host {
    /// The server's clock, in Unix milliseconds. It advances between a job's time slices.
    fn now_millis(&self) -> i64;
    /// The setting `sign.timezone`.
    fn default_zone(&self) -> Option<Zone>;
    /// Returns the offset of `zone` in seconds east of UTC at the Unix time `instant`.
    fn utc_offset(&self, zone: Zone, instant: i64) -> i32;
    /// The setting `sign.max-key-bytes`.
    fn max_key_bytes(&self) -> u64;
    /// The bytes that a write may still add under `maxmemory`.
    fn get_free_memory(&self) -> u64;

    /// The bytes that the module may allocate without causing an eviction or an `OOM` error, under
    /// any policy. It is `u64::MAX` without `maxmemory`.
    fn get_memory_headroom(&self) -> u64;
    /// The number of the selected database.
    fn get_database(&self) -> u32;
    /// The number of keys in that database.
    fn count_keys(&self) -> u64;
    /// Whether a job can run in time slices. It is false in `MULTI` and in scripts.
    fn can_block(&self) -> bool;

    /// Whether the caller may read every key that one of the `SCAN` patterns `globs` matches. It
    /// must be false if in doubt, and ignores the read scope. Every `RANK` calls it, so it must be
    /// cheap.
    fn may_read_all(&self, globs: &[KeyName]) -> bool;
    /// Returns the previous scope. A call and each time slice start in [`ReadScope::Caller`].
    fn set_read_scope(&mut self, scope: ReadScope) -> ReadScope;
    /// The earliest expiry, in Unix milliseconds, of the keys that were read in
    /// [`ReadScope::Server`] since the previous call, including those of the wrong type.
    fn take_earliest_expiry(&self) -> Option<i64>;

    fn is_cluster(&self) -> bool;
    /// In a cluster, restricts access to keys with the same hash tag as `key`.
    fn pin_hash_tag(&mut self, key: &[u8]);
    /// Like [`Host::pin_hash_tag`], and returns whether this node serves the slot. A slot that is
    /// being migrated is an error. Outside a cluster it returns true.
    fn try_select_slot(&mut self, key: &[u8]) -> Result<bool>;

    /// Makes [`Host::read_string`] and [`Host::read_bitmap`] fail once later reads have cost
    /// `max_cost` in total. A missing key costs 1, and an existing key costs `hit_cost`. The limit
    /// is reset at a job's next step.
    fn limit_reads(&mut self, max_cost: u32, hit_cost: u32);

    /// Borrows the string value of `key`.
    fn read_string(&self, key: Key) -> Result<Option<&[u8]>>;
    /// The bytes `range` of the string or native bitmap at `key`.
    fn read_bitmap(&self, key: Key, range: Range<usize>) -> Result<Option<BitmapSlice<'_>>> {
        Ok(self.read_string(key)?.map(|value| BitmapSlice::from_string(value, range)))
    }
    fn read_expiry(&self, key: Key) -> Result<Expiry>;
    /// Whether `key` exists, with any type.
    fn key_exists(&self, key: Key) -> Result<bool>;

    /// Runs one `SCAN`, calls `visit` with each matching key, and returns the next cursor.
    fn scan_keys(
        &mut self,
        cursor: u64,
        glob: &[u8],
        count: usize,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<u64>;
    /// Like [`Host::scan_keys`], for `SSCAN`.
    fn scan_set(
        &self,
        set: Key,
        cursor: u64,
        count: usize,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<u64>;
    fn is_member(&self, set: Key, member: &[u8]) -> Result<bool>;

    /// Whether `key` is a string that starts with `prefix` and that the caller may read. It is
    /// called for every key of a database, so it must not change a value's encoding.
    fn has_string_prefix(&self, key: &[u8], prefix: &[u8]) -> bool;

    // These read the module's own keys. They check no ACL and no hash tag, and they treat a key of
    // another type, or in a slot that another node serves, as missing.
    fn read_hash_field(&self, key: &[u8], field: &[u8]) -> Option<Vec<u8>>;
    /// In a cluster it is called for hundreds of missing keys of other slots in each poll.
    fn list_hash_fields(&self, key: &[u8]) -> Vec<KeyName>;
    fn has_sorted_set_member(&self, key: &[u8], member: &[u8]) -> bool;
}

/// A [`Host`] that can also modify keys.
pub trait WriteHost: Host {
    /// Applies all of `ops` in one transaction, or none of them. An empty list writes nothing.
    fn apply(&mut self, ops: &[WriteOp]) -> Result<()>;
}

/// Runs `read` with the host in `scope`.
pub fn with_read_scope<H: Host + ?Sized, T>(
    host: &mut H,
    scope: ReadScope,
    read: impl FnOnce(&mut H) -> T,
) -> T {
    let previous = host.set_read_scope(scope);
    let result = read(host);
    host.set_read_scope(previous);
    result
}

/// Reads the server's time and default zone. A request calls this once.
pub fn read_server_clock(host: &dyn Host) -> ServerClock {
    ServerClock { time: host.now_millis() / 1000, default_zone: host.default_zone() }
}

impl<H: Host + ?Sized> ZoneRules for H {
    fn get_utc_offset(&self, zone: Zone, instant: i64) -> i32 {
        self.utc_offset(zone, instant)
    }
}

/// The result of a command handler.
pub enum Outcome {
    Reply(Reply),
    Job(Box<dyn Job>),
}

/// A long operation that runs in short steps. Keys can change between steps, and the job can be
/// dropped after any step. It allocates no buffers before its first step, so a queued job is small.
///
/// Its reads do not affect idle times, statistics or `ACL LOG`. The selected slot persists from one
/// time slice to the next.
pub trait Job {
    /// Runs for some tens of microseconds. The last step returns the reply.
    fn step(&mut self, engine: &Engine, host: &mut dyn WriteHost) -> Result<Option<Reply>>;

    /// Whether it may call [`Host::scan_keys`], or read keys of more than one slot. In a cluster a
    /// server allows that only between commands.
    fn scans_keyspace(&self) -> bool {
        false
    }

    /// Whether it counts towards the limits on running and queued queries. A job that does not is
    /// never refused and never waits for another to finish.
    fn holds_buffers(&self) -> bool {
        true
    }

    /// Whether it may call [`WriteHost::apply`].
    fn writes(&self) -> bool {
        false
    }
}
