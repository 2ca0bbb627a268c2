"""The top ten and a user's rank, over the shards of a cluster.

Usage: python leaderboard.py USER_ID

Shard n has the scheme checkin:{n}, defined with a BOARD, and the users whose id % SHARD_COUNT is n.
"""

import os
import sys
from typing import Any

from redis import RedisCluster

SHARD_COUNT = 16
SCHEMES = [f"checkin:{{{shard}}}" for shard in range(SHARD_COUNT)]


def send_to_schemes(
    cluster: RedisCluster, schemes: list[str], command: str, *args: str | int
) -> list[Any]:
    """Sends the command to each scheme, in one round trip for each node."""
    pipeline = cluster.pipeline()
    for scheme in schemes:
        node = cluster.get_node_from_key(scheme)
        pipeline.execute_command(command, scheme, *args, target_nodes=node)
    return list(pipeline.execute())


def get_top_users(cluster: RedisCluster, count: int) -> list[tuple[str, int]]:
    """Merges each shard's top `count` users. Ties are ordered by id, as text."""
    replies = send_to_schemes(cluster, SCHEMES, "SIGN.TOP", "COUNT", count)
    rows = [(user, score) for reply in replies for user, score in reply]
    return sorted(rows, key=lambda row: (-row[1], row[0]))[:count]


def get_rank(cluster: RedisCluster, user: int) -> tuple[int | None, int]:
    """The user's rank, or None with no streak, and the number of users who have one."""
    [user_reply] = send_to_schemes(
        cluster, [SCHEMES[user % SHARD_COUNT]], "SIGN.RANK", "USER", user
    )
    replies = send_to_schemes(cluster, SCHEMES, "SIGN.RANK", "SCORE", user_reply["score"])
    rank = 1 + sum(reply["rank"] - 1 for reply in replies) if user_reply["score"] else None
    return rank, sum(reply["of"] for reply in replies)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    host = os.getenv("REDIS_HOST", "127.0.0.1")
    port = int(os.getenv("REDIS_PORT", "6379"))
    with RedisCluster(host=host, port=port, protocol=3, decode_responses=True) as cluster:
        for user, streak in get_top_users(cluster, 10):
            print(user, streak)
        rank, ranked_count = get_rank(cluster, int(sys.argv[1]))
        print(f"you are {rank or 'not one'} of {ranked_count}")


if __name__ == "__main__":
    main()
