#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| redis_sign_fuzz::calls::settings(input));
