"""Group, shared MLP and maximum in one: on real neighbours only, a cache-sized run of centres at a time."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from point_perception.ops.cpu.arrays import F32, I64
from point_perception.ops.jit import fast_kernel, kernel
from point_perception.ops.layer import Layer, serial_torch
from point_perception.ops.threads import parallel_map

_RUN_VALUES = 1 << 17  # The widest layer's output for one run: half a megabyte.
_ROW_STEP = 128  # Row counts are rounded up to this, so that the matrix library sees few shapes.


def pool_groups(
    xyz: F32, centres: F32, terms: F32, weight: F32, indices: I64, headings: F32, reach: float, layers: Sequence[Layer]
) -> F32:
    """(M, C) for one cloud; see `ops.pool_groups`."""
    starts = row_starts(indices)
    widest = max(len(layer.bias) for layer in layers)
    run_rows = max(min(_RUN_VALUES // widest, 4096), 512, 2 * indices.shape[1])
    cuts = [0]
    while cuts[-1] < len(centres):
        cuts.append(int(starts.searchsorted(starts[cuts[-1]] + run_rows, "right")) - 1)
    out, last_bias = np.empty((len(centres), len(layers[-1].bias)), np.float32), layers[-1].bias.numpy()

    def run(cut: tuple[int, int]) -> None:
        part, bounds = slice(*cut), starts[cut[0] : cut[1] + 1] - starts[cut[0]]
        grouped = np.empty((-(-bounds[-1] // _ROW_STEP) * _ROW_STEP, terms.shape[1]), np.float32)
        _group(xyz, centres[part], terms, weight, indices[part], headings[part], np.float32(reach), bounds, grouped)
        with serial_torch():
            rows = torch.from_numpy(grouped)
            for layer in layers[:-1]:
                rows = layer(rows)
            rows = layers[-1](rows, bias=False, relu=False).float()
        _max_pool(rows.numpy(), bounds, last_bias, out[part])

    with serial_torch():
        parallel_map(run, list(pairwise(cuts)))
    return out


@kernel
def row_starts(indices: I64) -> I64:
    """(M + 1,) where each centre's rows begin once the padding, which repeats its first neighbour, is left out."""
    starts = np.zeros(len(indices) + 1, np.int64)
    for m in range(len(indices)):
        count = indices.shape[1]
        while count > 1 and indices[m, count - 1] == indices[m, 0]:
            count -= 1
        starts[m + 1] = starts[m] + count
    return starts


@fast_kernel
def _group(
    xyz: F32, centres: F32, terms: F32, weight: F32, indices: I64, headings: F32, reach: np.float32, starts: I64, out: F32
) -> None:
    for m in range(len(centres)):
        cos, sin = headings[m, 0], headings[m, 1]
        for row in range(starts[m], starts[m + 1]):
            i, r = np.uint64(indices[m, row - starts[m]]), np.uint64(row)
            dx, dy = xyz[i, 0] - centres[m, 0], xyz[i, 1] - centres[m, 1]
            x = min(max(cos * dx + sin * dy, -reach), reach)
            y = min(max(cos * dy - sin * dx, -reach), reach)
            z = min(max(xyz[i, 2] - centres[m, 2], -reach), reach)
            for c in range(out.shape[1]):
                out[r, c] = max(terms[i, c] + x * weight[0, c] + y * weight[1, c] + z * weight[2, c], np.float32(0))
    out[starts[-1] :] = 0


@fast_kernel
def _max_pool(rows: F32, starts: I64, bias: F32, out: F32) -> None:
    for m in range(len(out)):
        for c in range(out.shape[1]):
            out[m, c] = 0
        for row in range(np.uint64(starts[m]), np.uint64(starts[m + 1])):
            for c in range(out.shape[1]):
                out[m, c] = max(out[m, c], rows[row, c] + bias[c])
