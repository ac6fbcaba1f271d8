"""Headerless scans: KITTI's four floats a point and nuScenes' five."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError, check_point_count

_FIELDS = ("x", "y", "z", "intensity", "ring")
_PROBE = 1000  # points looked at to judge the layout


def read_raw(path: Path) -> NDArray[np.void]:
    """The file's points as records. Five columns are told from four by the name `.pcd.bin` or by a ring column."""
    values = _read_floats(path)
    five = path.name.lower().endswith(".pcd.bin") or (len(values) % 5 == 0 and _has_rings(values))
    names = _FIELDS if five else _FIELDS[:4]
    return _as_rows(values, len(names), path).reshape(-1).view(np.dtype([(name, "<f4") for name in names]))


def read_kitti_scan(path: Path) -> NDArray[np.float32]:
    """(N, 4) x, y, z, reflectance."""
    return _as_rows(_read_floats(path), 4, path)


def _read_floats(path: Path) -> NDArray[np.float32]:
    if not path.is_file():
        raise PerceptionError(f"there is no scan {path}")
    size = path.stat().st_size
    check_point_count(size // (4 * len(_FIELDS)))
    if not size or size % 4:
        raise PerceptionError(f"{path} is truncated or is not a scan: it has {size:,} bytes")
    return np.fromfile(path, "<f4")


def _has_rings(values: NDArray[np.float32]) -> bool:
    """Whether every fifth float is a beam number. With four columns that would hit x, y and z in turn."""
    rows = _sample(values.reshape(-1, 5))
    with np.errstate(invalid="ignore"):
        rings = rows[:, 4]
        return bool(np.all((rings >= 0) & (rings < 512) & (rings % 1 == 0)) and np.any(rows[:, 0] % 1 > 0))


def _as_rows(values: NDArray[np.float32], columns: int, path: Path) -> NDArray[np.float32]:
    """With no header to check, another type shows as absurd magnitudes, and another width as negative intensity."""
    if len(values) % columns:
        raise PerceptionError(
            f"{path} is truncated or is not a scan: {values.nbytes:,} bytes are not a whole number of "
            f"{4 * columns}-byte points"
        )
    rows = values.reshape(-1, columns)
    check_point_count(len(rows))
    with np.errstate(invalid="ignore"):
        sizes = np.abs(_sample(rows)[:, :3])
        absurd = np.isfinite(sizes) & (sizes != 0) & ((sizes > 1e8) | (sizes < 1e-25))
        if absurd.mean() > 0.05 or np.mean(_sample(rows)[:, 3] < 0) > 0.1:
            raise PerceptionError(
                f"{path} does not hold float32 x, y, z, intensity as KITTI and nuScenes do: save it as .pcd or .npy"
            )
    return rows


def _sample(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _PROBE)).astype(int)]
