//! Fuzzes complete commands on a small data set.

use sign_engine::error::{ErrorReason, Result};
use sign_engine::host::Reply;
use sign_engine::host::mock::MockHost;
use sign_engine::streak::{ChangeOwner, RuleChanges, Settings};

/// Creates a scheme and some users, so that a short input can reach them.
const FIXTURE_COMMANDS: &str = "\
SIGN.DEFINE checkin sign:%u:%Y%m MONTHLY TZ Asia/Shanghai ZONE tz:%u FROZEN frozen:%u:%Y%m \
FREEZES freezes:%u EARN 7 CAP 2 CARDS cards:%u SETTINGS settings:%u BOARD board BOARD totals TOTAL
SIGN.IMPORT checkin USER 1001 DAYS 2026-02-01..2026-02-27
SIGN.IMPORT checkin USER 1002 DAYS 2026-02-20,2026-02-22..2026-03-01 TZ America/New_York
SIGN.IMPORT dau:%Y%m%d DAILY 1001 DAYS 2026-02-27..2026-03-01
SET freezes:1001 2\t2026-02-27
SET cards:1001 40
SADD friends 1001 1002 1003";

/// One call of each command that accepts a scheme.
const SCHEME_COMMANDS: &str = "\
SIGN.IMPORT it USER 1001 DAYS 2026-02-20..2026-02-26
SIGN.IN it USER 1001
SIGN.MAKEUP it USER 1001 2026-02-27..2026-02-28
SIGN.GRANT it USER 1001 1
SIGN.EXCUSE it USER 1001 2026-03-01
SIGN.STATS it USER 1001 IN 30d MARKS WEEK
SIGN.STREAK it USER 1001 WITH 1002
SIGN.TOP it
SIGN.RANK it USER 1001
SIGN.SCAN 0 it ATRISK
SIGN.ACTIVE it IN 7d
SIGN.SEGMENT it IN 7d EVERY
SIGN.ALTER it GRACE 1 REST SAT,2026-03-03
SIGN.ALTER it USER 1001 REST SUN
SIGN.SYNC it USER 1002
SIGN.REVOKE it USER 1001 2026-03-02";

/// Each host has a new engine, so that one input cannot affect the next.
fn create_fixture() -> MockHost {
    thread_local! {
        static FIXTURE: MockHost = {
            let mut host = MockHost::default();
            for line in FIXTURE_COMMANDS.lines() {
                run_line(&mut host, line.as_bytes()).transpose().expect(line);
            }
            host
        };
    }
    FIXTURE.with(MockHost::clone_restarted)
}

/// Runs a `SIGN.*` command, or one of the few native commands that prepare keys. Returns `None`
/// for a line that a server would not pass to the module.
fn run_line(host: &mut MockHost, line: &[u8]) -> Option<Result<Reply>> {
    let args = MockHost::split_line(line);
    match Vec::from_iter(args.iter().map(Vec::as_slice))[..] {
        [b"SET", key, value] => host.set_string(key, value),
        [b"SADD", key, ref members @ ..] => {
            host.delete_key(key);
            members.iter().for_each(|member| host.add_set_member(key, member));
        }
        [b"DEL", key] => host.delete_key(key),
        [b"CLUSTER"] => host.is_cluster = true,
        _ => return MockHost::is_command(line).then(|| host.run(line)),
    }
    None
}

/// Runs each line of `input` as a command.
pub fn commands(input: &[u8]) {
    let mut host = create_fixture();
    for line in input.split(|&byte| byte == b'\n').take(6) {
        run_line(&mut host, line);
    }
}

/// Checks that any stored scheme text is safe to use, and that the text `DEFINE` stores parses.
pub fn schemes(input: &[u8]) {
    let frame = |prefix: &[u8]| [prefix, input, b" END"].concat();
    for text in [input.to_vec(), frame(b"SIGN.SCHEME 1 "), frame(b"SIGN.SCHEME 2 ")] {
        let mut host = create_fixture();
        host.set_string("it", text);
        SCHEME_COMMANDS.lines().for_each(|line| _ = run_line(&mut host, line.as_bytes()));
    }

    let mut host = create_fixture();
    if let Some(Ok(_)) = run_line(&mut host, &[b"SIGN.DEFINE it ", input].concat()) {
        host = host.clone_restarted();
        for line in SCHEME_COMMANDS.lines() {
            if let Some(Err(error)) = run_line(&mut host, line.as_bytes()) {
                let parse_errors = [ErrorReason::DamagedScheme, ErrorReason::NotAScheme]
                    .map(|reason| reason.to_string());
                assert!(
                    !parse_errors.iter().any(|reason| error.as_str().contains(reason)),
                    "{line}: {error:?}"
                );
            }
        }
    }
}

/// Checks that any stored rule changes are safe to use, in a `SETTINGS` value and in a scheme, and
/// that valid ones survive being stored again.
pub fn settings(input: &[u8]) {
    const DEFINITIONS: [&str; 2] =
        ["s:%u:%Y%m MONTHLY TZ UTC REST SUN SETTINGS o:%u BOARD b", "d:%Y%m%d DAILY GOAL 2 WEEK"];
    let run_with_keys = |scheme: &[u8], settings: Option<&[u8]>| {
        let mut host = create_fixture();
        host.set_string("it", scheme);
        settings.inspect(|&value| host.set_string("o:1001", value));
        SCHEME_COMMANDS.lines().for_each(|line| _ = run_line(&mut host, line.as_bytes()));
    };
    for value in [input, &[b"SIGN.SETTINGS 1 ", input, b" END"].concat()] {
        if let Ok(settings) = Settings::parse(value) {
            assert!(Settings::parse(&settings.to_bytes().unwrap()) == Ok(settings));
        }
        run_with_keys(format!("SIGN.SCHEME 1 {} END", DEFINITIONS[0]).as_bytes(), Some(value));
    }
    if let Some(changes) = RuleChanges::parse(input, ChangeOwner::Scheme) {
        let text = changes.to_text();
        assert!(RuleChanges::parse(text.as_bytes(), ChangeOwner::Scheme) == Some(changes));
        for definition in DEFINITIONS {
            run_with_keys(format!("SIGN.SCHEME 2 {definition} END {text} END").as_bytes(), None);
        }
    }
}
