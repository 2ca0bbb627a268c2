"""Checks a user in, makes up a missed day and shows the month, with redis-py.

Usage: python checkin.py USER_ID MISSED_DATE
"""

import os
import sys
from typing import Any

from redis import Redis, RedisCluster, ResponseError

type Client = Redis | RedisCluster

# In a cluster a scheme and its keys share a hash tag, so users are spread over several schemes.
SHARD_COUNT = 16


def send_command(client: Client, command: str, key: str, *args: str | int) -> Any:  # noqa: ANN401
    if isinstance(client, RedisCluster):
        # Without a target, redis-py spends a round trip on COMMAND GETKEYS before each write.
        node = client.get_node_from_key(key)
        return client.execute_command(command, key, *args, target_nodes=node)
    return client.execute_command(command, key, *args)


def define_schemes(client: Client) -> None:
    """Run at start-up: SIGN.DEFINE is idempotent."""
    for shard in range(SHARD_COUNT):
        tag = f"{{{shard}}}"
        rules = ["MONTHLY", "WITHIN", "7", "CARDS", f"cards:{tag}:%u"]
        send_command(client, "SIGN.DEFINE", f"checkin:{tag}", f"sign:{tag}:%u:%Y%m", *rules)


def run_check_in(client: Client, user: int, missed_date: str) -> None:
    scheme = f"checkin:{{{user % SHARD_COUNT}}}"

    today = send_command(client, "SIGN.IN", scheme, "USER", user)
    status = "checked in" if today["changed"] else "already checked in"
    print(f"{status} on {today['date']}: streak {today['streak']}")

    try:
        make_up = send_command(client, "SIGN.MAKEUP", scheme, "USER", user, missed_date)
        print(f"signed {make_up['date']}: streak {make_up['previous']} -> {make_up['streak']}")
    except ResponseError as error:
        if not str(error).startswith("NOCARDS "):
            raise
        print("no make-up cards left")

    print("this month:", send_command(client, "SIGN.CALENDAR", scheme, "USER", user, "AS", "MARKS"))


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    host = os.getenv("REDIS_HOST", "127.0.0.1")
    port = int(os.getenv("REDIS_PORT", "6379"))
    client_class = RedisCluster if os.getenv("REDIS_CLUSTER") else Redis
    # With protocol 3, a map arrives as a dict.
    with client_class(host=host, port=port, protocol=3, decode_responses=True) as client:
        define_schemes(client)
        run_check_in(client, int(sys.argv[1]), sys.argv[2])


if __name__ == "__main__":
    main()
