"""Group, shared MLP and maximum in one: on real neighbours only, a cache-sized run of centres at a time."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from point_perception.ops.cpu.arrays import F32, I64
from point_perception.ops.cpu.lanes import WIDTH, load, maximum, multiply_add, splat, store
from point_perception.ops.cpu.narrow_layer import ROWS, WIDEST, narrow_layer
from point_perception.ops.jit import kernel
from point_perception.ops.layer import Layer, serial_torch
from point_perception.ops.threads import parallel_map, parallel_ranges

Features = NDArray[Any]
"""float32, or BF16 held as int16, with whole lanes of columns."""

_RUN_BYTES = 1 << 19  # The widest layer's output for one run.
_FEWEST_ROWS = 512
_ROW_STEP = 128  # Row counts are rounded up to this, so that the matrix library sees few shapes.
_NARROW_ROWS, _FEWEST_CENTRES = 96, 96


class _Cloud(NamedTuple):
    """The arguments of `pool_groups`, as kernels take them."""

    xyz: F32
    centres: F32
    terms: Features
    weight: F32
    indices: I64
    headings: F32
    reach: np.float32
    starts: I64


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
    widest, inputs = max(len(layer.bias) for layer in layers), terms.shape[1]
    narrow = widest <= (WIDEST if precision == torch.float32 else WIDEST // 2)
    shares, for_offsets = _in_lanes(terms.to(torch.float32 if narrow else precision)), _in_lanes(weight)
    cloud = _Cloud(xyz, centres, shares, for_offsets, indices, headings, np.float32(reach), starts)
    bias = _in_lanes(layers[-1].bias)
    out = np.empty((len(centres), len(bias)), np.float32)

    def run(cut: tuple[int, int]) -> None:
        with serial_torch():
            values = torch.from_numpy(_group(cloud, *cut, _ROW_STEP)[:, :inputs]).view(precision)
            for layer in layers[:-1]:
                values = layer(values)
            _max_pool(_in_lanes(layers[-1](values, bias=False, relu=False)), starts, *cut, bias, out)

    if narrow:
        matrices = tuple(_in_lanes(layer.matrix) for layer in layers)
        parallel_ranges(partial(_pool_narrow, cloud, matrices, out), len(centres), _FEWEST_CENTRES)
    else:
        rows = max(_RUN_BYTES // (widest * precision.itemsize) // _ROW_STEP * _ROW_STEP, _FEWEST_ROWS)
        with serial_torch():
            parallel_map(run, list(pairwise(_cuts(starts, 0, len(centres), rows).tolist())))
    return out[:, : len(layers[-1].bias)]


@kernel
def _pool_narrow(cloud: _Cloud, matrices: tuple[F32, ...], out: F32, start: int, stop: int) -> None:
    """The same steps with no call into torch, on runs that stay in the first-level cache."""
    cuts, no_bias = _cuts(cloud.starts, start, stop, _NARROW_ROWS), np.zeros(out.shape[1], np.float32)
    for run in range(len(cuts) - 1):
        rows = _group(cloud, cuts[run], cuts[run + 1], ROWS)
        for matrix in matrices:
            rows = narrow_layer(rows, matrix, 0.0)
        _max_pool(rows, cloud.starts, cuts[run], cuts[run + 1], no_bias, out)


@kernel
def _cuts(starts: I64, start: int, stop: int, rows: int) -> I64:
    """The bounds of runs of centres that have up to so many rows, or are a single centre."""
    cuts, count = np.full(stop - start + 1, start), 0
    for m in range(start, stop):
        count += m == start or starts[m + 1] - starts[cuts[count - 1]] > rows
        cuts[count] = m + 1
    return cuts[: count + 1]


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
def _group(cloud: _Cloud, start: int, stop: int, step: int) -> Features:
    """The first layer's output for each real neighbour of a run of centres, then zeros up to a multiple of `step`."""
    xyz, centres, terms, weight, indices, headings, reach, starts = cloud
    used, channels = starts[stop] - starts[start], terms.shape[1]
    out = np.empty((-(-used // step) * step, channels), terms.dtype)
    offsets, sources = np.empty((indices.shape[1], 3), np.float32), np.empty(indices.shape[1], np.int64)
    for m in range(start, stop):
        cos, sin, cx, cy, cz = headings[m, 0], headings[m, 1], centres[m, 0], centres[m, 1], centres[m, 2]
        count, first = starts[m + 1] - starts[m], (starts[m] - starts[start]) * channels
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
def _max_pool(rows: Features, starts: I64, start: int, stop: int, bias: F32, out: F32) -> None:
    channels = out.shape[1]
    for m in range(start, stop):
        first, end = starts[m] - starts[start], starts[m + 1] - starts[start]
        for block in range(channels // WIDTH):
            best = load(rows, first * channels + block * WIDTH)
            for row in range(first + 1, end):
                best = maximum(best, load(rows, row * channels + block * WIDTH))
            store(out, m * channels + block * WIDTH, maximum(best + load(bias, block * WIDTH), splat(0)))
