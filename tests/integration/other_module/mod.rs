//! Another module calls this one, and is then unloaded.

use std::path::Path;
use std::process;

use super::fixture::*;
use crate::support::{Command, ServerBuilder};

#[test]
fn another_module_calls_every_command_and_is_unloaded() {
    let (server, mut client) = start_seeded_server(ServerBuilder::default());
    let (_reference, mut reference) = start_seeded_server(ServerBuilder::default());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/other_module/lib.rs");
    let (module, rustc) = (server.dir().join("other.so"), Path::new(env!("CARGO")));
    let status = process::Command::new(rustc.with_file_name("rustc"))
        .args(["--edition=2024", "--crate-type=cdylib", "-Cstrip=symbols", source, "-o"])
        .arg(&module)
        .status();
    assert!(status.unwrap().success(), "the other module does not build");
    client.call_ok(["MODULE", "LOAD", module.to_str().unwrap()]);

    seed_large_dataset(&mut client);
    seed_large_dataset(&mut reference);
    for call in list_calls().chain(LONG_QUERIES) {
        let indirect_call = Command::from("OTHER.CALL").args(call);
        assert_eq!(client.call_ok(indirect_call), reference.call_ok(call), "{call}");
    }

    // Redis 7.0 panics when it describes a user whose ACL names an unloaded command.
    if server.get_version() < (7, 2) {
        client.call_ok("ACL SETUSER caller on nopass ~{t}:7:* +sign.streak +other.call");
    } else {
        client.call_ok("ACL SETUSER caller on nopass ~{t}:7:* +sign.streak");
    }
    client.call_ok("MODULE UNLOAD other");
    client.call_ok("AUTH caller any");
    assert_eq!(client.call_ok(KEYED_READS[0]), reference.call_ok(KEYED_READS[0]));
}
