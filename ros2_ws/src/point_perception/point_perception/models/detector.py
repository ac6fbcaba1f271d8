"""3DSSD (Yang et al., CVPR 2020): seeds vote for object centres, and each such candidate predicts a box."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from point_perception.models.architecture import DetectorNetwork, Refinement
from point_perception.models.backbone import Backbone, Foreground
from point_perception.models.grouping import Level, MultiScale, bearings
from point_perception.models.layers import MLP, Output
from point_perception.ops.reference import turn

_SMALLEST_SIZE = 0.1
_TRAINING_JITTER = (0.1, 0.1, 0.05, 0.05, 0.03, 0.03, 0.04)  # Keeps refinement needed once training boxes are good.


class Proposals(NamedTuple):
    """What the head says about each of M candidates, undecoded. Vectors are in the cloud's frame."""

    seeds: Tensor
    votes: Tensor
    """(B, M, 3) from seed to candidate, before it is clamped."""
    candidates: Tensor
    logits: Tensor
    centres: Tensor
    half_sizes: Tensor
    bin_logits: Tensor
    bin_residuals: Tensor
    bearings: Tensor
    """(B, M) the angle from which the heading bins count."""

    def yaw(self, bins: Tensor) -> Tensor:
        """(B, M) headings in (-pi, pi], decoded with the given (B, M) bins."""
        width = 2 * math.pi / int(self.bin_logits.shape[2])
        return wrapped((bins + self.bin_residuals.gather(2, bins[..., None])[..., 0]) * width + self.bearings)

    def boxes(self) -> Tensor:
        """(B, M, 7) decoded with the most likely bin."""
        sizes = (2 * self.half_sizes).clamp(min=_SMALLEST_SIZE)
        return torch.cat([self.centres, sizes, self.yaw(self.bin_logits.argmax(2))[..., None]], 2)


class Detections(NamedTuple):
    """(B, M, classes) logits and (B, M, 7) boxes before NMS; the rest is for the losses."""

    logits: Tensor
    boxes: Tensor
    proposals: Proposals
    foreground: list[Foreground]


def wrapped(angle: Tensor) -> Tensor:
    """The same angles in (-pi, pi]."""
    return angle + 2 * math.pi * ((math.pi - angle) / (2 * math.pi)).floor()


def _turn_back(vectors: Tensor, headings: Tensor | None) -> Tensor:
    """From frames with the given headings into the cloud's."""
    return vectors if headings is None else turn(vectors, torch.cat([headings[..., :1], -headings[..., 1:]], -1))


class Refiner(nn.Module):
    """Pools the points round each box in the box's own frame, then corrects the box and scores it."""

    def __init__(self, spec: Refinement, network: DetectorNetwork, channels: dict[Any, int], classes: int) -> None:
        super().__init__()
        self.groups = MultiScale(spec.groups, channels, 0, network)
        self.head = MLP(self.groups.outputs + channels["head"] + 5, spec.head, network.bias, network.norm_eps)
        self.class_output, self.box_output = Output(self.head.outputs, classes), Output(self.head.outputs, 7)

    def forward(self, levels: dict[Any, Level], boxes: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        if self.training:
            boxes = boxes + torch.randn_like(boxes) * boxes.new_tensor(_TRAINING_JITTER) * torch.rand_like(
                boxes[..., :1]
            )
        centres, sizes, yaw = boxes[..., :3].contiguous(), boxes[..., 3:6], boxes[..., 6:]
        headings = torch.cat([yaw.cos(), yaw.sin()], 2)
        pooled = self.groups(levels, centres, headings)
        ray = bearings(turn(centres, headings))
        rows = self.head(torch.cat([part.to(pooled.dtype) for part in (pooled, features, sizes, ray)], 2))
        change = 0.1 * self.box_output(rows)
        centres, sizes = centres + _turn_back(change[..., :3], headings), sizes + change[..., 3:6]
        refined = torch.cat([centres, sizes.clamp(min=_SMALLEST_SIZE), wrapped(yaw + change[..., 6:])], 2)
        return self.class_output(rows), refined


class Detector(nn.Module):
    """(B, N, 3 + features) points -> Detections."""

    def __init__(self, network: DetectorNetwork, features: int, classes: int) -> None:
        super().__init__()
        self.spec, options = network, (network.bias, network.norm_eps)
        self.backbone = Backbone(network, features)
        last = len(network.stages)
        channels: dict[Any, int] = {**self.backbone.channels, "candidates": self.backbone.channels[last]}
        self.vote = MLP(channels[last], network.vote, *options)
        self.vote_output = Output(self.vote.outputs, 3)
        self.register_buffer("vote_range", torch.tensor(network.vote_range, dtype=torch.float32), persistent=False)
        self.candidates = MultiScale(network.candidates, channels, last, network)
        self.head = MLP(self.candidates.outputs, network.head, *options)
        self.class_branch = MLP(self.head.outputs, network.branch, *options)
        self.class_output = Output(self.class_branch.outputs, classes)
        self.box_branch = MLP(self.head.outputs, network.branch, *options)
        self.box_output = Output(self.box_branch.outputs, 6 + 2 * network.heading_bins)
        channels["head"] = self.head.outputs
        self.refiner = Refiner(network.refinement, network, channels, classes) if network.refinement else None

    def forward(self, points: Tensor) -> Detections:
        levels, foreground = self.backbone(points)
        last, count = levels[len(self.spec.stages)], self.spec.stages[-1].samplers[0].count
        seeds, seed_features = last.xyz[:, :count], last.features[:, :count]
        votes, limit = self.vote_output(self.vote(seed_features)), self.get_buffer("vote_range")
        headings = self._headings(seeds)
        candidates = seeds + _turn_back(votes.minimum(limit).maximum(-limit), headings)
        votes = _turn_back(votes, headings)

        # In local frames a candidate is a place to look from, which only the vote loss moves.
        places = candidates.detach() if self.spec.local_frames else candidates
        levels["candidates"], headings = Level(places, seed_features), self._headings(places)
        features = self.head(self.candidates(levels, places, headings))
        logits, bins = self.class_output(self.class_branch(features)), self.spec.heading_bins
        offsets, half_sizes, *heading = self.box_output(self.box_branch(features)).split([3, 3, bins, bins], 2)
        angles = torch.zeros_like(logits[..., 0]) if headings is None else _angles(headings)
        centres = places + _turn_back(offsets, headings)
        proposals = Proposals(seeds, votes, candidates, logits, centres, half_sizes, heading[0], heading[1], angles)

        boxes = proposals.boxes()
        if self.refiner:
            logits, boxes = self.refiner(levels, boxes.detach(), features)
        return Detections(logits, boxes, proposals, foreground)

    def _headings(self, xyz: Tensor) -> Tensor | None:
        return bearings(xyz) if self.spec.local_frames else None


def _angles(headings: Tensor) -> Tensor:
    """atan2 of unit vectors, from operators that every exporter has and with no division by zero."""
    cos, sin = headings[..., 0], headings[..., 1]
    ahead = 2 * (sin / (1 + cos.abs())).atan()
    return torch.where(cos < 0, math.pi - ahead, ahead)
