"""A linear layer for use inside kernels. On a few dozen channels, calling oneDNN costs as much as the product."""

import numpy as np

from point_perception.ops.cpu.arrays import F32
from point_perception.ops.cpu.lanes import WIDTH, load, maximum, multiply_add, splat, store
from point_perception.ops.jit import kernel

WIDEST = 128
"""Up to so many outputs, this is quicker than oneDNN in FP32."""
ROWS = 6
"""Rows are taken so many at a time: their sums just fit AVX2's registers."""


@kernel
def narrow_layer(rows: F32, matrix: F32, floor: float) -> F32:
    """max(floor, ROWS or more rows times `matrix`), whose last row is the bias and whose columns are whole lanes."""
    inputs, outputs = len(matrix) - 1, matrix.shape[1]
    out, least = np.empty((len(rows), outputs), np.float32), splat(floor)
    for first in range(-(-len(rows) // ROWS)):
        row = np.uint32(min(first * ROWS, len(rows) - ROWS))
        for column in range(0, outputs, WIDTH):
            a = b = c = d = e = f = load(matrix, inputs * outputs + column)
            for i in range(inputs):
                weights = load(matrix, i * outputs + column)
                a = multiply_add(splat(rows[row, i]), weights, a)
                b = multiply_add(splat(rows[row + 1, i]), weights, b)
                c = multiply_add(splat(rows[row + 2, i]), weights, c)
                d = multiply_add(splat(rows[row + 3, i]), weights, d)
                e = multiply_add(splat(rows[row + 4, i]), weights, e)
                f = multiply_add(splat(rows[row + 5, i]), weights, f)
            at = row * outputs + column
            store(out, at, maximum(a, least))
            store(out, at + outputs, maximum(b, least))
            store(out, at + 2 * outputs, maximum(c, least))
            store(out, at + 3 * outputs, maximum(d, least))
            store(out, at + 4 * outputs, maximum(e, least))
            store(out, at + 5 * outputs, maximum(f, least))
    return out
