"""PCL's PCD files: all three encodings in, binary out."""

import io
import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import lzf
import numpy as np

from point_perception.errors import PerceptionError, check_point_count
from point_perception.io.pointcloud2 import Records

_KEYS = {"VERSION", "FIELDS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA"}
_PADDING = "_ "  # No field of a PCD can have a space in its name.


def read_pcd(path: Path) -> Records:
    """The file's points: (height, width) records if it is organised, else (N,)."""
    with path.open("rb") as file:
        header = _read_header(file)
        try:
            layout = _layout(header)
            (width,), (height,) = map(int, header.get("WIDTH", [0])), map(int, header.get("HEIGHT", [1]))
            (count,) = map(int, header.get("POINTS", [width * height]))
            decode = _DECODERS[" ".join(header["DATA"]).lower()]
        except (KeyError, TypeError, ValueError) as error:
            raise PerceptionError(f"the PCD header is incomplete or wrong: {error}") from error
        check_point_count(count)
        if count < 0 or (width * height and width * height != count):
            raise PerceptionError(f"the PCD header gives {count} POINTS but WIDTH x HEIGHT = {width} x {height}")
        cloud = decode(file, layout, count)
    cloud = cloud[[name for name in layout.names or () if not name.startswith(_PADDING)]]
    return cloud.reshape(height, width) if height > 1 and width > 0 else cloud


def _read_header(file: BinaryIO) -> dict[str, list[Any]]:
    header: dict[str, list[Any]] = {}
    while "DATA" not in header:
        if not (line := file.readline(1 << 16)):
            raise PerceptionError("it is truncated or is not a PCD file: the header has no DATA line")
        if words := line.decode("utf-8-sig", "replace").partition("#")[0].split():
            key = words[0].upper()
            if key not in _KEYS:
                raise PerceptionError(f"it is not a PCD file: the header holds {words[0][:20]!r}")
            if header.setdefault(key, words[1:]) != words[1:]:
                raise PerceptionError(f"the PCD header gives {key} twice")
    return header


def _layout(header: dict[str, list[Any]]) -> np.dtype[np.void]:
    names = [f"{_PADDING}{index}" if name == "_" else name for index, name in enumerate(header["FIELDS"])]
    columns = (names, header["TYPE"], header["SIZE"], header.get("COUNT", ["1"] * len(names)))
    if len(set(map(len, columns))) > 1 or not names or not set(header["TYPE"]) <= set("FIUfiu"):
        raise ValueError("each of FIELDS needs a SIZE, a TYPE (F, I or U) and a COUNT")
    fields = zip(*columns, strict=True)
    return np.dtype([(name, f"<{kind.lower()}{size}", () if n == "1" else (int(n),)) for name, kind, size, n in fields])


def _ascii(file: BinaryIO, layout: np.dtype[np.void], count: int) -> Records:
    """Small integers are read as floats, since writers print them as '12.0', and then checked."""
    names = layout.names or ()
    wide = [(n, layout[n].base if layout[n].base.itemsize == 8 else "f8", layout[n].shape) for n in names]
    with warnings.catch_warnings(), io.TextIOWrapper(file, encoding="utf-8-sig") as text:
        warnings.simplefilter("ignore")  # NumPy's, about no data and about casts
        try:
            parsed = np.loadtxt(text, wide, ndmin=1)
        except ValueError as error:
            raise PerceptionError(f"its data is truncated or damaged: {str(error).partition(';')[0]}") from error
        cloud = parsed.astype(layout)
    if len(cloud) != count:
        cause = "it is truncated" if len(cloud) < count else "its header is wrong"
        raise PerceptionError(f"{cause}: it holds {len(cloud):,} points, and POINTS is {count:,}")
    for name in names:
        if layout[name].base.kind != "f" and not np.array_equal(cloud[name], parsed[name]):
            raise PerceptionError(f"the field {name!r} holds a value that does not fit its TYPE and SIZE")
    return cloud


def _binary(file: BinaryIO, layout: np.dtype[np.void], count: int) -> Records:
    """Bytes past the last point are allowed: PCL pads its files to whole pages."""
    data = file.read()
    if len(data) < count * layout.itemsize:
        raise PerceptionError(f"it is truncated: it holds {len(data) // layout.itemsize:,} of its {count:,} points")
    return np.frombuffer(data, layout, count)


def _compressed(file: BinaryIO, layout: np.dtype[np.void], count: int) -> Records:
    """LZF over the fields, one whole field after another."""
    cloud = np.zeros(count, layout)
    if not count:
        return cloud
    try:
        packed, size = struct.unpack("<II", file.read(8))
        data = lzf.decompress(file.read(packed), size) if size == cloud.nbytes else None
    except (struct.error, ValueError):
        data = None
    if data is None or len(data) != cloud.nbytes:
        raise PerceptionError(f"it is truncated or damaged: its compressed data does not hold {count:,} points")
    offset = 0
    for name in layout.names or ():
        cloud[name] = np.frombuffer(data, layout[name], count, offset)
        offset += count * layout[name].itemsize
    return cloud


_DECODERS = {"ascii": _ascii, "binary": _binary, "binary_compressed": _compressed}


def write_pcd(path: Path, cloud: Records) -> None:
    """A binary PCD of (N,) or (height, width) records, without their padding."""
    names = cloud.dtype.names or ()
    kinds = [cloud.dtype[name] for name in names]
    packed = [(n, kind.base.newbyteorder("<"), kind.shape) for n, kind in zip(names, kinds, strict=True)]
    header: dict[str, list[Any]] = {
        "VERSION": ["0.7"],
        "FIELDS": ["_".join(name.split()) for name in names],
        "SIZE": [kind.base.itemsize for kind in kinds],
        "TYPE": [{"f": "F", "i": "I"}.get(kind.base.kind, "U") for kind in kinds],
        "COUNT": [kind.itemsize // kind.base.itemsize for kind in kinds],
        "WIDTH": [cloud.shape[-1]],
        "HEIGHT": [len(cloud) if cloud.ndim == 2 else 1],
        "VIEWPOINT": [0, 0, 0, 1, 0, 0, 0],
        "POINTS": [cloud.size],
        "DATA": ["binary"],
    }
    with path.open("wb") as file:
        file.write("".join(f"{key} {' '.join(map(str, words))}\n" for key, words in header.items()).encode())
        file.write(np.ascontiguousarray(cloud.astype(packed, copy=False)).reshape(-1).view(np.uint8).data)
