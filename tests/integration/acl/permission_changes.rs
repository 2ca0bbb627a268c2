//! Permissions that change between two calls, or between two slices of one call.

use super::{allow_all_keys_except, log_in};
use crate::fixture::*;
use crate::support::ServerBuilder;

#[test]
fn query_fails_when_its_permissions_change() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    seed_large_dataset(&mut admin);
    for query in LONG_QUERIES {
        let command = query.split(' ').next().unwrap();
        for (rules, change) in [
            (vec!["+@all", "~*"], "resetkeys".into()),
            (vec!["+@all", "~*"], format!("-{command}")),
            // The pattern and most of the users stay allowed.
            (vec!["+@all", "~{t}:*"], "resetkeys ~*%* ~{t}:large:*1 ~{t}:member:[^7]*".into()),
            (vec!["+@all", "(+@all ~*)"], "clearselectors".into()),
        ] {
            let mut caller = log_in(&server, rules);
            run_during_query(&server, &mut caller, query, [format!("ACL SETUSER caller {change}")]);
            let reply = caller.receive().to_string();
            assert_eq!(
                reply, "-NOPERM the user's ACL no longer permits the query",
                "{query}: {change}"
            );
        }

        let mut caller = log_in(&server, "+@all ~*");
        run_during_query(&server, &mut caller, query, ["ACL DELUSER caller"]);
        assert!(caller.try_call("PING").is_err(), "{query}");
        wait_until_idle(&mut admin);
    }
}

#[test]
fn query_continues_after_an_unrelated_acl_change() {
    let (server, mut admin) = start_seeded_server(ServerBuilder::default());
    seed_large_dataset(&mut admin);
    let top = LONG_QUERIES[3];
    let all = admin.call_ok(top);
    let first = all.as_array()[0].as_array()[0].to_text();
    let mut caller = log_in(&server, allow_all_keys_except(&format!("{{t}}:member:{first}:2150")));
    run_during_query(&server, &mut caller, top, ["ACL SETUSER caller >secret -get &news"]);
    assert_eq!(caller.receive().as_array()[..9], all.as_array()[1..]);
}

#[test]
fn each_call_uses_current_permissions() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("users.acl");
    let set_default = |keys: &str| {
        let users = format!("user default on nopass +@all {keys}\nuser root on nopass +@all ~*\n");
        std::fs::write(&file, users).unwrap();
    };
    set_default("~*");
    let (server, mut client) =
        start_seeded_server(ServerBuilder::default().config(&format!("aclfile {file:?}")));
    let (read, denied) = (KEYED_READS[0], "NOPERM key '{t}:7:215002'");
    client.assert_reply(read, 57);

    // This rule matches the pattern, which the server checks, but no derived key, which the module
    // checks.
    client.call_ok("ACL SETUSER default reset on nopass +@all ~*%*");
    client.assert_error(read, denied);
    for _ in 0..2 {
        client.call_ok("AUTH root any");
        client.assert_reply(read, 57);
        client.call_ok("RESET");
        client.assert_error(read, denied);
    }
    let mut client = server.connect();
    for _ in 0..2 {
        set_default("~*");
        client.call_ok("ACL LOAD");
        client.assert_reply(read, 57);
        set_default("~*%*");
        client.call_ok("ACL LOAD");
        client.assert_error(read, denied);
    }
    let switch = client.pipeline(["MULTI", read, "AUTH root any", read, "EXEC"]);
    let replies = switch[4].as_array();
    assert!(has_error_code(&replies[0], &["NOPERM"]) && replies[2].as_int() == 57);
}
