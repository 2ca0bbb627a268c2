"""Loads the check-ins in an SQLite database into a scheme. It pays no reward and logs nothing.

    python rebuild.py app.db 'SELECT id, user_id, day FROM checkins' checkin

An invalid row is reported by the query's first column, and the other rows are loaded.
"""

import argparse
import os
import re
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from itertools import batched, groupby
from pathlib import Path

from redis import Redis, ResponseError

# The maximum number of dates in one SIGN.IMPORT.
MAX_IMPORT_DAYS = 3660


def to_bytes(value: bytes | float | None) -> bytes:
    if value is None:
        return b""
    return value if isinstance(value, bytes) else str(value).removesuffix(".0").encode()


def build_time_option(value: bytes, offset: bytes) -> tuple[str, bytes]:
    """Returns AT for a timestamp and ON for a date. The module validates `value`."""
    if re.search(rb"\d[T ]\d+:[\d:.]+$", value):
        return "AT", value + offset
    return "AT" if re.search(rb":|\d{10}", value) else "ON", value


def import_user(
    client: Redis, scheme: str, user: bytes, rows: Iterable[list[bytes]], offset: bytes
) -> Iterator[tuple[bytes, ResponseError]]:
    """Loads one user, and yields the rows that failed."""
    # SIGN.LOCATE converts each value to a date, by the user's time zone and the scheme's DAYSTART.
    names, pipeline = [], client.pipeline(transaction=False)
    for name, _, value in rows:
        names.append(name)
        pipeline.execute_command(
            "SIGN.LOCATE", scheme, "USER", user, *build_time_option(value.strip(), offset)
        )
    dates = {}
    for name, reply in zip(names, pipeline.execute(raise_on_error=False), strict=True):
        if isinstance(reply, ResponseError):
            yield name, reply
        else:
            dates[reply[b"date"]] = name

    # Import in batches: a temporary gap between separately imported days could consume a freeze.
    for date_batch in batched(sorted(dates, reverse=True), MAX_IMPORT_DAYS, strict=False):
        try:
            client.execute_command(
                "SIGN.IMPORT", scheme, "USER", user, "DAYS", b",".join(date_batch)
            )
        except ResponseError as error:
            yield from ((dates[day], error) for day in date_batch)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("database", type=Path)
    add("query", help="selects a name for the row, the user's id, and a date or timestamp")
    add("scheme", help="created with SIGN.DEFINE")
    add("--offset", type=os.fsencode, default=b"", help="for timestamps without one: Z, +08:00")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    host = os.getenv("REDIS_HOST", "127.0.0.1")
    client = Redis(host=host, port=int(os.getenv("REDIS_PORT", "6379")), protocol=3)
    if not client.exists(args.scheme):
        sys.exit(f"no scheme '{args.scheme}': create it with SIGN.DEFINE")
    db = sqlite3.connect(args.database.resolve().as_uri() + "?mode=ro", uri=True)
    db.text_factory = bytes
    query = args.query.rstrip("; \n")
    source_rows = db.execute(
        f"WITH source_rows (name, user, day) AS ({query}) SELECT * FROM source_rows ORDER BY 2"
    )

    exit_status = 0
    for user, rows in groupby(([*map(to_bytes, row)] for row in source_rows), lambda row: row[1]):
        for name, error in import_user(client, args.scheme, user, rows, args.offset):
            print(f"row {name.decode(errors='replace')}: {error}", file=sys.stderr)
            exit_status = 1
    return exit_status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except sqlite3.Error as error:
        sys.exit(f"SQLite: {error}")
