//! The settings `sign.timezone` and `sign.max-key-bytes`.

use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr;

use redis_module::raw::{self, RedisModuleString, Status};
use sign_engine::calendar::Zone;

use crate::api::{Context, ModuleString, check_status};
use crate::panics::catch_panic;

use crate::state::get_state;

const MIB: i64 = 1024 * 1024;

#[derive(Default)]
pub struct Config {
    /// `sign.timezone` as it was set. The server borrows it for `CONFIG GET`.
    timezone: RefCell<Option<ModuleString>>,
    default_zone: Cell<Option<Zone>>,
    max_key_bytes: Cell<i64>,
}

impl Config {
    pub fn default_zone(&self) -> Option<Zone> {
        self.default_zone.get()
    }

    pub fn max_key_bytes(&self) -> u64 {
        self.max_key_bytes.get() as u64
    }

    pub fn format_timezone(&self) -> String {
        let timezone = self.timezone.borrow();
        timezone.as_ref().map_or(String::new(), |name| name.as_bytes().escape_ascii().to_string())
    }
}

pub fn register(context: Context) -> Result<(), String> {
    let (context, private_data) = (context.as_ptr(), ptr::null_mut());
    // SAFETY: the module is loading, and each callback has the signature for its setting's type.
    unsafe {
        let (name, flags) = (c"timezone".as_ptr(), raw::REDISMODULE_CONFIG_DEFAULT);
        let (get, set) = (Some(get_timezone as _), Some(set_timezone as _));
        let status = api!(RedisModule_RegisterStringConfig(
            context,
            name,
            c"".as_ptr(),
            flags,
            get,
            set,
            None,
            private_data
        ));
        check_status(status, "register sign.timezone")?;

        let (name, flags) = (c"max-key-bytes".as_ptr(), raw::REDISMODULE_CONFIG_MEMORY);
        let (get, set) = (Some(get_max_key_bytes as _), Some(set_max_key_bytes as _));
        let status = api!(RedisModule_RegisterNumericConfig(
            context,
            name,
            128 * MIB,
            flags,
            1,
            512 * MIB,
            get,
            set,
            None,
            private_data
        ));
        check_status(status, "register sign.max-key-bytes")?;

        check_status(api!(RedisModule_LoadConfigs(context)), "apply the sign.* settings")
    }
}

extern "C" fn get_timezone(_: *const c_char, _: *mut c_void) -> *mut RedisModuleString {
    get_state().config.timezone.borrow().as_ref().map_or(ptr::null_mut(), ModuleString::as_ptr)
}

unsafe extern "C" fn set_timezone(
    _: *const c_char,
    value: *mut RedisModuleString,
    _: *mut c_void,
    error_output: *mut *mut RedisModuleString,
) -> c_int {
    let result = catch_panic(|| {
        // SAFETY: the value is alive until this returns.
        let text = unsafe { ModuleString::slice_from_raw(&value, 1) }[0].as_bytes().trim_ascii();
        let zone = (!text.is_empty()).then(|| Zone::parse(text)).transpose();
        let zone = zone.map_err(|cause| cause.with_value("zone", text))?;
        let config = &get_state().config;
        config.default_zone.set(zone);
        config.timezone.replace(Some(ModuleString::new(text)));
        Ok(())
    });
    let Err(error) = result else {
        return Status::Ok as c_int;
    };
    let reason =
        ManuallyDrop::new(ModuleString::new(error.as_str().trim_start_matches("ERR ").as_bytes()));
    // SAFETY: `error_output` is writable, and the server frees the string.
    unsafe { *error_output = reason.as_ptr() };
    Status::Err as c_int
}

extern "C" fn get_max_key_bytes(_: *const c_char, _: *mut c_void) -> i64 {
    get_state().config.max_key_bytes.get()
}

extern "C" fn set_max_key_bytes(
    _: *const c_char,
    bytes: i64,
    _: *mut c_void,
    _: *mut *mut RedisModuleString,
) -> c_int {
    get_state().config.max_key_bytes.set(bytes);
    Status::Ok as c_int
}
