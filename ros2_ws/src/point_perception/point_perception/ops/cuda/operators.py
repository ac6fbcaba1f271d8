"""The operators on CUDA tensors. During ONNX export each becomes one node, for the TensorRT plugin of its name.

`ops.operators` holds the contracts. Nothing here has a gradient.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import CDLL
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from point_perception.ops.cuda import launchers
from point_perception.ops.cuda.launchers import Call, Launcher
from point_perception.ops.cuda.library import load_library

ONNX_DOMAIN = "point_perception"


def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    return _run(launchers.FarthestPointSample(int(count)), xyz)[0].long()


def feature_farthest_point_sample(values: Tensor, count: int) -> Tensor:
    return _run(launchers.FeatureFarthestPointSample(int(count)), values)[0].long()


def shell_query(xyz: Tensor, centres: Tensor, shells: Sequence[tuple[float, float, int]]) -> list[Tensor]:
    found: list[Tensor] = []
    for first in range(0, len(shells), launchers.MOST_SHELLS):
        min_radii, radii, ks = zip(*shells[first : first + launchers.MOST_SHELLS], strict=True)
        found += _run(launchers.ShellQuery(tuple(map(float, min_radii)), tuple(map(float, radii)), ks), xyz, centres)
    return [indices.long() for indices in found]


def group(
    xyz: Tensor, centres: Tensor, terms: Tensor, weight: Tensor, indices: Tensor, headings: Tensor | None, reach: float
) -> Tensor:
    optional = [] if headings is None else [headings]
    return _run(launchers.Group(float(reach)), xyz, centres, terms, weight, indices, *optional)[0].to(terms.dtype)


def max_pool(grouped: Tensor, bias: Tensor) -> Tensor:
    return _run(launchers.MaxPool(), grouped, bias)[0].to(grouped.dtype)


def three_nearest(fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
    indices, squared = _run(launchers.ThreeNearest(), fine, coarse)
    return indices.long(), squared


def interpolate(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    return _run(launchers.Interpolate(), features, indices, weights)[0].to(features.dtype)


def _run(launcher: Launcher, *tensors: Tensor) -> Sequence[Tensor]:
    pairs = list(zip(launcher.input_kinds, tensors, strict=False))
    half = any(kind == "feature" and tensor.dtype == torch.float16 for kind, tensor in pairs)
    types = {"float32": torch.float32, "int32": torch.int32, "feature": torch.float16 if half else torch.float32}
    inputs = [tensor.detach().to(types[kind]).contiguous() for kind, tensor in pairs]
    shapes = [tuple(map(int, tensor.shape)) for tensor in inputs]
    launcher.check(shapes)
    results = list(zip(launcher.output_shapes(shapes), (types[kind] for kind in launcher.output_kinds), strict=True))
    if torch.onnx.is_in_onnx_export():
        nodes = _Node.apply(launcher, results, *inputs)
        return [nodes] if isinstance(nodes, Tensor) else nodes

    device = inputs[0].device
    if any(tensor.device != device for tensor in inputs):
        raise ValueError(f"all tensors must be on {device}, not on {[str(tensor.device) for tensor in inputs]}")
    outputs = [torch.empty(tuple(shape), dtype=dtype, device=device) for shape, dtype in results]
    with _on(device) as (library, stream):
        # torch reuses freed memory only in stream order, so these may be dropped before the kernels have run.
        workspace = torch.empty(launcher.workspace_bytes(library, shapes), dtype=torch.uint8, device=device)
        sources, targets = [tensor.data_ptr() for tensor in inputs], [tensor.data_ptr() for tensor in outputs]
        launcher.launch(library, Call(shapes, sources, targets, half, workspace.data_ptr(), stream))
    return outputs


@contextmanager
def _on(device: torch.device) -> Iterator[tuple[CDLL, int]]:
    """Makes the device current, and gives its library and torch's current stream on it."""
    with torch.cuda.device(device):
        yield load_library(device.index), torch.cuda.current_stream().cuda_stream


class _Node(torch.autograd.Function):
    """A launcher in a traced graph. No shape depends on a value, so zeros serve as its results while tracing."""

    @staticmethod
    def forward(_context: Any, _launcher: Launcher, results: Any, *_inputs: Tensor) -> Any:
        zeros = tuple(torch.zeros(shape, dtype=dtype) for shape, dtype in results)
        return zeros if len(zeros) > 1 else zeros[0]

    @staticmethod
    def symbolic(graph: Any, launcher: Launcher, results: Any, *inputs: Any) -> Any:
        attributes = {"plugin_version_s": launchers.PLUGIN_VERSION, "plugin_namespace_s": launchers.PLUGIN_NAMESPACE}
        for name, value in asdict(launcher).items():
            sample = value[0] if isinstance(value, tuple) else value
            attributes[f"{name}_{'f' if isinstance(sample, float) else 'i'}"] = value
        made = graph.op(f"{ONNX_DOMAIN}::{launcher.node_type()}", *inputs, outputs=len(results), **attributes)
        for value, (shape, dtype) in zip(made if len(results) > 1 else [made], results, strict=True):
            value.setType(inputs[0].type().with_dtype(dtype).with_sizes(list(shape)))
        return made
