//! Generates random mutations of valid calls.

use chrono::NaiveDate;
use fastrand::Rng;

use crate::fixture::{BUILDS, get_test_date, list_calls};
use crate::support::Command;

const SCHEME_COMMANDS: [&str; 3] = ["SIGN.DROP {t}:app", "SIGN.INFO {t}:app", "SIGN.SCHEMES"];

/// Boundary values for the parsers.
const BOUNDARY_VALUES: &str = "0 1 -1 7 31 400 401 3000 3001 10000 100000 100001 2147483647 2147483648 \
    4294967295 4294967296 9223372036854775807 18446744073709551615 18446744073709551616 1.5 \
    1970-01-01 2199-12-31 1969-12-31 2200-01-01 2150-02-29 2148-02-29 21500303 2150/3/3 03/03/2150 \
    1970-01-01.. 1970-01-01..2199-12-31 2199-12-31.. 2150-03-03..2150-03-03 .. 0d 84006d 4294967295d \
    1970 2199 0000000000 9999999999 9999999999999 2199-12-31T23:59:60-23:59 1970-01-01T00:00:00+14:00 \
    +14:00 -12:00 UTC+99 Pacific/Kiritimati ../UTC 23:59 24:00 MON,TUE,WED,THU,FRI,SAT , \
    % %% %u %Y %y%-m %Y%-m%-d {t}:%y%m {t}:%-d.%-m.%Y {t}:%u {t}:%u%Y {%u}:%Y%-m {t}:*:%u:%Y%m {t}:log \
    MONTHLY YEARLY SINCE DAILY OFFSET BASE WEEK MONTH YEAR DAY DATES USER";

pub struct Mutator {
    pub rng: Rng,
    calls: Vec<Command>,
    boundary_values: Command,
}

impl Mutator {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            calls: list_calls().chain(BUILDS).chain(SCHEME_COMMANDS).map(Command::from).collect(),
            boundary_values: Command::from(BOUNDARY_VALUES).arg(""),
        }
    }

    pub fn generate_call(&mut self) -> Command {
        let mut call = self.rng.choice(&self.calls).unwrap().clone();
        self.mutate_command(&mut call.0);
        while self.rng.u8(..4) == 0 {
            self.mutate_command(&mut call.0);
        }
        call
    }

    /// The first argument always remains the name of a module command.
    fn mutate_command(&mut self, arguments: &mut Vec<Vec<u8>>) {
        let rng = &mut self.rng;
        let other_call = &rng.choice(&self.calls).unwrap().0;
        let boundary_values = &self.boundary_values.0;
        let index = rng.usize(1..arguments.len().max(2));
        if arguments.len() == 1 {
            arguments.push(Vec::new());
        }
        match rng.u8(..24) {
            0 => arguments[0].clone_from(&other_call[0]),
            1 => arguments.truncate(index),
            2 => drop(arguments.remove(index)),
            3 => arguments.insert(index, rng.choice(other_call).unwrap().clone()),
            4 => arguments[index].clone_from(rng.choice(boundary_values).unwrap()),
            5 => arguments[index] = arguments[index].repeat(rng.usize(2..40)),
            6 | 7 if !arguments[index].is_empty() => {
                let byte_index = rng.usize(..arguments[index].len());
                let digit = rng.digit(10) as u8;
                arguments[index][byte_index] = if rng.bool() { rng.u8(..) } else { digit };
            }
            // Most of the remaining mutations keep the call well formed, so that it passes the
            // parser.
            8..12 => {
                let is_keyword = |text: &[u8]| text.iter().all(u8::is_ascii_uppercase);
                let starts: Vec<_> = (3..other_call.len())
                    .filter(|&index| {
                        is_keyword(&other_call[index]) && !arguments.contains(&other_call[index])
                    })
                    .collect();
                if let Some(&start) = rng.choice(&starts) {
                    let values =
                        other_call[start + 1..].iter().take_while(|text| !is_keyword(text));
                    arguments.extend_from_slice(&other_call[start..=start + values.count()]);
                }
            }
            12..20 => {
                let is_date = |argument: &&mut Vec<u8>| argument.len() == 10 && argument[4] == b'-';
                let random_date = NaiveDate::from_epoch_days(rng.i32(0..=84_005)).unwrap();
                let date = if rng.bool() { random_date } else { get_test_date(rng.u64(..100)) };
                if let Some(argument) = arguments.iter_mut().rfind(is_date) {
                    *argument = date.to_string().into();
                }
            }
            _ => {
                let values: Vec<_> = (1..arguments.len())
                    .filter(|&index| classify_argument(&arguments[index]) != [false; 3])
                    .collect();
                let index = rng.choice(values).unwrap_or(index);
                let similar_values: Vec<_> = boundary_values
                    .iter()
                    .filter(|value| {
                        classify_argument(value) == classify_argument(&arguments[index])
                    })
                    .collect();
                arguments[index]
                    .clone_from(rng.choice(similar_values).unwrap_or(&boundary_values[0]));
            }
        }
    }
}

/// Returns whether `text` looks like a number, a date and a key.
fn classify_argument(text: &[u8]) -> [bool; 3] {
    let numeric = text.first().is_some_and(u8::is_ascii_digit);
    [numeric, numeric && text.contains(&b'-'), text.contains(&b'{')]
}
