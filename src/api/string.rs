//! Reference-counted string objects of the server.

use std::ptr::{self, NonNull};

use redis_module::raw::RedisModuleString;

/// An owned reference to a string object. The crate's `RedisString` copies twice on creation.
#[repr(transparent)]
pub struct ModuleString(NonNull<RedisModuleString>);

impl ModuleString {
    pub fn new(bytes: &[u8]) -> Self {
        let (start, len) = (bytes.as_ptr().cast(), bytes.len());
        // SAFETY: the server copies the bytes, and the caller owns the new object.
        let string = unsafe {
            Self::from_owned(api!(RedisModule_CreateString(ptr::null_mut(), start, len)))
        };
        string.expect("the server aborts when it cannot allocate")
    }

    pub fn from_integer(number: impl itoa::Integer) -> Self {
        Self::new(itoa::Buffer::new().format(number).as_bytes())
    }

    /// # Safety
    /// `raw` is null, or a reference to an object that the caller owns.
    pub unsafe fn from_owned(raw: *mut RedisModuleString) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }

    /// Borrows an array of objects that the server owns.
    ///
    /// # Safety
    /// `start` points to `len` objects that stay alive and unchanged for `'a`.
    pub unsafe fn slice_from_raw<'a>(
        start: *const *mut RedisModuleString,
        len: usize,
    ) -> &'a [Self] {
        // SAFETY: `ModuleString` is one pointer, and a borrowed one is never dropped.
        unsafe { std::slice::from_raw_parts(start.cast(), len) }
    }

    pub fn as_ptr(&self) -> *mut RedisModuleString {
        self.0.as_ptr()
    }

    pub fn as_bytes(&self) -> &[u8] {
        let mut len = 0;
        // SAFETY: the object lives as long as `self`, and its buffer is never null.
        unsafe {
            let start = api!(RedisModule_StringPtrLen(self.as_ptr(), &mut len));
            std::slice::from_raw_parts(start.cast(), len)
        }
    }
}

impl Clone for ModuleString {
    /// Increments the reference count.
    fn clone(&self) -> Self {
        // SAFETY: the object is alive, and the caller owns the returned reference.
        let string = unsafe {
            Self::from_owned(api!(RedisModule_HoldString(ptr::null_mut(), self.as_ptr())))
        };
        string.expect("the server aborts when it cannot allocate")
    }
}

impl Drop for ModuleString {
    fn drop(&mut self) {
        // SAFETY: `self` owns one reference.
        unsafe { api!(RedisModule_FreeString(ptr::null_mut(), self.as_ptr())) }
    }
}
