"""The leaderboard merged over a cluster's shards equals that of a single sorted list."""

import os
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta

from redis import Redis, RedisCluster
from shards import leaderboard


def test_top_ten_and_ranks(cluster: list[Redis]) -> None:
    now = datetime.fromtimestamp(cluster[0].time()[0], UTC)
    # It is noon there, so midnight cannot pass during the test.
    zone = f"{12 - now.hour:+03}:00"
    rng = random.Random(4)
    streaks = {user: rng.randrange(40) for user in range(400)}
    streaks[0] = 0
    ranked_users = sorted((-streak, str(user)) for user, streak in streaks.items() if streak)

    port = int(os.environ["REDIS_PORT"])
    with RedisCluster(host="127.0.0.1", port=port, protocol=3, decode_responses=True) as client:
        for shard, scheme in enumerate(leaderboard.SCHEMES):
            definition = f"s:{{{shard}}}:%u:%Y%m MONTHLY TZ {zone} BOARD board:{{{shard}}}"
            leaderboard.send_to_schemes(client, [scheme], "SIGN.DEFINE", *definition.split())
        for user, streak in streaks.items():
            # A user with no streak had a long one, which ended two days ago.
            first, last = (streak - 1, 0) if streak else (90, 2)
            days = f"{now - timedelta(first):%F}..{now - timedelta(last):%F}"
            scheme = leaderboard.SCHEMES[user % leaderboard.SHARD_COUNT]
            leaderboard.send_to_schemes(client, [scheme], "SIGN.IMPORT", "USER", user, "DAYS", days)

        for user in range(50):
            higher_count = sum(streak > streaks[user] for streak in streaks.values())
            expected_rank = 1 + higher_count if streaks[user] else None
            assert leaderboard.get_rank(client, user) == (expected_rank, len(ranked_users))

    command = [sys.executable, leaderboard.__file__, ranked_users[0][1]]
    assert subprocess.check_output(command, text=True, timeout=60).splitlines() == [
        *(f"{user} {-score}" for score, user in ranked_users[:10]),
        f"you are 1 of {len(ranked_users)}",
    ]
    for node in cluster:
        assert "errorstat_MOVED" not in node.info("errorstats")
        stats = node.info("commandstats")
        assert "cmdstat_sign.top" in stats
        assert not [name for name in stats if "getkeys" in name]
