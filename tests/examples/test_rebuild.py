"""Rebuilding from an SQL table sets exactly the table's bits."""

import os
import random
import re
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pytest
from redis import Redis

REBUILD = Path(__file__).parents[2] / "examples/rebuild/rebuild.py"
MONTHLY = "sign:%u:%Y%m MONTHLY"

type Rebuild = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture
def rebuild(server: Redis, tmp_path: Path) -> Rebuild:
    """Adds rows of (user, date) to the table, then runs rebuild.py on the complete table."""
    path = tmp_path / "my app?.db"

    def run_rebuild(
        rows: Sequence[tuple[object, object]], definition: str = MONTHLY, *args: str
    ) -> subprocess.CompletedProcess[str]:
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS checkins (id INTEGER PRIMARY KEY, user, day)")
            db.executemany("INSERT INTO checkins (user, day) VALUES (?, ?)", rows)
        if definition:
            server.execute_command(f"SIGN.DEFINE checkin {definition}")
        query = "SELECT id, user, day FROM checkins;"
        command = [sys.executable, REBUILD, path, query, "checkin", *args]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run_rebuild


def read_set_bits(server: Redis) -> set[tuple[bytes, int]]:
    """Every set bit of every string but the scheme and the zones, read without the module."""
    return {
        (key, index * 8 + bit)
        for key in server.scan_iter(_type="string", count=1000)
        if not key.startswith((b"checkin", b"tz:"))
        for index, byte in enumerate(server.get(key))
        for bit in range(8)
        if byte & 0x80 >> bit
    }


LAYOUTS: dict[str, Callable[[int, date], tuple[str, int]]] = {
    "sign:%u:%Y%m MONTHLY": lambda u, d: (f"sign:{u}:{d:%Y%m}", d.day - 1),
    "sign:%Y:%u YEARLY BASE 1": lambda u, d: (f"sign:{d.year}:{u}", d.timetuple().tm_yday),
    "sign:%u SINCE 2023-01-01": lambda u, d: (f"sign:{u}", (d - date(2023, 1, 1)).days),
    "dau:%Y%m%d DAILY": lambda u, d: (f"dau:{d:%Y%m%d}", u),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_import_is_idempotent_and_order_independent(
    server: Redis, rebuild: Rebuild, layout: str
) -> None:
    rng = random.Random(2)
    first = date(2023, 12, 1)
    rows = [(rng.randrange(50), first + timedelta(rng.randrange(120))) for _ in range(5000)]
    assert len(set(rows)) < len(rows)
    expected = {(key.encode(), bit) for key, bit in (LAYOUTS[layout](*row) for row in rows)}

    for added in ([(user, str(day)) for user, day in rows], []):
        result = rebuild(added, layout)
        assert result.returncode == 0, result.stderr
        assert read_set_bits(server) == expected


def test_common_date_formats(server: Redis, rebuild: Rebuild) -> None:
    # All are 5 March in Shanghai, the server's zone. The timestamps are still the 4th in UTC.
    date_values = [
        *["2026-03-05", "2026-3-5", "2026/3/5", "2026.03.05", "20260305", 20260305, 20260305.0],
        *[" 2026-03-05\r\n", 1772643600, "1772643600", 1772643600.25, 1772643600250],
        *["2026-03-04T17:00:00Z", "2026-03-04T17:00:00.250Z", "2026-03-05 01:00:00+08:00"],
        *["2026-03-04 12:00:00.123456-05", "2026-03-04 17:00:00", "2026-03-04T17:00:00.250"],
    ]
    result = rebuild(list(enumerate(date_values)), MONTHLY, "--offset", "Z")
    assert result.returncode == 0, result.stderr
    assert read_set_bits(server) == {
        (b"sign:%d:202603" % user, 4) for user in range(len(date_values))
    }


def test_zone_and_day_start_apply_only_to_timestamps(server: Redis, rebuild: Rebuild) -> None:
    rows = [(1, "2026-03-01T08:59:00Z"), (2, "2026-03-01T09:00:00Z"), (3, "2026-03-01")]
    server.set("tz:4", "Asia/Tokyo")
    rows.append((4, "2026-03-01T08:59:00Z"))
    result = rebuild(rows, f"{MONTHLY} TZ America/New_York DAYSTART 04:00 ZONE tz:%u")
    assert result.returncode == 0, result.stderr
    assert read_set_bits(server) == {
        (b"sign:1:202602", 27),
        (b"sign:2:202603", 0),
        (b"sign:3:202603", 0),
        (b"sign:4:202603", 0),
    }


def test_ids_with_special_characters_are_preserved(server: Redis, rebuild: Rebuild) -> None:
    texts = ["a b", "o'neil", '"q"', "a\nb", "a\r\nSET x 1\r\n", "a\0b", "张三", r"a\1", "ON"]
    users = [*texts, "50%", "a%%b", "%Y%m", "a%db", "%u", b"\xff\xfe"]
    result = rebuild([(user, "2026-03-05") for user in users])
    assert result.returncode == 0, result.stderr
    assert read_set_bits(server) == {(b"sign:%b:202603" % os.fsencode(user), 4) for user in users}


def test_import_is_batched_above_the_day_limit(server: Redis, rebuild: Rebuild) -> None:
    rows = [(1, str(date(2000, 1, 1) + timedelta(2 * n))) for n in range(4000)]
    result = rebuild(rows, "sign:%u SINCE 2000-01-01")
    assert result.returncode == 0, result.stderr
    assert read_set_bits(server) == {(b"sign:1", 2 * n) for n in range(4000)}


def test_no_freeze_is_earned_or_spent_and_nothing_is_logged(
    server: Redis, rebuild: Rebuild
) -> None:
    server.set("z:1", "2 2026-03-01")
    rows = [(1, f"2026-03-0{day}") for day in (1, 3, 5, 7, 2, 4, 6)]
    result = rebuild(rows, f"{MONTHLY} FROZEN f:%u:%Y%m FREEZES z:%u EARN 7 LOG log")
    assert result.returncode == 0, result.stderr
    assert server.get("z:1").split()[0] == b"2"
    assert set(server.keys()) == {b"checkin", b"z:1", b"sign:1:202603"}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ((2, "03/05/2026"), "03/05/2026"),
        ((2, "2026-02-30"), "2026-02-30"),
        ((2, "2026-03-05 10:00:00"), "offset"),
        ((2, "soon\r\nSET x 1"), "soon"),
        ((2, None), "ON ''"),
        ((None, "2026-03-05"), "an id must be"),
        (("a:b", "2026-03-05"), "an id must be"),
        (("list", "2026-03-05"), "WRONGTYPE"),
    ],
)
def test_invalid_row_is_reported_and_other_rows_load(
    server: Redis, rebuild: Rebuild, row: tuple[object, object], cause: str
) -> None:
    server.rpush("sign:list:202603", "x")
    result = rebuild([(1, "2026-03-05"), row, (3, "2026-03-06")])
    assert result.returncode == 1
    [(row_name, message)] = re.findall(r"^row (\d+): (.*)", result.stderr, re.MULTILINE)
    assert row_name == "2"
    assert cause in message
    assert read_set_bits(server) == {(b"sign:1:202603", 4), (b"sign:3:202603", 5)}


def test_missing_scheme_is_reported_once(server: Redis, rebuild: Rebuild) -> None:
    result = rebuild([(1, "2026-03-05"), (2, "2026-03-05")], "")
    assert result.returncode == 1
    assert result.stderr == "no scheme 'checkin': create it with SIGN.DEFINE\n"
    assert server.dbsize() == 0
