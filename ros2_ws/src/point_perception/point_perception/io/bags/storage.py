"""What the storage formats share. Each has a module with two functions:

`read_index(path)` gives the number of messages of each topic, or None if the file's index is missing or damaged.
`read_messages(path, names)` yields the messages of those topics, or of all for None, and raises Damaged where it
can go no further.
"""

import bz2
import contextlib
import io
from typing import NamedTuple

import lz4.frame
import zstandard

from point_perception.errors import PerceptionError

_PIECE = 1 << 16


class Damaged(Exception):
    """The rest of a file cannot be read."""


class Topic(NamedTuple):
    name: str
    type: str
    """As ROS 2 spells it: sensor_msgs/msg/PointCloud2."""
    encoding: str
    """'cdr', 'ros1', or one that cannot be decoded here."""


class Message(NamedTuple):
    topic: Topic
    time: int
    """When it was recorded, in nanoseconds."""
    data: bytes | memoryview


def make_topic(name: str, type_name: str, encoding: str) -> Topic:
    if type_name.count("/") == 1:
        type_name = type_name.replace("/", "/msg/")
    return Topic(name, type_name.replace("tf/msg/tfMessage", "tf2_msgs/msg/TFMessage"), encoding)


def decompress(data: bytes | memoryview, compression: str) -> memoryview:
    """As much of a chunk as can be had. Callers compare the length with the one that they expect."""
    if compression in ("", "none"):
        return memoryview(data)
    makers = {
        "zstd": lambda: zstandard.ZstdDecompressor().decompressobj(read_across_frames=True),
        "lz4": lz4.frame.LZ4FrameDecompressor,
        "bz2": bz2.BZ2Decompressor,
    }
    if compression not in makers:
        raise PerceptionError(f"the compression {compression[:20]!r} is not supported: convert the bag to zstd or lz4")
    stream, whole = makers[compression](), io.BytesIO()  # type: ignore[operator]
    with contextlib.suppress(zstandard.ZstdError, RuntimeError, OSError, EOFError):
        for start in range(0, len(data), _PIECE):
            whole.write(stream.decompress(data[start : start + _PIECE]))
    return whole.getbuffer()
