//! Native commands that the module runs through `RM_Call`, and their replies.

use std::cell::OnceCell;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::NonNull;

use redis_module::raw::RedisModuleCallReply;
use sign_engine::error::{Error, ErrorReason, Result};

use super::{Context, ModuleString, get_errno};
use crate::state::get_state;

macro_rules! define_commands {
    ($(#[$doc:meta])* $name_enum:ident in $cache:ident { $($variant:ident = $name:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq)]
        pub enum $name_enum {
            $($variant),*
        }

        impl $name_enum {
            const NAMES: [&CStr; [$($name),*].len()] = [$($name),*];

            pub fn name(self) -> &'static CStr {
                Self::NAMES[self as usize]
            }

            /// Fails if `rename-command` has renamed or disabled the command.
            pub fn require(self, context: Context) -> Result<()> {
                let lookup_all = || Self::NAMES.map(|name| command_exists(context, name));
                match get_state().commands.$cache.get_or_init(lookup_all)[self as usize] {
                    true => Ok(()),
                    false => Err(ErrorReason::MissingCommand.with_value("command", self.name().to_bytes())),
                }
            }
        }
    };
}

define_commands! {
    /// A command that cannot free the value of an unexpired key.
    ReadCommand in reads { BitCount = c"BITCOUNT",
        BitFieldRo = c"BITFIELD_RO",
        BitRangeIntArray = c"BITRANGEINTARRAY",
        Cluster = c"CLUSTER",
        Exists = c"EXISTS",
        GetBit = c"GETBIT",
        GetRange = c"GETRANGE",
        Scan = c"SCAN",
        SIsMember = c"SISMEMBER",
        SScan = c"SSCAN",
    }
}

define_commands! {
    WriteCommand in writes { BitField = c"BITFIELD",
        HDel = c"HDEL",
        HSet = c"HSET",
        PExpireAt = c"PEXPIREAT",
        Set = c"SET",
        SetBit = c"SETBIT",
        Unlink = c"UNLINK",
        XAdd = c"XADD",
    }
}

/// Which commands exist under their usual names. It is filled at first use, when the configuration
/// file has been applied.
#[derive(Default)]
pub struct AvailableCommands {
    reads: OnceCell<[bool; ReadCommand::NAMES.len()]>,
    writes: OnceCell<[bool; WriteCommand::NAMES.len()]>,
}

fn command_exists(context: Context, name: &CStr) -> bool {
    let name = ModuleString::new(name.to_bytes());
    // SAFETY: the context and the name are alive. A command without arguments has no keys, so the
    // server returns no array to free.
    unsafe { api!(RedisModule_GetCommandKeys(context.as_ptr(), &mut name.as_ptr(), 1, &mut 0)) };
    get_errno() != libc::ENOENT
}

impl<'a> Context<'a> {
    pub fn read(self, command: ReadCommand, args: &[ModuleString]) -> Result<CallReply<'a>> {
        command.require(self)?;
        // SAFETY: the command only reads.
        check_reply(unsafe { self.call(command.name(), c"Ev", args) })
    }

    /// Runs `command` and discards its reply. Returns the `errno` if the server rejects it.
    pub fn try_call(self, command: ReadCommand, args: &[ModuleString]) -> Option<i32> {
        // SAFETY: the command only reads.
        unsafe { self.call(command.name(), c"v", args) }.err()
    }

    /// Calls `RM_Call` with `format`. The error is the `errno` of a rejected call.
    ///
    /// # Safety
    /// The only argument specifier in `format` is `v`, and the command frees no borrowed value.
    pub unsafe fn call(
        self,
        command: &CStr,
        format: &CStr,
        args: &[ModuleString],
    ) -> Result<CallReply<'a>, i32> {
        let (command, format) = (command.as_ptr(), format.as_ptr());
        // SAFETY: `v` takes an array of string objects and its length, and `ModuleString` is one
        // pointer.
        unsafe {
            CallReply::from_owned(api!(RedisModule_Call(
                self.as_ptr(),
                command,
                format,
                args.as_ptr(),
                args.len()
            )))
        }
    }
}

/// Converts a rejected call or an error reply into an error.
pub(super) fn check_reply(reply: Result<CallReply<'_>, i32>) -> Result<CallReply<'_>> {
    let reply = reply.map_err(|_| ErrorReason::Internal.into_error())?;
    // SAFETY: the reply is alive, and its protocol text is never empty. `RM_CallReplyType` would
    // parse the whole reply, which a write does not need.
    match unsafe { *api!(RedisModule_CallReplyProto(reply.0.as_ptr(), &mut 0)) } as u8 {
        b'-' => Err(Error::from_server(reply.root().as_bytes())),
        _ => Ok(reply),
    }
}

/// The reply to a native command, in RESP2.
pub struct CallReply<'a>(NonNull<RedisModuleCallReply>, PhantomData<&'a ()>);

/// A reply, or one of its elements.
#[derive(Clone, Copy)]
pub struct ReplyElement<'a>(*mut RedisModuleCallReply, PhantomData<&'a ()>);

impl CallReply<'_> {
    /// # Safety
    /// `reply` is what `RM_Call` has just returned.
    pub(super) unsafe fn from_owned(reply: *mut RedisModuleCallReply) -> Result<Self, i32> {
        NonNull::new(reply).map(|reply| Self(reply, PhantomData)).ok_or_else(get_errno)
    }

    pub fn root(&self) -> ReplyElement<'_> {
        ReplyElement(self.0.as_ptr(), PhantomData)
    }

    /// The next cursor and the items, from a command of the `SCAN` family.
    pub fn parse_scan_page(&self) -> Result<(u64, impl Iterator<Item = ReplyElement<'_>>)> {
        let (cursor, items) = (self.root().get_element(0), self.root().get_element(1));
        let cursor =
            cursor.and_then(|cursor| sign_engine::decimal::parse_digits(cursor.as_bytes()));
        cursor
            .zip(items.map(ReplyElement::iter_elements))
            .ok_or_else(|| ErrorReason::Internal.into_error())
    }
}

impl Drop for CallReply<'_> {
    fn drop(&mut self) {
        // SAFETY: `self` owns the reply, and no element outlives it.
        unsafe { api!(RedisModule_FreeCallReply(self.0.as_ptr())) }
    }
}

impl<'a> ReplyElement<'a> {
    fn get_element(self, index: usize) -> Option<Self> {
        // SAFETY: the reply is alive; the server returns null past the end or for another type.
        let element = unsafe { api!(RedisModule_CallReplyArrayElement(self.0, index)) };
        (!element.is_null()).then_some(Self(element, PhantomData))
    }

    pub fn iter_elements(self) -> impl Iterator<Item = Self> {
        (0..).map_while(move |index| self.get_element(index))
    }

    pub fn as_integer(self) -> i64 {
        // SAFETY: the reply is alive.
        unsafe { api!(RedisModule_CallReplyInteger(self.0)) }
    }

    /// The text of a string or an error.
    pub fn as_bytes(self) -> &'a [u8] {
        let mut len = 0;
        // SAFETY: the buffer lives as long as the reply; the server returns null for another type.
        unsafe {
            let start = api!(RedisModule_CallReplyStringPtr(self.0, &mut len));
            if start.is_null() { &[] } else { std::slice::from_raw_parts(start.cast(), len) }
        }
    }
}
