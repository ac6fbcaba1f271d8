"""From any sensor's points to what the weights were trained on: valid, level, and with one intensity scale."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.ops.cpu.arrays import F32
from point_perception.ops.jit import kernel
from point_perception.pipeline.ground import F64, find_mounting, rotated
from point_perception.pipeline.mounting import Mounting
from point_perception.pipeline.settings import Settings

TYPICAL_INTENSITY = 0.28
"""The mean of a KITTI scan. Clouds are scaled to it, and it stands in where there is no intensity."""

_FARTHEST = 1e15  # Beyond this, squares overflow: such a point is as good as infinite.


class Levelled(NamedTuple):
    """The V valid points of a cloud."""

    points: F32
    """(V, 4) in the level frame, with intensity from 0 to 1."""
    rows: NDArray[np.uint32]
    """(V,) where each is in the input."""
    mounting: Mounting


def normalise(points: F32, settings: Settings, base_from_sensor: F64 | None = None) -> Levelled:
    """Drop invalid points, missing returns (0, 0, 0) and the robot's body from (N, 4) points, and level the rest."""
    body = np.array(settings.body_box or (1, 1, 1, 0, 0, 0), np.float32)
    valid, rows, mean = _valid_points(points, np.float32(settings.min_range), body)
    mounting = find_mounting(valid, settings, base_from_sensor)
    gain = 1 / settings.intensity_scale if settings.intensity_scale else TYPICAL_INTENSITY / (mean or 1)
    _level(valid, mounting.level_from_sensor.astype(np.float32), gain if mean else np.nan)
    return Levelled(valid, rows, mounting)


@kernel
def _valid_points(points: F32, min_range: np.float32, body: F32) -> tuple[F32, NDArray[np.uint32], float]:
    """The valid points, their rows, and the mean of their finite intensities."""
    valid, rows = np.empty((len(points), 4), np.float32), np.empty(len(points), np.uint32)
    count, measured, total = 0, 0, 0.0
    for i in range(len(points)):
        x, y, z, intensity = points[i, 0], points[i, 1], points[i, 2], points[i, 3]
        squared = x * x + y * y + z * z
        if not (0 < squared < _FARTHEST**2 and squared >= min_range * min_range):
            continue
        if body[0] <= x <= body[3] and body[1] <= y <= body[4] and body[2] <= z <= body[5]:
            continue
        row = np.uint32(count)
        valid[row, 0], valid[row, 1], valid[row, 2], valid[row, 3], rows[row] = x, y, z, intensity, i
        count += 1
        if abs(intensity) < np.inf:
            measured, total = measured + 1, total + max(intensity, 0.0)
    return valid[:count], rows[:count], total / max(measured, 1)


@kernel
def _level(points: F32, matrix: F32, gain: float) -> None:
    for i in range(len(points)):
        x, y, z = rotated(matrix, points[i, 0], points[i, 1], points[i, 2])
        intensity = points[i, 3] * gain
        points[i, 0], points[i, 1], points[i, 2] = x, y, z + matrix[2, 3]
        points[i, 3] = min(max(intensity, 0.0), 1.0) if abs(intensity) < np.inf else TYPICAL_INTENSITY
