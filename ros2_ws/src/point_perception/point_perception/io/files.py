"""Files that hold one cloud. To add a format, write a function from a path to records and list it in READERS."""

import os
from collections.abc import Callable
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError, check_point_count
from point_perception.io import pointcloud2
from point_perception.io.pcd import read_pcd
from point_perception.io.pointcloud2 import Records
from point_perception.io.raw import read_raw

_MOST_COLUMNS = 16


def _read_npy(path: Path) -> Records:
    """A structured array, or rows of x, y, z and perhaps intensity and more, which may be (height, width, columns)."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise PerceptionError(f"it is truncated or is not an array of numbers: {error}") from error
    if array.dtype.names:
        check_point_count(array.size)
        pointcloud2.point_fields(array.dtype)
        return np.array(array)
    if array.dtype.kind not in "fiu" or array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= _MOST_COLUMNS:
        raise PerceptionError(f"it holds {array.dtype} of shape {array.shape}; a cloud is (N, 3) or (N, 4) numbers")
    check_point_count(array.size // array.shape[-1])
    names = ["x", "y", "z", "intensity", *(f"column{index}" for index in range(4, _MOST_COLUMNS))][: array.shape[-1]]
    kind = "<f8" if array.dtype.itemsize == 8 else "<f4"
    return np.array(array, kind, order="C").view([(name, kind) for name in names])[..., 0]


def _read_cdr(path: Path) -> Records:
    """One serialised ROS 2 PointCloud2."""
    from point_perception.io.messages import CLOUD, deserialize

    return pointcloud2.records(deserialize(path.read_bytes(), CLOUD))


READERS: dict[str, Callable[[Path], Records]] = {
    ".pcd": read_pcd,
    ".bin": read_raw,
    ".npy": _read_npy,
    ".cdr": _read_cdr,
}


def read_records(path: Path, intensity_field: str | None = None) -> tuple[Records, NDArray[np.float32]]:
    """The file's points with all their fields, (height, width) if organised, and the same as (N, 4) floats."""
    if not path.is_file():
        raise PerceptionError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if (reader := READERS.get(path.suffix.lower())) is None:
        raise PerceptionError(f"{path} is not a cloud file: those end in {', '.join(READERS)}")
    try:
        records = reader(path)
        pointcloud2.coordinate_fields(records)
        return records, pointcloud2.points_from_records(records, intensity_field)
    except OSError as error:
        raise PerceptionError(f"cannot read {path}: {error.strerror}") from error
    except PerceptionError as error:
        if str(path) in str(error):
            raise
        raise PerceptionError(f"{path}: {error}") from error


def read_cloud(path: str | os.PathLike[str], intensity_field: str | None = None) -> NDArray[np.float32]:
    """(N, 4) x, y, z, intensity from a .pcd, .bin (KITTI or nuScenes), .npy or .cdr file.

    There is a row for every point in the file, invalid ones included. Intensity keeps the file's scale, and is 0
    where it has none. A file that is missing, truncated or without x, y and z raises PerceptionError.
    """
    return read_records(Path(path), intensity_field)[1]
