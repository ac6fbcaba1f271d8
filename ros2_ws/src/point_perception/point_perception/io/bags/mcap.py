"""MCAP files of any profile: chunked or not, compressed or not, with or without a summary."""

import io
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Schema
from mcap.summary import Summary

from point_perception.io.bags.storage import Damaged, Message, Topic, decompress, make_topic

MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # opcode, length
_CHUNK = struct.Struct("<16xQII")  # size and CRC of the records, length of the compression's name
_MESSAGE = struct.Struct("<H4xQ8x")  # channel, log time
_PARSE_ERRORS = (McapError, struct.error, ValueError, OverflowError, MemoryError)


def read_index(path: Path) -> Counter[Topic] | None:
    summary = _summary(path)
    if not (summary and summary.statistics and summary.statistics.channel_message_counts):
        return None
    counts: Counter[Topic] = Counter()
    for number, count in summary.statistics.channel_message_counts.items():
        channel = summary.channels.get(number)
        if channel is None or (channel.schema_id and channel.schema_id not in summary.schemas):
            return None
        counts[_topic(channel, summary.schemas)] += count
    return counts


def read_messages(path: Path, names: Collection[str] | None) -> Iterator[Message]:
    summary = _summary(path) or Summary()
    schemas = dict(summary.schemas)
    topics = {number: _topic(channel, schemas) for number, channel in summary.channels.items()}
    unwanted = {number for number, topic in topics.items() if names is not None and topic.name not in names}
    skipped = {
        index.chunk_start_offset
        for index in summary.chunk_indexes
        if schemas and index.message_index_offsets and unwanted.issuperset(index.message_index_offsets)
    }
    try:
        with path.open("rb") as file:
            for opcode, body in _file_records(file, path.stat().st_size, skipped):
                if opcode == Opcode.MESSAGE:
                    number, time = _MESSAGE.unpack_from(body)
                    if names is None or topics[number].name in names:
                        yield Message(topics[number], time, body[_MESSAGE.size :])
                elif opcode == Opcode.SCHEMA:
                    schema = Schema.read(ReadDataStream(io.BytesIO(body)))
                    schemas[schema.id] = schema
                elif opcode == Opcode.CHANNEL:
                    channel = Channel.read(ReadDataStream(io.BytesIO(body)))
                    topics[channel.id] = _topic(channel, schemas)
    except (*_PARSE_ERRORS, KeyError) as error:
        raise Damaged from error


def _summary(path: Path) -> Summary | None:
    try:
        with path.open("rb") as file:
            return SeekingReader(file).get_summary()
    except (*_PARSE_ERRORS, OSError):
        return None


def _topic(channel: Channel, schemas: dict[int, Schema]) -> Topic:
    schema = schemas.get(channel.schema_id)
    return make_topic(channel.topic, schema.name if schema else "no schema", channel.message_encoding)


def _file_records(file: BinaryIO, size: int, skipped: set[int]) -> Iterator[tuple[int, memoryview]]:
    """Records with their chunks opened. A damaged chunk is passed over, and reported at the end."""
    start, intact = len(MAGIC), True
    while True:
        file.seek(min(start, size))
        opcode, length = _RECORD.unpack(file.read(_RECORD.size))
        if opcode in (Opcode.DATA_END, Opcode.FOOTER, 0):
            break
        if start not in skipped and opcode in (Opcode.CHUNK, Opcode.MESSAGE, Opcode.SCHEMA, Opcode.CHANNEL):
            body = memoryview(file.read(min(length, size - start)))
            try:
                if opcode == Opcode.CHUNK:
                    yield from _chunk_records(body, whole=len(body) == length)
                elif len(body) == length:
                    yield opcode, body
            except Damaged:
                intact = False
        start += _RECORD.size + length
    if not (intact and opcode):  # Opcode 0 is the zeros that a power cut leaves.
        raise Damaged


def _chunk_records(chunk: memoryview, whole: bool) -> Iterator[tuple[int, memoryview]]:
    size, crc, name_length = _CHUNK.unpack_from(chunk)
    name_end = _CHUNK.size + name_length
    records = decompress(chunk[name_end + 8 :], str(chunk[_CHUNK.size : name_end], "utf-8") if chunk[name_end:] else "")
    if whole and (len(records) != size or (crc and zlib.crc32(records) != crc)):
        raise Damaged
    while len(records) >= _RECORD.size:
        opcode, length = _RECORD.unpack_from(records)
        if not opcode or len(records) < _RECORD.size + length:
            raise Damaged
        yield opcode, records[_RECORD.size : _RECORD.size + length]
        records = records[_RECORD.size + length :]
