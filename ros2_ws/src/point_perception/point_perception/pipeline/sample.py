"""From a levelled cloud of any size to a network's fixed input, without randomness.

Points are merged per voxel, coarser on the ground. If voxels are still too many, near ones go first. They are
shuffled by a hash of their position, since a ball query takes the first neighbours that it meets.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.models.manifest import Input
from point_perception.ops.cpu.arrays import F32, I32, I64
from point_perception.ops.jit import kernel
from point_perception.pipeline.normalise import TYPICAL_INTENSITY

GROUND = 0.25
"""Points up to this elevation are ground."""
PADDING = (0.0, 0.0, -50.0)
"""Where unused rows lie, far from any real point. Row 0 is always one: it is what an empty ball gives."""

_COLUMNS = {"intensity": 3, "elevation": 4, "roughness": 5, "height": 6, "range": 7}
_PADDING_ROW = np.array([*PADDING, TYPICAL_INTENSITY, 0, 0, 0, 0], np.float32)
_TALLEST = 40.0
_RANKS = 1 << 15
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Sample(NamedTuple):
    """A network's input, and the way back to the points."""

    batch: F32
    """(views, points, 3 + features)."""
    voxels: I64
    """(views, points) the voxel in each row, or -1 for padding."""
    voxel_of_point: I32
    """(V,) or -1 for a point outside the model's range."""
    centroids: F32
    """(voxels, 3) in the level frame."""


def view_yaws(spec: Input) -> NDArray[np.float64]:
    """The bearing at which each view looks."""
    return np.linspace(0, 2 * np.pi, spec.views, endpoint=False)


def sample(points: F32, elevation: F32, spec: Input) -> Sample:
    """The input that `spec` describes, from (V, 4) levelled points and their (V,) elevations."""
    table, hashes, voxel_of_point = _voxelise(
        points, elevation, spec.voxel, spec.ground_voxel, spec.max_range, *map(float, spec.elevation)
    )
    columns = np.array([0, 1, 2, *(_COLUMNS[name] for name in spec.features)], np.uint8)
    batch = np.empty((spec.views, spec.points, len(columns)), np.float32)
    voxels = np.full((spec.views, spec.points), -1)
    least_cosine = math.cos(math.radians(spec.field_of_view / 2)) if spec.field_of_view < 360 else -2.0
    for view, yaw in enumerate(view_yaws(spec).tolist()):
        _choose(table, hashes, yaw, least_cosine, voxels[view, 1:])
        _write_rows(table, voxels[view], columns, yaw, spec.sensor_height, batch[view])
    return Sample(batch, voxels, voxel_of_point, table[:, :3])


@kernel
def _voxelise(
    points: F32, elevation: F32, size: float, ground_size: float, max_range: float, low: float, high: float
) -> tuple[F32, NDArray[np.uint64], I32]:
    """A row per voxel (centroid, then _COLUMNS), a hash of its position, and each point's voxel."""
    keys = np.empty(len(points), np.uint64)
    fine, coarse, shift = np.float32(1 / size), np.float32(1 / ground_size), np.float32(1 << 17)
    for i in range(len(points)):
        x, y, z, on_ground = points[i, 0], points[i, 1], points[i, 2], elevation[i] < GROUND
        inside = (
            (x * x + y * y < max_range * max_range)
            & (abs(z) < _TALLEST)
            & (low <= elevation[i])
            & (elevation[i] <= high)
        )
        scale = coarse if on_ground else fine
        # Layers are centred on z = 0, so that flat ground is not cut in two.
        u, v, w = (
            np.int32(x * scale + shift),
            np.int32(y * scale + shift),
            np.int32(z * scale + np.float32(0.5) + shift),
        )
        keys[i] = (np.int64(u) << 40 | np.int64(v) << 20 | np.int64(w) << 1 | on_ground) if inside else 0

    bits = max(8, math.ceil(math.log2(1.25 * len(points) + 1)))
    slots, hashes = np.full(1 << bits, -1, np.int32), np.empty(len(points), np.uint64)
    table, voxel_of_point = np.empty((len(points), 8), np.float32), np.empty(len(points), np.int32)
    count, voxel, previous = 0, -1, np.uint64(0)
    for i in range(len(points)):
        if keys[i] != previous:
            previous, voxel = keys[i], -1
            if previous:
                mixed = previous * _MIX
                mixed = (mixed ^ mixed >> np.uint64(32)) * _MIX  # Reversible, so equal hashes mean equal keys.
                slot = np.int64(mixed >> np.uint64(64 - bits))
                while slots[slot] >= 0 and hashes[slots[slot]] != mixed:
                    slot = (slot + 1) & (len(slots) - 1)
                if slots[slot] < 0:
                    slots[slot], hashes[count] = count, mixed
                    for column in range(8):
                        table[count, column] = 0
                    table[count, 6] = points[i, 2]
                    count += 1
                voxel = slots[slot]
        voxel_of_point[i] = voxel
        if voxel >= 0:
            own = np.uint32(voxel)
            for column in range(4):
                table[own, column] += points[i, column]
            table[own, 4] += elevation[i]
            table[own, 5] += (points[i, 2] - table[own, 6]) ** 2
            table[own, 7] += 1
    for row in range(count):
        share = 1 / table[row, 7]
        for column in range(6):
            table[row, column] *= share
        variance = max(table[row, 5] - (table[row, 2] - table[row, 6]) ** 2, 0.0)
        table[row, 4] = math.sqrt(max(table[row, 4], -0.04) + 0.04) - 0.2  # The first decimetres tell most.
        table[row, 5] = 3 * math.sqrt(math.sqrt(variance))
        table[row, 6] = table[row, 2] / (1 + abs(table[row, 2]))
        table[row, 7] = math.sqrt(math.sqrt(table[row, 0] ** 2 + table[row, 1] ** 2) / 70)
    return table[:count], hashes[:count], voxel_of_point


@kernel
def _choose(table: F32, hashes: NDArray[np.uint64], yaw: float, least_cosine: float, out: I64) -> None:
    """Write as many of the voxels in view as fit, in the order of their hashes' top bits."""
    cos, sin = np.float32(math.cos(yaw)), np.float32(math.sin(yaw))
    ranks, counts = np.empty(len(table), np.uint16), np.zeros(_RANKS + 1, np.int32)
    for v in range(len(table)):
        x, y = table[v, 0], table[v, 1]
        chance = np.float32(hashes[v] >> np.uint64(24) & np.uint64(_RANKS - 1))
        rank = np.int32(chance * np.float32(0.05) / (np.float32(0.05) + table[v, 7] * table[v, 7]))  # Lower far away.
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
