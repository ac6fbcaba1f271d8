"""labels.zst: each cloud's labels as little-endian uint16, in the order of detections.jsonl, a zstd frame a cloud."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from point_perception.errors import PerceptionError


def pack_labels(labels: NDArray[Any]) -> bytes:
    return zstandard.compress(labels.astype("<u2", copy=False).tobytes(), 1)


def unpack_labels(packed: bytes) -> NDArray[np.uint16]:
    return np.frombuffer(zstandard.decompress(packed), "<u2")


def read_labels(path: Path, counts: Iterable[int]) -> Iterator[NDArray[np.uint16]]:
    """The labels of clouds that have these numbers of points."""
    with path.open("rb") as file:
        stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        for count in counts:
            data = b""
            try:
                while len(data) < 2 * count and (piece := stream.read(2 * count - len(data))):
                    data += piece
            except zstandard.ZstdError as error:
                raise PerceptionError(f"{path} is damaged: {error}") from error
            if len(data) < 2 * count:
                raise PerceptionError(f"{path} is truncated")
            yield np.frombuffer(data, "<u2")
