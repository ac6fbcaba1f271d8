"""The first k points in each of several shells round each centre, from one index."""

from collections.abc import Sequence

import numpy as np

from point_perception.ops.cpu.arrays import F32, I64, squared_distances
from point_perception.ops.cpu.lanes import WIDTH, equal, first_lane, less, splat
from point_perception.ops.cpu.tiles import Tiles, build_tiles, tile_at
from point_perception.ops.jit import kernel
from point_perception.ops.threads import parallel_ranges


def shell_query(xyz: F32, centres: F32, shells: Sequence[tuple[float, float, int]]) -> list[I64]:
    """(M, k) indices into (N, 3) points for each (min_radius, radius, k)."""
    tiles = build_tiles(xyz, float(max(radius for _, radius, _ in shells)))
    found = [np.empty((len(centres), k), np.int64) for _, _, k in shells]

    def search(start: int, stop: int) -> None:
        for (inner, outer, _), out in zip(shells, found, strict=True):
            _search(tiles, centres[start:stop], np.float32(inner), np.float32(outer), out[start:stop])

    parallel_ranges(search, len(centres), 2048)
    return found


@kernel
def _search(tiles: Tiles, centres: F32, inner: np.float32, outer: np.float32, out: I64) -> None:
    planes, indices, starts, side, per_metre = tiles
    low, high, k = splat(inner * inner), splat(outer * outer), out.shape[1]
    for m in range(len(centres)):
        x, y, z = splat(centres[m, 0]), splat(centres[m, 1]), splat(centres[m, 2])
        tile = tile_at(centres[m, 0] * per_metre, centres[m, 1] * per_metre, side)
        start, stop, count = np.int64(starts[tile]), starts[tile + 1], 0
        while start < stop and count < k:
            hits = 0
            for part in range(0, min(4 * WIDTH, stop - start), WIDTH):
                d = squared_distances(planes, start + part, x, y, z)
                hits |= (less(d, high) & ~less(d, low) | equal(d, splat(0))) << part
            if stop - start < 4 * WIDTH:
                hits &= (1 << (stop - start)) - 1
            while hits and count < k:
                out[m, count] = indices[start + first_lane(hits)]
                hits &= hits - 1
                count += 1
            start += 4 * WIDTH
        padding = out[m, 0] if count else 0
        for slot in range(count, k):
            out[m, slot] = padding
