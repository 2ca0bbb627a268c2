//! Fuzzes the parsers of individual arguments.

use chrono::Weekday;
use sign_engine::calendar::{Day, DaySet, Span, SpanSpec, Unit, Zone, clock};
use sign_engine::host::mock::{START_TIME, check_error};
use sign_engine::keys::{Layout, Pattern, UserId};

/// Checks that formatting a key and parsing it are inverse operations.
pub fn patterns(input: &[u8]) {
    let Some((day, text)) = split_leading_day(input) else {
        return;
    };
    for unit in [Some(Unit::Day), Some(Unit::Month), Some(Unit::Year), None] {
        // A daily pattern never contains `%u`.
        for id in [&b""[..], b"12"].into_iter().take(if unit == Some(Unit::Day) { 1 } else { 2 }) {
            let Ok(pattern) = Pattern::parse(text, unit, !id.is_empty()) else {
                continue;
            };
            let day = day.clamp(pattern.extent().first, pattern.extent().last);
            let key = pattern.format_key(day, &UserId::from_bytes(id));
            let first = unit.map_or(Day::MIN, |unit| unit.get_period(day).first);
            assert_eq!(pattern.parse_key(&key), Some((id, first)));
            assert!(pattern.overlaps(&Pattern::from_literal(&key)));
            for key in [&key[key.len().min(1)..], text] {
                if let Some((id, day)) = pattern.parse_key(key) {
                    assert_eq!(&pattern.format_key(day, &UserId::from_bytes(id))[..], key);
                }
            }
        }
    }
}

/// Checks the parsers of dates, instants, zones and `DAYSTART`.
pub fn clocks(text: &[u8]) {
    if let Ok(day) = Day::parse(text) {
        assert!(Span::ALL.contains(day));
        assert_eq!(Day::parse(&day.to_iso()), Ok(day));
        assert!(clock::parse_instant(text, || START_TIME).is_err(), "a date parsed as an instant");
    }
    if let Ok(instant) = clock::parse_instant(text, || START_TIME) {
        for (offset, start) in [(14 * 3600, 0), (-12 * 3600, 86_340)] {
            assert!(
                clock::get_day_at(instant, offset, start)
                    .ok()
                    .is_none_or(|day| Span::ALL.contains(day))
            );
        }
    }
    if let Ok(zone) = Zone::parse(text) {
        assert_eq!(
            Zone::parse(zone.to_string().as_bytes()),
            Ok(zone),
            "stored zone does not round-trip"
        );
    }
    match Zone::parse(text) {
        Ok(Zone::Fixed(offset)) => assert!((-12 * 3600..=14 * 3600).contains(&offset)),
        Ok(Zone::Named(zone)) => {
            assert!(zone.name().as_bytes().eq_ignore_ascii_case(text.trim_ascii()))
        }
        Err(cause) => check_error(&cause.with_value("TZ", text)),
    }
    if let Ok(seconds) = clock::parse_day_start(text) {
        assert!((0..86_400).contains(&seconds));
    }
}

/// Checks that a span is within the supported dates, and that only `date..` can be empty.
pub fn spans(input: &[u8]) {
    let Some((today, text)) = split_leading_day(input) else {
        return;
    };
    if let Ok(parsed) = SpanSpec::parse(text) {
        let span = parsed.with_week_start(Weekday::Sun).resolve(today);
        assert!(Span::ALL.contains(span.first) && Span::ALL.contains(span.last));
        assert!(!span.is_empty() || matches!(parsed, SpanSpec::From(_)));
    }
    if let Ok(layout) = Layout::parse_since(text) {
        assert!(!layout.extent().is_empty());
    }
}

/// Checks that a day list is the union of its items.
pub fn day_lists(input: &[u8]) {
    let Some((newest, list)) = split_leading_day(input) else {
        return;
    };
    match DaySet::parse("REST", list, 1000) {
        Ok(set) => {
            let items = list.split(|&byte| byte == b',');
            let masks = items.map(|item| DaySet::parse("REST", item, 1).unwrap().to_mask(newest));
            let difference = masks.fold(0, |all, mask| all | mask) ^ set.to_mask(newest);
            assert_eq!(difference << 8, 0, "the low 56 bits differ");
        }
        Err(error) => check_error(&error),
    }
}

/// Derives a date from the first three bytes, and returns it with the remaining input.
fn split_leading_day(input: &[u8]) -> Option<(Day, &[u8])> {
    let (&[a, b, c], rest) = input.split_first_chunk()?;
    Some((Day::MIN + i32::from_le_bytes([a, b, c, 0]) % Span::ALL.len() as i32, rest))
}
