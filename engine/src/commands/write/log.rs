//! The entries that writes append to the `LOG` stream.

use crate::commands::context::RequestContext;
use crate::host::{KeyName, Scalar, WriteOp};
use crate::keys::{Layout, UserId};

/// The `event` field of a `LOG` entry.
#[derive(Clone, Copy, PartialEq)]
pub enum LogEvent {
    In,
    Makeup,
    Revoke,
    Grant,
    Excuse,
    Import,
    Del,
    Alter,
}

impl LogEvent {
    fn name(self) -> &'static str {
        match self {
            Self::In => "in",
            Self::Makeup => "makeup",
            Self::Revoke => "revoke",
            Self::Grant => "grant",
            Self::Excuse => "excuse",
            Self::Import => "import",
            Self::Del => "del",
            Self::Alter => "alter",
        }
    }

    /// Other events are logged only with `NOTE`: they carry no reward, and a bulk import would
    /// flood the stream.
    fn is_logged_without_note(self) -> bool {
        matches!(self, Self::In | Self::Makeup | Self::Revoke | Self::Grant)
    }
}

/// The operation that logs `event` with the reply's `fields`, if the call logs it.
#[inline]
pub fn plan_log_entry(
    context: &RequestContext,
    event: LogEvent,
    fields: &[(&'static str, Scalar)],
) -> Option<WriteOp> {
    let log = context.rules.log.as_ref()?;
    (event.is_logged_without_note() || context.call.note.is_some()).then(|| WriteOp::Append {
        key: log.format_undated_key(context.id),
        fields: build_entry(context, event, fields),
    })
}

fn build_entry(
    context: &RequestContext,
    event: LogEvent,
    fields: &[(&'static str, Scalar)],
) -> Vec<(&'static str, KeyName)> {
    let RequestContext { signed, id, scheme, call, .. } = *context;
    let key = scheme.map_or(signed.pattern.text(), |scheme| &scheme.key);
    let id = match signed.layout {
        Layout::Daily { id: Some(bit) } => &UserId::Number(bit),
        _ => id,
    };
    let mut entry = Vec::with_capacity(fields.len() + 3);
    entry.extend([("event", event.name().as_bytes().into()), ("key", key.into())]);
    entry.extend(
        (*id != UserId::InKeys).then(|| ("id", id.as_bytes(&mut itoa::Buffer::new()).into())),
    );
    let logged = fields.iter().filter(|(name, _)| *name != "changed");
    entry.extend(logged.map(|(name, value)| (*name, value.to_text())));
    entry.extend(call.note.clone().map(|note| ("note", note)));
    entry
}
