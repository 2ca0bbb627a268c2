//! The module never propagates its own commands, but a tool-generated AOF or a proxy primary can
//! contain them. They then run without an ACL user, and querying the user name would crash.

use std::fs;
use std::io::{BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use crate::fixture::*;
use crate::support::{
    Client, Command, Reply, Server, ServerBuilder, get_test_timeout, uses_native_bitmaps,
    wait_until,
};

/// Returns a seeded server and its RDB file.
fn start_origin() -> (Server, Vec<u8>) {
    let (server, mut client) = start_seeded_server(ServerBuilder::default());
    seed_large_dataset(&mut client);
    if uses_native_bitmaps() {
        // A server that replays commands converts no key, so the origin must not either.
        client.call_ok("CONFIG SET bitmap-default-roaring no");
    }
    // A replica's synchronisation may be saving already.
    wait_until("SAVE succeeds", || client.call("SAVE").as_error().is_none());
    let rdb = fs::read(server.dir().join("dump.rdb")).unwrap();
    (server, rdb)
}

/// Runs every command through `route` on `client`, and returns the commands RESP-encoded.
fn run_and_encode_calls(client: &mut Client, route: Route) -> Vec<u8> {
    let invalid_calls = ["SIGN.IN {t}:log SINCE 2150-01-01 ON 2150-04-01", "SIGN.STREAK k"];
    let calls = list_calls().chain(LONG_QUERIES).chain(invalid_calls);
    let commands = calls.flat_map(|call| match route {
        Route::Plain => vec![call.into()],
        Route::Multi => vec!["MULTI".into(), call.into(), "EXEC".into()],
        // Even without the module, Redis 7.0 crashes when a script in an AOF returns an error.
        _ => vec![Command::from(["EVAL", "redis.pcall(unpack(ARGV))", "0"]).args(call)],
    });
    // Stream entry ids differ between servers, so delete the log.
    let end = ["DEL {t}:log", "SET end 1"].map(Command::from);
    let run = |command: Command| {
        client.call(&command);
        redis::pack_command(&command.0)
    };
    commands.chain(end).flat_map(run).collect()
}

fn assert_same_data(server: &Server, origin: &Server) {
    let mut client = server.connect();
    assert_eq!(client.take_snapshot(), origin.connect().take_snapshot());
    assert_eq!(client.get_info_field("sign", "sign_panics"), "0");
    wait_until_idle(&mut client);
}

#[test]
fn commands_replay_from_an_aof() {
    for route in Route::ALL {
        let (origin, rdb) = start_origin();
        let aof = [rdb, run_and_encode_calls(&mut origin.connect(), route)].concat();
        let mut server = ServerBuilder::default().config("appendonly no").start();
        fs::write(server.dir().join("appendonly.aof"), aof).unwrap();
        server.restart(&ServerBuilder::default().config("appendonly yes"));
        assert_same_data(&server, &origin);
    }
}

/// Acts as a primary in the replication handshake, up to the end of the RDB transfer.
fn serve_snapshot(listener: &TcpListener, rdb: &[u8]) -> TcpStream {
    let (mut link, _) = listener.accept().unwrap();
    link.set_read_timeout(Some(get_test_timeout())).unwrap();
    let (mut parser, mut reader) =
        (redis::Parser::new(), BufReader::new(link.try_clone().unwrap()));
    loop {
        let request = Reply::from(parser.parse_value(&mut reader).unwrap());
        match request.as_array()[0].as_bytes() {
            b"PSYNC" => break,
            b"PING" => link.write_all(b"+PONG\r\n").unwrap(),
            _ => link.write_all(b"+OK\r\n").unwrap(),
        }
    }
    let header = format!("+FULLRESYNC {} 0\r\n${}\r\n", "a".repeat(40), rdb.len());
    link.write_all(&[header.as_bytes(), rdb].concat()).unwrap();
    link
}

#[test]
fn commands_replay_from_a_primary() {
    for route in Route::ALL {
        let (origin, rdb) = start_origin();
        let stream = run_and_encode_calls(&mut origin.connect(), route);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let replica = Server::start();
        let mut client = replica.connect();
        client.call_ok(format!("REPLICAOF 127.0.0.1 {port}"));
        let mut link = serve_snapshot(&listener, &rdb);
        wait_until("the snapshot is loaded", || {
            client.get_info_field("replication", "master_link_status") == "up"
        });
        link.write_all(&stream).unwrap();
        wait_until("the stream has run", || client.call_ok("EXISTS end").as_int() == 1);
        assert_same_data(&replica, &origin);
    }
}
