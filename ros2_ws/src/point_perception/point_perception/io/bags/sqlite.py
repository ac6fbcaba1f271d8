"""rosbag2's sqlite3 files."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

from point_perception.io.bags.storage import Damaged, Message, Topic, make_topic

MAGIC = b"SQLite format 3\0"


def read_index(path: Path) -> Counter[Topic] | None:
    if _is_short(path):
        return None
    try:
        with closing(_connect(path)) as database:
            topics, counts = _topics(database), Counter[Topic]()
            for number, count in database.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"):
                counts[topics[number]] += count
            return counts
    except (sqlite3.DatabaseError, KeyError):
        return None


def read_messages(path: Path, names: Collection[str] | None) -> Iterator[Message]:
    try:
        with closing(_connect(path)) as database:
            topics = {n: topic for n, topic in _topics(database).items() if names is None or topic.name in names}
            # A query for each row: a cursor reads one row ahead, and would lose the last good one before damage.
            query = (
                "SELECT id, topic_id, timestamp, data FROM messages "
                f"WHERE id > ? AND topic_id IN ({','.join('?' * len(topics))}) ORDER BY id LIMIT 1"
            )
            last = -1
            while row := database.execute(query, (last, *topics)).fetchone():
                last, number, time, data = row
                yield Message(topics[number], time, data)
    except sqlite3.DatabaseError as error:
        raise Damaged from error
    if _is_short(path):
        raise Damaged


def _connect(path: Path) -> sqlite3.Connection:
    """Read-only. A write-ahead log, left by a recorder that died, holds the newest messages."""
    access = "mode=ro" if _has_log(path) else "immutable=1"
    database = sqlite3.connect(f"{path.resolve().as_uri()}?{access}", uri=True)
    database.execute("PRAGMA writable_schema = ON")  # Lets SQLite open a file shorter than its header says.
    return database


def _has_log(path: Path) -> bool:
    log = Path(f"{path}-wal")
    return log.is_file() and log.stat().st_size > 0


def _is_short(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(32)
    page, pages = int.from_bytes(header[16:18], "big"), int.from_bytes(header[28:32], "big")
    return path.stat().st_size < (1 << 16 if page == 1 else page) * pages and not _has_log(path)


def _topics(database: sqlite3.Connection) -> dict[int, Topic]:
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {number: make_topic(*described) for number, *described in rows}
