"""On keys written by the bitmapist package, the module reports what that package reports."""

import os
import random
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from itertools import groupby, permutations

import bitmapist
import pytest
from bitmapist import DayEvents, MonthEvents, WeekEvents, cohort
from redis import Redis

ACTIVE = "trackist_active_%Y-%-m-%-d"
SIGNUP = "trackist_signup_%Y-%-m-%-d"
PREMIUM = "trackist_premium_u"

# Monday the 1st to Sunday the 31st: complete weeks and months, with a year boundary inside a week.
FIRST, LAST = date(2025, 9, 1), date(2026, 5, 31)
DAYS = [FIRST + timedelta(n) for n in range((LAST - FIRST).days + 1)]
OUTAGE = date(2025, 9, 10)
EVENTS = {"DAY": DayEvents, "WEEK": WeekEvents, "MONTH": MonthEvents}


@pytest.fixture(scope="module")
def server() -> Iterator[Redis]:
    """The server, with nine months of events that bitmapist wrote."""
    bitmapist.setup_redis("default", "127.0.0.1", int(os.environ["TEST_SERVER_PORT"]))
    with bitmapist.get_redis() as client:
        client.flushall()
        rng = random.Random(3)
        pipeline = client.pipeline(transaction=False)

        def mark_event(event: str, user: int, day: date) -> None:
            now = datetime(day.year, day.month, day.day, rng.randrange(24), tzinfo=UTC)
            if day != OUTAGE:
                bitmapist.mark_event(event, user, system=pipeline, now=now, use_pipeline=False)

        for user in rng.sample(range(100_000), 1000):
            signup_index, activity_rate = rng.randrange(len(DAYS)), rng.random() ** 2
            mark_event("signup", user, DAYS[signup_index])
            for day in DAYS[signup_index : signup_index + rng.randrange(150)]:
                if rng.random() < activity_rate:
                    mark_event("active", user, day)
            if rng.random() < 0.3:
                bitmapist.mark_unique("premium", user, system=pipeline)
        pipeline.execute()
        yield client


def get_periods(by: str) -> dict[bytes, bitmapist.GenericPeriodEvents]:
    """Each period's first day, and bitmapist's own key for that period."""
    groups = groupby(DAYS, lambda day: EVENTS[by].from_date("active", day))
    return {str(next(days)).encode(): events for events, days in groups}


def run_query(server: Redis, command: str, *options: str, span: str = f"{FIRST}..{LAST}") -> list:
    return server.execute_command(command, ACTIVE, "DAILY", "IN", span, *options)


@pytest.mark.parametrize(("by", "count"), [("DAY", 273), ("WEEK", 39), ("MONTH", 9)])
def test_active_users(server: Redis, by: str, count: int) -> None:
    expected = [[day, len(events)] for day, events in get_periods(by).items()]
    assert len(expected) == count
    assert max(users for _, users in expected) > 50
    assert run_query(server, "SIGN.ACTIVE", "BY", by) == expected


@pytest.mark.parametrize("by", EVENTS)
def test_among_is_an_and_with_a_unique_event(server: Redis, by: str) -> None:
    premium = bitmapist.UniqueEvents("premium")
    expected = [[day, len(events & premium)] for day, events in get_periods(by).items()]
    assert run_query(server, "SIGN.ACTIVE", "BY", by, "AMONG", PREMIUM) == expected


def test_yearly_active_users(server: Redis) -> None:
    assert run_query(server, "SIGN.ACTIVE", span="2025") == len(
        bitmapist.YearEvents("active", 2025)
    )


@pytest.mark.parametrize("event", ["active", "signup"])
@pytest.mark.parametrize(
    ("by", "count", "last"),
    [("DAY", 61, date(2025, 10, 31)), ("WEEK", 39, LAST), ("MONTH", 9, LAST)],
)
def test_cohorts(server: Redis, event: str, by: str, count: int, last: date) -> None:
    # get_dates_data steps start_date forward in days, then back in periods. This undoes that.
    final = list(get_periods(by))[count - 1].decode()
    start = date.fromisoformat(final) - timedelta(count - 1)
    table = cohort.get_dates_data(
        event,
        "active",
        time_group=f"{by.lower()}s",
        as_percent=False,
        num_results=count,
        num_of_rows=count - 1,
        start_date=str(start),
    )
    # Its rows have a column for the cohort's own period, run past the span, and use "" for 0.
    expected = [
        [str(day.date()).encode(), size, *(cell or 0 for cell in cells[1 : count - row])]
        for row, (day, size, *cells) in enumerate(table)
    ]
    assert any(any(row[2:]) for row in expected)
    options = ["COHORT", SIGNUP] if event == "signup" else []
    assert (
        run_query(server, "SIGN.RETENTION", "BY", by, *options, span=f"{FIRST}..{last}") == expected
    )


def test_segments_match_bitmapist_set_operations(server: Redis) -> None:
    terms = {
        f"{ACTIVE} DAILY IN 2026-01": MonthEvents("active", 2026, 1),
        f"{ACTIVE} DAILY IN 2026-02": MonthEvents("active", 2026, 2),
        f"{ACTIVE} DAILY IN 2025-12-29..2026-01-04": WeekEvents("active", 2026, 1),
        f"{ACTIVE} DAILY IN 2026-01-20": DayEvents("active", 2026, 1, 20),
        f"{SIGNUP} DAILY IN 2025-12": MonthEvents("signup", 2025, 12),
        f"{PREMIUM} IDS": bitmapist.UniqueEvents("premium"),
    }
    # Its NOT flips only the bytes that a key has, and would drop the higher ids.
    for events in terms.values():
        server.setbit(events.redis_key, 100_000, 0)

    sizes = set()
    for a, b, c in permutations(terms, 3):
        x, y, z = terms[a], terms[b], terms[c]
        for expression, steps in [
            (f"{a} AND {b} NOT {c}", [x, x & y, x & y & ~z]),
            (f"{a} OR {b} AND {c}", [x | y, (x | y) & z]),
            (f"{a} NOT {b} OR {c}", [x, x & ~(y | z)]),
        ]:
            assert server.execute_command(f"SIGN.SEGMENT {expression}") == [*map(len, steps)], (
                expression
            )
            assert list_segment_users(server, expression) == list(steps[-1]), expression
            sizes.add(len(steps[-1]))
    assert len(sizes) > 20


def list_segment_users(server: Redis, segment: str) -> list[int]:
    cursor, users = b"0", []
    while True:
        cursor, page = server.execute_command(f"SIGN.SEGMENT {segment} LIST", cursor, "COUNT", 1000)
        users += page
        if cursor == b"0":
            return users


def test_check_in_updates_only_the_day_key(server: Redis) -> None:
    day = date(2027, 3, 5)
    server.execute_command("SIGN.IN", ACTIVE, "DAILY", 42, "ON", str(day))
    found = [42 in events.from_date("active", day) for events in EVENTS.values()]
    assert found == [True, False, False]
