//! Parses and formats decimal integers as bytes, because arguments need not be UTF-8.

use crate::error::ErrorReason;

/// Parses ASCII digits. Returns `None` for a sign, a space, empty text or an overflow.
pub fn parse_digits(text: &[u8]) -> Option<u64> {
    if text.is_empty() {
        return None;
    }
    text.iter().try_fold(0u64, |number, byte| {
        let digit = byte.is_ascii_digit().then(|| u64::from(byte - b'0'))?;
        number.checked_mul(10)?.checked_add(digit)
    })
}

pub fn parse_in_range(text: &[u8], min: u32, max: u32) -> Result<u32, ErrorReason> {
    parse_digits(text)
        .and_then(|number| u32::try_from(number).ok())
        .filter(|number| (min..=max).contains(number))
        .ok_or(ErrorReason::NotInRange(min.into(), max.into()))
}

pub fn parse_cursor(text: &[u8]) -> Result<u64, ErrorReason> {
    parse_digits(text).ok_or(ErrorReason::Expected("0, or a cursor from the last reply"))
}

/// Formats `number`, which must be below 100, as two digits.
///
/// Fast path: without the table, a year's calendar as dates takes 5% more instructions.
pub fn format_two_digits(number: u32) -> [u8; 2] {
    const DIGITS: &[u8; 200] = b"\
        00010203040506070809101112131415161718192021222324252627282930313233343536373839\
        40414243444546474849505152535455565758596061626364656667686970717273747576777879\
        8081828384858687888990919293949596979899";
    DIGITS.as_chunks().0[number as usize]
}
