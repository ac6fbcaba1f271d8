"""The spatial index of the neighbour searches.

The xy plane is cut into square tiles. Each lists, in index order, every point within `reach` of it, so that a query
reads one contiguous list. The grid wraps round: memory does not depend on the cloud's extent.
"""

import math
from typing import NamedTuple

import numpy as np

from point_perception.ops.cpu.arrays import F32, I32
from point_perception.ops.cpu.lanes import WIDTH
from point_perception.ops.jit import inline, kernel

_TILE_IN_REACHES = 3.0


class Tiles(NamedTuple):
    """Tile t lists entries starts[t] to starts[t + 1] of `planes` (3, entries) and `indices`."""

    planes: F32
    indices: I32
    starts: I32
    side: int
    per_metre: float


@inline
def tile_at(x: float, y: float, side: int) -> int:
    """The tile at a position given in tiles."""
    return (math.floor(x) & (side - 1)) * side + (math.floor(y) & (side - 1))


@kernel
def build_tiles(xyz: F32, reach: float) -> Tiles:
    """Index (N, 3) points for queries of up to `reach` metres."""
    side = 8
    while side * side < len(xyz) // 4:
        side *= 2
    per_metre, halo = 1 / (_TILE_IN_REACHES * max(reach, 1e-9)), 1.001 / _TILE_IN_REACHES
    # A point lies in up to four tiles. Branches here would be unpredictable, so repeats are written but not counted.
    homes, owners, total = np.empty(4 * len(xyz), np.uint32), np.empty(4 * len(xyz), np.uint32), 0
    for i in range(len(xyz)):
        x, y = xyz[i, 0] * per_metre, xyz[i, 1] * per_metre
        a, b = tile_at(x - halo, y - halo, side), tile_at(x - halo, y + halo, side)
        c, d = tile_at(x + halo, y - halo, side), tile_at(x + halo, y + halo, side)
        for tile, new in ((a, True), (b, b != a), (c, c != a), (d, (b != a) & (c != a))):
            homes[total], owners[total] = tile, i
            total += new
    starts = np.zeros(side * side + 2, np.int32)
    for entry in range(total):
        starts[homes[entry] + 2] += 1
    for tile in range(side * side):
        starts[tile + 2] += starts[tile + 1]
    indices = np.zeros(total + WIDTH, np.int32)
    for entry in range(total):
        indices[starts[homes[entry] + 1]] = owners[entry]
        starts[homes[entry] + 1] += 1
    planes = np.empty((3, len(indices)), np.float32)
    for entry in range(len(indices)):
        point = np.uint32(indices[entry])
        planes[0, entry], planes[1, entry], planes[2, entry] = xyz[point, 0], xyz[point, 1], xyz[point, 2]
    return Tiles(planes, indices, starts, side, per_metre)
