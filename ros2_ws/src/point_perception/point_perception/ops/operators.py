"""The operators on torch tensors: each checks its arguments, then runs on the CPU or hands over to CUDA.

Tensors are batch first and channels last. Coordinates are FP32 and finite; indices are int64.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from point_perception.ops.cpu import farthest_point_sample as cpu_fps
from point_perception.ops.cpu import feature_farthest_point_sample as cpu_feature_fps
from point_perception.ops.cpu import interpolate as cpu_interpolate
from point_perception.ops.cpu import nearest as cpu_nearest
from point_perception.ops.cpu import nms as cpu_nms
from point_perception.ops.cpu import pool_groups as cpu_pool_groups
from point_perception.ops.cpu import shell_query as cpu_shell_query
from point_perception.ops.layer import Layer
from point_perception.ops.threads import parallel_map


def _cuda(tensor: Tensor) -> Any:
    """The CUDA operators if `tensor` is on a GPU or is being exported for one, else None."""
    if tensor.is_cuda or torch.onnx.is_in_onnx_export():
        return import_module("point_perception.ops.cuda.operators")
    return None


def _array(tensor: Tensor) -> NDArray[Any]:
    return (tensor.float() if tensor.is_floating_point() else tensor).detach().contiguous().numpy()


def _batched(clouds: Sequence[NDArray[Any]]) -> Tensor:
    return torch.from_numpy(clouds[0][None] if len(clouds) == 1 else np.stack(clouds))


def _each_cloud(function: Callable[..., Any], *tensors: Tensor) -> list[Any]:
    return parallel_map(lambda arrays: function(*arrays), list(zip(*map(_array, tensors), strict=True)))


def _check_points(name: str, points: Tensor, least: int = 1) -> None:
    if points.dim() != 3 or points.shape[2] != 3 or not len(points) or points.shape[1] < least:
        raise ValueError(f"{name} must be (B, N, 3) with N >= {least}, not {tuple(points.shape)}")


def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    """(B, N, 3) -> (B, count) indices.

    The first is 0; each next is the point farthest from all chosen ones, the lowest index on a tie.
    Once every distinct point is chosen, the rest are 0.
    """
    _check_points("xyz", xyz)
    if cuda := _cuda(xyz):
        return cuda.farthest_point_sample(xyz, count)  # type: ignore[no-any-return]
    return _batched(_each_cloud(lambda cloud: cpu_fps.farthest_point_sample(cloud, count), xyz))


def feature_farthest_point_sample(values: Tensor, count: int) -> Tensor:
    """As `farthest_point_sample`, on (B, N, D) rows of coordinates and features. Near ties may fall either way."""
    _check_points("the first columns of values", values[..., :3])
    if cuda := _cuda(values):
        return cuda.feature_farthest_point_sample(values, count)  # type: ignore[no-any-return]
    return _batched(_each_cloud(lambda cloud: cpu_feature_fps.feature_farthest_point_sample(cloud, count), values))


def shell_query(xyz: Tensor, centres: Tensor, shells: Sequence[tuple[float, float, int]]) -> list[Tensor]:
    """(B, M, k) indices into (B, N, 3) points round (B, M, 3) centres, for each (min_radius, radius, k).

    A point is a hit if d = 0 or min_radius <= d < radius. The first k hits in index order are kept, which need not
    be the nearest. Missing ones repeat the first hit; with no hit, all are 0.
    """
    _check_points("xyz", xyz)
    _check_points("centres", centres, 0)
    if not all(0 <= inner <= outer and k > 0 for inner, outer, k in shells):
        raise ValueError(f"a shell needs 0 <= min_radius <= radius and k > 0, not {shells}")
    if cuda := _cuda(xyz):
        return cuda.shell_query(xyz, centres, shells)  # type: ignore[no-any-return]
    found = _each_cloud(lambda cloud, around: cpu_shell_query.shell_query(cloud, around, shells), xyz, centres)
    return [_batched(shell) for shell in zip(*found, strict=True)]


def ball_query(xyz: Tensor, centres: Tensor, radius: float, k: int, min_radius: float = 0) -> Tensor:
    """`shell_query` for one shell -> (B, M, k) indices."""
    return shell_query(xyz, centres, [(min_radius, radius, k)])[0]


def pool_groups(
    xyz: Tensor,
    centres: Tensor,
    terms: Tensor,
    weight: Tensor,
    indices: Tensor,
    headings: Tensor | None,
    reach: float,
    layers: Sequence[Layer],
) -> Tensor:
    """A shared MLP over each centre's (B, M, k) neighbours, then their maximum -> (B, M, C). No gradients.

    The first layer is factored: `terms` (B, N, C1) holds each point's share with the bias, and `weight` (3, C1)
    multiplies its offset from the centre. That offset is seen from the frame of the centre's (B, M, 2) heading, if
    given, and is clamped to +-reach. `layers` are the others, at least one.
    """
    if cuda := _cuda(xyz):
        rows = cuda.group(xyz, centres, terms, weight, indices, headings, reach)
        for layer in layers[:-1]:
            rows = layer(rows)
        return cuda.max_pool(layers[-1](rows, bias=False, relu=False), layers[-1].bias)  # type: ignore[no-any-return]
    if headings is None:
        headings = torch.tensor([1.0, 0.0]).expand(*centres.shape[:2], 2)

    def pool(cloud: int) -> NDArray[np.float32]:
        points, around, members, turns = (_array(tensor[cloud]) for tensor in (xyz, centres, indices, headings))
        return cpu_pool_groups.pool_groups(points, around, terms[cloud], weight, members, turns, reach, layers)

    return _batched(parallel_map(pool, range(len(xyz))))


def three_nearest(fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
    """(B, N, 3) indices into `coarse` and squared distances: nearest first, the lowest index on a tie."""
    _check_points("fine", fine, 0)
    _check_points("coarse", coarse, 3)
    if cuda := _cuda(fine):
        return cuda.three_nearest(fine, coarse)  # type: ignore[no-any-return]
    indices, squared = zip(*_each_cloud(lambda a, b: cpu_nearest.nearest(a, b, 3), fine, coarse), strict=True)
    return _batched(indices), _batched(squared)


def interpolate(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """(B, N, C) sums of the rows of (B, M, C) features at (B, N, 3) indices, times (B, N, 3) weights."""
    if torch.is_grad_enabled() and features.requires_grad:
        rows = indices + torch.arange(len(indices), device=indices.device)[:, None, None] * features.shape[1]
        table, shares = features.flatten(0, 1).float(), weights.flatten(0, 1)
        sums = torch.nn.functional.embedding_bag(rows.flatten(0, 1), table, mode="sum", per_sample_weights=shares)
        return sums.view(*indices.shape[:2], -1)
    if cuda := _cuda(features):
        return cuda.interpolate(features, indices, weights)  # type: ignore[no-any-return]
    return _batched(_each_cloud(cpu_interpolate.interpolate, features, indices, weights))


def nms(boxes: Tensor, scores: Tensor, overlap: float, turned: bool = False) -> Tensor:
    """Indices of the (M, 7) boxes to keep, best first.

    A box goes if its axis-aligned bird's-eye hull has an IoU above `overlap` with that of a better, kept box.
    The axes are the cloud's or, if `turned`, the better box's own.
    """
    return torch.from_numpy(cpu_nms.nms(_array(boxes.cpu()), _array(scores.cpu()), overlap, turned)).to(boxes.device)
