//! `ONCE` records as native keys. `tests/transcripts/once.txt` covers which calls are repeats.

use crate::support::{Client, Reply, Server};

const GRANT: &str =
    "SIGN.GRANT k SINCE 2026-01-01 1 TYPE CARDS CARDS cards ON 2026-03-05 ONCE order";

fn read_server_seconds(client: &mut Client) -> i64 {
    client.call_ok("TIME").as_array()[0].to_text().parse().unwrap()
}

#[test]
fn record_expires_seven_server_days_after_the_first_call() {
    let server = Server::start();
    let mut client = server.connect();
    let before = read_server_seconds(&mut client);
    client.assert_reply(GRANT, "{granted: 1, cards: 1}");
    let after = read_server_seconds(&mut client);
    let stored_at = client.call_ok("PEXPIRETIME order").as_int() / 1000 - 7 * 86_400;
    assert!((before - 1..=after).contains(&stored_at), "{stored_at} is not in {before}..={after}");

    client.call_ok("PERSIST order");
    let snapshot = client.take_snapshot();
    client.assert_reply(GRANT, "{granted: 1, cards: 1}");
    assert_eq!(client.take_snapshot(), snapshot);

    client.call_ok("PEXPIREAT order 1");
    client.assert_reply(GRANT, "{granted: 1, cards: 2}");
}

#[test]
fn write_that_may_not_store_its_record_changes_nothing() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok("ACL SETUSER caller on nopass +@all ~k ~cards %R~order");
    client.call_ok("AUTH caller any");
    client.assert_error(GRANT, "NOPERM");
    client.assert_reply("DBSIZE", 0);
}

#[test]
fn overlapping_sliced_deletes_get_the_same_reply() {
    let server = Server::start();
    let mut clients = [server.connect(), server.connect()];
    clients[0].pipeline(["SETBIT d:20260301 7 1", "SETBIT d:20260302 7 1"]);
    for client in &mut clients {
        client.send("SIGN.DEL d:%Y%m%d DAILY 7 ONCE erase");
    }
    assert_eq!(clients.map(|mut client| client.receive()), [Reply::Int(2), Reply::Int(2)]);
}
