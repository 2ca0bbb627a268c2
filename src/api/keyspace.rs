//! Access to one database, without ACL or slot checks. Reads take `&self` and writes `&mut self`,
//! so a borrowed value cannot be freed or moved.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr::NonNull;

use sign_engine::error::{Error, ErrorReason, Result};
use sign_engine::host::{BitmapSlice, Expiry};

use super::call::check_reply;
use super::open_key::OpenKey;

use super::{
    CallReply, Context, KeyType, ModuleString, ReadCommand, WriteCommand, native_bitmap, now_millis,
};
use crate::compat::get_compat;

/// A longer string is always `raw` encoded. Redis embeds up to 44 bytes, and Valkey up to 128.
const MAX_EMBEDDED_STRING_BYTES: usize = 128;

pub struct Keyspace<'a> {
    context: Context<'a>,
    /// Whether reads leave idle times and keyspace statistics unchanged.
    pub is_quiet: bool,
    /// Whether reads update `earliest_expiry`.
    pub tracks_expiry: bool,
    /// The earliest expiry of the keys that were read, in Unix milliseconds.
    pub earliest_expiry: Cell<Option<i64>>,
    /// Whether a key can expire while its value is borrowed, so that values must be copied.
    copies_values: bool,
    /// Copies that callers borrow.
    value_copies: RefCell<Vec<Vec<u8>>>,
}

impl<'a> Keyspace<'a> {
    /// # Safety
    /// No other `Keyspace` is used while this one lives, and the expiry clock is frozen: see
    /// `Compat::freezes_clock_only_in_commands`.
    pub unsafe fn new(context: Context<'a>) -> Self {
        let (earliest_expiry, value_copies) = Default::default();
        Self {
            context,
            is_quiet: false,
            tracks_expiry: false,
            earliest_expiry,
            copies_values: false,
            value_copies,
        }
    }

    /// Like [`Self::new`], for a timer or an event on any server.
    ///
    /// # Safety
    /// No other `Keyspace` is used while this one lives.
    pub unsafe fn outside_command(context: Context<'a>) -> Self {
        let copies_values = get_compat().freezes_clock_only_in_commands();
        // SAFETY: where the clock is not frozen, no value is borrowed from the server.
        Self { copies_values, ..unsafe { Self::new(context) } }
    }

    pub fn context(&self) -> Context<'a> {
        self.context
    }

    #[inline(always)]
    fn open_handle(&self, name: &ModuleString, is_quiet: bool) -> Option<OpenKey<'_>> {
        // SAFETY: the handle borrows `self`, so nothing is written. Only `borrow_string` replaces a
        // value, and no handle outlives a public method.
        unsafe { OpenKey::new(self.context, name, is_quiet) }
    }

    #[inline(always)]
    fn open(&self, name: &ModuleString) -> Option<OpenKey<'_>> {
        let key = self.open_handle(name, self.is_quiet)?;
        (!self.tracks_expiry || self.track_expiry(&key)).then_some(key)
    }

    /// Returns whether the key has not expired.
    fn track_expiry(&self, key: &OpenKey) -> bool {
        let Expiry::At(expiry) = key.read_expiry() else { return true };
        // The server compares with the time at which the command began, which is earlier.
        if expiry < now_millis() {
            return false;
        }
        self.earliest_expiry.update(|earliest| Some(earliest.map_or(expiry, |it| it.min(expiry))));
        true
    }

    /// Returns `None` if the key is missing or its type is not `expected`.
    fn open_quietly(&self, name: &ModuleString, expected: KeyType) -> Option<OpenKey<'_>> {
        self.open_handle(name, true).filter(|key| key.get_type() == Some(expected))
    }

    pub fn get_type(&self, name: &ModuleString) -> Option<KeyType> {
        self.open(name)?.get_type()
    }

    /// Whether the key exists. A key of a type other than `expected` is an error.
    pub fn exists_with_type(&self, name: &ModuleString, expected: KeyType) -> Result<bool> {
        match self.get_type(name) {
            Some(key_type) if key_type != expected => Err(build_wrong_type_error(name)),
            key_type => Ok(key_type.is_some()),
        }
    }

    pub fn read_expiry(&self, name: &ModuleString) -> Option<Expiry> {
        self.open(name).map(|key| key.read_expiry())
    }

    pub fn read_string(&self, name: &ModuleString) -> Result<Option<&[u8]>> {
        let Some(key) = self.open(name) else {
            return Ok(None);
        };
        let value = self.borrow_string(&key).ok_or_else(|| build_wrong_type_error(name))?;
        Ok(Some(self.copy_if_expirable(value)))
    }

    /// The bytes `range` of a string or a native bitmap.
    #[inline(always)]
    pub fn read_bitmap(
        &self,
        name: &ModuleString,
        range: Range<usize>,
    ) -> Result<Option<BitmapSlice<'_>>> {
        let Some(key) = self.open(name) else {
            return Ok(None);
        };
        Ok(Some(match self.borrow_string(&key) {
            Some(value) => {
                let slice = BitmapSlice::from_string(value, range);
                BitmapSlice { bytes: self.copy_if_expirable(slice.bytes), ..slice }
            }
            None => self.copy_native_bitmap(&key, name, range)?,
        }))
    }

    /// Returns `None` for a key of another type.
    #[inline(always)]
    fn borrow_string(&self, key: &OpenKey) -> Option<&[u8]> {
        let buffer = match self.is_quiet && get_compat().resets_idle_time_on_dma() {
            true => key.preserve_access_stats(|| key.get_buffer()),
            false => key.get_buffer(),
        };
        // SAFETY: a `raw` encoded string is not replaced again, and only a method that takes `&mut
        // self` can free it.
        buffer.map(|buffer| unsafe { buffer.as_ref() })
    }

    #[inline(always)]
    fn copy_if_expirable<'s>(&'s self, value: &'s [u8]) -> &'s [u8] {
        if self.copies_values { self.store_copy(value.to_vec()) } else { value }
    }

    fn store_copy(&self, copy: Vec<u8>) -> &[u8] {
        let bytes = NonNull::from(copy.as_slice());
        self.value_copies.borrow_mut().push(copy);
        // SAFETY: moving the `Vec` does not move its bytes, and only a method that takes
        // `&mut self` frees it.
        unsafe { bytes.as_ref() }
    }

    #[cold]
    fn copy_native_bitmap(
        &self,
        key: &OpenKey,
        name: &ModuleString,
        range: Range<usize>,
    ) -> Result<BitmapSlice<'_>> {
        if key.get_type() != Some(KeyType::NativeBitmap) {
            return Err(build_wrong_type_error(name));
        }
        let value_len = key.value_len();
        let range = range.start..range.end.min(value_len);
        // Opening the key has counted as an access already, unless the read is quiet.
        let copy =
            key.preserve_access_stats(|| native_bitmap::read_bytes(self.context, name, range))?;
        Ok(BitmapSlice { bytes: self.store_copy(copy), value_len, is_native: true })
    }

    /// Returns all members of a set, or none for any other key.
    pub fn list_members(&self, name: &ModuleString) -> Vec<ModuleString> {
        let set = self.open(name).filter(|key| key.get_type() == Some(KeyType::Set));
        set.map_or(Vec::new(), |set| set.list_members())
    }

    /// Whether the key is a string that starts with `prefix`. It does not change the encoding.
    pub fn has_string_prefix(&self, name: &ModuleString, prefix: &[u8]) -> bool {
        let Some(key) = self.open_quietly(name, KeyType::String) else {
            return false;
        };
        match key.value_len() {
            len if len < prefix.len() => false,
            // `RM_StringDMA` would convert the string to `raw`.
            ..=MAX_EMBEDDED_STRING_BYTES => {
                let [first, last] = [0, prefix.len() - 1].map(ModuleString::from_integer);
                let args = [name.clone(), first, last];
                let reply = key.preserve_access_stats(|| {
                    native_bitmap::call_without_redirection(
                        self.context,
                        ReadCommand::GetRange,
                        &args,
                    )
                });
                reply.is_ok_and(|reply| reply.root().as_bytes() == prefix)
            }
            _ => self.borrow_string(&key).is_some_and(|value| value.starts_with(prefix)),
        }
    }

    pub fn read_hash_field(
        &self,
        name: &ModuleString,
        field: &ModuleString,
    ) -> Option<ModuleString> {
        self.open_quietly(name, KeyType::Hash)?.read_hash_field(field)
    }

    pub fn list_hash_fields(&self, name: &ModuleString) -> Vec<ModuleString> {
        self.open_quietly(name, KeyType::Hash).map_or_default(|hash| hash.list_members())
    }

    pub fn has_sorted_set_member(&self, name: &ModuleString, member: &ModuleString) -> bool {
        self.open_quietly(name, KeyType::SortedSet)
            .is_some_and(|set| set.has_sorted_set_member(member))
    }

    pub fn free_value_copies(&mut self) {
        self.value_copies.get_mut().clear();
    }

    /// Runs `command`, and propagates it to replicas and the AOF. With `as_script`, the server
    /// first checks `min-replicas-to-write` and disk errors, as it does for a client's write.
    pub fn write(
        &mut self,
        command: WriteCommand,
        args: &[ModuleString],
        as_script: bool,
    ) -> Result<()> {
        let format =
            if as_script && !get_compat().crashes_on_script_mode() { c"!ESv" } else { c"!Ev" };
        // SAFETY: `self` is mutable, so no value is borrowed.
        check_reply(unsafe { self.context.call(command.name(), format, args) }).map(drop)
    }

    /// The fast path of a check-in. It avoids the format `v`, for which the server reallocates the
    /// argument array.
    pub fn set_bit(&mut self, key: &ModuleString, offset: u64, is_set: bool) -> Result<()> {
        let (context, command) = (self.context.as_ptr(), WriteCommand::SetBit.name().as_ptr());
        let (offset, value) =
            (ModuleString::from_integer(offset), if is_set { c"1" } else { c"0" }.as_ptr());
        let (format, key, offset) = (c"!Essc".as_ptr(), key.as_ptr(), offset.as_ptr());
        // SAFETY: no value is borrowed; `s` takes a string object, and `c` a C string.
        let reply = unsafe {
            CallReply::from_owned(api!(RedisModule_Call(
                context, command, format, key, offset, value
            )))
        };
        check_reply(reply).map(drop)
    }
}

fn build_wrong_type_error(name: &ModuleString) -> Error {
    ErrorReason::WrongType.with_value("key", name.as_bytes())
}
