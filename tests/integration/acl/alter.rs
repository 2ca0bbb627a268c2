//! The rights that `SIGN.ALTER` needs.

use super::log_in;
use crate::support::Server;

#[test]
fn scheme_change_needs_write_access_and_full_access() {
    let server = Server::start();
    let mut admin = server.connect();
    admin.call_ok("SIGN.DEFINE c s:%u:%Y%m MONTHLY TZ UTC SETTINGS o:%u BOARD b");
    let before = admin.take_snapshot();
    let without_write_access = ["+@all", "%R~c", "~s:*", "~o:*"];
    let without_all_settings = ["+@all", "~c", "~s:*", "~o:1"];
    for rules in [without_write_access, without_all_settings] {
        log_in(&server, rules).assert_error("SIGN.ALTER c REST SUN", "NOPERM");
    }
    assert_eq!(admin.take_snapshot(), before);

    log_in(&server, ["+@all", "~c", "%R~s:*", "%R~o:*"])
        .assert_reply("SIGN.ALTER c REST SUN", "OK");
    log_in(&server, ["+@all", "%R~c", "%R~b"]).assert_reply("SIGN.TOP c", "[]");
}

#[test]
fn user_change_needs_write_access_only_to_that_users_settings() {
    let server = Server::start();
    server.connect().call_ok("SIGN.DEFINE c s:%u:%Y%m MONTHLY TZ UTC SETTINGS o:%u BOARD b");
    let mut caller = log_in(&server, ["+@all", "%R~*", "~o:1"]);
    caller.assert_reply("SIGN.ALTER c USER 1 HIDDEN YES", "OK");
    caller.assert_error("SIGN.ALTER c USER 2 HIDDEN YES", "NOPERM key 'o:2'");
}
