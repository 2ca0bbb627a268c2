//! `SCHEMES` and `INFO`.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::Engine;
use crate::error::Result;
use crate::host::{Host, Job, Key, KeyName, Outcome, Reply, WriteHost};
use crate::index::{CatchUp, IndexState, SchemeIndex, registry};
use crate::scheme::{Scheme, text};

const SCAN_COUNT: usize = 64;

pub fn handle_schemes() -> Outcome {
    Outcome::Job(Box::<SchemeScan>::default())
}

/// A scheme is a plain string under any name, so only a scan finds them all.
#[derive(Default)]
struct SchemeScan {
    cursor: u64,
    names: BTreeSet<KeyName>,
}

impl Job for SchemeScan {
    fn step(&mut self, _: &Engine, host: &mut dyn WriteHost) -> Result<Option<Reply>> {
        let mut keys = Vec::<KeyName>::new();
        self.cursor =
            host.scan_keys(self.cursor, b"*", SCAN_COUNT, &mut |key| keys.push(key.into()))?;
        for key in keys {
            if host.try_select_slot(&key)? && host.has_string_prefix(&key, text::MAGIC) {
                self.names.insert(key);
            }
        }
        Ok((self.cursor == 0).then(|| self.names.iter().map(|name| &name[..]).collect()))
    }

    fn scans_keyspace(&self) -> bool {
        true
    }
}

pub fn handle_info(key: Key, engine: &Engine, host: &dyn Host) -> Result<Outcome> {
    let scheme = engine.schemes.load(key, host)?;
    if registry::is_registered(&scheme, host) {
        engine.indexes.ensure_index(&scheme, host);
    }
    let index = engine.indexes.find_index(&scheme, host);
    let index = index.map(|index| (CatchUp::new(&index, host.now_millis()), index));
    Ok(Outcome::Job(Box::new(InfoJob { scheme, index })))
}

/// The user counts are exact only once the index has caught up.
struct InfoJob {
    scheme: Rc<Scheme>,
    index: Option<(CatchUp, Rc<SchemeIndex>)>,
}

impl Job for InfoJob {
    fn step(&mut self, engine: &Engine, host: &mut dyn WriteHost) -> Result<Option<Reply>> {
        if let Some((catch_up, index)) = &self.index
            && !catch_up.step(index, host)?
        {
            return Ok(None);
        }
        let status = engine.indexes.get_status(&self.scheme, host);
        let state = match status.state {
            IndexState::None => "none",
            IndexState::Building => "building",
            IndexState::Ready => "ready",
            IndexState::OutOfMemory => "oom",
        };
        // These figures describe all users' keys.
        let has_full_access = host.may_read_all(&self.scheme.access_globs);
        let restrict = |value: u64| has_full_access.then_some(value).into();
        Ok(Some(Reply::Map(vec![
            ("definition", self.scheme.text[..].into()),
            ("state", state.as_bytes().into()),
            ("progress", status.progress.into()),
            ("users", restrict(status.user_count)),
            ("skipped_users", restrict(status.damaged_user_count)),
            ("memory_bytes", restrict(status.memory_bytes as u64)),
        ])))
    }

    fn holds_buffers(&self) -> bool {
        false
    }
}
