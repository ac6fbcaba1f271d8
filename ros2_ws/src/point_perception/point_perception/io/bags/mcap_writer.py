"""An indexed MCAP file with a chunk for each message.

A message then goes to the file as it is. The writers of mcap and rosbags copy it several times on its way through
a chunk, which for a cloud costs more than all the rest of replay.
"""

import struct
from collections import Counter
from typing import Any, BinaryIO

from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode

from point_perception.io.bags.mcap import MAGIC

_CHUNK = struct.Struct("<BQQQQIIQ")  # opcode, length, first and last time, size, no CRC, no compression, size
_MESSAGE = struct.Struct("<BQHIQQ")  # opcode, length, channel, sequence, log and publish time
_PREFIX = 9  # bytes of opcode and length


class McapWriter:
    def __init__(self, file: BinaryIO) -> None:
        self.counts = Counter[int]()
        """Messages by channel."""
        self.first, self.last = 0, 0
        """The earliest and the latest time."""
        self._file = file
        self._schemas: list[records.Schema] = []
        self._channels: list[records.Channel] = []
        self._indexes = bytearray()
        file.write(MAGIC + _encoded(records.Header(profile="ros2", library="point_perception")))

    def add_channel(self, topic: str, type_name: str, definition: str, metadata: dict[str, str]) -> int:
        number = len(self._channels) + 1
        schema = records.Schema(id=number, name=type_name, encoding="ros2msg", data=definition.encode())
        channel = records.Channel(id=number, topic=topic, message_encoding="cdr", metadata=metadata, schema_id=number)
        self._schemas.append(schema)
        self._channels.append(channel)
        self._file.write(_encoded(schema, channel))
        return number

    def write(self, channel: int, time: int, data: bytes) -> None:
        start, size = self._file.tell(), _MESSAGE.size + len(data)
        index = _encoded(records.MessageIndex(channel_id=channel, records=[(time, 0)]))
        self._file.write(_CHUNK.pack(Opcode.CHUNK, _CHUNK.size - _PREFIX + size, time, time, size, 0, 0, size))
        self._file.write(_MESSAGE.pack(Opcode.MESSAGE, size - _PREFIX, channel, 0, time, time))
        self._file.writelines((data, index))
        self._indexes += _encoded(
            records.ChunkIndex(
                message_start_time=time,
                message_end_time=time,
                chunk_start_offset=start,
                chunk_length=_CHUNK.size + size,
                message_index_offsets={channel: start + _CHUNK.size + size},
                message_index_length=len(index),
                compression="",
                compressed_size=size,
                uncompressed_size=size,
            )
        )
        self.first, self.last = min(time, self.first) if self.counts else time, max(time, self.last)
        self.counts[channel] += 1

    def finish(self) -> None:
        """Add the summary, by which players seek."""
        statistics = records.Statistics(
            message_count=self.counts.total(),
            chunk_count=self.counts.total(),
            schema_count=len(self._schemas),
            channel_count=len(self._channels),
            attachment_count=0,
            metadata_count=0,
            message_start_time=self.first,
            message_end_time=self.last,
            channel_message_counts=self.counts,
        )
        self._file.write(_encoded(records.DataEnd(data_section_crc=0)))
        footer = records.Footer(summary_start=self._file.tell(), summary_offset_start=0, summary_crc=0)
        self._file.writelines((_encoded(*self._schemas, *self._channels, statistics), self._indexes))
        self._file.write(_encoded(footer) + MAGIC)


def _encoded(*each: Any) -> bytes:
    builder = RecordBuilder()
    for record in each:
        record.write(builder)
    return bytes(builder.end())
