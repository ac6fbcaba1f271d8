"""From a levelled cloud of any size to a network's fixed input, without randomness.

If voxels are too many, near or far ones go first. They are shuffled by a hash of their position, since a ball query
takes the first neighbours that it meets.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.models.manifest import Input
from point_perception.ops.cpu.arrays import F32, I32, I64
from point_perception.ops.jit import kernel
from point_perception.pipeline.normalise import TYPICAL_INTENSITY
from point_perception.pipeline.voxels import COLUMNS, voxelise

PADDING = (0.0, 0.0, -50.0)
"""Where unused rows lie, far from any real point. Row 0 is always one: it is what an empty ball gives."""

_PADDING_ROW = np.array([*PADDING, TYPICAL_INTENSITY, 0, 0, 0, 0], np.float32)
_RANKS = 1 << 15


class Sample(NamedTuple):
    """A network's input, and the way back to the points."""

    batch: F32
    """(views, points, 3 + features)."""
    voxels: I64
    """(views, points) the voxel in each row, or -1 for padding."""
    voxel_of_point: I32
    """(V,) or -1 for a point outside the model's range."""
    table: F32
    """A row per voxel, which begins with its centroid in the level frame."""


def view_yaws(spec: Input) -> NDArray[np.float64]:
    """The bearing at which each view looks."""
    return np.arange(0, spec.views, dtype=np.float64) * (2 * np.pi / spec.views)


def sample(points: F32, elevation: F32, spec: Input) -> Sample:
    """The input that `spec` describes, from (V, 4) levelled points and their (V,) elevations."""
    table, hashes, voxel_of_point = voxelise(points, elevation, spec)
    columns = np.array([0, 1, 2, *(COLUMNS[name] for name in spec.features)], np.uint8)
    batch = np.empty((spec.views, spec.points, len(columns)), np.float32)
    voxels = np.full((spec.views, spec.points), -1)
    least_cosine = math.cos(math.radians(spec.field_of_view / 2)) if spec.field_of_view < 360 else -2.0
    for view, yaw in enumerate(view_yaws(spec).tolist()):
        _choose(table, hashes, yaw, least_cosine, spec.thin == "near", voxels[view, 1:])
        _write_rows(table, voxels[view], columns, yaw, spec.sensor_height, batch[view])
    return Sample(batch, voxels, voxel_of_point, table)


@kernel
def _choose(table: F32, hashes: NDArray[np.uint64], yaw: float, least_cosine: float, thin_near: bool, out: I64) -> None:
    """Write as many of the voxels in view as fit, in the order of their hashes' top bits."""
    cos, sin = np.float32(math.cos(yaw)), np.float32(math.sin(yaw))
    ranks, counts = np.empty(len(table), np.uint16), np.zeros(_RANKS + 1, np.int32)
    for v in range(len(table)):
        x, y = table[v, 0], table[v, 1]
        chance = np.float32(hashes[v] >> np.uint64(24) & np.uint64(_RANKS - 1))
        far = np.float32(0.05) + table[v, 7] * table[v, 7]
        rank = np.int32(chance * np.float32(0.05) / far if thin_near else chance * min(far + np.float32(0.15), 1))
        ranks[v] = rank if x * cos + y * sin >= np.float32(least_cosine) * math.sqrt(x * x + y * y) else _RANKS
        counts[ranks[v]] += 1
    limit, room = 0, len(out)
    while limit < _RANKS and counts[limit] <= room:
        limit, room = limit + 1, room - counts[limit]
    starts = np.zeros((1 << 16) + 1, np.int32)
    for v in range(len(table)):
        starts[(hashes[v] >> np.uint64(48)) + np.uint64(1)] += ranks[v] < limit
    for bucket in range(1 << 16):
        starts[bucket + 1] += starts[bucket]
    for v in range(len(table)):
        if ranks[v] < limit:
            out[starts[hashes[v] >> np.uint64(48)]] = v
            starts[hashes[v] >> np.uint64(48)] += 1


@kernel
def _write_rows(table: F32, voxels: I64, columns: NDArray[np.uint8], yaw: float, height: float, out: F32) -> None:
    cos, sin = np.float32(math.cos(yaw)), np.float32(math.sin(yaw))
    for row in range(len(voxels)):
        if voxels[row] < 0:
            for column in range(len(columns)):
                out[row, column] = _PADDING_ROW[columns[column]]
            continue
        v = np.uint32(voxels[row])
        x, y, z = table[v, 0], table[v, 1], table[v, 2]
        out[row, 0], out[row, 1], out[row, 2] = cos * x + sin * y, cos * y - sin * x, z - np.float32(height)
        for feature in range(len(columns) - 3):
            out[row, 3 + feature] = table[v, columns[3 + feature]]
