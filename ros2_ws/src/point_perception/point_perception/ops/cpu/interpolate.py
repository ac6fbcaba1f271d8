"""Weighted sums of three rows."""

import numpy as np

from point_perception.ops.cpu.arrays import F32, I64
from point_perception.ops.jit import fast_kernel


@fast_kernel
def interpolate(features: F32, indices: I64, weights: F32) -> F32:
    """(N, C) from (M, C) features and (N, 3) indices and weights."""
    out = np.empty((len(indices), features.shape[1]), np.float32)
    for n in range(len(indices)):
        a, b, c = features[indices[n, 0]], features[indices[n, 1]], features[indices[n, 2]]
        wa, wb, wc, row = weights[n, 0], weights[n, 1], weights[n, 2], out[n]
        for channel in range(len(row)):
            row[channel] = wa * a[channel] + wb * b[channel] + wc * c[channel]
    return out
