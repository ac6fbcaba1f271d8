"""A network as ONNX for a strongly typed TensorRT network: fixed shapes, and a plugin node for each point operator."""

import io
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from point_perception.engines.simplify import simplify
from point_perception.models.catalogue import ModelSource
from point_perception.models.layers import Folding, set_precision
from point_perception.models.loading import load_model
from point_perception.ops.cuda.operators import ONNX_DOMAIN

_OPSET = 17


class _Exported(nn.Module):
    """Keeps the outputs that inference needs."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, points: Tensor) -> tuple[Tensor, ...]:
        with _NoProducts():
            out = self.network(points)
        return (out.logits,) if out.boxes is None else (out.logits, out.boxes)


class _NoProducts(TorchDispatchMode):
    """Tracing needs a matrix product's shape only, and a CPU can take minutes over its FP16 values."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default):
            return args[-1].new_zeros(args[-2].shape[0], args[-1].shape[1])
        return func(*args, **kwargs or {})


def export_onnx(source: ModelSource, precision: str, shape: tuple[int, int, int] | None = None) -> onnx.ModelProto:
    """The graph from FP32 `points` (by default of the manifest's shape) to FP32 `logits`, and a detector's `boxes`.

    With "fp16", features and their weights are half precision. Coordinates and the output layers stay FP32.
    """
    network = load_model(source)
    set_precision(network, {"fp32": torch.float32, "fp16": torch.float16}[precision])
    stream = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        # The tracer warns of every size that becomes a constant, which is the intent.
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        for module in network.modules():
            if isinstance(module, Folding):
                module.folded()
        torch.onnx.export(
            _Exported(network).eval(),
            (torch.zeros(shape or source.manifest.input_shape),),
            stream,  # type: ignore[arg-type]
            input_names=["points"],
            output_names=["logits", "boxes"] if source.manifest.task == "detection" else ["logits"],
            opset_version=_OPSET,
            custom_opsets={ONNX_DOMAIN: 1},
            dynamo=False,
        )
    return simplify(onnx.load_from_string(stream.getvalue()))
