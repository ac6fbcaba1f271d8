"""Merging points per voxel, coarser or finer on the ground. Each pass is a loop of its own, so that it vectorises."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.models.manifest import Input
from point_perception.ops.cpu.arrays import F32, I32, point_at, point_count
from point_perception.ops.jit import kernel

U64 = NDArray[np.uint64]

GROUND = 0.25
"""Points up to this elevation are ground."""
COLUMNS = {"intensity": 3, "elevation": 4, "roughness": 5, "height": 6, "range": 7}
"""Where each feature lies in a voxel's row, after its centroid."""

_TALLEST = 40.0
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Voxels(NamedTuple):
    """Voxels in the order of their first points."""

    table: F32
    """(voxels, 8) centroid, then COLUMNS."""
    hashes: U64
    """(voxels,) of their positions."""
    of_point: I32
    """(V,) or -1 for a point outside the model's range."""


def voxelise(points: F32, elevation: F32, spec: Input) -> Voxels:
    """The voxels that `spec` describes, of (V, 4) levelled points with (V,) elevations."""
    limits = np.array([1 / spec.voxel, 1 / spec.ground_voxel, spec.max_range**2, *spec.elevation], np.float32)
    return _voxelise(points, elevation, limits)


@kernel
def _voxelise(points: F32, elevation: F32, limits: F32) -> Voxels:
    hashes, of_point = _numbered(_hashes(points.ravel(), elevation, limits))
    return Voxels(_means(points.ravel(), elevation, of_point, len(hashes)), hashes, of_point)


@kernel
def _hashes(flat: F32, elevation: F32, limits: F32) -> U64:
    """(V,) equal for the points of one voxel and for no others, since the mixing is reversible. 0 is outside."""
    fine, coarse, farthest_squared, low, high = limits
    hashes, shift = np.empty(len(elevation), np.uint64), np.float32(1 << 17)
    for i in range(point_count(flat)):
        (x, y, z, _), above = point_at(flat, i), elevation[i]
        inside = (x * x + y * y < farthest_squared) & (abs(z) < np.float32(_TALLEST)) & (low <= above) & (above <= high)
        on_ground = above < np.float32(GROUND)
        scale = coarse if on_ground else fine
        u, v = np.int32(x * scale + shift), np.int32(y * scale + shift)
        w = np.int32(z * scale + np.float32(0.5) + shift)  # Centred on z = 0, so that flat ground is not cut in two.
        mixed = np.uint64(np.int64(u) << 40 | np.int64(v) << 20 | np.int64(w) << 1 | on_ground) * _MIX
        hashes[i] = (mixed ^ mixed >> np.uint64(32)) * _MIX * np.uint64(inside)
    return hashes


@kernel
def _numbered(hashes: U64) -> tuple[U64, I32]:
    """The distinct hashes but 0, and each one's index among them. Neighbours in a scan mostly share one look-up."""
    runs, indices = np.zeros(len(hashes) + 1, np.uint64), np.empty(len(hashes), np.int32)
    last, previous = 0, np.uint64(0)
    for i in range(len(hashes)):
        last, previous = last + (hashes[i] != previous), hashes[i]
        runs[np.uint64(last)], indices[i] = previous, last

    bits = math.ceil(math.log2(2 * last + 2))
    slots, wrap = np.zeros(1 << bits, np.uint32), np.uint64((1 << bits) - 1)
    distinct, of_run, count = np.empty(last + 2, np.uint64), np.empty(last + 1, np.int32), np.uint32(1)
    for run in range(last + 1):
        wanted, slot = runs[run], runs[run] >> np.uint64(64 - bits)
        distinct[0] = distinct[count] = wanted  # An empty slot holds 0, so one test ends the search there too.
        while distinct[slots[slot]] != wanted:
            slot = (slot + np.uint64(1)) & wrap
        new = np.uint32((slots[slot] == 0) & (wanted != 0))
        slots[slot] += count * new
        of_run[run], count = np.int32(slots[slot]) - 1, np.uint32(count + new)
    for i in range(len(hashes)):
        indices[i] = of_run[np.uint32(indices[i])]
    return distinct[1:count], indices


@kernel
def _means(flat: F32, elevation: F32, of_point: I32, count: int) -> F32:
    table = np.zeros((count + 1, 8), np.float32)  # Row 0 collects the points outside.
    for i in range(len(of_point)):  # Heights are squared about one of the voxel's own, or rounding would swamp them.
        table[np.uint32(of_point[i] + 1), 6] = point_at(flat, i)[2]
    for i in range(len(of_point)):
        own, point = np.uint32(of_point[i] + 1), point_at(flat, i)
        for column in range(4):
            table[own, column] += point[column]
        table[own, 4] += elevation[i]
        table[own, 5] += (point[2] - table[own, 6]) ** 2
        table[own, 7] += np.float32(1)
    zero, one, knee = np.float32(0), np.float32(1), np.float32(0.2)
    for row in range(len(table)):
        share = one / table[row, 7]
        for column in range(6):
            table[row, column] *= share
        x, y, z = table[row, 0], table[row, 1], table[row, 2]
        variance = max(table[row, 5] - (z - table[row, 6]) ** 2, zero)
        table[row, 4] = np.sqrt(max(table[row, 4] + knee**2, zero)) - knee  # Low heights tell most.
        table[row, 5] = np.float32(3) * np.sqrt(np.sqrt(variance))
        table[row, 6] = z / (one + abs(z))
        table[row, 7] = np.sqrt(np.sqrt(x * x + y * y) * np.float32(1 / 70))
    return table[1:]
