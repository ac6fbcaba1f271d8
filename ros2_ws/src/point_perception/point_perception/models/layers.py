"""Per-point layers, which run as written when training and with batch norm folded in otherwise."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from point_perception.ops.layer import Layer


class Folding(nn.Module):
    """A module with a form for inference that is derived from its parameters, and kept until they change."""

    precision = torch.float32
    _kept: tuple[Any, Any] = (None, None)

    @property
    def tuned(self) -> bool:
        """Whether this call may take the inference path."""
        return not self.training and not torch.is_grad_enabled()

    def fold(self) -> Any:
        """Derive the inference form."""
        raise NotImplementedError

    def folded(self) -> Any:
        """The current inference form. An export uses the one from the last plain call."""
        if self._kept[1] is None or not torch.onnx.is_in_onnx_export():
            stamp = [self.precision, *_stamps(self)]
            if stamp != self._kept[0]:
                self._kept = stamp, self.fold()
        return self._kept[1]

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_kept"}


def _stamps(module: nn.Module) -> list[tuple[int, int]]:
    tensors = (*module._parameters.values(), *module._buffers.values())
    stamps = [(tensor.data_ptr(), tensor._version) for tensor in tensors if tensor is not None]
    for child in module._modules.values():
        stamps += _stamps(child) if child is not None else []
    return stamps


class Dense(Folding):
    """Linear, batch norm and ReLU over the last axis."""

    def __init__(self, inputs: int, outputs: int, bias: bool, eps: float) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias)
        self.norm = nn.BatchNorm1d(outputs, eps)

    def forward(self, rows: Tensor) -> Tensor:
        return self.folded()(rows) if self.tuned else self.activate(self.linear(rows))  # type: ignore[no-any-return]

    def activate(self, rows: Tensor) -> Tensor:
        """What follows the linear layer."""
        normed: Tensor = self.norm(rows.flatten(0, -2)).relu_()
        return normed.view(rows.shape)

    def fold(self) -> Layer:
        return self.fold_as(self.precision)

    def fold_as(self, precision: torch.dtype) -> Layer:
        """The linear layer and the batch norm as one."""
        mean, variance = self.norm.running_mean, self.norm.running_var
        assert mean is not None
        assert variance is not None
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        shift = -mean if self.linear.bias is None else self.linear.bias - mean
        return Layer((self.linear.weight * scale[:, None]).to(precision), shift * scale + self.norm.bias)


class Output(Folding):
    """A last linear layer. It stays in FP32 in every precision, since it gives coordinates and scores."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)

    def forward(self, rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, enabled=False):
            values: Tensor = self.folded()(rows, relu=False) if self.tuned else self.linear(rows.float())
        return values

    def fold(self) -> Layer:
        return Layer(self.linear.weight.detach(), self.linear.bias.detach())


class MLP(nn.Sequential):
    """Dense layers of the given widths, or none. `outputs` is its last width."""

    def __init__(self, inputs: int, widths: Sequence[int], bias: bool, eps: float) -> None:
        super().__init__(*(Dense(a, b, bias, eps) for a, b in pairwise((inputs, *widths))))
        self.outputs = (inputs, *widths)[-1]


def set_precision(network: nn.Module, precision: torch.dtype) -> None:
    """The precision of feature arithmetic at inference: float16 on a GPU, bfloat16 on a CPU, or float32."""
    for module in network.modules():
        if isinstance(module, Folding):
            module.precision = precision
