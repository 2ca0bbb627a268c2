//! The checks that every query over all users makes of its keys.

use super::context::RequestContext;
use crate::error::{ErrorReason, Result};
use crate::host::Host;
use crate::keys::find_fixed_tag;
use crate::parser::list_key_roles;
use crate::query::check_hash_tag;

/// Rejects a key with two roles. In a cluster, it also rejects keys of one user that can be in two
/// slots, and a query that would see only this node's users without saying `LOCAL`.
pub fn check_query_keys(context: &RequestContext, host: &dyn Host) -> Result<()> {
    if context.scheme.is_some() {
        return Ok(());
    }
    let signed = context.signed.pattern.text();
    let roles = list_key_roles(context.signed, context.rules);
    if let Some((role, _)) = roles[1..].iter().find(|(_, pattern)| pattern.text() == signed) {
        return Err(ErrorReason::DuplicateKeyRole("pattern").with_value(role.label(), signed));
    } else if !host.is_cluster() {
        return Ok(());
    }
    for (_, pattern) in roles {
        check_hash_tag("pattern", pattern, signed)?;
    }
    if find_fixed_tag(signed).is_none() && !context.call.local {
        return Err(ErrorReason::NotLocal.with_value("pattern", signed));
    }
    Ok(())
}
