"""What the GPU paths are timed beside. Each peer is imported when called, and may be missing."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import torch
from torch import Tensor, nn

from point_perception.models.grouping import GroupedMLP, Level
from point_perception.models.layers import Dense
from point_perception.ops import reference


def sampling_peers() -> dict[str, Callable[[Tensor, int], Tensor]]:
    """Exact farthest point sampling from index 0, by other libraries."""
    return {
        "plain PyTorch": reference.farthest_point_sample,
        "mmcv": lambda xyz, count: import_module("mmcv.ops").furthest_point_sample(xyz, count),
        "torch-fps": lambda xyz, count: import_module("torch_fps").farthest_point_sampling(
            xyz, torch.ones_like(xyz[..., 0], dtype=torch.bool), count, random_start=False
        ),
        "torch-quickfps": lambda xyz, count: import_module("torch_quickfps").sample(xyz, count, start_idx=0)[1],
    }


def as_published(network: nn.Module) -> nn.Module:
    """Makes a network run its layers as the papers write them: dense groups, and no folding or fusion.

    Sampling and search stay on our kernels, which favours this peer over one on mmcv's.
    """
    for module in network.modules():
        if isinstance(module, GroupedMLP):
            module.forward = partial(_dense_groups, module)  # type: ignore[method-assign]
        elif isinstance(module, Dense):
            module.forward = partial(_unfolded, module)  # type: ignore[method-assign]
    return network


def _unfolded(dense: Dense, rows: Tensor) -> Tensor:
    return dense.activate(dense.linear(rows))


def _dense_groups(mlp: GroupedMLP, level: Level, centres: Tensor, headings: Tensor | None, indices: Tensor) -> Tensor:
    offsets = reference.offsets(level.xyz, centres, indices, headings, mlp.reach) / mlp.unit
    rows = torch.cat([offsets, reference.take(level.features, indices)], 3)
    for dense in mlp:
        rows = dense(rows)
    return rows.amax(2)
