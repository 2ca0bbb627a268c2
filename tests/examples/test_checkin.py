"""Each check-in program prints the same lines and stores the same bits, on any date."""

import calendar
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from redis import Redis

ROOT = Path(__file__).parents[2]
JAVA = ["java", "-cp", "examples/java/target/classes:examples/java/target/dependency/*"]
PROGRAMS = {
    "go": ["target/clients/checkin"],
    "jedis": [*JAVA, "checkin.JedisCheckIn"],
    "spring": [*JAVA, "checkin.SpringCheckIn"],
    "python": [sys.executable, "examples/python/checkin.py"],
    "node": ["node", "examples/node/checkin.js"],
    "php": ["php", "-d", "display_errors=stderr", "examples/php/checkin.php"],
}
SHARD_COUNT = 16
# Their shards' hash tags fall in the first, second and last third of the slots.
USER_ON_NODE = [1011, 1009, 1_900_000_000_000_000_004]

each_program = pytest.mark.parametrize("program", PROGRAMS)


def run_program(
    program: str, user: int, missed_date: date | str
) -> subprocess.CompletedProcess[str]:
    command = [*PROGRAMS[program], str(user), str(missed_date)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)


def get_output_lines(program: str, user: int, missed_date: date) -> list[str]:
    result = run_program(program, user, missed_date)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def set_noon_time_zone(node: Redis) -> date:
    """Sets a time zone where midnight cannot pass during the test, and returns the date there."""
    now = datetime.fromtimestamp(node.time()[0], UTC)
    node.config_set("sign.timezone", f"{12 - now.hour:+03}:00")
    return now.date()


def assert_two_runs(program: str, node: Redis, user: int) -> None:
    today = set_noon_time_zone(node)
    days = [today - timedelta(days_ago) for days_ago in range(4)]
    shard_and_id = f"{{{user % SHARD_COUNT}}}:{user}"
    bits = [(f"sign:{shard_and_id}:{day:%Y%m}", day.day - 1) for day in days]
    node.setbit(*bits[2], 1)
    node.set(f"cards:{shard_and_id}", 1)
    _, length = calendar.monthrange(today.year, today.month)
    marks = "".join("01"[today.replace(day=n + 1) in days[:3]] for n in range(length))

    assert get_output_lines(program, user, days[1]) == [
        f"checked in on {today}: streak 1",
        f"signed {days[1]}: streak 1 -> 3",
        f"this month: {marks}",
    ]
    assert get_output_lines(program, user, days[3]) == [
        f"already checked in on {today}: streak 3",
        "no make-up cards left",
        f"this month: {marks}",
    ]
    assert [node.getbit(*bit) for bit in bits] == [1, 1, 1, 0]
    assert node.get(f"cards:{shard_and_id}") == b"0"


@each_program
def test_standalone_server(program: str, server: Redis) -> None:
    assert_two_runs(program, server, 1001)


@each_program
def test_cluster_with_one_round_trip_per_call(program: str, cluster: list[Redis]) -> None:
    for node, user in zip(cluster, USER_ON_NODE, strict=True):
        assert_two_runs(program, node, user)
    for node in cluster:
        assert "errorstat_MOVED" not in node.info("errorstats")
        stats = node.info("commandstats")
        assert not [name for name in stats if "getkeys" in name]
        for command in ["in", "makeup", "calendar"]:
            assert stats[f"cmdstat_sign.{command}"]["calls"] == 2
    assert sum(len(node.keys("checkin:*")) for node in cluster) == SHARD_COUNT


@each_program
@pytest.mark.parametrize(
    ("missed_date", "error"), [("2020-01-01", "TOOLATE"), ("03/05/2026", "'03/05/2026'")]
)
def test_other_errors_are_reported(
    program: str, server: Redis, missed_date: str, error: str
) -> None:
    server.set("cards:{9}:1001", 1)
    result = run_program(program, 1001, missed_date)
    assert result.returncode != 0
    assert error in result.stderr
    assert "no make-up cards" not in result.stdout


def test_spring_default_key_serialiser(server: Redis) -> None:
    # Ids shorter and longer than %u, and one that takes the length into its second byte.
    users = ["1001", "42", "7", "u" * 250]
    command = [*JAVA, "checkin.SpringDefaultKeys", *users]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    top = "[" + ", ".join(f"[{user}, 3]" for user in users) + "]"
    user_lines = [f"{user}: streak 2, then 3; the template reads true, true" for user in users]
    assert result.stdout.splitlines() == [*user_lines, top, top]
    assert server.dbsize() == 1 + 2 * len(users)
