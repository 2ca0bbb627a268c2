//! Starts the build that a `DEFINE` or `SYNC` needs, and waits for it. The build belongs to the
//! engine, so it continues if the client disconnects.

use std::rc::Rc;

use crate::Engine;
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Job, Outcome, Reply, WriteHost};
use crate::index::IndexState;
use crate::scheme::Scheme;

#[derive(Clone, Copy, PartialEq)]
pub enum BuildPolicy {
    /// Keep an index or a build that is valid for the definition.
    Reuse,
    /// Read every key again.
    Rebuild,
}

struct BuildWait {
    scheme: Rc<Scheme>,
    /// Whether to rebuild after the running build ends. If `SYNC` restarted that build instead,
    /// repeated calls could keep it from finishing.
    has_queued_rebuild: bool,
}

/// Replies `OK` once the stored and registered `scheme` has the index that it needs.
pub fn build_index(
    scheme: &Rc<Scheme>,
    policy: BuildPolicy,
    engine: &Engine,
    host: &dyn Host,
) -> Outcome {
    let get_state = || engine.indexes.get_status(scheme, host).state;
    let was_building = get_state() == IndexState::Building;
    engine.indexes.ensure_index(scheme, host);
    let state = get_state();
    if state == IndexState::OutOfMemory
        || state == IndexState::Ready && policy == BuildPolicy::Rebuild
    {
        engine.indexes.rebuild_index(host.get_database(), &scheme.key);
    }
    // In a cluster a transaction is tied to one slot, so it cannot scan.
    if get_state() != IndexState::Building || host.is_cluster() && !host.can_block() {
        return Outcome::Reply(Reply::Ok);
    }
    let has_queued_rebuild = was_building && policy == BuildPolicy::Rebuild;
    Outcome::Job(Box::new(BuildWait { scheme: Rc::clone(scheme), has_queued_rebuild }))
}

impl Job for BuildWait {
    fn step(&mut self, engine: &Engine, host: &mut dyn WriteHost) -> Result<Option<Reply>> {
        if !engine.indexes.step_build(&self.scheme.key, host)? {
            return Ok(None);
        } else if std::mem::take(&mut self.has_queued_rebuild) {
            engine.indexes.rebuild_index(host.get_database(), &self.scheme.key);
            return Ok(None);
        }
        match engine.indexes.get_status(&self.scheme, host).state {
            IndexState::OutOfMemory => {
                Err(ErrorReason::NoIndexMemory.with_value("scheme", &self.scheme.key))
            }
            _ => Ok(Some(Reply::Ok)),
        }
    }

    fn scans_keyspace(&self) -> bool {
        true
    }

    fn holds_buffers(&self) -> bool {
        false
    }
}
