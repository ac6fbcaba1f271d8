"""For training: a linear layer and the maximum over each centre's rows, with the gradient of the winners only.

One row per centre and channel receives a gradient, so the backward pass costs 1/k of a dense one.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from point_perception.ops.cpu.arrays import F32, I32, I64
from point_perception.ops.jit import fast_kernel


class LinearMax(torch.autograd.Function):
    """(R, in) rows, (out, in) weight and (M + 1,) row starts -> (M, out)."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, starts: Tensor) -> Tensor:
        inputs, matrix = rows.detach().contiguous().numpy(), weight.detach().contiguous().numpy()
        pooled, winners = _maxima(inputs @ matrix.T, starts.numpy())
        ctx.arrays = inputs, matrix, winners
        return torch.from_numpy(pooled)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        rows, weight, winners = ctx.arrays
        for_rows, for_weight = _gradients(gradients[0].contiguous().numpy(), rows, weight, winners)
        return torch.from_numpy(for_rows), torch.from_numpy(for_weight), None


@fast_kernel
def _maxima(values: F32, starts: I64) -> tuple[F32, I32]:
    pooled = np.full((len(starts) - 1, values.shape[1]), -1e30, np.float32)
    winners = np.zeros(pooled.shape, np.int32)
    for m in range(len(pooled)):
        for row in range(np.uint64(starts[m]), np.uint64(starts[m + 1])):
            for c in range(values.shape[1]):
                value, best = values[row, c], pooled[m, c]
                winners[m, c] = max(winners[m, c], np.int32(row) if value > best else np.int32(0))
                pooled[m, c] = max(value, best)
    return pooled, winners


@fast_kernel
def _gradients(gradient: F32, rows: F32, weight: F32, winners: I32) -> tuple[F32, F32]:
    for_rows, for_weight = np.zeros_like(rows), np.zeros_like(weight)
    for m in range(len(gradient)):
        for c in range(len(weight)):
            g, row = gradient[m, c], np.uint32(winners[m, c])
            for i in range(weight.shape[1]):
                for_rows[row, i] += g * weight[c, i]
            for i in range(weight.shape[1]):
                for_weight[c, i] += g * rows[row, i]
    return for_rows, for_weight
