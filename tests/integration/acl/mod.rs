//! ACL checks on derived keys, which the server does not see.

mod alter;
mod calls_without_user;
mod keys;
mod permission_changes;
mod selectors;

use crate::support::{Client, Command, Server};

pub fn log_in(server: &Server, rules: impl Into<Command>) -> Client {
    let user = Command::from("ACL SETUSER caller reset on nopass").args(rules);
    server.connect().call_ok(user);
    let mut client = server.connect();
    client.call_ok("AUTH caller any");
    client
}

/// Returns rules that allow every key except `key`. Globs have no negation, so there is a rule for
/// each position at which a key can first differ.
fn allow_all_keys_except(key: &str) -> Vec<String> {
    let rules_differing_at = |index: usize| {
        let (prefix, next) = (&key[..index], &key[index..=index]);
        [format!("~{prefix}[^{next}]*"), format!("~{prefix}")]
    };
    let mut rules: Vec<_> = (0..key.len()).flat_map(rules_differing_at).collect();
    rules.extend([format!("~{key}?*"), "+@all".into()]);
    rules
}
