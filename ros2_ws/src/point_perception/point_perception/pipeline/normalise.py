"""From any sensor's points to what the weights were trained on: valid, level, and with one intensity scale."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.ops.cpu.arrays import F32, I64, point_at, point_count, set_point
from point_perception.ops.jit import kernel
from point_perception.pipeline.ground import F64, find_mounting, rotated, rows_of
from point_perception.pipeline.mounting import Mounting
from point_perception.pipeline.settings import Settings

TYPICAL_INTENSITY = 0.28
"""The mean of a KITTI scan. Clouds are scaled to it, and it stands in where there is no intensity."""

_FARTHEST = 1e15  # Beyond this, squares overflow: such a point is as good as infinite.


class Levelled(NamedTuple):
    """The V valid points of a cloud."""

    points: F32
    """(V, 4) in the level frame, with intensity from 0 to 1."""
    rows: I64
    """(V,) where each is in the input."""
    mounting: Mounting


def normalise(points: F32, settings: Settings, base_from_sensor: F64 | None = None) -> Levelled:
    """Drop invalid points, missing returns (0, 0, 0) and the robot's body from (N, 4) points, and level the rest."""
    body = np.array(settings.body_box or (1, 1, 1, 0, 0, 0), np.float32)
    points = points.view()
    points.flags.writeable = False  # One compiled form for every input.
    rows = np.flatnonzero(_validity(points.ravel(), np.float32(settings.min_range), body))
    points = points.take(rows, 0) if len(rows) < len(points) else points
    points.flags.writeable = False
    mean = _mean_intensity(points.ravel())
    mounting = find_mounting(points, settings, base_from_sensor)
    gain = 1 / settings.intensity_scale if settings.intensity_scale else TYPICAL_INTENSITY / (mean or 1)
    levelled = _levelled(points.ravel(), mounting.level_from_sensor.astype(np.float32), gain if mean else np.nan)
    return Levelled(levelled.reshape(-1, 4), rows, mounting)


@kernel
def _validity(flat: F32, min_range: np.float32, body: F32) -> NDArray[np.bool_]:
    valid, (x0, y0, z0, x1, y1, z1) = np.empty(point_count(flat), np.bool_), body
    for i in range(point_count(flat)):
        x, y, z, _ = point_at(flat, i)
        squared = x * x + y * y + z * z
        in_body = (x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1) & (z0 <= z) & (z <= z1)
        valid[i] = (squared > 0) & (squared < np.float32(_FARTHEST**2)) & (squared >= min_range * min_range) & ~in_body
    return valid


@kernel
def _mean_intensity(flat: F32) -> float:
    """Of the finite ones."""
    measured, total = 0, 0.0
    for i in range(point_count(flat)):
        intensity = point_at(flat, i)[3]
        if abs(intensity) < np.float32(np.inf):
            measured, total = measured + 1, total + float(max(intensity, np.float32(0)))
    return total / max(measured, 1)


@kernel
def _levelled(flat: F32, matrix: F32, gain: float) -> F32:
    out, turn, height = np.empty(len(flat), np.float32), rows_of(matrix), matrix[2, 3]
    for i in range(point_count(flat)):
        point = point_at(flat, i)
        (x, y, z), intensity = rotated(turn, point), float(point[3]) * gain
        intensity = min(max(intensity, 0.0), 1.0) if abs(intensity) < np.inf else TYPICAL_INTENSITY
        set_point(out, i, (x, y, z + height, np.float32(intensity)))
    return out
