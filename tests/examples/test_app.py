"""The example backend, called as its two front ends would call it in March 2026."""

import os
from collections.abc import Iterable, Iterator
from typing import Self

import pytest
from app.backend import Backend
from redis import Redis, ResponseError

BERLIN = "Europe/Berlin"
LOS_ANGELES = "America/Los_Angeles"


class App(Backend):
    def set_clock(self, day: int, time: str = "12:00") -> Self:
        """Sets the clock. At noon UTC it is that day from Los Angeles to Shanghai."""
        self.clock_args = ("AT", f"2026-03-{day:02}T{time}:00Z")
        return self

    def finish_lessons(self, user: str, days: Iterable[int], zone: str = BERLIN) -> None:
        for day in days:
            self.set_clock(day).finish_lesson(user, zone)


@pytest.fixture
def app(server: Redis) -> Iterator[App]:
    port = int(os.environ["REDIS_PORT"])
    with Redis(host="127.0.0.1", port=port, protocol=3, decode_responses=True) as client:
        app = App(client)
        app.set_clock(1).define_schemes()
        yield app


def select_fields(fields: dict, names: str) -> list:
    return [fields[name] for name in names.split()]


def test_a_week_earns_a_freeze_that_saves_the_streak(app: App) -> None:
    assert select_fields(
        app.set_clock(2).get_home_screen("ada", BERLIN), "streak expires freezes"
    ) == [0, None, 0]
    app.finish_lessons("ada", range(2, 8))
    assert select_fields(app.set_clock(8).finish_lesson("ada", BERLIN), "streak earned") == [7, 1]

    home = app.set_clock(10).get_home_screen("ada", BERLIN)
    assert select_fields(home, "streak signed freezes marks") == [7, 0, 0, "f000000"]
    assert home["expires"] == 1773183600  # Midnight in Berlin, at the end of the 10th.
    assert select_fields(app.finish_lesson("ada", BERLIN), "streak spent") == [8, 1]
    assert app.finish_lesson("ada", BERLIN)["changed"] == 0


def test_bought_freezes_are_capped_and_do_not_restore_a_streak(app: App) -> None:
    app.finish_lessons("ada", [1, 2])
    assert [app.set_clock(2).buy_freeze("ada") for _ in range(3)] == [True, True, False]
    assert app.set_clock(5).get_home_screen("ada", BERLIN)["streak"] == 2

    app.finish_lessons("bob", [1, 2])
    assert app.set_clock(4).buy_freeze("bob")
    assert select_fields(app.get_home_screen("bob", BERLIN), "streak freezes") == [0, 1]


def test_shared_streaks_and_leaderboards_use_each_users_time_zone(app: App) -> None:
    app.finish_lessons("ada", range(3, 7))
    app.finish_lessons("bob", range(1, 6), LOS_ANGELES)
    app.finish_lessons("eve", range(1, 7))
    app.follow_friend("ada", "bob")

    # The 7th in Berlin, and still the 6th in Los Angeles.
    app.set_clock(7, "01:00")
    assert app.get_shared_streak("ada", "bob") == 3
    assert app.get_friends_leaderboard("ada") == [("bob", 5), ("ada", 4)]
    top, own_rank = app.get_leaderboard("ada")
    assert top == [("eve", 6), ("bob", 5), ("ada", 4)]
    assert own_rank == {"rank": 3, "score": 4, "of": 3}

    app.set_clock(7, "08:00")
    assert app.get_shared_streak("ada", "bob") == 0
    assert app.get_leaderboard("bob") == (
        [("eve", 6), ("ada", 4)],
        {"rank": None, "score": 0, "of": 2},
    )


def test_bonus_is_paid_per_seven_days_including_make_ups(app: App) -> None:
    assert [app.set_clock(day).check_in("li") for day in (1, 2, 3, 5, 6, 7, 7)] == [
        1,
        1,
        1,
        1,
        1,
        1,
        0,
    ]
    app.grant_cards("li", 1)
    assert [app.make_up("li", "2026-03-04") for _ in range(2)] == [11, 0]
    assert [app.set_clock(day).check_in("li") for day in range(8, 15)] == [1, 1, 1, 1, 1, 1, 11]
    marks = "111m" + "1" * 10 + "0" * 17
    assert select_fields(app.get_check_in_page("li"), "streak cards quota marks") == [
        14,
        0,
        2,
        marks,
    ]


def test_make_ups_need_a_card_the_quota_and_a_recent_day(app: App) -> None:
    def get_error_code(date: str) -> str:
        with pytest.raises(ResponseError) as error:
            app.make_up("li", date)
        return str(error.value).split()[0]

    app.set_clock(10)
    assert get_error_code("2026-03-09") == "NOCARDS"
    app.grant_cards("li", 5)
    assert get_error_code("2026-03-02") == "TOOLATE"
    assert [app.make_up("li", f"2026-03-0{day}") for day in (9, 8, 7)] == [1, 1, 1]
    assert get_error_code("2026-03-06") == "NOQUOTA"
    assert select_fields(app.get_check_in_page("li"), "streak cards quota") == [3, 2, 0]


def test_merge_guest_moves_history_and_deletes_the_guest(app: App) -> None:
    app.finish_lessons("ada", [1, 2])
    app.finish_lessons("guest", [3])
    app.buy_freeze("guest")
    app.finish_lessons("guest", [5, 6])
    app.check_in("guest")

    app.merge_guest("guest", "ada")
    assert select_fields(app.get_home_screen("ada", BERLIN), "streak marks") == [5, "11f1100"]
    assert app.get_check_in_page("ada")["streak"] == 1
    assert app.get_leaderboard("ada")[0] == [("ada", 5)]
    assert app.redis.keys("*guest*") == []


def test_delete_user_removes_all_keys(app: App) -> None:
    app.finish_lessons("bob", [7, 8])
    other_keys = set(app.redis.keys())
    app.finish_lessons("ada", [*range(1, 8), 9])
    app.buy_freeze("ada")
    app.grant_cards("ada", 2)
    app.make_up("ada", "2026-03-08")
    app.follow_friend("ada", "bob")

    app.delete_user("ada")
    assert set(app.redis.keys()) == other_keys
    assert app.get_leaderboard("bob") == ([("bob", 2)], {"rank": 1, "score": 2, "of": 1})
