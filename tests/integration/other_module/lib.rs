//! A test module. `OTHER.CALL command argument...` runs the command with `RedisModule_Call`,
//! without an ACL user.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;

type Pointer = *mut c_void;
type Handler = unsafe extern "C" fn(Pointer, *const Pointer, c_int) -> c_int;
type CStringPointer = *const c_char;

/// # Safety
/// `context` is valid, and `F` is the type of the function of this name.
unsafe fn get_api_function<F>(context: Pointer, name: &CStr) -> F {
    let mut function = MaybeUninit::<F>::uninit();
    // SAFETY: a context starts with the function that looks the others up.
    unsafe {
        let get = *context.cast::<unsafe extern "C" fn(CStringPointer, *mut F) -> c_int>();
        assert_eq!(get(name.as_ptr(), function.as_mut_ptr()), 0);
        function.assume_init()
    }
}

unsafe extern "C" fn call(context: Pointer, argv: *const Pointer, argc: c_int) -> c_int {
    // SAFETY: these are the functions' types, and the tests always name a command.
    unsafe {
        let text: extern "C" fn(Pointer, *mut usize) -> CStringPointer =
            get_api_function(context, c"RedisModule_StringPtrLen");
        let call: unsafe extern "C" fn(Pointer, CStringPointer, CStringPointer, ...) -> Pointer =
            get_api_function(context, c"RedisModule_Call");
        let send: extern "C" fn(Pointer, Pointer) -> c_int =
            get_api_function(context, c"RedisModule_ReplyWithCallReply");
        let free: extern "C" fn(Pointer) = get_api_function(context, c"RedisModule_FreeCallReply");
        let command = text(*argv.add(1), &mut 0);
        let reply = call(context, command, c"!E0v".as_ptr(), argv.add(2), argc as usize - 2);
        send(context, reply);
        free(reply);
    }
    0
}

#[unsafe(export_name = "RedisModule_OnLoad")]
unsafe extern "C" fn on_load(context: Pointer, _: *const Pointer, _: c_int) -> c_int {
    // SAFETY: these are the functions' types.
    unsafe {
        let name: extern "C" fn(Pointer, CStringPointer, c_int, c_int) =
            get_api_function(context, c"RedisModule_SetModuleAttribs");
        let create: extern "C" fn(
            Pointer,
            CStringPointer,
            Handler,
            CStringPointer,
            c_int,
            c_int,
            c_int,
        ) -> c_int = get_api_function(context, c"RedisModule_CreateCommand");
        name(context, c"other".as_ptr(), 1, 1);
        create(context, c"other.call".as_ptr(), call, c"write".as_ptr(), 0, 0, 0)
    }
}
