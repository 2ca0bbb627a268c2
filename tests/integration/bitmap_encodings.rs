//! Keys that bit commands wrote give the same replies as strings with the same bytes. With
//! `bitmap-default-roaring yes` in `SERVER_CONFIG`, the former are native bitmaps.

use fastrand::Rng;

use crate::support::{Client, Command, Server, uses_native_bitmaps};

/// Stores `value` under `string:` with `SET`, and under `bitmap:` as a bit write leaves it.
fn store_both(client: &mut Client, suffix: &str, value: &[u8]) {
    let keys = ["string", "bitmap"].map(|prefix| format!("{prefix}:{suffix}"));
    client.pipeline(keys.iter().map(|key| Command::from("SET").arg(key).arg(value)));
    client.convert_to_bitmaps([&keys[1]]);
    let expected_type = if uses_native_bitmaps() { "bitmap" } else { "string" };
    assert_eq!(client.call_ok(["TYPE", &keys[1]]).to_text(), expected_type);
}

/// `template` has `@` in place of each key's prefix.
#[track_caller]
fn assert_same_reply(client: &mut Client, template: &str) {
    let expected = client.call_ok(template.replace('@', "string"));
    assert_eq!(client.call_ok(template.replace('@', "bitmap")), expected, "{template}");
}

/// Regions that are empty, sparse, mixed, dense or full, as each is read by another command.
fn generate_bitmap(rng: &mut Rng) -> Vec<u8> {
    let mut bytes = Vec::new();
    for _ in 0..rng.usize(5..12) {
        let density = rng.choice([0.0, 0.02, 0.5, 0.98, 1.0]).unwrap();
        for _ in 0..rng.usize(1..2000) {
            bytes.push((0..8).fold(0, |byte, _| byte << 1 | u8::from(rng.f64() < density)));
        }
    }
    bytes
}

#[test]
fn daily_keys_of_mixed_density_give_the_same_replies() {
    let (server, mut rng) = (Server::start(), Rng::with_seed(1));
    let mut client = server.connect();
    for day in 1..=9 {
        for role in ["signed", "frozen"] {
            store_both(&mut client, &format!("{role}:2026030{day}"), &generate_bitmap(&mut rng));
        }
    }
    store_both(&mut client, "among", &generate_bitmap(&mut rng));
    for template in [
        "SIGN.ACTIVE @:signed:%Y%m%d DAILY IN 9d MIN 4",
        "SIGN.ACTIVE @:signed:%Y%m%d DAILY IN 9d BY DAY AMONG @:among",
        "SIGN.ACTIVE string:signed:%Y%m%d DAILY IN 9d AMONG @:among",
        "SIGN.RETENTION @:signed:%Y%m%d DAILY IN 9d COHORT @:frozen:%Y%m%d",
        "SIGN.TOP @:signed:%Y%m%d DAILY FROZEN @:frozen:%Y%m%d AMONG @:among COUNT 100",
        "SIGN.SCAN 9001 @:signed:%Y%m%d DAILY MIN 3 COUNT 10000",
    ] {
        assert_same_reply(&mut client, &format!("{template} ON 2026-03-09"));
    }
    for _ in 0..100 {
        let id = rng.u32(..100_000);
        let user = format!("@:signed:%Y%m%d DAILY {id} FROZEN @:frozen:%Y%m%d ON 2026-03-09");
        assert_same_reply(&mut client, &format!("SIGN.STATS {user} IN 2026-03"));
        assert_same_reply(&mut client, &format!("SIGN.IN {user}"));
        assert_same_reply(&mut client, &format!("SIGN.STREAK @:among OFFSET {id}"));
    }
}

#[test]
fn streak_at_an_offset_crosses_chunks() {
    const BIT_COUNT: i64 = 800_000;
    let server = Server::start();
    let mut client = server.connect();
    store_both(&mut client, "full", &vec![0xff; BIT_COUNT as usize / 8]);
    for offset in [0, 511, 512, 513, 2559, 2560, BIT_COUNT - 1] {
        client.assert_reply(format!("SIGN.STREAK bitmap:full OFFSET {offset}"), offset + 1);
    }
    client.assert_reply(format!("SIGN.STREAK bitmap:full OFFSET {BIT_COUNT}"), BIT_COUNT);
    client.call_ok(format!("SETBIT bitmap:full {} 0", BIT_COUNT - 513));
    client.assert_reply(format!("SIGN.STREAK bitmap:full OFFSET {}", BIT_COUNT - 1), 512);
}

#[test]
fn large_daily_keys_are_read_in_chunks() {
    const KEY_BYTES: u64 = 8 << 20;
    let server = Server::start();
    let mut client = server.connect();
    let id = KEY_BYTES * 8 - 1;
    client.pipeline((1..=2).map(|day| format!("SETBIT dau:2026030{day} {id} 1")));
    let get_peak =
        |client: &mut Client| client.get_info_field("memory", "used_memory_peak").parse::<u64>();
    let peak_before = get_peak(&mut client).unwrap();
    client.assert_reply(format!("SIGN.STREAK dau:%Y%m%d DAILY {id} ON 2026-03-02"), 2);
    client.assert_reply(format!("SIGN.STREAK dau:20260301 OFFSET {id}"), 1);
    client.assert_reply("SIGN.ACTIVE dau:%Y%m%d DAILY IN 2026-03 MIN 2", 1);
    let growth = get_peak(&mut client).unwrap() - peak_before;
    assert!(growth < KEY_BYTES / 4, "peak memory grew by {growth} bytes");
}
