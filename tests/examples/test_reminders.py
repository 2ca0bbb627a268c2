"""Only users with a streak at risk get a reminder, once a day, in their local evening. Each
lost streak gets one win-back message, in the local morning.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from redis import Redis
from reminders import remind

# Europe's clocks go forward on 29 March 2026; Beirut and the Azores skip midnight, and Nuuk's
# 28th ends at 23:00. Some of the others are a half or a quarter of an hour off.
ZONES = """
    Pacific/Pago_Pago Pacific/Honolulu Pacific/Marquesas America/Anchorage America/Los_Angeles
    America/Denver America/Chicago America/New_York America/St_Johns America/Sao_Paulo America/Nuuk
    Atlantic/Azores UTC Europe/London Europe/Berlin Europe/Athens Asia/Beirut Africa/Lagos
    Europe/Moscow Asia/Tehran Asia/Dubai Asia/Kolkata Asia/Kathmandu Asia/Yangon Asia/Shanghai
    Asia/Tokyo Australia/Adelaide Australia/Sydney Pacific/Chatham Pacific/Kiritimati
"""
START = int(datetime(2026, 3, 28, tzinfo=UTC).timestamp())
INTERVAL_SECONDS = 900
RUN_TIMES = range(START + INTERVAL_SECONDS, START + 2 * 86400 + 1, INTERVAL_SECONDS)
SCHEME = "s:%u:%Y%m MONTHLY TZ UTC ZONE tz:%u FROZEN f:%u:%Y%m FREEZES z:%u"

# Each profile's check-in hour, and its days as offsets from the date of the first reminder.
USER_PROFILES = {
    "early": (8, [-2, -1, 0, 1, 2]),
    "late": (22, [-2, -1, 0, 1]),
    "stopped": (8, [-2, -1]),
    "frozen": (8, [-2, -1]),
    "inactive": (8, [-4, -3]),
}
# For the first and second evening, by profile: the streak, and whether it ends that night.
EXPECTED_REMINDERS = [
    {"late": (2, True), "stopped": (2, True), "frozen": (2, False)},
    {"late": (3, True), "frozen": (2, True)},
]


@pytest.fixture
def client(server: Redis) -> Iterator[Redis]:
    port = int(os.environ["REDIS_PORT"])
    with Redis(host="127.0.0.1", port=port, decode_responses=True) as client:
        yield client


def to_timestamp(day: date, hour: int, zone: str) -> int:
    return int(datetime.combine(day, time(hour), ZoneInfo(zone)).timestamp())


def get_reminder_time(day: date, zone: str) -> int:
    """The first run time with at most four hours of the day left."""
    noon = to_timestamp(day, 12, zone)
    run_times = range(noon, noon + 86400, INTERVAL_SECONDS)
    end = next(t for t in run_times if datetime.fromtimestamp(t, ZoneInfo(zone)).date() > day)
    return end - 4 * 3600


def collect_reminders(client: Redis, now: int) -> list[tuple[str, int, bool]]:
    sent = []
    remind.send_reminders(client, "checkin", now, lambda *reminder: sent.append(reminder))
    return sent


@pytest.mark.parametrize("board", ["BOARD board", ""], ids=["board", "scan"])
def test_two_days_in_thirty_zones(client: Redis, board: str) -> None:
    client.execute_command(f"SIGN.DEFINE checkin {SCHEME} {board} AT {START - 6 * 86400}")
    client.set("reminded-until:checkin", START + remind.LEAD_TIME_SECONDS)
    writes, expected = [], []
    for zone in ZONES.split():
        first = next(
            d for n in (27, 28, 29) if get_reminder_time(d := date(2026, 3, n), zone) > START
        )
        for profile, (hour, days) in USER_PROFILES.items():
            user = f"{profile}@{zone}"
            for day in days:
                at = to_timestamp(first + timedelta(day), hour, zone)
                writes.append((at, f"SIGN.IN checkin USER {user} TZ {zone}"))
        at = to_timestamp(first - timedelta(1), 9, zone)
        writes.append((at, f"SIGN.GRANT checkin USER frozen@{zone} 1"))
        for day, due in enumerate(EXPECTED_REMINDERS):
            run_time = get_reminder_time(first + timedelta(day), zone)
            assert datetime.fromtimestamp(run_time, ZoneInfo(zone)).hour in (19, 20)
            expected += [(run_time, f"{profile}@{zone}", *row) for profile, row in due.items()]
    assert len(expected) == 30 * 5

    writes.sort(reverse=True)
    sent = []
    for now in RUN_TIMES:
        while writes and writes[-1][0] <= now:
            at, command = writes.pop()
            client.execute_command(command, "AT", at)
        sent += [(now, *reminder) for reminder in collect_reminders(client, now)]
    assert sorted(sent) == sorted(expected)


@pytest.mark.parametrize("board", ["BOARD board", ""], ids=["board", "scan"])
def test_one_win_back_for_each_lost_streak(client: Redis, board: str) -> None:
    client.execute_command(f"SIGN.DEFINE checkin {SCHEME} {board}")
    # For each profile: the days of March that it signs at 08:00, and each message's day and streak.
    profiles: dict[str, tuple[list[int], list[tuple[int, int]]]] = {
        "steady": (list(range(24, 32)), []),
        "stopped": ([24, 25, 26], [(28, 3)]),
        "twice": ([24, 25, 28], [(27, 2), (30, 1)]),
        "returned": ([24, 25, 27, 28, 29, 30, 31], []),
        "frozen": ([24, 25, 26], [(29, 3)]),
    }
    writes, expected = [], []
    for zone in ZONES.split():
        for profile, (days, messages) in profiles.items():
            user = f"{profile}@{zone}"
            for day in days:
                at = to_timestamp(date(2026, 3, day), 8, zone)
                writes.append((at, f"SIGN.IN checkin USER {user} TZ {zone}"))
            expected += [(user, *message) for message in messages]
        at = to_timestamp(date(2026, 3, 26), 9, zone)
        writes.append((at, f"SIGN.GRANT checkin USER frozen@{zone} 1"))

    def collect_win_backs(now: int) -> list[tuple[str, int]]:
        rows = []
        remind.send_win_backs(client, "checkin", now, lambda *row: rows.append(row))
        return rows

    writes.sort(reverse=True)
    sent = []
    for now in range(START - 3 * 86400, START + 4 * 86400, 2 * INTERVAL_SECONDS):
        while writes and writes[-1][0] <= now:
            at, command = writes.pop()
            client.execute_command(command, "AT", at)
        for user, lost in collect_win_backs(now):
            local_time = datetime.fromtimestamp(now, ZoneInfo(user.partition("@")[2]))
            assert local_time.hour in (10, 11)
            sent.append((user, local_time.day, lost))
        assert collect_win_backs(now) == []
    assert sorted(sent) == sorted(expected)


def test_late_run_sends_missed_reminders_once(client: Redis) -> None:
    client.execute_command(f"SIGN.DEFINE checkin {SCHEME} BOARD board AT {START}")
    # More than one SIGN.SCAN page.
    users = [str(n) for n in range(2500)]
    with client.pipeline(transaction=False) as writes:
        for user in users:
            writes.execute_command("SIGN.IN", "checkin", "USER", user, "AT", START)
        writes.execute()
    day = date(2026, 3, 29)
    assert collect_reminders(client, to_timestamp(day, 17, "UTC")) == []
    assert sorted(collect_reminders(client, to_timestamp(day, 22, "UTC"))) == [
        (u, 1, True) for u in sorted(users)
    ]
    assert collect_reminders(client, to_timestamp(day, 22, "UTC")) == []
    assert collect_reminders(client, to_timestamp(day, 23, "UTC")) == []


def test_program_uses_the_server_clock(client: Redis) -> None:
    now = datetime.fromtimestamp(client.time()[0], UTC)
    client.execute_command(f"SIGN.DEFINE checkin {SCHEME} BOARD board")
    for user, hour in [("ada", 21), ("bob", 12)]:
        zone = f"{(hour - now.hour + 12) % 24 - 12:+03}:00"
        yesterday = int(now.timestamp()) - 86400
        client.execute_command("SIGN.IN", "checkin", "USER", user, "TZ", zone, "AT", yesterday)
    output = subprocess.check_output([sys.executable, remind.__file__, "checkin"], timeout=60)
    assert output == b"ada: your 1-day streak ends tonight\n"
