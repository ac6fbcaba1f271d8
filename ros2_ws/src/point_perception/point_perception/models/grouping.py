"""The heart of a set abstraction: neighbours of each centre go through a shared MLP and are max-pooled."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from point_perception import ops
from point_perception.models.architecture import Group, Network
from point_perception.models.layers import MLP, Dense, Folding
from point_perception.ops import reference
from point_perception.ops.cpu.linear_max import LinearMax
from point_perception.ops.layer import Layer


class Level(NamedTuple):
    """(B, N, 3) points with (B, N, C) features. `ordered` lists the runs (start, stop) that are in D-FPS order."""

    xyz: Tensor
    features: Tensor
    ordered: tuple[tuple[int, int], ...] = ()


def bearings(xyz: Tensor) -> Tensor:
    """(..., 2) cosine and sine of the direction from the sensor; +x for a point straight above or below it."""
    x, y = xyz[..., :1] + 1e-6, xyz[..., 1:2]
    return torch.cat([x, y], -1) / (x * x + y * y).sqrt().clamp(min=1e-12)


class GroupedMLP(MLP, Folding):
    """One scale. Its first layer sees rows of [offset from the centre, features]."""

    unit: Tensor

    def __init__(self, group: Group, features: int, network: Network) -> None:
        super().__init__(3 + features, group.widths, network.bias, network.norm_eps)
        unit, self.reach = (group.radius, group.radius) if network.local_frames else (1.0, math.inf)
        self.register_buffer("unit", torch.tensor([unit, unit, unit / network.vertical_gain]), persistent=False)
        self.norm_after_pooling = network.norm_after_pooling

    def forward(self, level: Level, centres: Tensor, headings: Tensor | None, indices: Tensor) -> Tensor:  # type: ignore[override]
        """(B, M, C) from (B, M, 3) centres and the (B, M, k) indices of their neighbours in `level`."""
        if not self.tuned:
            return self._with_gradients(level, centres, headings, indices)
        per_point, weight, layers = self.folded()
        terms = per_point(level.features, relu=False)
        return ops.pool_groups(level.xyz, centres, terms, weight, indices, headings, self.reach, layers)

    def fold(self) -> tuple[Layer, Tensor, list[Layer]]:
        first, *others = cast("Iterable[Dense]", self)
        whole = first.fold_as(torch.float32)
        per_point = Layer(whole.weight[:, 3:].to(self.precision).contiguous(), whole.bias)
        layers = [dense.fold_as(self.precision) for dense in others]
        return per_point, (whole.weight[:, :3] / self.unit).T.contiguous(), layers

    def _with_gradients(self, level: Level, centres: Tensor, headings: Tensor | None, indices: Tensor) -> Tensor:
        """The same on rows of real neighbours only: padding cannot change a maximum."""
        first, *middle, last = cast("Iterable[Dense]", self)
        real = indices != indices[..., :1]
        real[..., 0] = True
        counts, slots = real.sum(2).flatten(), real.flatten().nonzero()[:, 0]
        in_batch = indices + torch.arange(len(indices), device=indices.device)[:, None, None] * level.xyz.shape[1]
        members, owners = in_batch.flatten()[slots], slots // indices.shape[2]

        offsets = level.xyz.flatten(0, 1).index_select(0, members) - centres.flatten(0, 1).index_select(0, owners)
        if headings is not None:
            offsets = reference.turn(offsets, headings.flatten(0, 1).index_select(0, owners))
        offsets = offsets.clamp(-self.reach, self.reach) / self.unit
        terms = nn.functional.linear(level.features.flatten(0, 1), first.linear.weight[:, 3:], first.linear.bias)
        rows = first.activate(terms.index_select(0, members).addmm(offsets, first.linear.weight[:, :3].T))
        for dense in middle:
            rows = dense(rows)

        if not self.norm_after_pooling:
            pooled = _max(last(rows), counts)
        else:
            # Where the norm's scale is negative, the largest output comes from the smallest input.
            sign = torch.where(last.norm.weight < 0, -1.0, 1.0)
            pooled = sign * _linear_max(rows, last.linear.weight * sign[:, None], counts)
            pooled = last.activate(pooled if last.linear.bias is None else pooled + last.linear.bias)
        return pooled.view(*indices.shape[:2], -1)


def _max(rows: Tensor, counts: Tensor) -> Tensor:
    """Not segment_reduce, which gives each of several tied rows the whole of a negative gradient."""
    owners = torch.repeat_interleave(counts, output_size=len(rows))[:, None].expand_as(rows)
    return rows.new_full((len(counts), rows.shape[1]), -math.inf).scatter_reduce(0, owners, rows, "amax")


def _linear_max(rows: Tensor, weight: Tensor, counts: Tensor) -> Tensor:
    if not rows.is_cpu or rows.dtype != torch.float32:
        return _max(rows @ weight.T, counts)
    pooled: Tensor = LinearMax.apply(rows, weight, nn.functional.pad(counts.cumsum(0), (1, 0)))
    return pooled


class MultiScale(nn.Module):
    """Several groups round the same centres, concatenated. Groups on one level share one search."""

    def __init__(self, groups: Sequence[Group], channels: Mapping[Any, int], level: int, network: Network) -> None:
        """`channels` gives each level's feature count; `level` is the one for groups that name none."""
        super().__init__()
        self.shells = [(group.min_radius, group.radius, group.neighbours) for group in groups]
        self.sources = [level if group.level is None else group.level for group in groups]
        self.mlps = nn.ModuleList(
            GroupedMLP(group, channels[source], network) for group, source in zip(groups, self.sources, strict=True)
        )
        self.outputs = sum(group.widths[-1] for group in groups)

    def forward(self, levels: Mapping[Any, Level], centres: Tensor, headings: Tensor | None) -> Tensor:
        pooled = {}
        for source in dict.fromkeys(self.sources):
            scales = [scale for scale, other in enumerate(self.sources) if other == source]
            found = ops.shell_query(levels[source].xyz.detach(), centres.detach(), [self.shells[s] for s in scales])
            for scale, indices in zip(scales, found, strict=True):
                pooled[scale] = self.mlps[scale](levels[source], centres, headings, indices)
        return pooled[0] if len(pooled) == 1 else torch.cat([pooled[scale] for scale in sorted(pooled)], 2)
