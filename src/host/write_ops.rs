//! Applies write operations: first every check that could reject one, then their native commands.
//! These notify and replicate as a client's commands do, and the server wraps them in one
//! transaction.

use redis_module::raw;
use sign_engine::error::{Error, Result};
use sign_engine::host::{Access, WriteOp};
use smallvec::SmallVec;

use super::key_guard::KeyGuard;
use super::memory;
use crate::api::{Context, KeyType, Keyspace, ModuleString, ReadCommand, WriteCommand};

/// The lowest possible `proto-max-bulk-len`, in bits. Smaller offsets need no check.
const ALWAYS_ALLOWED_BITS: u64 = 8 * 1024 * 1024;

pub fn apply(keyspace: &mut Keyspace, guard: &KeyGuard, ops: &[WriteOp]) -> Result<()> {
    let (context, is_resumed) = (keyspace.context(), guard.is_resumed());
    let mut writes = SmallVec::<(&WriteOp, ModuleString), 4>::new();
    // `XADD` fails on a stream whose ids are exhausted, so it runs before anything is modified.
    let appends = ops.iter().filter(|op| is_stream_append(op));
    for op in appends.chain(ops.iter().filter(|op| !is_stream_append(op))) {
        writes.push((op, check_op(keyspace, guard, op)?));
    }
    if writes.is_empty() {
        return Ok(());
    }
    // If only the module's own keys change, write permission is checked on the command's scheme.
    let caller_key = writes.iter().rfind(|(op, _)| !is_internal(op)).map(|(_, key)| key);
    guard.get_permissions().check_write_permission(caller_key.unwrap_or(&guard.argv()[1]))?;
    if is_resumed {
        check_server_state(context, ops)?;
    }
    if writes.len() > 1 {
        check_offsets(context, ops)?;
    }
    writes.into_iter().try_for_each(|(op, key)| match op {
        WriteOp::SetBit { offset, on, .. } if !is_resumed => keyspace.set_bit(&key, *offset, *on),
        _ => keyspace.write(get_command(op), &build_arguments(op, key), is_resumed),
    })
}

fn is_stream_append(op: &WriteOp) -> bool {
    matches!(op, WriteOp::Append { .. })
}

/// Whether `op` changes one of the module's own keys, to which the caller's ACL does not apply.
fn is_internal(op: &WriteOp) -> bool {
    matches!(op, WriteOp::UpdateRegistry { .. } | WriteOp::DeleteLegacyBoard { .. })
}

/// Checks `op`, and returns the name of its key.
fn check_op(keyspace: &Keyspace, guard: &KeyGuard, op: &WriteOp) -> Result<ModuleString> {
    get_command(op).require(keyspace.context())?;
    let access = if is_stream_append(op) { Access::Append } else { Access::Update };
    let key = if is_internal(op) {
        guard.slots.check_slot(op.key())?;
        ModuleString::new(op.key())
    } else {
        guard.check_writable(op.key(), access)?
    };
    // In a migrating slot, the server rejects a command on a missing key.
    let may_be_missing = match op {
        WriteOp::Append { .. } => !keyspace.exists_with_type(&key, KeyType::Stream)?,
        WriteOp::UpdateRegistry { .. } => !keyspace.exists_with_type(&key, KeyType::Hash)?,
        WriteOp::Delete { .. } => true,
        _ => false,
    };
    if may_be_missing {
        guard.slots.require_owned_slot(op.key())?;
    }
    Ok(key)
}

/// The checks that the server makes before a client's write, but not before a timer's.
fn check_server_state(context: Context, ops: &[WriteOp]) -> Result<()> {
    let frees_memory = |op: &WriteOp| {
        matches!(
            op,
            WriteOp::Delete { .. }
                | WriteOp::DeleteLegacyBoard { .. }
                | WriteOp::UpdateRegistry { value: None, .. }
                | WriteOp::SetBit { on: false, .. }
        )
    };
    if context.has_flag(raw::REDISMODULE_CTX_FLAGS_READONLY) {
        Err(Error::from_server(b"READONLY You can't write against a read only replica."))
    } else if !ops.iter().all(frees_memory) && memory::is_exhausted(context) {
        Err(Error::from_server(b"OOM command not allowed when used memory > 'maxmemory'."))
    } else {
        Ok(())
    }
}

/// Checks the highest offset against `proto-max-bulk-len`, by a `GETBIT`.
fn check_offsets(context: Context, ops: &[WriteOp]) -> Result<()> {
    let get_offset = |op: &WriteOp| match op {
        WriteOp::SetBit { offset, .. } => *offset,
        WriteOp::SetBits { fields, .. } => fields.last().map_or(0, |field| field.offset),
        _ => 0,
    };
    match ops.iter().max_by_key(|op| get_offset(op)) {
        Some(max_op) if get_offset(max_op) >= ALWAYS_ALLOWED_BITS => {
            let args =
                [ModuleString::new(max_op.key()), ModuleString::from_integer(get_offset(max_op))];
            context.read(ReadCommand::GetBit, &args).map(drop)
        }
        _ => Ok(()),
    }
}

fn get_command(op: &WriteOp) -> WriteCommand {
    match op {
        WriteOp::SetBit { .. } => WriteCommand::SetBit,
        WriteOp::SetBits { .. } => WriteCommand::BitField,
        WriteOp::ExpireAt { .. } => WriteCommand::PExpireAt,

        WriteOp::Set { .. } => WriteCommand::Set,
        WriteOp::Delete { .. } | WriteOp::DeleteLegacyBoard { .. } => WriteCommand::Unlink,
        WriteOp::Append { .. } => WriteCommand::XAdd,
        WriteOp::UpdateRegistry { value: Some(_), .. } => WriteCommand::HSet,
        WriteOp::UpdateRegistry { value: None, .. } => WriteCommand::HDel,
    }
}

fn build_arguments(op: &WriteOp, key: ModuleString) -> SmallVec<ModuleString, 20> {
    let mut args = SmallVec::new();
    args.push(key);
    match op {
        WriteOp::SetBit { offset, on, .. } => {
            args.extend([*offset, (*on).into()].map(ModuleString::from_integer))
        }
        WriteOp::SetBits { fields, .. } => {
            for field in fields {
                args.extend(
                    [b"SET", format!("u{}", field.width).as_bytes()].map(ModuleString::new),
                );
                args.extend([field.offset, field.value].map(ModuleString::from_integer));
            }
        }
        WriteOp::ExpireAt { millis, .. } => args.push(ModuleString::from_integer(*millis)),
        WriteOp::Set { value, .. } => args.extend([&value[..], b"KEEPTTL"].map(ModuleString::new)),
        WriteOp::Delete { .. } | WriteOp::DeleteLegacyBoard { .. } => {}
        WriteOp::Append { fields, .. } => {
            args.push(ModuleString::new(b"*"));
            for (name, value) in fields {
                args.extend([name.as_bytes(), value].map(ModuleString::new));
            }
        }
        WriteOp::UpdateRegistry { field, value, .. } => {
            args.push(ModuleString::new(field));
            args.extend(value.as_deref().map(ModuleString::new));
        }
    }
    args
}
