"""ROS 1 bags, format 2.0: plain, bz2 or lz4, indexed or not."""

import io
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from point_perception.io.bags.storage import Damaged, Message, Topic, decompress, make_topic

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"
_PARSE_ERRORS = (KeyError, ValueError, struct.error)

Fields = dict[bytes, bytes]
Index = tuple[dict[int, Topic], dict[int, dict[int, int]]]
"""The topic of each connection, and for each chunk's position its count of messages by connection."""


def read_index(path: Path) -> Counter[Topic] | None:
    if (index := _index(path)) is None:
        return None
    topics, chunks = index
    counts: Counter[Topic] = Counter()
    for chunk in chunks.values():
        for connection, count in chunk.items():
            counts[topics[connection]] += count
    return counts


def read_messages(path: Path, names: Collection[str] | None) -> Iterator[Message]:
    index = _index(path)
    topics, chunks = index or ({}, {})
    wanted = {connection for connection, topic in topics.items() if names is None or topic.name in names}
    skipped = {position for position, counts in chunks.items() if wanted.isdisjoint(counts)}
    try:
        with path.open("rb") as file:
            file.seek(len(MAGIC))
            for fields, data in _records(file, path.stat().st_size, skipped):
                if fields[b"op"] == _CONNECTION:
                    topics[_number(fields[b"conn"])] = _topic(fields, data)
                elif fields[b"op"] == _MESSAGE:
                    topic = topics[_number(fields[b"conn"])]
                    seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                    if names is None or topic.name in names:
                        yield Message(topic, seconds * 10**9 + nanoseconds, data)
    except _PARSE_ERRORS as error:
        raise Damaged from error
    if index is None:
        raise Damaged


def _index(path: Path) -> Index | None:
    topics, chunks, size = {}, {}, path.stat().st_size
    try:
        with path.open("rb") as file:
            file.seek(len(MAGIC))
            header, _ = next(_records(file, size))
            if not 0 < _number(header[b"index_pos"]) <= size:
                return None
            file.seek(_number(header[b"index_pos"]))
            for fields, data in _records(file, size):
                if fields[b"op"] == _CONNECTION:
                    topics[_number(fields[b"conn"])] = _topic(fields, data)
                elif fields[b"op"] == _CHUNK_INFO:
                    chunks[_number(fields[b"chunk_pos"])] = dict(struct.iter_unpack("<II", data))
        complete = len(chunks) == _number(header[b"chunk_count"]) and all(
            c.keys() <= topics.keys() for c in chunks.values()
        )
    except (*_PARSE_ERRORS, Damaged, StopIteration):
        return None
    return (topics, chunks) if complete else None


def _records(file: BinaryIO, size: int, skipped: Collection[int] = ()) -> Iterator[tuple[Fields, bytes]]:
    """Records up to `size`, with their chunks opened."""
    while (start := file.tell()) < size:
        (header_length,) = struct.unpack("<I", file.read(4))
        fields = _fields(file.read(min(header_length, size - start)))
        (length,) = struct.unpack("<I", file.read(4))
        if start in skipped:
            file.seek(length, io.SEEK_CUR)
        elif fields[b"op"] != _CHUNK:
            if length > size - file.tell():
                raise Damaged
            yield fields, file.read(length)
        else:  # The chunk that a recorder had open when it died has the length 0, and runs to the end.
            records = decompress(file.read(min(length or size, size - start)), fields[b"compression"].decode())
            yield from _records(io.BytesIO(records), len(records))
            if len(records) != _number(fields[b"size"]):
                raise Damaged


def _fields(header: bytes) -> Fields:
    fields, start = {}, 0
    while start < len(header):
        end = start + 4 + _number(header[start : start + 4])
        name, value = header[start + 4 : end].split(b"=", 1)
        fields[name], start = value, end
    return fields


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _topic(fields: Fields, data: bytes) -> Topic:
    return make_topic(fields[b"topic"].decode(), _fields(data)[b"type"].decode(), "ros1")
