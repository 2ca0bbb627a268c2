//! The engine's `Host` for one command or one slice: the keyspace, with the ACL and slot checks
//! that the server does not make for derived keys.

mod key_guard;
mod memory;
mod sets;
mod write_ops;

use std::cell::Cell;
use std::ops::Range;

use redis_module::raw;
use sign_engine::calendar::Zone;
use sign_engine::error::{ErrorReason, Result};
use sign_engine::host::{
    Access, BitmapSlice, Expiry, Host, Key, KeyName, ReadScope, WriteHost, WriteOp,
};

use crate::acl::Caller;
use crate::api::{Context, Keyspace, ModuleString, ReadCommand, now_millis};
use crate::state::{get_state, is_cluster};
pub use key_guard::KeyGuard;

pub struct RedisHost<'a> {
    keyspace: Keyspace<'a>,
    pub guard: KeyGuard<'a>,
    is_running_job: bool,
    has_read_set: Cell<bool>,
    read_cost: Cell<u64>,
    max_read_cost: u64,
    hit_cost: u64,
}

impl<'a> RedisHost<'a> {
    pub fn new(keyspace: Keyspace<'a>, guard: KeyGuard<'a>) -> Self {
        Self {
            keyspace,
            guard,
            is_running_job: false,
            has_read_set: Cell::new(false),
            read_cost: Cell::new(0),
            max_read_cost: u64::MAX,
            hit_cost: 1,
        }
    }

    /// A host without a caller, for the context's selected database.
    ///
    /// # Safety
    /// `context` belongs to a timer or a server event, and no other `Keyspace` is in use.
    pub unsafe fn for_background_work(context: Context<'a>) -> Self {
        let guard = KeyGuard::for_resumed_slice(context, &[], Caller::Server);
        // SAFETY: guaranteed by the caller.
        let mut host = Self::new(unsafe { Keyspace::outside_command(context) }, guard);
        host.prepare_step();
        host
    }

    pub fn context(&self) -> Context<'a> {
        self.keyspace.context()
    }

    /// Call this before each step of a job, whose reads must not affect idle times, statistics or
    /// `ACL LOG`.
    pub fn prepare_step(&mut self) {
        self.is_running_job = true;
        self.keyspace.is_quiet = true;
        self.guard.logs_denials = false;
        self.max_read_cost = u64::MAX;
        self.keyspace.free_value_copies();
    }

    #[inline(always)]
    fn read_within_limit<T>(
        &self,
        key: Key,
        read: impl FnOnce(&ModuleString) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let is_limited = self.guard.read_scope == ReadScope::Caller;
        if is_limited && self.read_cost.get() >= self.max_read_cost {
            return Err(ErrorReason::TooManyReads(self.max_read_cost).into_error());
        }
        let value = self.guard.read(key, read)?;
        if is_limited {
            self.read_cost.update(|cost| cost + if value.is_some() { self.hit_cost } else { 1 });
        }
        Ok(value)
    }
}

impl Host for RedisHost<'_> {
    fn now_millis(&self) -> i64 {
        now_millis()
    }

    fn default_zone(&self) -> Option<Zone> {
        get_state().config.default_zone()
    }

    fn utc_offset(&self, zone: Zone, instant: i64) -> i32 {
        get_state().tzdata.borrow_mut().get_utc_offset(zone, instant)
    }

    fn max_key_bytes(&self) -> u64 {
        get_state().config.max_key_bytes()
    }

    fn get_free_memory(&self) -> u64 {
        memory::get_free_bytes(self.context())
    }

    fn get_memory_headroom(&self) -> u64 {
        memory::get_headroom(self.context())
    }

    fn get_database(&self) -> u32 {
        self.context().get_database() as u32
    }

    fn count_keys(&self) -> u64 {
        self.context().count_keys()
    }

    fn can_block(&self) -> bool {
        let context = self.context();
        // A client cannot block inside MULTI, a script or another module's command.
        self.guard.is_resumed()
            || !context.has_flag(raw::REDISMODULE_CTX_FLAGS_DENY_BLOCKING)
                && Caller::from_client_id(context, context.get_client_id()).is_some()
    }

    fn may_read_all(&self, globs: &[KeyName]) -> bool {
        self.guard.get_permissions().may_read_all(globs)
    }

    fn set_read_scope(&mut self, scope: ReadScope) -> ReadScope {
        self.keyspace.tracks_expiry = scope == ReadScope::Server;
        self.keyspace.is_quiet = scope == ReadScope::Server || self.is_running_job;
        std::mem::replace(&mut self.guard.read_scope, scope)
    }

    fn take_earliest_expiry(&self) -> Option<i64> {
        self.keyspace.earliest_expiry.take()
    }

    fn is_cluster(&self) -> bool {
        is_cluster()
    }

    fn pin_hash_tag(&mut self, key: &[u8]) {
        self.guard.pin_hash_tag(key);
    }

    fn try_select_slot(&mut self, key: &[u8]) -> Result<bool> {
        self.guard.try_select_slot(key)
    }

    fn limit_reads(&mut self, max_cost: u32, hit_cost: u32) {
        self.read_cost.set(0);
        (self.max_read_cost, self.hit_cost) = (max_cost.into(), hit_cost.into());
    }

    fn read_string(&self, key: Key) -> Result<Option<&[u8]>> {
        self.read_within_limit(key, |name| self.keyspace.read_string(name))
    }

    fn read_bitmap(&self, key: Key, range: Range<usize>) -> Result<Option<BitmapSlice<'_>>> {
        self.read_within_limit(
            key,
            #[inline(always)]
            |name| self.keyspace.read_bitmap(name, range),
        )
    }

    fn read_expiry(&self, key: Key) -> Result<Expiry> {
        let expiry = self.guard.read(key, |name| Ok(self.keyspace.read_expiry(name)))?;
        Ok(expiry.unwrap_or(Expiry::NoKey))
    }

    fn key_exists(&self, key: Key) -> Result<bool> {
        Ok(self.guard.read(key, |name| Ok(self.keyspace.get_type(name)))?.is_some())
    }

    fn scan_keys(
        &mut self,
        cursor: u64,
        glob: &[u8],
        count: usize,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<u64> {
        let [match_keyword, glob, count_keyword] =
            [b"MATCH", glob, b"COUNT"].map(ModuleString::new);
        let args = [
            ModuleString::from_integer(cursor),
            match_keyword,
            glob,
            count_keyword,
            ModuleString::from_integer(count),
        ];
        let reply = self.context().read(ReadCommand::Scan, &args)?;
        let (next_cursor, keys) = reply.parse_scan_page()?;
        keys.for_each(|key| visit(key.as_bytes()));
        Ok(next_cursor)
    }

    fn scan_set(
        &self,
        set: Key,
        cursor: u64,
        count: usize,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<u64> {
        self.scan_set_page(set, cursor, count, visit)
    }

    fn is_member(&self, set: Key, member: &[u8]) -> Result<bool> {
        self.has_set_member(set, member)
    }

    fn has_string_prefix(&self, key: &[u8], prefix: &[u8]) -> bool {
        let name = ModuleString::new(key);
        self.guard.get_permissions().may_access(&name, Access::Read)
            && self.keyspace.has_string_prefix(&name, prefix)
    }

    fn read_hash_field(&self, key: &[u8], field: &[u8]) -> Option<Vec<u8>> {
        let value =
            self.keyspace.read_hash_field(&ModuleString::new(key), &ModuleString::new(field));
        value.map(|value| value.as_bytes().to_vec())
    }

    fn list_hash_fields(&self, key: &[u8]) -> Vec<KeyName> {
        let fields = self.keyspace.list_hash_fields(&ModuleString::new(key));
        fields.iter().map(|field| field.as_bytes().into()).collect()
    }

    fn has_sorted_set_member(&self, key: &[u8], member: &[u8]) -> bool {
        self.keyspace.has_sorted_set_member(&ModuleString::new(key), &ModuleString::new(member))
    }
}

impl WriteHost for RedisHost<'_> {
    fn apply(&mut self, ops: &[WriteOp]) -> Result<()> {
        write_ops::apply(&mut self.keyspace, &self.guard, ops)
    }
}
