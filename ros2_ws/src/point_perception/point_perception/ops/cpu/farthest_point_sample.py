"""Exact farthest point sampling that visits only the points which a pick can change.

Points are sorted along a Z-order curve into leaves of 32, and leaves into nodes of 16. Each knows its bounding box
and its largest distance, and is skipped when the new pick is at least that far from the box.
"""

from typing import Any

import numpy as np

from point_perception.ops.cpu.arrays import F32, I32, I64, squared_distances
from point_perception.ops.cpu.lanes import WIDTH, equal, first_lane, largest, less, load, maximum, minimum, splat, store
from point_perception.ops.jit import inline, kernel

_LEAF = 2 * WIDTH
_NODE = WIDTH * _LEAF


@kernel
def _z_order(xyz: F32) -> I32:
    """Indices that sort the points along the curve, by a radix sort of 30-bit keys."""
    low, extent = np.empty(3, np.float32), 1e-20
    for axis in range(3):
        least = most = xyz[0, axis]
        for i in range(len(xyz)):
            least, most = min(least, xyz[i, axis]), max(most, xyz[i, axis])
        low[axis], extent = least, max(extent, most - least)
    scale = np.float32(1023 / extent)
    spread = np.zeros(1024, np.int64)
    for value in range(1, 1024):
        spread[value] = spread[value >> 1] << 3 | value & 1
    keys, spare = np.empty(len(xyz), np.int64), np.empty(len(xyz), np.int64)
    for i in range(len(xyz)):
        key = 0
        for axis in range(3):
            key |= spread[int((xyz[i, axis] - low[axis]) * scale) & 1023] << axis
        keys[i] = key << 32 | i
    for shift in (32, 42, 52):
        starts = np.zeros(1025, np.uint32)
        for entry in keys:
            starts[(entry >> shift & 1023) + 1] += 1
        for digit in range(1024):
            starts[digit + 1] += starts[digit]
        for entry in keys:
            spare[starts[entry >> shift & 1023]] = entry
            starts[entry >> shift & 1023] += 1
        keys, spare = spare, keys
    return keys.astype(np.int32)


@kernel
def _bounds(planes: F32, run: int) -> F32:
    """(6, runs) lowest, then highest, x, y, z of each run of points; padded to whole lanes."""
    runs = planes.shape[1] // run
    bounds = np.zeros((6, -(-runs // WIDTH) * WIDTH), np.float32)
    for axis in range(3):
        for r in range(runs):
            low = high = load(planes[axis], r * run)
            for start in range(r * run + WIDTH, (r + 1) * run, WIDTH):
                low, high = minimum(low, load(planes[axis], start)), maximum(high, load(planes[axis], start))
            bounds[axis, r], bounds[3 + axis, r] = -largest(splat(0) - low), largest(high)
    return bounds


@inline
def _within_reach(bounds: F32, farthest: F32, start: int, x: Any, y: Any, z: Any) -> Any:
    """A bit for each of 16 boxes that may hold a point whose distance falls. Rounding is monotonic, so none is lost."""
    size = bounds.shape[1]
    dx = minimum(maximum(x, load(bounds, start)), load(bounds, 3 * size + start)) - x
    dy = minimum(maximum(y, load(bounds, size + start)), load(bounds, 4 * size + start)) - y
    dz = minimum(maximum(z, load(bounds, 2 * size + start)), load(bounds, 5 * size + start)) - z
    return less(dx * dx + dy * dy + dz * dz, load(farthest, start))


@inline
def _lowest_index_at(best: Any, distance: F32, leaf_far: F32, node_far: F32, order: I32) -> int:
    """The lowest input index among the points at distance `best`."""
    index = len(order) - 1
    for start in range(0, len(node_far), WIDTH):
        nodes = equal(load(node_far, start), best)
        while nodes:
            node = start + first_lane(nodes)
            nodes &= nodes - 1
            leaves = equal(load(leaf_far, node * WIDTH), best)
            while leaves:
                first = node * _NODE + first_lane(leaves) * _LEAF
                leaves &= leaves - 1
                hits = equal(load(distance, first), best) | equal(load(distance, first + WIDTH), best) << WIDTH
                while hits:
                    index = min(index, order[first + first_lane(hits)])
                    hits &= hits - 1
    return index


@kernel
def farthest_point_sample(xyz: F32, count: int) -> I64:
    """(count,) indices into (N, 3) points."""
    order = _z_order(xyz)
    node_count = -(-len(xyz) // _NODE)
    planes = np.empty((3, node_count * _NODE), np.float32)
    for slot in range(planes.shape[1]):
        for axis in range(3):
            planes[axis, slot] = xyz[order[min(slot, len(xyz) - 1)], axis]
    leaf_bounds, node_bounds = _bounds(planes, _LEAF), _bounds(planes, _NODE)
    distance = np.full(planes.shape[1], np.inf, np.float32)
    leaf_far = np.full(leaf_bounds.shape[1], np.inf, np.float32)
    node_far = np.full(node_bounds.shape[1], np.inf, np.float32)
    distance[len(xyz) :], node_far[node_count:] = 0, 0

    picks = np.zeros(count, np.int64)
    for step in range(1, count):
        last = picks[step - 1]
        x, y, z = splat(xyz[last, 0]), splat(xyz[last, 1]), splat(xyz[last, 2])
        best = splat(0)
        for start in range(0, len(node_far), WIDTH):
            nodes = _within_reach(node_bounds, node_far, start, x, y, z)
            while nodes:
                node = start + first_lane(nodes)
                nodes &= nodes - 1
                leaves = _within_reach(leaf_bounds, leaf_far, node * WIDTH, x, y, z)
                while leaves:
                    leaf = node * WIDTH + first_lane(leaves)
                    leaves &= leaves - 1
                    far = splat(0)
                    for first in (leaf * _LEAF, leaf * _LEAF + WIDTH):
                        nearer = minimum(squared_distances(planes, first, x, y, z), load(distance, first))
                        store(distance, first, nearer)
                        far = maximum(far, nearer)
                    leaf_far[leaf] = largest(far)
                node_far[node] = largest(load(leaf_far, node * WIDTH))
            best = maximum(best, load(node_far, start))
        if largest(best) == 0:
            break
        picks[step] = _lowest_index_at(splat(largest(best)), distance, leaf_far, node_far, order)
    return picks
