//! The limits of `SIGN.ALTER`.

use crate::model::{add_days, parse_date};
use crate::support::Server;

#[test]
fn changes_past_a_limit_are_rejected_and_those_at_it_stay_readable() {
    let server = Server::start();
    let mut client = server.connect();
    let get_date = |index: i64| add_days(parse_date("2020-01-01"), 2 * index);
    let format_items = |prefix: &str, suffix: &str, separator: &str| {
        let items = (0..999).map(|index| format!("{prefix}{}{suffix}", get_date(index)));
        Vec::from_iter(items).join(separator)
    };
    let scheme = format!(
        "SIGN.SCHEME 2 s:%u:%Y%m MONTHLY TZ UTC SETTINGS o:%u END HOLIDAYS {} {} END",
        format_items("", "", ","),
        format_items("FROM ", " GRACE 2", " "),
    );
    let settings = format!("SIGN.SETTINGS 1 {} END", format_items("FROM ", " REST SUN", " "));
    client.call_ok(["MSET", "c", &scheme, "o:1", &settings]);
    let prefixes =
        ["SIGN.ALTER c REST", "SIGN.ALTER c GRACE 2 FROM", "SIGN.ALTER c USER 1 REST SUN FROM"];
    for prefix in prefixes {
        client.assert_reply(format!("{prefix} {}", get_date(999)), "OK");
        let digest = client.get_digest();
        let error = client.assert_error(format!("{prefix} {}", get_date(1000)), "ERR SIGN.ALTER");
        assert!(error.contains("limit of 1000"), "{error}");
        assert_eq!(client.get_digest(), digest);
        client.assert_reply(format!("{prefix} {}", get_date(999)), "OK");
    }
    client.call_ok("SIGN.IMPORT c USER 1 DAYS 2020-01-01,2020-01-09 ON 2020-01-09");
    client.assert_reply("SIGN.STREAK c USER 1 ON 2020-01-09", 1);
    client.call_ok("SIGN.ALTER c USER 1 GRACE 4 FROM 2020-01-01");
    client.assert_reply("SIGN.STREAK c USER 1 ON 2020-01-09", 2);
}
