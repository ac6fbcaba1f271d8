"""PointNet++ for segmentation (Qi et al., NeurIPS 2017): features go down the stages and back to every point."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from point_perception import ops
from point_perception.models.architecture import SegmenterNetwork
from point_perception.models.backbone import Backbone
from point_perception.models.grouping import Level, MultiScale, bearings
from point_perception.models.layers import MLP, Output


class Segmentation(NamedTuple):
    """(B, N, classes) logits. `boxes` is there so that both networks' outputs read alike."""

    logits: Tensor
    boxes: None = None


class Segmenter(nn.Module):
    """(B, N, 3 + features) points -> Segmentation."""

    def __init__(self, network: SegmenterNetwork, features: int, classes: int) -> None:
        super().__init__()
        self.spec = network
        self.backbone = Backbone(network, features)
        self.propagation, self.context = nn.ModuleList(), nn.ModuleDict()
        groups = dict(zip(reversed(range(len(network.stages))), network.context, strict=False))
        width = self.backbone.channels[len(network.stages)]
        for level, widths in zip(reversed(range(len(network.stages))), network.propagation, strict=True):
            skip = self.backbone.channels[level] if level or network.input_skip else 0
            mlp = MLP(width + skip, widths, network.bias, network.norm_eps)
            self.propagation.append(mlp)
            width = mlp.outputs
            if group := groups.get(level):
                self.context[str(level)] = MultiScale([group], {level: width}, level, network)
        self.head = MLP(width, network.head, True, network.norm_eps)
        self.dropout = nn.Dropout(network.dropout)
        self.class_output = Output(self.head.outputs, classes)

    def forward(self, points: Tensor) -> Segmentation:
        levels, _ = self.backbone(points)
        features = levels[len(self.propagation)].features
        for level, mlp in zip(reversed(range(len(self.propagation))), self.propagation, strict=True):
            indices, squared = ops.three_nearest(levels[level].xyz, levels[level + 1].xyz)
            weights = 1 / (squared.sqrt() + 1e-8 if self.spec.weighting == "distance" else squared.clamp(min=1e-10))
            total = weights[..., :1] + weights[..., 1:2] + weights[..., 2:]
            features = ops.interpolate(features, indices, weights / total)
            if level or self.spec.input_skip:
                features = torch.cat([features, levels[level].features.to(features.dtype)], 2)
            features, xyz = mlp(features), levels[level].xyz
            if str(level) in self.context:
                headings = bearings(xyz) if self.spec.local_frames else None
                around = self.context[str(level)]({level: Level(xyz, features)}, xyz, headings)
                features = features + around.to(features.dtype)
        return Segmentation(self.class_output(self.dropout(self.head(features))))
