//! `DEFINE`, `DROP`, and `SYNC` without `USER`: storing, registering and deleting a definition.

use std::rc::Rc;

use super::build_wait::{BuildPolicy, build_index};
use crate::Engine;
use crate::commands::write::ExpiryExtension;
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Job, Key, Outcome, Reply, WriteHost, WriteOp, read_server_clock};
use crate::index::registry;
use crate::keys::BitmapSpec;
use crate::parser::{Options, contains_short_form_marker};
use crate::scheme::{Scheme, text};

pub fn handle_define(
    key: Key,
    signed: &BitmapSpec,
    stored_args: &[&[u8]],
    options: &Options,
    engine: &Engine,
    host: &mut dyn WriteHost,
) -> Result<Outcome> {
    // An application that defines at every start must not undo `ALTER`.
    let changes =
        host.read_string(key).ok().flatten().and_then(|text| text::deserialize(text).ok());
    let changes = changes.and_then(|stored| stored.changes);
    let text = text::serialize(stored_args.iter().copied(), changes.as_ref());
    let scheme = Scheme::new(key.name, text, signed.clone(), options.clone(), changes, host)?;
    require_registration_access(&scheme, host)?;
    let stored_text = read_definition(key, host)?;
    if stored_text.is_none() && contains_short_form_marker(key.name) {
        return Err(ErrorReason::ReservedSchemeName.with_value("scheme", key.name));
    }
    let old = stored_text.and_then(|text| Scheme::parse(key.name, text, host).ok());
    if let Some(old) = old.as_ref().filter(|_| !options.replace) {
        check_same_users(old, &scheme)?;
    }
    replace_scheme(old.as_ref(), scheme.into(), options, engine, host)
}

/// Extends the `KEEP` expiries that `scheme` needs, stores and registers it, and builds its index.
/// The caller must have passed [`require_registration_access`].
pub(super) fn replace_scheme(
    old: Option<&Scheme>,
    scheme: Rc<Scheme>,
    call: &Options,
    engine: &Engine,
    host: &mut dyn WriteHost,
) -> Result<Outcome> {
    let Some(extension) = ExpiryExtension::new(old, &scheme, call, read_server_clock(host), engine)
    else {
        return store_scheme(&scheme, engine, host);
    };
    let initial_text = host.read_string(get_declared_key(&scheme))?.map(Vec::from);
    let stage = Stage::ExtendExpiries { extension: extension.into(), initial_text };
    Ok(Outcome::Job(Box::new(DefineJob { scheme, stage })))
}

pub fn handle_sync_scheme(
    key: Key,
    options: &Options,
    engine: &Engine,
    host: &mut dyn WriteHost,
) -> Result<Outcome> {
    if options.tz.is_some() {
        return Err(ErrorReason::Requires("USER").with_argument("TZ"));
    }
    let scheme = engine.schemes.load(key, host)?;
    require_full_access(&scheme, host)?;
    host.apply(&plan_registration(&scheme, host))?;
    Ok(build_index(&scheme, BuildPolicy::Rebuild, engine, host))
}

pub fn handle_drop(key: Key, engine: &Engine, host: &mut dyn WriteHost) -> Result<Reply> {
    let stored_text = read_definition(key, host)?;
    let (existed, mut write_ops) =
        (stored_text.is_some(), plan_legacy_removal(key.name, stored_text, host));
    write_ops.extend(existed.then(|| WriteOp::Delete { key: key.name.into() }));
    write_ops.extend(registry::plan_update(key.name, None, host));
    host.apply(&write_ops)?;
    engine.indexes.remove_index(host.get_database(), key.name);
    Ok(existed.into())
}

pub(super) fn require_registration_access(scheme: &Scheme, host: &dyn Host) -> Result<()> {
    if scheme.needs_registration() { require_full_access(scheme, host) } else { Ok(()) }
}

fn require_full_access(scheme: &Scheme, host: &dyn Host) -> Result<()> {
    match host.may_read_all(&scheme.access_globs) {
        true => Ok(()),
        false => Err(ErrorReason::Denied("read every key of the scheme's users")
            .with_value("scheme", &scheme.key)),
    }
}

/// The text at `key`, which may be damaged. Any other value there is an error.
fn read_definition<'h>(key: Key, host: &'h dyn Host) -> Result<Option<&'h [u8]>> {
    match host.read_string(key)? {
        Some(text) if !text::is_scheme(text) => {
            Err(ErrorReason::NotAScheme.with_value("key", key.name))
        }
        text => Ok(text),
    }
}

/// Rejects a definition under which some users of `old` would become unreachable.
fn check_same_users(old: &Scheme, new: &Scheme) -> Result<()> {
    let change = if old.signed.pattern.text() != new.signed.pattern.text() {
        "changes the pattern"
    } else if old.signed.layout != new.signed.layout {
        "changes the layout"
    } else if new.has_daily && !old.has_daily {
        "limits ids to numbers with a DAILY key"
    } else {
        return Ok(());
    };
    Err(ErrorReason::ReplaceRequired(change).with_value("scheme", &new.key))
}

/// Deletes the sorted sets that version 0.2 stored for the boards of the definition `text`.
fn plan_legacy_removal(key: &[u8], text: Option<&[u8]>, host: &dyn Host) -> Vec<WriteOp> {
    let scheme = text.and_then(|text| Scheme::parse(key, text, host).ok());
    scheme.map_or_default(|scheme| registry::plan_legacy_board_removal(&scheme, host))
}

fn plan_registration(scheme: &Scheme, host: &dyn Host) -> Vec<WriteOp> {
    let mut write_ops = registry::plan_legacy_board_removal(scheme, host);
    let definition = scheme.needs_registration().then_some(&scheme.text[..]);
    write_ops.extend(registry::plan_update(&scheme.key, definition, host));
    write_ops
}

fn store_scheme(scheme: &Rc<Scheme>, engine: &Engine, host: &mut dyn WriteHost) -> Result<Outcome> {
    let stored_text = read_definition(get_declared_key(scheme), host)?;
    let mut write_ops = plan_registration(scheme, host);
    if stored_text != Some(&scheme.text) {
        write_ops.extend(plan_legacy_removal(&scheme.key, stored_text, host));
        write_ops.push(WriteOp::Set { key: scheme.key.clone(), value: scheme.text.clone() });
    }
    host.apply(&write_ops)?;
    Ok(build_index(scheme, BuildPolicy::Reuse, engine, host))
}

fn get_declared_key(scheme: &Scheme) -> Key<'_> {
    Key { name: &scheme.key, declared: Some(1) }
}

enum Stage {
    /// `initial_text` was stored when the call began.
    ExtendExpiries {
        extension: Box<ExpiryExtension>,
        initial_text: Option<Vec<u8>>,
    },
    Build(Box<dyn Job>),
}

/// A `DEFINE` or `ALTER` that must extend `KEEP` expiries before it stores the scheme.
struct DefineJob {
    scheme: Rc<Scheme>,
    stage: Stage,
}

impl Job for DefineJob {
    fn step(&mut self, engine: &Engine, host: &mut dyn WriteHost) -> Result<Option<Reply>> {
        let (extension, initial_text) = match &mut self.stage {
            Stage::Build(job) => return job.step(engine, host),
            Stage::ExtendExpiries { extension, initial_text } => (extension, initial_text),
        };
        let stored_text = host.read_string(get_declared_key(&self.scheme))?;
        if stored_text != initial_text.as_deref() && stored_text != Some(&self.scheme.text) {
            return Err(
                ErrorReason::RedefinedDuringExpiryExtension.with_value("scheme", &self.scheme.key)
            );
        }
        if extension.step(host)? {
            match store_scheme(&self.scheme, engine, host)? {
                Outcome::Reply(reply) => return Ok(Some(reply)),
                Outcome::Job(job) => self.stage = Stage::Build(job),
            }
        }
        Ok(None)
    }

    fn scans_keyspace(&self) -> bool {
        true
    }

    fn writes(&self) -> bool {
        true
    }
}
