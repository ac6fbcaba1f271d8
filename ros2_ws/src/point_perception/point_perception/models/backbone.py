"""The stack of set abstractions with which both networks begin."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from point_perception import ops
from point_perception.models.architecture import Network, Sampler, Stage
from point_perception.models.grouping import Level, MultiScale, bearings
from point_perception.models.layers import MLP, Output

_MERGE_EPS = 1e-5  # As published, whatever the other layers use.


class Foreground(NamedTuple):
    """The (B, N) logits by which a score sampler ranked (B, N, 3) points."""

    xyz: Tensor
    logits: Tensor


class SetAbstraction(nn.Module):
    """Samples centres from the newest level and describes each by its neighbours."""

    def __init__(self, stage: Stage, channels: dict[int, int], network: Network) -> None:
        super().__init__()
        self.samplers, self.local_frames, self.source = stage.samplers, network.local_frames, len(channels) - 1
        self.groups = MultiScale(stage.groups, channels, self.source, network)
        self.merge = MLP(self.groups.outputs, [stage.merge] if stage.merge else [], network.bias, _MERGE_EPS)
        scored = any(sampler.method == "score" for sampler in stage.samplers)
        width = channels[self.source]
        self.score = nn.Sequential(MLP(width, [width], False, network.norm_eps), Output(width, 1)) if scored else None

    def forward(self, levels: dict[Any, Level]) -> tuple[Level, Foreground | None]:
        level = levels[self.source]
        foreground = Foreground(level.xyz, self.score(level.features)[..., 0]) if self.score else None
        parts, ordered, start = [], [], 0
        for sampler in self.samplers:
            parts.append(_sample(sampler, level, foreground))
            ordered += [(start, start + sampler.count)] if sampler.method == "distance" else []
            start += sampler.count
        centres = torch.cat(parts, 1)
        features = self.groups(levels, centres, bearings(centres) if self.local_frames else None)
        return Level(centres, self.merge(features), tuple(ordered)), foreground


def _sample(sampler: Sampler, level: Level, foreground: Foreground | None) -> Tensor:
    """(B, count, 3) centres."""
    among = slice(sampler.start, sampler.stop or int(level.xyz.shape[1]))
    xyz = level.xyz[:, among]
    if sampler.method == "feature":
        values = torch.cat([xyz, level.features[:, among].detach().float()], 2)
        indices = ops.feature_farthest_point_sample(values, sampler.count)
    elif sampler.method == "score":
        assert foreground is not None
        indices = foreground.logits[:, among].topk(sampler.count).indices
    elif (among.start, among.stop) in level.ordered:
        return xyz[:, : sampler.count]  # D-FPS of a D-FPS result is its own prefix.
    else:
        indices = ops.farthest_point_sample(xyz, sampler.count)
    return xyz.gather(1, indices[..., None].expand(-1, -1, 3))


class Backbone(nn.Module):
    """`channels` gives the feature count of each level that it returns."""

    def __init__(self, network: Network, features: int) -> None:
        super().__init__()
        self.channels = {0: features}
        self.stages = nn.ModuleList()
        for stage in network.stages:
            abstraction = SetAbstraction(stage, self.channels, network)
            self.stages.append(abstraction)
            self.channels[len(self.stages)] = abstraction.merge.outputs

    def forward(self, points: Tensor) -> tuple[dict[Any, Level], list[Foreground]]:
        if points.dim() != 3 or int(points.shape[2]) != 3 + self.channels[0]:
            raise ValueError(f"this network takes (B, N, {3 + self.channels[0]}) points, not {tuple(points.shape)}")
        levels = {0: Level(points[..., :3].float().contiguous(), points[..., 3:].float().contiguous())}
        scores = []
        for number, stage in enumerate(self.stages, 1):
            levels[number], foreground = stage(levels)
            scores += [foreground] if foreground else []
        return levels, scores
