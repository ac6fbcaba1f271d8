"""A linear layer with its batch norm folded in: what inference multiplies by."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from point_perception.ops.cpu.lanes import WIDTH
from point_perception.ops.cpu.narrow_layer import ROWS, WIDEST, narrow_layer

HAS_BF16 = bool(torch.cpu._is_avx512_bf16_supported())
"""Whether this processor multiplies BF16 in hardware."""

_X86 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
_ONEDNN = [torch.float32] * _X86 + [torch.bfloat16] * (_X86 and HAS_BF16)


@dataclass(frozen=True)
class Layer:
    """(out, in) weight in the precision of the features, and (out,) bias in FP32."""

    weight: Tensor
    bias: Tensor

    def __call__(self, rows: Tensor, *, bias: bool = True, relu: bool = True) -> Tensor:
        """The layer applied to the last axis, in the weight's precision."""
        rows, offset = rows.to(self.weight.dtype), self._bias if bias else None
        on_cpu, (outputs, inputs) = _runs_on_cpu(rows), self.weight.shape
        narrow = bias and rows.dtype == torch.float32 and outputs <= WIDEST and not outputs % WIDTH
        if on_cpu and narrow and rows.numel() >= ROWS * inputs:
            flat = rows.reshape(-1, inputs).contiguous().numpy(force=True)
            values = narrow_layer(flat, self.matrix.numpy(force=True), 0.0 if relu else -math.inf)
            return torch.from_numpy(values).view(*rows.shape[:-1], outputs)
        if on_cpu and rows.dtype in _ONEDNN:
            # Weights packed once and a fused ReLU; torch's default product also neglects AMD processors.
            fused: Tensor = torch.ops.mkldnn._linear_pointwise(
                rows, self._packed, offset, "relu" if relu else "none", [], ""
            )
            return fused
        rows = torch.nn.functional.linear(rows, self.weight, offset)
        return rows.relu() if relu else rows

    @cached_property
    def matrix(self) -> Tensor:
        """(in + 1, out) in FP32: the weight transposed, then the bias."""
        return torch.cat([self.weight.T.float(), self.bias[None]])

    @cached_property
    def _bias(self) -> Tensor:
        return self.bias.to(self.weight.dtype)

    @cached_property
    def _packed(self) -> Tensor:
        packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(self.weight, 512)
        return packed


def _runs_on_cpu(rows: Tensor) -> bool:
    return rows.is_cpu and not torch.onnx.is_in_onnx_export()


@contextmanager
def serial_torch() -> Iterator[None]:
    """Keep torch on the calling thread, so that its spinning pool does not fight ours."""
    before = torch.get_num_threads()
    if before > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if before > 1:
            torch.set_num_threads(before)
