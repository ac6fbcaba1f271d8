"""Group, shared MLP and maximum in one: on real neighbours only, a cache-sized run of centres at a time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from point_perception.ops.cpu.arrays import F32, I64
from point_perception.ops.cpu.lanes import WIDTH, load, maximum, multiply_add, splat, store
from point_perception.ops.jit import kernel
from point_perception.ops.layer import Layer, serial_torch
from point_perception.ops.threads import parallel_map

Features = NDArray[Any]
"""float32, or BF16 held as int16, with whole lanes of columns."""

_RUN_BYTES = 1 << 19  # The widest layer's output for one run.
_FEWEST_ROWS = 512
_ROW_STEP = 128  # Row counts are rounded up to this, so that the matrix library sees few shapes.


def pool_groups(
    xyz: F32,
    centres: F32,
    terms: Tensor,
    weight: Tensor,
    indices: I64,
    headings: F32,
    reach: float,
    layers: Sequence[Layer],
) -> F32:
    """(M, C) for one cloud; see `ops.pool_groups`."""
    starts, precision = _row_starts(indices), layers[0].weight.dtype
    widest = max(layer.bias.shape[0] for layer in layers) * precision.itemsize
    run_rows = max(_RUN_BYTES // widest // _ROW_STEP * _ROW_STEP, _FEWEST_ROWS, indices.shape[1])
    cuts = [0]
    while cuts[-1] < len(centres):
        cuts.append(int(starts.searchsorted(starts[cuts[-1]] + run_rows, "right")) - 1)
    shares, for_offsets, bias = _in_lanes(terms.to(precision)), _in_lanes(weight), _in_lanes(layers[-1].bias)
    out, inputs = np.empty((len(centres), len(bias)), np.float32), terms.shape[1]

    def run(cut: tuple[int, int]) -> None:
        part = slice(*cut)
        bounds = starts[cut[0] : cut[1] + 1]
        rows = _group(xyz, centres[part], shares, for_offsets, indices[part], headings[part], np.float32(reach), bounds)
        with serial_torch():
            values = torch.from_numpy(rows[:, :inputs]).view(precision)
            for layer in layers[:-1]:
                values = layer(values)
            _max_pool(_in_lanes(layers[-1](values, bias=False, relu=False)), bounds, bias, out[part])

    with serial_torch():
        parallel_map(run, list(pairwise(cuts)))
    return out[:, : layers[-1].bias.shape[0]]


def _in_lanes(values: Tensor) -> Features:
    if extra := -values.shape[-1] % WIDTH:
        values = torch.nn.functional.pad(values, (0, extra))
    return (values.view(torch.int16) if values.dtype == torch.bfloat16 else values).contiguous().numpy(force=True)


@kernel
def _row_starts(indices: I64) -> I64:
    """(M + 1,) where each centre's rows begin once the padding, which repeats its first neighbour, is left out."""
    starts = np.zeros(len(indices) + 1, np.int64)
    for m in range(len(indices)):
        count = 1
        for slot in range(indices.shape[1]):
            count = max(count, (slot + 1) * (indices[m, slot] != indices[m, 0]))
        starts[m + 1] = starts[m] + count
    return starts


@kernel
def _group(
    xyz: F32, centres: F32, terms: Features, weight: F32, indices: I64, headings: F32, reach: np.float32, starts: I64
) -> Features:
    """The first layer's output for each real neighbour, then rows of zeros."""
    used, channels = starts[-1] - starts[0], terms.shape[1]
    out = np.empty((-(-used // _ROW_STEP) * _ROW_STEP, channels), terms.dtype)
    offsets, sources = np.empty((indices.shape[1], 3), np.float32), np.empty(indices.shape[1], np.int64)
    for m in range(len(centres)):
        cos, sin, cx, cy, cz = headings[m, 0], headings[m, 1], centres[m, 0], centres[m, 1], centres[m, 2]
        count, first = starts[m + 1] - starts[m], (starts[m] - starts[0]) * channels
        for slot in range(count):
            i = np.uint32(indices[m, slot])
            dx, dy, dz = xyz[i, 0] - cx, xyz[i, 1] - cy, xyz[i, 2] - cz
            offsets[slot, 0] = min(max(cos * dx + sin * dy, -reach), reach)
            offsets[slot, 1] = min(max(cos * dy - sin * dx, -reach), reach)
            offsets[slot, 2], sources[slot] = min(max(dz, -reach), reach), i * channels
        for c in range(0, channels, WIDTH):
            along, across, up = load(weight, c), load(weight, channels + c), load(weight, 2 * channels + c)
            for slot in range(count):
                row = multiply_add(splat(offsets[slot, 0]), along, load(terms, sources[slot] + c))
                row = multiply_add(splat(offsets[slot, 2]), up, multiply_add(splat(offsets[slot, 1]), across, row))
                store(out, first + slot * channels + c, maximum(row, splat(0)))
    out[used:] = 0
    return out


@kernel
def _max_pool(rows: Features, starts: I64, bias: F32, out: F32) -> None:
    channels = out.shape[1]
    for m in range(len(out)):
        first, stop = starts[m] - starts[0], starts[m + 1] - starts[0]
        for block in range(channels // WIDTH):
            best = load(rows, first * channels + block * WIDTH)
            for row in range(first + 1, stop):
                best = maximum(best, load(rows, row * channels + block * WIDTH))
            store(out, m * channels + block * WIDTH, maximum(best + load(bias, block * WIDTH), splat(0)))
