//! Patterns with their tokens in any order, and any text between them.

use std::collections::HashSet;

use chrono::Datelike;
use fastrand::Rng;

use super::ranking::scan_all;
use crate::model::random::{self, for_each_seed, pick};
use crate::model::{Day, MAX_DATE, MIN_DATE, add_days, iter_days};
use crate::support::Server;

fn shuffle_tokens(
    rng: &mut Rng,
    mut tokens: Vec<&'static str>,
    separators: &[&'static str],
) -> Vec<&'static str> {
    rng.shuffle(&mut tokens);
    let pieces = tokens.into_iter().flat_map(|token| [token, pick(rng, separators)]);
    pieces.collect()
}

fn format_key(pieces: &[&str], day: Day, id: &str) -> String {
    let expand_token = |piece: &&str| match *piece {
        "%Y" => day.year().to_string(),
        "%y" => format!("{:02}", day.year() % 100),
        "%m" => format!("{:02}", day.month()),
        "%-m" => day.month().to_string(),
        "%d" => format!("{:02}", day.day()),
        "%-d" => day.day().to_string(),
        "%u" => id.into(),
        "%%" => "%".into(),
        text => text.into(),
    };
    pieces.iter().map(expand_token).collect()
}

/// The module rejects all such patterns, although a few, such as `%-m0%-d`, are unambiguous.
fn has_only_digits_between_unpadded_fields(pieces: &[&str]) -> bool {
    let mut groups = pieces.split(|piece| *piece == "-");
    groups.any(|group| group.contains(&"%-m") && group.contains(&"%-d"))
}

#[test]
fn pattern_is_rejected_when_two_dates_share_a_key() {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(60, |rng| {
        let year = pick(rng, &["%Y", "%y"]);
        let tokens = vec![year, pick(rng, &["%m", "%-m", "%-m"]), pick(rng, &["%d", "%-d", "%-d"])];
        let pieces = shuffle_tokens(rng, tokens, &["", "", "", "0", "1", "2", "9", "11", "-"]);
        let is_representable = |day: &Day| year == "%Y" || day.year() / 100 == 20;
        let mut keys = HashSet::new();
        let mut days = iter_days(MIN_DATE, MAX_DATE).filter(is_representable);
        let are_distinct = days.all(|day| keys.insert(format_key(&pieces, day, "")));

        let locate = format!("SIGN.LOCATE {} DAILY 1 ON 2026-01-12", pieces.concat());
        if !are_distinct {
            assert!(client.assert_error(locate, "ERR").contains("share a key"));
        } else if !has_only_digits_between_unpadded_fields(&pieces) {
            let expected = format_key(&pieces, "2026-01-12".parse().unwrap(), "");
            assert_eq!(client.call_ok(locate).get_field("key").to_text(), expected);
        }
    });
}

#[test]
fn users_are_found_at_any_id_position() {
    let server = Server::start();
    let mut client = server.connect();
    for_each_seed(300, |rng| {
        let tokens = vec!["%u", pick(rng, &["%Y", "%y"]), "%m"];
        let pieces = shuffle_tokens(rng, tokens, &["", "", ":", "1", "*", "?", "[a]", "\\", "%%"]);
        let pattern = pieces.concat();
        let today = random::pick_date_near(rng, "2026-01-01".parse().unwrap(), 2, 2);

        // The first user has a streak of 4, the next of 3, and so on.
        let ids = ["1", "2026", "*[\\", "01x12"];
        client.call_ok("FLUSHALL");
        for (rank, id) in ids.iter().enumerate() {
            let days = iter_days(add_days(today, rank as i64 - 4), add_days(today, -1));
            client.pipeline(
                days.map(|d| format!("SETBIT {} {} 1", format_key(&pieces, d, id), d.day0())),
            );
        }
        let arguments = format!("{pattern} MONTHLY ON {today}");
        let top = client.call_ok(format!("SIGN.TOP {arguments}"));
        let rows =
            top.as_array().iter().map(|r| (r.as_array()[0].to_text(), r.as_array()[1].as_int()));
        let expected = ids.map(String::from).into_iter().zip([4, 3, 2, 1]);
        assert!(rows.eq(expected), "SIGN.TOP {arguments}: {top}");
        let at_risk = scan_all(&mut client, &format!("{arguments} ATRISK").into());
        assert_eq!(at_risk, top.as_array().iter().cloned().collect(), "{arguments}");
    });
}
