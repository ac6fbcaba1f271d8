"""Exact nearest neighbours: search within a short reach, then again, farther, for the queries that it left open."""

import numpy as np

from point_perception.ops.cpu.arrays import F32, I64, squared_distances
from point_perception.ops.cpu.lanes import WIDTH, equal, first_lane, load, minimum, smallest, splat, store
from point_perception.ops.cpu.tiles import Tiles, build_tiles, tile_at
from point_perception.ops.jit import kernel
from point_perception.ops.threads import parallel_ranges

_PROBES = 16
_FEW = 64  # So few queries are cheaper to answer from all points than to build another index for.


def nearest(queries: F32, xyz: F32, k: int) -> tuple[I64, F32]:
    """(Q, k) indices into (N >= k, 3) points, and squared distances: nearest first, the lowest index on a tie."""
    count, queries = len(queries), queries[: _before_repeats(queries)]
    indices, squared = np.zeros((count, k), np.int64), np.full((count, k), np.inf, np.float32)

    def search(todo: I64, reach: float) -> None:
        tiles = build_tiles(xyz, reach) if reach < np.inf else everything
        parallel_ranges(lambda a, b: _search(tiles, queries, todo[a:b], indices, squared), len(todo), 4096)

    # One tile with every point. It tells, for a few queries, how far neighbours typically are.
    planes = np.zeros((3, len(xyz) + WIDTH), np.float32)
    planes[:, : len(xyz)] = xyz.T
    everything = Tiles(planes, np.arange(planes.shape[1], dtype=np.int32), np.array([0, len(xyz)], np.int32), 1, 0.0)
    todo, reach = np.arange(len(queries)), 0.0
    while len(todo) > _FEW and len(xyz) > _FEW and reach < np.inf:
        probes = todo[:: len(todo) // _PROBES].copy()
        search(probes, np.inf)
        # Where queries are few beside the points, another index would cost more than a reach that serves them all.
        rank, margin = (-1, 2.0) if 8 * len(todo) < len(xyz) else (len(probes) * 3 // 4, 1.3)
        reach = max(margin * float(np.sqrt(np.sort(squared[probes, -1])[rank])), 2 * reach, 1e-3)
        search(todo, reach)
        todo = todo[~(squared[todo, -1] <= np.float64(reach) ** 2)]
    search(todo, np.inf)
    if len(queries) < count:
        indices[len(queries) :], squared[len(queries) :] = indices[len(queries) - 1], squared[len(queries) - 1]
    return indices, squared


@kernel
def _before_repeats(queries: F32) -> int:
    """How many are left without the repeats at the end. A small cloud's padding would set the reach for all."""
    for end in range(len(queries), 1, -1):
        for axis in range(3):
            if queries[end - 1, axis] != queries[end - 2, axis]:
                return end
    return min(len(queries), 1)


@kernel
def _search(tiles: Tiles, queries: F32, todo: I64, found: I64, squared: F32) -> None:
    planes, indices, starts, side, per_metre = tiles
    distances = np.empty(len(indices) + WIDTH, np.float32)
    for q in todo:
        x, y, z = splat(queries[q, 0]), splat(queries[q, 1]), splat(queries[q, 2])
        tile = tile_at(queries[q, 0] * per_metre, queries[q, 1] * per_metre, side)
        start, size = starts[tile], starts[tile + 1] - starts[tile]
        for part in range(0, size, WIDTH):
            store(distances, part, squared_distances(planes, start + part, x, y, z))
        store(distances, size, splat(np.inf))
        for rank in range(found.shape[1]):
            least = splat(np.inf)
            for part in range(0, size, WIDTH):
                least = minimum(load(distances, part), least)
            best = smallest(least)
            squared[q, rank] = best
            for part in range(0, size if best < np.inf else 0, WIDTH):
                hits = equal(load(distances, part), splat(best))
                if hits:
                    found[q, rank] = indices[start + part + first_lane(hits)]
                    distances[part + first_lane(hits)] = np.inf
                    break
