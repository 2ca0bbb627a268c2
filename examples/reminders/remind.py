"""Reminds each user whose streak is at risk, four hours before their own day ends, and sends a
win-back message to each user who lost a streak, the next morning.

Usage: python remind.py SCHEME

Run it every 15 minutes. It prints the messages; an app would push them.
"""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from redis import Redis

LEAD_TIME_SECONDS = 4 * 3600
# A streak ends at its owner's midnight, so this is 10:00 for them.
WIN_BACK_DELAY_SECONDS = 10 * 3600

# Takes the user, their streak, and whether it ends tonight because no freeze would save it.
type ReminderSender = Callable[[str, int, bool], None]
# Takes the user, and the length of the streak that they lost.
type WinBackSender = Callable[[str, int], None]


def scan_users(client: Redis, scheme: str, *options: str | int) -> Iterator[list[Any]]:
    cursor = "0"
    while True:
        cursor, rows = client.execute_command("SIGN.SCAN", cursor, scheme, *options, "COUNT", 1000)
        yield from rows
        if cursor == "0":
            return


def send_reminders(client: Redis, scheme: str, now: int, send: ReminderSender) -> None:
    # Each window starts where the last one ended, so a late or skipped run misses no user.
    checkpoint_key = f"reminded-until:{scheme}"
    checkpoint: Any = client.get(checkpoint_key)
    after, until = max(now, int(checkpoint or 0)), now + LEAD_TIME_SECONDS
    if after >= until:
        return

    for user, streak, expires in scan_users(client, scheme, "ENDS", after, until, "AT", now):
        send(user, streak, expires is not None and expires <= until)
    client.set(checkpoint_key, until)


def send_win_backs(client: Redis, scheme: str, now: int, send: WinBackSender) -> None:
    checkpoint_key = f"won-back-until:{scheme}"
    checkpoint: Any = client.get(checkpoint_key)
    until = now - WIN_BACK_DELAY_SECONDS
    # The first run only sets the checkpoint, so users who left long ago get no message.
    after = until if checkpoint is None else int(checkpoint)
    if after < until:
        for user, lost, _ in scan_users(client, scheme, "LOST", after, until, "AT", now):
            send(user, lost)
    client.set(checkpoint_key, max(after, until))


def print_reminder(user: str, streak: int, ends_tonight: bool) -> None:
    print(f"{user}: your {streak}-day streak {'ends' if ends_tonight else 'is at risk'} tonight")


def print_win_back(user: str, lost: int) -> None:
    print(f"{user}: your {lost}-day streak has ended; start a new one today")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    host = os.getenv("REDIS_HOST", "127.0.0.1")
    port = int(os.getenv("REDIS_PORT", "6379"))
    with Redis(host=host, port=port, decode_responses=True) as client:
        time: Any = client.time()
        send_reminders(client, sys.argv[1], time[0], print_reminder)
        send_win_backs(client, sys.argv[1], time[0], print_win_back)


if __name__ == "__main__":
    main()
