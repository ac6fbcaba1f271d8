"""The sensor's mounting, from the plane of the ground in its cloud."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.ops.cpu.arrays import F32, point_at, point_count
from point_perception.ops.jit import inline, kernel
from point_perception.pipeline.mounting import Mounting, tilt_of
from point_perception.pipeline.settings import Settings

F64 = NDArray[np.float64]

_PLANE_CELLS = 96
_OUTSIDE = _PLANE_CELLS**2
_PLANE_RANGES = (24.0, 72.0)  # A long-range sensor may see too little ground nearby.
_ON_PLANE = 0.12
_STEEPEST = math.tan(math.radians(50))
_FEWEST_CELLS, _LEAST_SHARE = 16, 0.2
_TRIPLES = np.random.RandomState(0).random_sample((192, 3))  # Fixed draws: the same cloud gives the same plane.


def find_mounting(points: F32, settings: Settings, base_from_sensor: F64 | None) -> Mounting:
    """The mounting of the sensor that saw (N, 4) valid points.

    Stated settings come first, then the tilt of the transform to the robot's base, then the ground in the cloud.
    The transform's height counts only where no ground is seen, since a base frame often lies above the ground.
    """
    roll, pitch = (None, None) if base_from_sensor is None else tilt_of(base_from_sensor[2, :3])
    roll = roll if settings.sensor_roll is None else settings.sensor_roll
    pitch = pitch if settings.sensor_pitch is None else settings.sensor_pitch
    rotation = Mounting(0, roll or 0, pitch or 0, "assumed").level_from_sensor[:3, :3]

    for reach in _PLANE_RANGES:
        lowest = _lowest_per_cell(points, rotation.astype(np.float32), reach)
        found, (slope_x, slope_y, offset) = _fit_plane(lowest, _TRIPLES, _ON_PLANE * math.sqrt(reach / 24))
        if found:
            break
    seen_roll, seen_pitch = tilt_of(rotation.T @ [-slope_x, -slope_y, 1])
    tilt = (seen_roll if roll is None else roll), (seen_pitch if pitch is None else pitch)
    if settings.sensor_height is not None:
        return Mounting(settings.sensor_height, *tilt, "stated")
    if found:
        return Mounting(-float(offset) / math.hypot(slope_x, slope_y, 1), *tilt, "estimated")
    if base_from_sensor is not None:
        return Mounting(float(base_from_sensor[2, 3]), *tilt, "stated")
    return Mounting(-float(np.percentile(lowest[:, 2], 10)) if len(lowest) else 0.0, *tilt, "assumed")


@kernel
def _lowest_per_cell(points: F32, rotation: F32, reach: float) -> F64:
    """(cells, 3) the lowest point of each occupied cell, after the rotation."""
    flat, turn = points.ravel(), rows_of(rotation)
    cells, heights = _cells(flat, turn, reach)
    lowest, rows = np.full(_OUTSIDE + 1, np.inf, np.float32), np.full(_OUTSIDE + 1, -1, np.int32)
    for i in range(len(points)):
        if heights[i] < lowest[cells[i]]:
            lowest[cells[i]], rows[cells[i]] = heights[i], i
    found, count = np.empty((_OUTSIDE, 3)), 0
    for cell in range(_OUTSIDE):
        if rows[cell] >= 0:
            found[count, 0], found[count, 1], found[count, 2] = rotated(turn, point_at(flat, rows[cell]))
            count += 1
    return found[:count]


@kernel
def _cells(flat: F32, turn: Any, reach: float) -> tuple[NDArray[np.uint16], F32]:
    """Each point's cell and height."""
    scale, middle = np.float32(_PLANE_CELLS / 2 / reach), np.float32(_PLANE_CELLS / 2)
    cells, heights = np.empty(point_count(flat), np.uint16), np.empty(point_count(flat), np.float32)
    for i in range(point_count(flat)):
        x, y, heights[i] = rotated(turn, point_at(flat, i))
        inside = max(abs(x), abs(y)) * scale < middle - np.float32(0.01)
        cells[i] = np.int32(x * scale + middle) * _PLANE_CELLS + np.int32(y * scale + middle) if inside else _OUTSIDE
    return cells, heights


@inline
def rows_of(matrix: F32) -> Any:
    """The rotation in a matrix as tuples, which a loop can keep in registers."""
    a, b, c = matrix[0], matrix[1], matrix[2]
    return (a[0], a[1], a[2]), (b[0], b[1], b[2]), (c[0], c[1], c[2])


@inline
def rotated(rows: Any, point: Any) -> tuple[np.float32, np.float32, np.float32]:
    """A point's x, y and z times a rotation from `rows_of`."""
    (a, b, c), x, y, z = rows, point[0], point[1], point[2]
    return a[0] * x + a[1] * y + a[2] * z, b[0] * x + b[1] * y + b[2] * z, c[0] * x + c[1] * y + c[2] * z


@kernel
def _fit_plane(cells: F64, triples: F64, tolerance: float) -> tuple[bool, tuple[float, float, float]]:
    """Whether there is ground, and (a, b, c) of z = a x + b y + c: the plane with most cells on it and few under it."""
    plane, best = (0.0, 0.0, 0.0), 0.0
    if len(cells) < _FEWEST_CELLS:
        return False, plane
    some, weights = cells[:: 1 + len(cells) // 400].T.copy(), np.ones(len(cells))
    three = np.empty((3, 3))
    for triple in triples:
        for corner in range(3):
            for axis in range(3):  # Assigning whole rows would take seconds longer to compile.
                three[corner, axis] = cells[int(triple[corner] * len(cells)), axis]
        (a, b, c), spread = _least_squares(three, weights)
        if spread > 0 and math.hypot(a, b) < _STEEPEST:
            on, under = 0, 0
            for i in range(some.shape[1]):
                above = some[2, i] - (a * some[0, i] + b * some[1, i] + c)
                on, under = on + (abs(above) < tolerance), under + (above < -4 * tolerance)
            score = on - under / 2
            if score > best:
                plane, best = (a, b, c), score
    on_plane, spread = 0, 0.0
    for _ in range(10):  # Reweighting settles on the same plane from any good start.
        on_plane = 0
        for i in range(len(cells)):
            above = (cells[i, 2] - (plane[0] * cells[i, 0] + plane[1] * cells[i, 1] + plane[2])) / tolerance
            weights[i] = max(0.0, 1 - above * above / 6) ** 2
            on_plane += abs(above) < 1
        plane, spread = _least_squares(cells, weights)
    # The foot of a wall is a line, and fixes no plane. The lower edge of the view is a slope through the sensor.
    like_an_edge = plane[2] > -0.3 and math.hypot(plane[0], plane[1]) > 0.12
    needed = max(_FEWEST_CELLS, (0.5 if like_an_edge else _LEAST_SHARE) * len(cells))
    found = best > 0 and on_plane >= needed and spread > 0.1
    return found, (plane if found else (0.0, 0.0, 0.0))


@kernel
def _least_squares(xyz: F64, weights: F64) -> tuple[tuple[float, float, float], float]:
    """The plane's (a, b, c), and about the variance of the points along their narrowest direction in xy."""
    total, mx, my, mz, xx, xy, yy, xz, yz = 1e-12, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(len(xyz)):
        w, x, y, z = weights[i], xyz[i, 0], xyz[i, 1], xyz[i, 2]
        total, mx, my, mz = total + w, mx + w * x, my + w * y, mz + w * z
        xx, xy, yy, xz, yz = xx + w * x * x, xy + w * x * y, yy + w * y * y, xz + w * x * z, yz + w * y * z
    mx, my, mz = mx / total, my / total, mz / total
    xx, xy, yy = xx / total - mx * mx, xy / total - mx * my, yy / total - my * my
    xz, yz, determinant = xz / total - mx * mz, yz / total - my * mz, xx * yy - xy * xy
    if determinant < 1e-6:
        return (0.0, 0.0, 0.0), 0.0
    a, b = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
    return (a, b, mz - a * mx - b * my), determinant / (xx + yy)
