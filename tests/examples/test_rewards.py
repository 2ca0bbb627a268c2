"""The reward worker pays each day once, at whichever step it is killed."""

import random
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import date, timedelta
from pathlib import Path

import pytest
from redis import Redis

WORKER = Path(__file__).parents[2] / "examples/rewards/worker.py"
STREAM = "sign:log"
KEY = "sign:{7}:%Y%m"


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "timeout after 60 seconds waiting for the condition"
        time.sleep(0.002)


class WorkerFixture:
    """A server, a ledger, and the workers that connect them."""

    def __init__(self, server: Redis, path: Path) -> None:
        self.server = server
        self.path = path
        self.db = sqlite3.connect(path, timeout=60, isolation_level=None)

    def define_scheme(self, *rules: str) -> None:
        definition = ["s:%u:%Y%m", "MONTHLY", "CYCLE", "7", "LOG", STREAM, *rules]
        self.server.execute_command("SIGN.DEFINE", "checkin", *definition)

    def send_logged_write(self, *command: str | int) -> None:
        """Makes a write that changes something, and so is logged."""
        log = [] if "USER" in command else ["LOG", STREAM]
        assert self.server.execute_command(*command, *log)[1] > 0

    def get_last_commands(self) -> list[str]:
        return [c["cmd"] for c in self.server.client_list() if c["name"] == "rewards"]

    @contextmanager
    def run_worker(self) -> Iterator[None]:
        """Runs a worker, and ends it with SIGKILL."""
        with subprocess.Popen([sys.executable, WORKER, self.path, STREAM]) as process:
            try:
                yield
                assert process.poll() is None, "the worker exited before SIGKILL"
            finally:
                process.kill()
        wait_until(lambda: not self.get_last_commands())

    def drain_stream(self) -> None:
        with self.run_worker():
            wait_until(lambda: self.server.exists(STREAM) and self.server.xlen(STREAM) == 0)

    def count_ledger_rows(self) -> int:
        return self.db.execute("SELECT count(*) FROM ledger").fetchall()[0][0]

    def count_pending(self) -> int:
        return self.server.xpending(STREAM, "rewards")["pending"]

    def read_wallets(self) -> dict[tuple[str, str], int]:
        return {(key, user): n for key, user, n in self.db.execute("SELECT * FROM wallets")}

    def kill_before_commit(self) -> None:
        before = self.count_ledger_rows()
        self.db.execute("BEGIN IMMEDIATE")
        with self.run_worker():
            wait_until(lambda: self.get_last_commands() == ["xreadgroup"] and self.count_pending())
        self.db.execute("ROLLBACK")
        assert self.count_ledger_rows() == before

    def kill_between_commit_and_ack(self) -> None:
        self.db.execute("BEGIN IMMEDIATE")
        try:
            with self.run_worker():
                wait_until(
                    lambda: self.get_last_commands() == ["xreadgroup"] and self.count_pending()
                )
                self.server.client_pause(60_000, all=False)
                self.db.execute("ROLLBACK")
                wait_until(lambda: self.get_last_commands() == ["xack"])
        finally:
            self.server.client_unpause()
        unacknowledged = self.server.xpending_range(STREAM, "rewards", "-", "+", 1000)
        recorded = {entry for (entry,) in self.db.execute("SELECT entry FROM ledger")}
        assert unacknowledged
        assert {entry["message_id"].decode() for entry in unacknowledged} <= recorded

    def kill_at_row(self, row: int) -> None:
        with self.run_worker():
            wait_until(lambda: self.count_ledger_rows() >= row)


@pytest.fixture
def fixture(server: Redis, tmp_path: Path) -> Iterator[WorkerFixture]:
    fixture = WorkerFixture(server, tmp_path / "ledger.db")
    with closing(fixture.db):
        yield fixture


def test_each_day_is_paid_once_across_twelve_kills(fixture: WorkerFixture) -> None:
    fixture.drain_stream()  # Creates the tables and the group.
    fixture.define_scheme()
    rng = random.Random(1)
    expected_points: Counter[tuple[str, str]] = Counter()
    streaks: Counter[int] = Counter()
    entry_count = 0
    for days in range(40):
        day = date(2025, 12, 10) + timedelta(days)
        for user in range(100):
            streaks[user] = streaks[user] + 1 if rng.random() < 0.85 else 0
            if streaks[user]:
                wallet, target_args = [
                    (("checkin", str(user)), ["USER", user]),
                    (("d:%Y%m%d", str(user)), ["DAILY", user, "CYCLE", 7]),
                    ((f"sign:{user}:%Y%m", ""), ["MONTHLY", "CYCLE", 7]),
                ][user % 3]
                fixture.send_logged_write("SIGN.IN", wallet[0], *target_args, "ON", str(day))
                expected_points[wallet] += 1 if streaks[user] % 7 else 1 + 10
                entry_count += 1
        if days % 10 == 9:
            fixture.kill_before_commit()
            fixture.kill_between_commit_and_ack()
            fixture.kill_at_row(rng.randrange(fixture.count_ledger_rows() + 1, entry_count))
    fixture.drain_stream()

    assert fixture.read_wallets() == expected_points
    assert (fixture.count_ledger_rows(), fixture.count_pending()) == (entry_count, 0)


def test_ranges_bonuses_grants_and_revokes(fixture: WorkerFixture) -> None:
    def write_in_march(day: int, command: str, *args: str | int) -> None:
        fixture.send_logged_write(command, "checkin", "USER", "ada", *args, "ON", f"2026-03-{day}")

    def read_points() -> int:
        fixture.drain_stream()
        [(wallet, points)] = fixture.read_wallets().items()
        assert wallet == ("checkin", "ada")
        return points

    fixture.define_scheme(
        "REST", "2026-03-04", "FROZEN", "f:%u:%Y%m", "FREEZES", "z:%u", "CARDS", "c:%u"
    )
    fixture.server.set("c:ada", 9)
    for day in (1, 2, 6, 7, 8):
        write_in_march(day, "SIGN.IN")
    write_in_march(8, "SIGN.GRANT", 2)
    assert read_points() == 5

    # The 2nd is signed already and the 4th is a rest day. The other two complete a run of seven.
    write_in_march(8, "SIGN.MAKEUP", "2026-03-02..2026-03-05")
    assert read_points() == 7 + 10
    write_in_march(8, "SIGN.REVOKE", "2026-03-03")
    assert read_points() == 6
    write_in_march(8, "SIGN.MAKEUP", "2026-03-03")
    assert read_points() == 7 + 10
    assert fixture.db.execute("SELECT event, date FROM ledger ORDER BY rowid").fetchall()[5:7] == [
        ("grant", None),
        ("makeup", "2026-03-02..2026-03-05"),
    ]


def test_trim_keeps_entries_unacknowledged_by_another_group(fixture: WorkerFixture) -> None:
    for day in range(1, 6):
        fixture.send_logged_write("SIGN.IN", KEY, "MONTHLY", "ON", f"2026-03-{day}")
    entries = [entry for entry, _ in fixture.server.xrange(STREAM)]
    fixture.server.xgroup_create(STREAM, "mail", id="0")
    fixture.server.xreadgroup("mail", "mailer", {STREAM: ">"}, count=3)
    fixture.server.xack(STREAM, "mail", entries[0])
    with fixture.run_worker():
        wait_until(lambda: fixture.server.xlen(STREAM) < 5)
        assert [entry for entry, _ in fixture.server.xrange(STREAM)] == entries[1:]
        fixture.server.xack(STREAM, "mail", *entries[1:3])
        wait_until(lambda: fixture.server.xlen(STREAM) < 4)
        assert [entry for entry, _ in fixture.server.xrange(STREAM)] == entries[3:]
    assert fixture.count_ledger_rows() == 5


def test_non_utf8_fields_are_escaped(fixture: WorkerFixture) -> None:
    command = ["SIGN.IN", b"\xff:%Y", "YEARLY", "ON", "2026-03-01", "LOG", STREAM, "NOTE", b"\xfe"]
    fixture.server.execute_command(*command)
    fixture.drain_stream()
    assert fixture.db.execute("SELECT key, note FROM ledger").fetchall() == [(r"\xff:%Y", r"\xfe")]
    assert fixture.read_wallets() == {(r"\xff:%Y", ""): 1}
