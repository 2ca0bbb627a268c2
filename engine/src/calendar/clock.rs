//! Parses instants and times of day, and converts between instants and dates.

use std::ops::{Not, Range};

use chrono::{DateTime, NaiveDateTime};

use super::Day;
use crate::decimal::parse_digits;
use crate::error::ErrorReason;

/// Parses an `AT` value into Unix seconds. `now` is called only if `text` could be either a Unix
/// time or `YYYYMMDDHH`; it is then accepted as a Unix time within a year of `now`.
pub fn parse_instant(text: &[u8], now: impl FnOnce() -> i64) -> Result<i64, ErrorReason> {
    let text = text.trim_ascii();
    let seconds = match parse_unix_time(text) {
        Some(seconds) => {
            let is_date_and_hour = Day::parse(&text[..8]).is_ok() && seconds % 100 < 24;
            if is_date_and_hour && (seconds - now()).abs() > 366 * Day::SECONDS {
                return Err(ErrorReason::AmbiguousInstant);
            }
            seconds
        }
        None => parse_timestamp(text)?,
    };
    // The margin allows for the zone and `DAYSTART`. `get_day_at` checks the exact range.
    let supported_range = (Day::MIN - 1).to_unix_seconds()..(Day::MAX + 3).to_unix_seconds();
    if supported_range.contains(&seconds) { Ok(seconds) } else { Err(ErrorReason::DateRange) }
}

/// Parses a Unix time in seconds, milliseconds, microseconds or fractional seconds.
fn parse_unix_time(text: &[u8]) -> Option<i64> {
    let (seconds, rest) = text.split_at_checked(10)?;
    let fraction = match rest {
        [] => b"0",
        [b'.', fraction @ ..] => fraction,
        _ if matches!(rest.len(), 3 | 6) => rest,
        _ => return None,
    };
    parse_digits(fraction).and(parse_digits(seconds)).map(|seconds| seconds as i64)
}

fn parse_timestamp(text: &[u8]) -> Result<i64, ErrorReason> {
    let timestamp = str::from_utf8(text).map_err(|_| ErrorReason::NotAnInstant)?;
    if let Ok(instant) = DateTime::parse_from_rfc3339(timestamp) {
        return Ok(instant.timestamp());
    }
    if Day::parse(text).is_ok() {
        return Err(ErrorReason::DateAsInstant);
    }
    // Java omits the seconds when they are zero, and GNU date puts a comma before the fraction.
    let timestamp = timestamp.to_ascii_uppercase().replacen(',', ".", 1);
    let formats = ["%FT%T%.f", "%F %T%.f", "%FT%R", "%F %R", "%Y/%m/%d %T%.f", "%a %b %d %Y %T"];
    // chrono's RFC 2822 parser is not used, because it reads the ambiguous CST as US Central Time.
    let rfc_2822 = ["%a. %d %b %Y %T", "%d %b %Y %T"];
    let parse = |format| NaiveDateTime::parse_and_remainder(&timestamp, format).ok();
    let (local, rest) =
        formats.into_iter().chain(rfc_2822).find_map(parse).ok_or(ErrorReason::NotAnInstant)?;
    Ok(local.and_utc().timestamp() - i64::from(parse_offset(rest.trim_start())?))
}

/// Parses the upper-case UTC offset at the end of a timestamp into seconds. A zone name after the
/// offset, as Java, Go and JavaScript print it, is ignored.
fn parse_offset(text: &str) -> Result<i32, ErrorReason> {
    let (offset, name) = text.split_at(text.find([' ', '[', '(']).unwrap_or(text.len()));
    let name = name.trim_start();
    if !name.is_empty() && !name.starts_with(['[', '(', '+', '-']) {
        name.chars().next().filter(char::is_ascii_alphabetic).ok_or(ErrorReason::NotAnInstant)?;
    }
    let magnitude = ["UTC", "GMT"].iter().find_map(|base| offset.strip_prefix(base));
    let magnitude = match magnitude.unwrap_or(offset).as_bytes() {
        _ if offset.is_empty() => return Err(ErrorReason::NoOffset),
        [] | b"Z" => name.starts_with(['+', '-']).not().then_some(0),
        [b'+', magnitude @ ..] => parse_offset_seconds(magnitude),
        [b'-', magnitude @ ..] => parse_offset_seconds(magnitude).map(|seconds| -seconds),
        _ => None,
    };
    magnitude
        .filter(|&seconds| i64::from(seconds.abs()) < Day::SECONDS)
        .ok_or(ErrorReason::NotAnInstant)
}

/// Like [`parse_hours_and_minutes`], but also accepts `08:00:00`.
fn parse_offset_seconds(text: &[u8]) -> Option<i32> {
    let [_, _, b':', _, _, b':', _, _] = text else {
        return parse_hours_and_minutes(text);
    };
    let seconds = parse_digits(&text[6..]).filter(|&seconds| seconds < 60)?;
    Some(parse_hours_and_minutes(&text[..5])? + seconds as i32)
}

/// Parses a `DAYSTART` value into seconds after midnight.
pub fn parse_day_start(text: &[u8]) -> Result<i32, ErrorReason> {
    parse_hours_and_minutes(text)
        .filter(|&seconds| text.contains(&b':') && i64::from(seconds) < Day::SECONDS)
        .ok_or(ErrorReason::Expected("a time from 00:00 to 23:59"))
}

/// Parses `8`, `08`, `8:00`, `08:00` or `0800` into seconds.
pub(super) fn parse_hours_and_minutes(text: &[u8]) -> Option<i32> {
    let (hours, minutes) = match text {
        [_] | [_, _] => (text, &b"0"[..]),
        [_, b':', _, _] => (&text[..1], &text[2..]),
        [_, _, b':', _, _] => (&text[..2], &text[3..]),
        [_, _, _, _] => text.split_at(2),
        _ => return None,
    };
    let minutes = parse_digits(minutes).filter(|&minutes| minutes < 60)?;
    Some((parse_digits(hours)? * 3600 + minutes * 60) as i32)
}

/// Returns the date at `instant`. `day_start` is a local time, so it stays correct on days with a
/// daylight saving transition.
pub fn get_day_at(instant: i64, utc_offset: i32, day_start: i32) -> Result<Day, ErrorReason> {
    let days = (instant + i64::from(utc_offset - day_start)).div_euclid(Day::SECONDS);
    match i32::try_from(days).map(Day) {
        Ok(day) if (Day::MIN..=Day::MAX).contains(&day) => Ok(day),
        _ => Err(ErrorReason::DateRange),
    }
}

/// Returns the first instant whose local date is `day` or later. `get_offset` returns the zone's
/// UTC offset at an instant.
pub fn find_day_start(day: Day, day_start: i32, get_offset: impl Fn(i64) -> i32) -> i64 {
    let local = day.to_unix_seconds() + i64::from(day_start);
    let [before, after] = [-Day::SECONDS, Day::SECONDS].map(|delta| get_offset(local + delta));
    // A nearby transition can skip or repeat that local time, so search between both candidates.
    let (mut early, mut late) =
        (local - i64::from(before.max(after)), local - i64::from(before.min(after)));
    let has_begun = |instant: i64| instant + i64::from(get_offset(instant)) >= local;
    if early == late || has_begun(early) {
        return early;
    }
    while late - early > 1 {
        let middle = early.midpoint(late);
        *(if has_begun(middle) { &mut late } else { &mut early }) = middle;
    }
    late
}

/// Returns the instants after `day` has begun at which the local date is the previous day again,
/// because the clocks were set back across `day_start`.
pub fn find_date_reversal(
    day: Day,
    day_start: i32,
    get_offset: impl Fn(i64) -> i32,
) -> Option<Range<i64>> {
    let local = day.to_unix_seconds() + i64::from(day_start);
    let [before, after] = [-Day::SECONDS, Day::SECONDS].map(|delta| get_offset(local + delta));
    let (mut early, second_start) = (local - i64::from(before), local - i64::from(after));
    if before <= after || get_offset(early) != before || get_offset(second_start - 1) != after {
        return None;
    }
    let mut transition = second_start - 1;
    while transition - early > 1 {
        let middle = early.midpoint(transition);
        *(if get_offset(middle) == after { &mut transition } else { &mut early }) = middle;
    }
    Some(transition..second_start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instant_formats_parse_or_report_the_cause() {
        for text in [
            "1772668800",
            "1772668800999",
            "1772668800.25",
            "2026-03-05T00:00:00Z",
            "2026-03-05t08:00:00.5+08:00",
            "2026-03-05 08:00:00+08",
            "2026-03-05 08:00:00 +0800",
            "2026-03-04T19:00-05:00",
            "2026-03-05T00:00Z",
            "1772668800999999",
            "2026-03-05T08:00+08:00[Asia/Shanghai]",
            "2026-03-05T00:00:00Z[UTC]",
            "2026-03-05 08:00:00.25 +0800 CST m=+0.49",
            "2026-03-05 03:00:00 +0300 +03",
            "2026-03-05 08:00:00.000 +08:00 Asia/Shanghai",
            "2026-03-05 00:00:00 UTC",
            "2026-03-05 00:00:00 +0000 utc",
            "Thu Mar 05 2026 08:00:00 GMT+0800 (China Standard Time)",
            "Thu, 05 Mar 2026 00:00:00 GMT",
            "Thu, 5 Mar 2026 08:00:00 +0800 (CST)",
            "4 Mar 2026 19:00:00 -0500",
            "2026-03-05T00:00:00+00:00:00",
            "2026-03-05 08:00:30+08:00:30",
        ] {
            assert_eq!(
                parse_instant(text.as_bytes(), || 1_772_668_800),
                Ok(1_772_668_800),
                "{text}"
            );
        }
        for (text, reason) in [
            ("20260305", ErrorReason::DateAsInstant),
            ("2026-03-05 08:00:00", ErrorReason::NoOffset),
            ("2026-03-05 08:00:00 CST", ErrorReason::NotAnInstant),
            ("Thu, 05 Mar 2026 08:00:00 CST", ErrorReason::NotAnInstant),
            ("Fri, 05 Mar 2026 00:00:00 GMT", ErrorReason::NotAnInstant),
            ("177266880", ErrorReason::NotAnInstant),
            ("2026030523", ErrorReason::AmbiguousInstant),
            ("4052-03-04T12:00:00Z", ErrorReason::DateRange),
            ("2026-03-05T08:00:00[Asia/Shanghai]", ErrorReason::NoOffset),
            ("2026-03-05 08:00:00 UTC +8", ErrorReason::NotAnInstant),
        ] {
            assert_eq!(parse_instant(text.as_bytes(), || 1_772_668_800), Err(reason), "{text}");
        }
    }

    #[test]
    fn day_start_requires_hours_and_minutes() {
        assert_eq!(parse_day_start(b"4:30"), Ok(16_200));
        for text in ["24:00", "04:60", "4", "0430", ""] {
            assert!(parse_day_start(text.as_bytes()).is_err(), "{text}");
        }
    }
}
