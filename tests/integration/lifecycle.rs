//! The module stores only native types, so it can be added to and removed from a server with data.

use crate::support::ServerBuilder;

#[test]
fn data_survives_adding_and_removing_the_module() {
    let without_module = ServerBuilder::default().without_module();
    let mut server = without_module.start();
    let mut client = server.connect();
    client.pipeline(["SETBIT s:202602 27 1", "SETBIT s:202603 0 1", "SAVE"]);
    client.assert_error("SIGN.HELP", "ERR unknown command");

    server.restart(&ServerBuilder::default());
    let mut client = server.connect();
    client.assert_reply(
        "SIGN.IN s:%Y%m MONTHLY ON 2026-03-02",
        "{changed: 1, date: 2026-03-02, streak: 3}",
    );
    client.call_ok("SAVE");
    let digest = client.get_digest();

    server.kill();
    server.restart(&without_module);
    let mut client = server.connect();
    assert_eq!(client.get_digest(), digest);
    assert_eq!(client.get_bytes("s:202603").as_bytes(), [0xc0]);
}
