//! A time zone by name or by offset. The host supplies a named zone's rules.

use std::fmt;

use chrono_tz::{TZ_VARIANTS, Tz};

use super::clock::parse_hours_and_minutes;
use crate::error::ErrorReason;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    /// Seconds east of UTC.
    Fixed(i32),
    /// Restricted to chrono-tz's list of names, so that client input never becomes a file path.
    Named(Tz),
}

/// The number of the first named zone. It is greater than any offset in seconds.
const FIRST_NAMED: i32 = 1 << 20;

impl Zone {
    pub const WESTERNMOST: Self = Self::Fixed(-12 * 3600);
    pub const EASTERNMOST: Self = Self::Fixed(14 * 3600);

    /// Encodes the zone as an integer. The encoding can change between builds, so never store it.
    pub fn to_number(self) -> i32 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Named(name) => FIRST_NAMED + name as i32,
        }
    }

    pub fn from_number(number: i32) -> Option<Self> {
        match number {
            ..FIRST_NAMED => Some(Self::Fixed(number)),
            _ => TZ_VARIANTS.get((number - FIRST_NAMED) as usize).copied().map(Self::Named),
        }
    }

    pub fn parse(text: &[u8]) -> Result<Self, ErrorReason> {
        let text = text.trim_ascii();
        let offset = match text.split_at_checked(3) {
            Some((base, offset))
                if base.eq_ignore_ascii_case(b"UTC") || base.eq_ignore_ascii_case(b"GMT") =>
            {
                offset
            }
            _ => text,
        };
        let (sign, magnitude, max_seconds) = match offset {
            [b'+', magnitude @ ..] => (1, magnitude, 14 * 3600),
            [b'-', magnitude @ ..] => (-1, magnitude, 12 * 3600),
            b"Z" | b"z" => return Ok(Self::Fixed(0)),
            _ => return Self::parse_name(text),
        };
        parse_hours_and_minutes(magnitude)
            .filter(|&seconds| seconds <= max_seconds)
            .map(|seconds| Self::Fixed(sign * seconds))
            .ok_or(ErrorReason::NotAnOffset)
    }

    fn parse_name(name: &[u8]) -> Result<Self, ErrorReason> {
        // Try the exact name first: the case-insensitive lookup is several times slower.
        let look_up = |name: &str| name.parse().or_else(|_| Tz::from_str_insensitive(name)).ok();
        let zone = str::from_utf8(name).ok().and_then(look_up);
        // In IANA, EST and MST have no daylight saving time, but users who type them mean New York
        // or Denver. So they are rejected like other abbreviations.
        zone.filter(|zone| !matches!(zone, Tz::EST | Tz::MST)).map(Self::Named).ok_or(match name {
            [_, _, b'T' | b't'] | [_, _, _, b'T' | b't'] => ErrorReason::ZoneAbbreviation,
            _ => ErrorReason::UnknownZone,
        })
    }
}

/// The format stored in a `ZONE` key.
impl fmt::Display for Zone {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Named(zone) => out.write_str(zone.name()),
            Self::Fixed(offset) => {
                let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
                write!(out, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zone_round_trips_through_its_number() {
        let offsets = [-12 * 3600, 0, 14 * 3600].map(Zone::Fixed);
        for zone in TZ_VARIANTS.into_iter().map(Zone::Named).chain(offsets) {
            assert_eq!(Zone::from_number(zone.to_number()), Some(zone));
        }
        assert_eq!(Zone::from_number(i32::MAX), None);
    }

    #[test]
    fn zone_names_and_offsets_parse_or_report_the_cause() {
        for (text, zone) in [
            ("+08:00", Ok(Zone::Fixed(28_800))),
            ("gmt+8", Ok(Zone::Fixed(28_800))),
            ("UTC-3:30", Ok(Zone::Fixed(-12_600))),
            ("+0545", Ok(Zone::Fixed(20_700))),
            ("asia/SHANGHAI", Ok(Zone::Named(Tz::Asia__Shanghai))),
            ("Etc/GMT+8", Ok(Zone::Named(Tz::Etc__GMTPlus8))),
            ("utc", Ok(Zone::Named(Tz::UTC))),
            ("CST", Err(ErrorReason::ZoneAbbreviation)),
            ("est", Err(ErrorReason::ZoneAbbreviation)),
            ("+15", Err(ErrorReason::NotAnOffset)),
            ("../../etc/passwd", Err(ErrorReason::UnknownZone)),
        ] {
            assert_eq!(Zone::parse(text.as_bytes()), zone, "{text}");
        }
    }
}
