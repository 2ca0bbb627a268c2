//! Reads sets, mostly through native commands, as the module API has few functions for them.
//!
//! A cluster replica runs those commands only for a client that has sent `READONLY`, which a timer
//! cannot. So a job that reads a set there is not sliced. If it must be, because it scans the
//! keyspace, it reads the whole set in one step.

use sign_engine::error::{ErrorReason, Result};
use sign_engine::host::Key;

use super::RedisHost;
use crate::api::{KeyType, ModuleString, ReadCommand};
use crate::state::is_cluster;

/// Without `SISMEMBER`, a membership test reads every member.
const MAX_LINEAR_SEARCH_MEMBERS: usize = 128;

impl RedisHost<'_> {
    /// Whether a timer could continue the reads that this command has started.
    pub fn can_resume_later(&self) -> bool {
        !(self.has_read_set.get() && self.is_cluster_replica())
    }

    fn is_cluster_replica(&self) -> bool {
        is_cluster() && self.context().is_replica()
    }

    fn are_commands_redirected(&self) -> bool {
        self.guard.is_resumed() && self.is_cluster_replica()
    }

    /// Returns the name of `set` if it exists.
    fn find_set(&self, set: Key) -> Result<Option<ModuleString>> {
        self.has_read_set.set(true);
        let set_exists = |name: &ModuleString| self.keyspace.exists_with_type(name, KeyType::Set);
        self.guard.read(set, |name| Ok(set_exists(name)?.then(|| ModuleString::new(set.name))))
    }

    pub(super) fn scan_set_page(
        &self,
        set: Key,
        cursor: u64,
        count: usize,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<u64> {
        let Some(name) = self.find_set(set)? else {
            return Ok(0);
        };
        if self.are_commands_redirected() {
            self.keyspace.list_members(&name).iter().for_each(|member| visit(member.as_bytes()));
            return Ok(0);
        }
        let args = [
            name,
            ModuleString::from_integer(cursor),
            ModuleString::new(b"COUNT"),
            ModuleString::from_integer(count),
        ];
        let reply = self.context().read(ReadCommand::SScan, &args)?;
        let (next_cursor, members) = reply.parse_scan_page()?;
        members.for_each(|member| visit(member.as_bytes()));
        Ok(next_cursor)
    }

    pub(super) fn has_set_member(&self, set: Key, member: &[u8]) -> Result<bool> {
        let Some(name) = self.find_set(set)? else {
            return Ok(false);
        };
        if self.are_commands_redirected() {
            let members = self.keyspace.list_members(&name);
            if members.len() > MAX_LINEAR_SEARCH_MEMBERS {
                let description = "members in a set here, on a cluster's replica; ask its primary";
                return Err(ErrorReason::Limit(MAX_LINEAR_SEARCH_MEMBERS, description)
                    .with_value("key", set.name));
            }
            return Ok(members.iter().any(|other| other.as_bytes() == member));
        }
        let reply =
            self.context().read(ReadCommand::SIsMember, &[name, ModuleString::new(member)])?;
        Ok(reply.root().as_integer() == 1)
    }
}
