//! The registry: a native hash from scheme names to the definitions that were registered for them.
//!
//! It tells a restarted server or a replica which indexes to build. It also proves that a caller
//! with full access approved a definition, because `SET` cannot write a hash. In a cluster each
//! slot has its own registry, which moves with the slot's schemes.

use crate::host::{Host, KeyName, WriteOp};
use crate::keys::{get_slot, get_slot_tag};
use crate::scheme::Scheme;

const KEY: &[u8] = b"sign-module:registry";

/// The registry of `slot`, or of the database outside a cluster.
pub fn format_key(slot: Option<u16>) -> KeyName {
    let mut key = KeyName::from(KEY);
    if let Some(slot) = slot {
        key.extend(
            [b":{", itoa::Buffer::new().format(get_slot_tag(slot)).as_bytes(), b"}"].concat(),
        );
    }
    key
}

fn format_scheme_registry_key(scheme_key: &[u8], host: &dyn Host) -> KeyName {
    format_key(host.is_cluster().then(|| get_slot(scheme_key)))
}

fn read_definition(scheme_key: &[u8], host: &dyn Host) -> Option<Vec<u8>> {
    host.read_hash_field(&format_scheme_registry_key(scheme_key, host), scheme_key)
}

pub fn is_registered(scheme: &Scheme, host: &dyn Host) -> bool {
    read_definition(&scheme.key, host).is_some_and(|text| text == scheme.text)
}

/// The write that registers `definition` for a scheme, or unregisters the scheme if it is `None`.
/// There is none if the registry has that content already.
pub fn plan_update(
    scheme_key: &[u8],
    definition: Option<&[u8]>,
    host: &dyn Host,
) -> Option<WriteOp> {
    (read_definition(scheme_key, host).as_deref() != definition).then(|| WriteOp::UpdateRegistry {
        key: format_scheme_registry_key(scheme_key, host),
        field: scheme_key.into(),
        value: definition.map(Vec::from),
    })
}

/// The writes that delete the sorted sets in which version 0.2 stored the scheme's boards. Such a
/// set names its scheme in a member, so no other key is ever deleted.
pub fn plan_legacy_board_removal(scheme: &Scheme, host: &dyn Host) -> Vec<WriteOp> {
    let owner = [b":of:", &scheme.key[..]].concat();
    let boards = scheme.options.boards.iter().map(|board| board.name.text());
    let keys = boards.flat_map(|name| [name.to_vec(), [name, b":sign-build"].concat()]);
    let owned = keys.filter(|key| host.has_sorted_set_member(key, &owner));
    owned.map(|key| WriteOp::DeleteLegacyBoard { key: key.into() }).collect()
}
