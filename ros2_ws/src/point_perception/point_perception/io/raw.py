"""Headerless scans: KITTI's four floats a point and nuScenes' five."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError, check_point_count

_FIELDS = ("x", "y", "z", "intensity", "ring")
_PROBE = 4000  # floats


def read_raw(path: Path) -> NDArray[np.void]:
    """The file's points as records. Five columns are told from four by the name `.pcd.bin` or by a ring column."""
    five = path.name.lower().endswith(".pcd.bin") or (path.stat().st_size % 20 == 0 and _has_rings(path))
    names = _FIELDS if five else _FIELDS[:4]
    return _read_floats(path, len(names)).reshape(-1).view(np.dtype([(name, "<f4") for name in names]))


def read_kitti_scan(path: Path) -> NDArray[np.float32]:
    """(N, 4) x, y, z, reflectance."""
    return _read_floats(path, 4)


def _read_floats(path: Path, columns: int) -> NDArray[np.float32]:
    if not path.is_file():
        raise PerceptionError(f"there is no scan {path}")
    size = path.stat().st_size
    if size % (4 * columns):
        raise PerceptionError(
            f"{path} is cut short or is not a scan: {size:,} bytes are not a whole number of {4 * columns}-byte points"
        )
    check_point_count(size // (4 * columns), str(path))
    return np.fromfile(path, "<f4").reshape(-1, columns)


def _has_rings(path: Path) -> bool:
    """Whether every fifth float is a beam number. With four columns that would hit x, y and z in turn."""
    values = np.fromfile(path, "<f4", _PROBE)
    rings = values[4::5]
    with np.errstate(invalid="ignore"):
        return bool(np.all((rings >= 0) & (rings < 512) & (rings % 1 == 0)) and np.any(values[::5] % 1 > 0))
