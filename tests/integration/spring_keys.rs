//! Keys as Spring's default serialiser sends them: a header, the name's length, then the name.

use crate::support::{Command, Server};

fn serialise_key(name: &str) -> Vec<u8> {
    [b"\xac\xed\x00\x05t", &(name.len() as u16).to_be_bytes()[..], name.as_bytes()].concat()
}

/// Splits `text` into arguments, and serialises each one that starts with `@`.
fn parse_command(text: &str) -> Command {
    let argument =
        |argument: &str| argument.strip_prefix('@').map_or(argument.into(), serialise_key);
    Command(text.split_whitespace().map(argument).collect())
}

#[test]
fn a_pattern_names_the_keys_that_the_app_reads() {
    let server = Server::start();
    let mut client = server.connect();
    client.call_ok(parse_command("SETBIT @sign:1001:202603 3 1"));
    let reply = client.call_ok(parse_command("SIGN.IN @sign:1001:%Y%m MONTHLY ON 2026-03-05"));
    assert_eq!(reply.get_field("streak").as_int(), 2);
    client.assert_reply(parse_command("GETBIT @sign:1001:202603 4"), 1);
    client.assert_reply("DBSIZE", 1);

    // Here the length differs from one key to the next.
    client.call_ok(parse_command(
        "SIGN.IMPORT @d:%Y-%-m-%-d DAILY 7 DAYS 2026-09-30..2026-10-10 ON 2026-10-10",
    ));
    for day in ["9-30", "10-9", "10-10"] {
        client.assert_reply(parse_command(&format!("GETBIT @d:2026-{day} 7")), 1);
    }
    client.assert_reply(parse_command("SIGN.ACTIVE @d:%Y-%-m-%-d DAILY IN 2026 MIN 11"), 1);
    client.assert_reply(parse_command("SIGN.DEL @d:%Y-%-m-%-d DAILY 7"), 11);
}

/// A length of 37 or 293 ends in the byte `%`, which could form a token with the name's first
/// letter. Other lengths end in a colon or a glob metacharacter.
#[test]
fn length_prefix_is_not_parsed_as_pattern_text() {
    let server = Server::start();
    let mut client = server.connect();
    for first in ["Y", "y", "m", "d", "u", "-m"] {
        for padding in (20..130).chain(240..300) {
            let name = format!("{first}{}", "x".repeat(padding));
            let send = |text: &str| parse_command(&text.replace('#', &name));
            client.pipeline([
                "FLUSHALL".into(),
                send("SETBIT @#:s:7:202602 26 1"),
                send("SETBIT @#:s:1001:202603 0 1"),
                send("SET @#:z:7 1"),
                send("SET @#:cards 1"),
            ]);
            let rules = "MONTHLY FROZEN @#:f:%u:%Y%m FREEZES @#:z:%u ON 2026-03-01";
            let user_rules = rules.replace("%u", "7");
            let check_in =
                format!("SIGN.IN @#:s:7:%Y%m {user_rules} ALSO @#:all SINCE 2026-03-01 LOG @#:log");
            client.assert_reply(
                send(&check_in),
                "{changed: 1, date: 2026-03-01, streak: 2, spent: 1}",
            );
            client.assert_reply(send("EXISTS @#:s:7:202603 @#:f:7:202602 @#:all @#:log"), 4);
            client.call_ok(send(
                "SIGN.MAKEUP @#:all SINCE 2026-03-01 2026-03-02 CARDS @#:cards ON 2026-03-03",
            ));
            let top = send(&format!("SIGN.TOP @#:s:%u:%Y%m {rules}"));
            client.assert_reply(top, r#"[["7", 2], ["1001", 1]]"#);
        }
    }
}

#[test]
fn plain_and_serialised_keys_are_distinct() {
    let server = Server::start();
    let mut client = server.connect();
    client.pipeline([
        parse_command("SETBIT @s:spring:2026 0 1"),
        parse_command("SETBIT s:plain:2026 0 1"),
    ]);
    // The application cannot have written a key with a wrong length prefix.
    let mut malformed_key = serialise_key("s:stray:2026");
    malformed_key[6] += 1;
    client.call_ok(Command::from("SETBIT").arg(malformed_key).args("0 1"));
    client.assert_reply(parse_command("SIGN.TOP @s:%u:%Y YEARLY ON 2026-01-01"), "[[spring, 1]]");
    client.assert_reply(parse_command("SIGN.TOP s:%u:%Y YEARLY ON 2026-01-01"), "[[plain, 1]]");
}
