"""rosbag2's sqlite3 files."""

import math
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from point_perception.io.bags.sqlite_pages import page_layout, surviving_rows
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
    topics: dict[int, Topic] = {}
    last = -1
    with suppress(sqlite3.DatabaseError), closing(_connect(path)) as database:
        topics = {n: topic for n, topic in _topics(database).items() if names is None or topic.name in names}
        if not _is_short(path):
            query = (
                f"SELECT id, topic_id, timestamp, data FROM messages WHERE topic_id IN ({','.join('?' * len(topics))})"
            )
            for row in database.execute(f"{query} ORDER BY id", list(topics)):
                last, number, time, data = row
                yield Message(topics[number], time, data)
            return
    for _, number, time, data in surviving_rows(path, topics, last):
        yield Message(topics[number], time, data)
    raise Damaged


def _connect(path: Path) -> sqlite3.Connection:
    """Read-only. A write-ahead log, left by a recorder that died, holds the newest messages."""
    access = "mode=ro" if _has_log(path) else "immutable=1"
    database = sqlite3.connect(f"{path.resolve().as_uri()}?{access}", uri=True, check_same_thread=False)
    database.execute("PRAGMA writable_schema = ON")  # Lets SQLite open a file shorter than its header says.
    return database


def _has_log(path: Path) -> bool:
    log = Path(f"{path}-wal")
    return log.is_file() and log.stat().st_size > 0


def _is_short(path: Path) -> bool:
    return path.stat().st_size < math.prod(page_layout(path)) and not _has_log(path)


def _topics(database: sqlite3.Connection) -> dict[int, Topic]:
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {number: make_topic(*map(str, described)) for number, *described in rows}
