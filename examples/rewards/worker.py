"""Pays points for check-ins, once each, from a LOG stream into an SQLite ledger.

Usage: python worker.py DATABASE STREAM

An entry is acknowledged only after its transaction has committed. A worker that crashes
in between receives the entry again, and the ledger's primary key makes that a no-op.
"""

import os
import sqlite3
import sys
from typing import Any

from redis import Redis, ResponseError

GROUP = "rewards"
# A fixed name, so that a restarted worker inherits what the last one left unacknowledged.
CONSUMER = "worker"
BATCH_SIZE = 100

DAY_POINTS = 1
CYCLE_POINTS = 10

SCHEMA = """
CREATE TABLE IF NOT EXISTS ledger (
    entry TEXT PRIMARY KEY, event TEXT, key TEXT, id TEXT, date TEXT, note TEXT, points INTEGER
);
CREATE TABLE IF NOT EXISTS wallets (key TEXT, id TEXT, points INTEGER, PRIMARY KEY (key, id));
"""


def compute_points(fields: dict[str, str]) -> int:
    """A revoke subtracts the points of its day, so a day that is signed again is paid once net."""
    # Only a range of days has `days`. `cycles` needs CYCLE, and is negative in a revoke.
    days = {"in": 1, "makeup": int(fields.get("days", 1)), "revoke": -1}.get(fields["event"], 0)
    return DAY_POINTS * days + CYCLE_POINTS * int(fields.get("cycles", 0))


def record_entry(db: sqlite3.Connection, entry: str, fields: dict[str, str]) -> None:
    # A key that names one user comes with no id. Not NULL, which a primary key would let repeat.
    key, user, points = fields["key"], fields.get("id", ""), compute_points(fields)
    row = (entry, fields["event"], key, user, fields.get("date"), fields.get("note"), points)
    if db.execute("INSERT OR IGNORE INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?)", row).rowcount:
        db.execute(
            "INSERT INTO wallets VALUES (?, ?, ?)"
            " ON CONFLICT (key, id) DO UPDATE SET points = points + excluded.points",
            (key, user, points),
        )


def get_first_unacknowledged_id(
    client: Redis, stream: str, group: dict[str, Any]
) -> tuple[int, int]:
    """The lowest entry id that a consumer group has yet to acknowledge."""
    pending = client.xpending(stream, group["name"])["min"]
    timestamp, sequence = map(int, (pending or group["last-delivered-id"]).split("-"))
    return timestamp, sequence if pending else sequence + 1


def trim_stream(client: Redis, stream: str) -> None:
    """Deletes the entries that every group has acknowledged. MAXLEN could delete unpaid ones."""
    timestamp, sequence = min(
        get_first_unacknowledged_id(client, stream, g) for g in client.xinfo_groups(stream)
    )
    client.xtrim(stream, minid=f"{timestamp}-{sequence}", approximate=False)


def read_entries(client: Redis, stream: str, start: str) -> list[tuple[str, dict[str, str]]]:
    reply: Any = client.xreadgroup(GROUP, CONSUMER, {stream: start}, count=BATCH_SIZE, block=2000)
    return list(reply[0][1]) if reply else []


def run_worker(client: Redis, db: sqlite3.Connection, stream: str) -> None:
    db.executescript(SCHEMA)
    try:
        client.xgroup_create(stream, GROUP, id="0", mkstream=True)
    except ResponseError as error:
        if not str(error).startswith("BUSYGROUP "):
            raise
    while True:
        trim_stream(client, stream)
        # Unacknowledged entries first: a crash leaves them, and so does a lost reply.
        entries = read_entries(client, stream, "0") or read_entries(client, stream, ">")
        if entries:
            with db:
                for entry, fields in entries:
                    record_entry(db, entry, fields)
            client.xack(stream, GROUP, *(entry for entry, _ in entries))


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    client = Redis(
        host=os.getenv("REDIS_HOST", "127.0.0.1"),
        port=int(os.getenv("REDIS_PORT", "6379")),
        client_name=GROUP,
        protocol=2,
        decode_responses=True,
        # Keys and notes are arbitrary bytes, and one that is not UTF-8 must not stop the worker.
        encoding_errors="backslashreplace",
    )
    run_worker(client, sqlite3.connect(sys.argv[1], timeout=60), sys.argv[2])


if __name__ == "__main__":
    main()
