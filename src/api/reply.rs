//! Sends a reply or an error to the client of a context.

use std::ffi::{CString, c_long};

use sign_engine::error::{Error, Result};
use sign_engine::host::{Reply, Scalar};

use super::Context;

pub fn send_result(context: Context, result: &Result<Reply>) {
    match result {
        Ok(reply) => send_reply(context, reply),
        Err(error) => send_error(context, error),
    }
}

pub fn send_error(context: Context, error: &Error) {
    let line = CString::new(error.as_str()).unwrap_or_default();
    // SAFETY: the context is valid, and the server copies the line.
    unsafe { api!(RedisModule_ReplyWithError(context.as_ptr(), line.as_ptr())) };
}

pub fn send_reply(context: Context, reply: &Reply) {
    let raw = context.as_ptr();
    // SAFETY: the context is valid, and each length is that of the items that follow it.
    unsafe {
        match reply {
            Reply::Ok => send_simple_string(context, "OK"),
            Reply::One(value) => send_scalar(context, value),
            Reply::List(values) => send_list(context, values),
            Reply::Array(items) => {
                api!(RedisModule_ReplyWithArray(raw, items.len() as c_long));
                items.iter().for_each(|item| send_reply(context, item));
            }
            Reply::Rows { width, cells } => {
                api!(RedisModule_ReplyWithArray(raw, (cells.len() / width) as c_long));
                cells.chunks_exact(*width).for_each(|row| send_list(context, row));
            }
            Reply::Map(fields) => {
                api!(RedisModule_ReplyWithMap(raw, fields.len() as c_long));
                for (name, field) in fields {
                    send_bulk(context, name.as_bytes());
                    send_scalar(context, field);
                }
            }
            Reply::NestedMap(fields) => {
                api!(RedisModule_ReplyWithMap(raw, fields.len() as c_long));
                for (name, field) in fields {
                    send_bulk(context, name.as_bytes());
                    send_reply(context, field);
                }
            }
            Reply::Lines(lines) => {
                api!(RedisModule_ReplyWithArray(raw, lines.len() as c_long));
                lines.iter().for_each(|line| send_simple_string(context, line));
            }
        }
    }
}

fn send_list(context: Context, values: &[Scalar]) {
    // SAFETY: the context is valid.
    unsafe { api!(RedisModule_ReplyWithArray(context.as_ptr(), values.len() as c_long)) };
    values.iter().for_each(|value| send_scalar(context, value));
}

#[inline(always)]
fn send_scalar(context: Context, value: &Scalar) {
    // SAFETY: the context is valid.
    unsafe {
        match value {
            Scalar::Nil => _ = api!(RedisModule_ReplyWithNull(context.as_ptr())),
            Scalar::Integer(integer) => {
                _ = api!(RedisModule_ReplyWithLongLong(context.as_ptr(), *integer))
            }
            Scalar::Date(day) => send_bulk(context, &day.to_iso()),
            Scalar::Bytes(bytes) => send_bulk(context, bytes),
            Scalar::Integers(integers) => send_integers(context, integers),
        }
    }
}

#[inline(never)]
fn send_integers(context: Context, integers: &[i64]) {
    send_list(context, &Vec::from_iter(integers.iter().copied().map(Scalar::Integer)));
}

fn send_bulk(context: Context, bytes: &[u8]) {
    let (start, len) = (bytes.as_ptr().cast(), bytes.len());
    // SAFETY: the context is valid, and the server copies the bytes.
    unsafe { api!(RedisModule_ReplyWithStringBuffer(context.as_ptr(), start, len)) };
}

fn send_simple_string(context: Context, line: &str) {
    let line = CString::new(line).unwrap_or_default();
    // SAFETY: the context is valid, and the server copies the line.
    unsafe { api!(RedisModule_ReplyWithSimpleString(context.as_ptr(), line.as_ptr())) };
}
