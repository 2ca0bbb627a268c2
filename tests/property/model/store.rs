//! The expected string keys of a server.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{Day, Days, Layout};
use crate::support::{Client, Command, Reply, uses_native_bitmaps};

#[derive(Default)]
pub struct Store {
    pub values: BTreeMap<String, Vec<u8>>,
    /// Unix milliseconds.
    pub expiries: BTreeMap<String, i64>,
    text_keys: BTreeSet<String>,
}

impl Store {
    /// As `SETBIT`, except that clearing a bit neither creates nor grows a key.
    pub fn set_bit(&mut self, key: &str, offset: u32, bit: bool) {
        let (index, mask) = (offset as usize / 8, 0x80 >> (offset % 8));
        if bit {
            let value = self.values.entry(key.into()).or_default();
            value.resize(value.len().max(index + 1), 0);
            value[index] |= mask;
        } else if let Some(byte) = self.values.get_mut(key).and_then(|v| v.get_mut(index)) {
            *byte &= !mask;
        }
    }

    pub fn set_day(&mut self, layout: &Layout, name: &str, day: Day, bit: bool) {
        self.set_bit(&layout.format_key(name, day), layout.get_bit_offset(day), bit);
    }

    pub fn set_days(&mut self, layout: &Layout, name: &str, days: &Days) {
        for day in days {
            self.set_day(layout, name, *day, true);
        }
    }

    pub fn set_text(&mut self, key: &str, value: impl ToString) {
        self.values.insert(key.into(), value.to_string().into());
        self.text_keys.insert(key.into());
    }

    /// Sets random bits that represent no day, in the keys that store `days`.
    pub fn set_unused_bits(&mut self, rng: &mut Rng, layout: &Layout, name: &str, days: &Days) {
        let keys: BTreeMap<_, _> = days.iter().map(|d| (layout.format_key(name, *d), *d)).collect();
        for (key, day) in keys {
            let density = rng.choice([0.0, 0.5, 1.0]).unwrap();
            for offset in layout.list_unused_bits(day) {
                if rng.f64() < density {
                    self.set_bit(&key, offset, true);
                }
            }
        }
    }

    /// Flushes the server and writes these keys.
    pub fn load(&self, client: &mut Client) {
        let sets = self.values.iter().map(|(key, value)| {
            let set = Command::from("SET").arg(key).arg(value);
            match self.expiries.get(key) {
                Some(expiry) => set.args(format!("PXAT {expiry}")),
                None => set,
            }
        });
        client.pipeline(["FLUSHALL".into()].into_iter().chain(sets));
        if uses_native_bitmaps() {
            let is_bitmap =
                |key: &&String| !self.text_keys.contains(*key) && !self.values[*key].is_empty();
            client.convert_to_bitmaps(self.values.keys().filter(is_bitmap));
        }
    }

    /// Asserts that the server has these values and expiries, and exactly `extra_key_count` other
    /// keys.
    #[track_caller]
    pub fn verify(&self, client: &mut Client, extra_key_count: usize, last_command: &Command) {
        let build_commands =
            |name: &'static str| self.values.keys().map(move |key| Command::from(name).arg(key));
        let values = match uses_native_bitmaps() {
            true => self.values.keys().map(|key| client.get_bytes(key)).collect(),
            false => client.pipeline(build_commands("GET")),
        };
        let expiries = client.pipeline(build_commands("PEXPIRETIME"));
        for (i, (key, value)) in self.values.iter().enumerate() {
            assert_eq!(values[i], Reply::Bulk(value.clone()), "{key} after {last_command}");
            let expiry = self.expiries.get(key).copied().unwrap_or(-1);
            assert_eq!(expiries[i].as_int(), expiry, "expiry of {key} after {last_command}");
        }
        let keys = client.call_ok("DBSIZE").as_int() as usize;
        assert_eq!(keys, self.values.len() + extra_key_count, "keys after {last_command}");
    }
}
