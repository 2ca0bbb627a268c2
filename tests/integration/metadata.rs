//! Command metadata in `COMMAND`, `SIGN.HELP` and the reference manual.

use std::fs;

use crate::support::{Client, Reply, Server};

const WRITES: &str = "in makeup revoke grant excuse import del define alter sync drop";
const READS: &str = "streak crossstreak check locate count calendar stats runs \
                     active retention lifecycle segment top scan rank histogram info schemes";

fn to_strings(reply: &Reply) -> Vec<String> {
    reply.as_array().iter().map(Reply::to_text).collect()
}

fn list_commands(client: &mut Client) -> Vec<String> {
    let names = to_strings(&client.call_ok("COMMAND LIST FILTERBY MODULE sign"));
    let mut names: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
    names.sort();
    let expected = [WRITES, READS, "help"].join(" ");
    let mut expected: Vec<_> = expected.split(' ').map(|n| format!("sign.{n}")).collect();
    expected.sort();
    assert_eq!(names, expected);
    names
}

/// The keywords among a command's documented arguments, at any depth.
fn collect_tokens(parent: &Reply) -> Vec<String> {
    let arguments = parent.get("arguments").map_or(&[][..], Reply::as_array);
    let collect_from = |argument: &Reply| {
        let token = argument.get("token").map(Reply::to_text);
        token.into_iter().chain(collect_tokens(argument))
    };
    arguments.iter().flat_map(collect_from).collect()
}

#[test]
fn the_reference_has_each_syntax_line_verbatim() {
    let server = Server::start();
    let mut client = server.connect();
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    let page = fs::read_to_string(page).expect(page);
    for name in list_commands(&mut client) {
        let syntax = to_strings(&client.call_ok(["SIGN.HELP", &name])).remove(0);
        assert!(syntax.starts_with(&name.to_uppercase()), "{syntax}");
        let is_documented = page.lines().any(|line| line.trim_matches([' ', '`']) == syntax);
        assert!(is_documented, "docs/commands.md lacks the line: {syntax}");
    }
}

#[test]
fn help_and_command_docs_cover_every_command() {
    let server = Server::start();
    let mut client = server.connect();
    let overview = to_strings(&client.call_ok("SIGN.HELP"));
    for name in list_commands(&mut client) {
        let upper = name.to_uppercase();
        let mut first_words = overview.iter().filter_map(|l| l.split_whitespace().next());
        assert!(first_words.any(|argument| argument == upper), "SIGN.HELP lacks {name}");

        let Reply::Map(mut docs) = client.call_ok(["COMMAND", "DOCS", &name]) else {
            panic!("COMMAND DOCS gives no map");
        };
        let (_, reply) = docs.remove(0);
        for field in ["summary", "since", "complexity"] {
            assert!(!reply.get_field(field).as_bytes().is_empty(), "{name}: {field}");
        }
        assert_eq!(reply.get_field("module").to_text(), "sign");
        let has_arguments = reply.get("arguments").is_some_and(|it| !it.as_array().is_empty());
        assert_eq!(!has_arguments, name == "sign.schemes", "{name}");

        let help = to_strings(&client.call_ok(["SIGN.HELP", &name])).join("\n");
        let help_words: Vec<_> = help.split(|c: char| !c.is_ascii_alphabetic()).collect();
        for token in collect_tokens(&reply) {
            assert!(help_words.contains(&token.as_str()), "help on {name} lacks {token}");
        }
    }
}

#[test]
fn command_info_reports_flags_and_key_positions() {
    let server = Server::start();
    let mut client = server.connect();
    for name in list_commands(&mut client) {
        let is_in = |group: &str| group.split(' ').any(|n| name == format!("sign.{n}"));
        let reply = client.call_ok(["COMMAND", "INFO", &name]);
        let info = reply.as_array()[0].as_array();
        let (arity, flags, tips, key_specs) = (&info[1], &info[2], &info[7], &info[8]);
        let has_flag = |flag: &str| to_strings(flags).contains(&flag.into());

        assert_eq!(has_flag("write"), is_in(WRITES), "{name}: {flags}");
        assert_eq!(key_specs.as_array().is_empty(), is_in("help schemes"), "{name}: {key_specs}");
        assert_eq!(has_flag("readonly"), is_in(READS), "{name}: {flags}");
        if !is_in("help schemes") {
            let key_position = if is_in("scan crossstreak") { 2 } else { 1 };
            assert_eq!(info[3].as_int(), key_position, "{name}");
            if is_in("top histogram active retention lifecycle segment") {
                client.assert_error(name.as_str(), "ERR pattern");
            } else {
                assert!(arity.as_int() <= -2, "{name}: arity {arity}");
                client.assert_error(name.as_str(), "ERR wrong number of arguments");
            }
        }
        // These take literal keys and no clock, or no key.
        if !is_in("help crossstreak") {
            assert!(to_strings(tips).contains(&"nondeterministic_output".into()), "{name}");
        }
    }
}

#[test]
fn help_shows_a_daily_id_only_for_one_user() {
    let server = Server::start();
    let mut client = server.connect();
    for (name, has_id) in [("IN", true), ("DEFINE", false), ("TOP", false), ("SEGMENT", false)] {
        let help = to_strings(&client.call_ok(["SIGN.HELP", name])).join("\n");
        assert!(help.contains("    DAILY "), "{help}");
        assert_eq!(help.contains("DAILY id"), has_id, "{help}");
    }
}
