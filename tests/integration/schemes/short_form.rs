//! `scheme@{id}` under ACLs and in a cluster, where the server takes the argument for a key.

use crate::cluster::start_single_node_cluster;
use crate::support::Server;

#[test]
fn caller_must_be_allowed_both_the_argument_and_the_scheme() {
    let server = Server::start();
    let (mut admin, mut caller) = (server.connect(), server.connect());
    admin.call_ok("SIGN.DEFINE checkin s:%u:%Y YEARLY TZ UTC ZONE s:zone:of:%u");
    for (rules, is_allowed) in
        [("%R~checkin", false), ("%R~checkin@*", false), ("%R~checkin %R~checkin@*", true)]
    {
        admin.call_ok(format!("ACL SETUSER caller reset on nopass +@all ~s:* {rules}"));
        caller.call_ok("AUTH caller any");
        for command in ["IN", "STREAK", "RANK", "SYNC", "INFO"] {
            let call = format!("SIGN.{command} checkin@{{7}}");
            match is_allowed {
                true => drop(caller.call_ok(call)),
                false => drop(caller.assert_error(call, "NOPERM")),
            }
        }
    }
}

#[test]
fn argument_must_hash_to_the_slot_of_the_scheme() {
    let node = start_single_node_cluster();
    let mut client = node.connect();
    client.call_ok("SIGN.DEFINE app {app}:%u:%Y YEARLY TZ UTC");
    for call in ["IN app@{7}", "RANK app@{7}", "TOP app@{7}", "SEGMENT app@{7} IN 7d"] {
        let error = client.assert_error(format!("SIGN.{call}"), "CROSSSLOT");
        assert!(error.contains("another slot than the scheme's"), "{error}");
    }
    client.assert_reply("DBSIZE", 1);

    // The slots can agree by chance, or because the scheme's own tag comes first.
    let slot = client.call_ok("CLUSTER KEYSLOT app").as_int() as u16;
    let same_slot_id = sign_engine::keys::get_slot_tag(slot);
    client.call_ok("SIGN.DEFINE app:{3} s:{3}:%u:%Y YEARLY TZ UTC");
    for user in [format!("app@{{{same_slot_id}}}"), "app:{3}@{7}".into()] {
        client.call_ok(format!("SIGN.IN {user} ON 2026-03-05"));
        client.assert_reply(format!("SIGN.STREAK {user} ON 2026-03-05"), 1);
    }
    client.assert_error("SIGN.IN app:{3}@{7} ONCE request", "CROSSSLOT");
    client.call_ok("SIGN.IN app:{3}@{7} ONCE request:{3}");
}
