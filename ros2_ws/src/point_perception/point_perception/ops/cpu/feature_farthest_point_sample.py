"""Farthest point sampling in the space of coordinates and features together."""

import numpy as np

from point_perception.ops.cpu.arrays import F32, I64
from point_perception.ops.cpu.lanes import WIDTH, equal, first_lane, largest, load, minimum, splat, store
from point_perception.ops.jit import kernel


@kernel
def feature_farthest_point_sample(values: F32, count: int) -> I64:
    """(count,) indices into (N, D) rows. Blocks of 16 rows lie column by column, so that a lane is a row."""
    blocks, columns = -(-len(values) // WIDTH), -(-values.shape[1] // 2) * 2
    table = np.zeros((blocks, columns, WIDTH), np.float32)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            table[row // WIDTH, column, row % WIDTH] = values[row, column]
    distance = np.full(blocks * WIDTH, np.inf, np.float32)
    distance[len(values) :] = 0

    picks, last = np.zeros(count, np.int64), np.zeros(columns, np.float32)
    for step in range(1, count):
        last[: values.shape[1]] = values[picks[step - 1]]
        best = np.float32(0)
        for block in range(blocks):
            even = odd = splat(0)  # Two sums, so that one does not wait for the other.
            for pair in range(columns // 2):
                start = (block * columns + 2 * pair) * WIDTH
                a = load(table, start) - splat(last[2 * pair])
                b = load(table, start + WIDTH) - splat(last[2 * pair + 1])
                even, odd = even + a * a, odd + b * b
            nearer = minimum(even + odd, load(distance, block * WIDTH))
            store(distance, block * WIDTH, nearer)
            if largest(nearer) > best:
                best = largest(nearer)
                picks[step] = block * WIDTH + first_lane(equal(nearer, splat(best)))
    return picks
