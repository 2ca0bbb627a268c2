"""The backend of a language app, and of a shop's 签到 (daily check-in) page.

The client needs protocol=3 and decode_responses=True.
"""

from dataclasses import dataclass
from typing import Any

from redis import Redis

type Fields = dict[str, Any]
type Rows = list[tuple[str, int]]

# Each user has a time zone. Seven consecutive days earn a freeze, up to a balance of two.
LESSONS = """lesson:%u:%Y%m MONTHLY TZ UTC ZONE zone:%u BOARD lessons-board
    FROZEN frozen:%u:%Y%m FREEZES freezes:%u EARN 7 CAP 2"""

# Seven consecutive days pay a bonus. A card makes up a day of the past week, three times a month.
QIANDAO = """sign:%u:%Y%m MONTHLY TZ Asia/Shanghai CYCLE 7
    WITHIN 7 CARDS cards:%u MADEUP madeup:%u:%Y%m QUOTA 3"""

DAY_POINTS = 1
BONUS_POINTS = 10


@dataclass
class Backend:
    redis: Redis
    # Empty for the server's clock. A test sets ("AT", instant).
    clock_args: tuple[str, ...] = ()

    def send_command(self, command: str, *args: str | int) -> Any:  # noqa: ANN401
        return self.redis.execute_command(f"SIGN.{command}", *args, *self.clock_args)

    def define_schemes(self) -> None:
        self.send_command("DEFINE", "lessons", *LESSONS.split())
        self.send_command("DEFINE", "qiandao", *QIANDAO.split())

    # The language app. `zone` is the time zone of the user's device.

    def get_home_screen(self, user: str, zone: str) -> Fields:
        """The streak, when it expires, the freezes left and this week's marks."""
        return dict(
            self.send_command("STATS", "lessons", "USER", user, "TZ", zone, "MARKS", "WEEK")
        )

    def finish_lesson(self, user: str, zone: str) -> Fields:
        """The streak, and the freezes that were `spent` and `earned`."""
        return dict(self.send_command("IN", "lessons", "USER", user, "TZ", zone))

    def buy_freeze(self, user: str) -> bool:
        """False if the user already has two freezes. Charge only for True."""
        return bool(self.send_command("GRANT", "lessons", "USER", user, 1)["granted"])

    def follow_friend(self, user: str, friend: str) -> None:
        # The set includes `user`, so that the friends' leaderboard ranks them too.
        self.redis.sadd(f"friends:{user}", user, friend)

    def get_shared_streak(self, user: str, friend: str) -> int:
        return int(self.send_command("STREAK", "lessons", "USER", user, "WITH", friend))

    def get_friends_leaderboard(self, user: str) -> Rows:
        rows = self.send_command("TOP", "lessons", "AMONG", f"friends:{user}")
        return [(user_id, score) for user_id, score in rows]

    def get_leaderboard(self, user: str) -> tuple[Rows, Fields]:
        """The top ten, and the user's own `rank`, `score` and `of`."""
        pipeline = self.redis.pipeline()
        pipeline.execute_command("SIGN.TOP", "lessons", *self.clock_args)
        pipeline.execute_command("SIGN.RANK", "lessons", "USER", user, *self.clock_args)
        top, rank = pipeline.execute()
        return [(user_id, score) for user_id, score in top], rank

    # The 签到 page.

    def get_check_in_page(self, user: str) -> Fields:
        """The streak, this month's marks, and the `cards` and `quota` left."""
        return dict(self.send_command("STATS", "qiandao", "USER", user, "MARKS", "MONTH"))

    def check_in(self, user: str) -> int:
        """The points to pay: 0 for a repeated check-in."""
        return compute_points(self.send_command("IN", "qiandao", "USER", user))

    def make_up(self, user: str, date: str) -> int:
        """The points to pay. Raises ResponseError: TOOLATE, NOQUOTA or NOCARDS."""
        return compute_points(self.send_command("MAKEUP", "qiandao", "USER", user, date))

    def grant_cards(self, user: str, count: int) -> None:
        self.redis.incrby(f"cards:{user}", count)

    # Accounts.

    def merge_guest(self, guest: str, user: str) -> None:
        """Moves the guest's days to the account. Their unspent freezes and cards are dropped."""
        pipeline = self.redis.pipeline(transaction=False)
        for scheme in ("lessons", "qiandao"):
            source = ("FROM", scheme, "USER", guest)
            pipeline.execute_command("SIGN.IMPORT", scheme, "USER", user, *source, *self.clock_args)
        # A separate pipeline: in the same one, a failed import would not prevent the deletion.
        pipeline.execute()
        self.delete_user(guest)

    def delete_user(self, user: str) -> None:
        pipeline = self.redis.pipeline()
        for scheme in ("lessons", "qiandao"):
            pipeline.execute_command("SIGN.DEL", scheme, "USER", user, "ALL")
        pipeline.delete(f"friends:{user}")
        pipeline.execute()


def compute_points(reply: Fields) -> int:
    return int(DAY_POINTS * reply["changed"] + BONUS_POINTS * reply["cycles"])
