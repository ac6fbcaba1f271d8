"""The rows left in a damaged rosbag2 database, found page by page.

SQLite reaches rows through a tree whose upper pages may lie anywhere in the file, so it can lose every row to a cut
at the end. The leaves are enough.
"""

import mmap
import struct
from collections.abc import Collection, Iterator
from pathlib import Path

_TABLE_LEAF = 13
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}
"""By serial type. 8 and 9 are the constants 0 and 1."""

Row = tuple[int, int, int, bytes]
"""id, topic_id, timestamp, data."""


def page_layout(path: Path) -> tuple[int, int]:
    """The size of a page, and how many the file should have."""
    with path.open("rb") as file:
        header = file.read(32)
    size, count = int.from_bytes(header[16:18], "big"), int.from_bytes(header[28:32], "big")
    return (1 << 16 if size == 1 else max(size, 512)), count


def surviving_rows(path: Path, topics: Collection[int], after: int) -> Iterator[Row]:
    """The whole rows of `messages` with one of these topic ids and an id above `after`, in order."""
    size, _ = page_layout(path)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        leaves = [start for start in range(size, len(data) - size + 1, size) if data[start] == _TABLE_LEAF]
        for _, leaf in sorted(
            (cells[0][0], start) for start in leaves if (cells := _cells(data[start : start + size]))
        ):
            page = data[leaf : leaf + size]
            for number, length, offset in _cells(page):
                if number > after and (row := _row(data, page, length, offset, topics)):
                    yield (after := number), *row


def _cells(page: bytes) -> list[tuple[int, int, int]]:
    """Row id, length and offset of each record in a leaf."""
    cells = []
    try:
        for offset in struct.unpack_from(f">{int.from_bytes(page[3:5], 'big')}H", page, 8):
            (length, number), offset = _varints(page, offset, 2)
            cells.append((number, length, offset))
    except (struct.error, IndexError):
        return []
    return cells


def _row(
    data: mmap.mmap, page: bytes, length: int, offset: int, topics: Collection[int]
) -> tuple[int, int, bytes] | None:
    """None for a record of another table or topic, or one that runs past the end of the file."""
    try:
        (header, key, *kinds, blob), start = _varints(page, offset, 5)
        widths = [_INTEGER_BYTES[kind] for kind in kinds]
    except (IndexError, KeyError):
        return None
    if key or start - offset != header or header + sum(widths) + (blob - 12) / 2 != length or length > len(data):
        return None
    numbers = []
    for kind, width in zip(kinds, widths, strict=True):
        numbers.append(int.from_bytes(page[start : start + width], "big", signed=True) + (kind == 9))
        start += width
    if numbers[0] not in topics:
        return None
    # A long record keeps `local` bytes in its leaf, and the rest in a chain of pages that each begin with a link.
    size, least = len(page), (len(page) - 12) * 32 // 255 - 23
    local = length if length <= size - 35 else least + (length - least) % (size - 4)
    local = least if local > size - 35 else local
    body, link = bytearray(page[start : offset + local]), page[offset + local : offset + local + 4]
    for _ in range(0, length - local, size - 4):
        at = (int.from_bytes(link, "big") - 1) * size
        if not 0 < at <= len(data) - size:
            return None
        link = data[at : at + 4]
        body += data[at + 4 : at + size]
    return numbers[0], numbers[1], bytes(body[: (blob - 12) // 2])


def _varints(page: bytes, offset: int, count: int) -> tuple[list[int], int]:
    values = [0] * count
    for index in range(count):
        while page[offset] & 0x80:
            values[index], offset = (values[index] | page[offset] & 0x7F) << 7, offset + 1
        values[index], offset = values[index] | page[offset], offset + 1
    return values, offset
