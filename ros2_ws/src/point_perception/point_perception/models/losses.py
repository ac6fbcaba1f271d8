"""3DSSD's seven losses, and those of the optional score sampler and refinement."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from point_perception.geometry import CORNER_SIGNS
from point_perception.models.detector import Detections, wrapped
from point_perception.models.recipe import Losses
from point_perception.ops.reference import take, turn

_VOTE_MARGIN = 0.05
_SEEDS_PER_OBJECT = 3


class Truth(NamedTuple):
    """(B, T >= 1, 7) boxes and (B, T) class indices; -1 marks padding."""

    boxes: Tensor
    classes: Tensor


def detection_losses(out: Detections, truth: Truth, spec: Losses) -> dict[str, Tensor]:
    """Each loss by name, unweighted."""
    proposals = out.proposals
    positive, boxes, classes = _assign(proposals.candidates, truth, spec.margin)

    def regression(error: Tensor, mask: Tensor = positive, beta: float = spec.beta) -> Tensor:
        errors = error[mask]
        return functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="sum", beta=beta) / _count(mask)

    def scoring(logits: Tensor, predicted: Tensor) -> Tensor:
        with torch.no_grad():
            quality = _centerness(proposals.candidates, boxes) if spec.score == "centerness" else _fit(predicted, boxes)
            target = functional.one_hot(classes, logits.shape[2]) * quality.where(positive, 0)[..., None]
        return functional.binary_cross_entropy_with_logits(logits, target)

    bin_count = proposals.bin_logits.shape[2]
    in_bins = (boxes[..., 6] - proposals.bearings) * bin_count / (2 * math.pi)
    bins = (in_bins + 0.5).floor()
    residual, bins = in_bins - bins, bins.long() % bin_count
    with_true_bin = torch.cat([proposals.boxes()[..., :6], proposals.yaw(bins)[..., None]], 2)
    bin_loss = functional.cross_entropy(proposals.bin_logits[positive], bins[positive], reduction="sum")
    voting, voted, _ = _assign(proposals.seeds, truth, spec.margin + _VOTE_MARGIN, lowered=_VOTE_MARGIN)
    losses = {
        "centerness": scoring(proposals.logits, proposals.boxes()),
        "center": regression(proposals.centres - boxes[..., :3]),
        "dir_class": bin_loss / _count(positive),
        "dir_res": regression(proposals.bin_residuals.gather(2, bins[..., None])[..., 0] - residual),
        "size_res": regression(proposals.half_sizes - boxes[..., 3:6] / 2),
        "corner": regression(_corners(with_true_bin) - _corners(boxes)),
        "vote": regression(proposals.seeds + proposals.votes - voted[..., :3], voting),
    }
    for stage, (xyz, logits) in enumerate(out.foreground):
        target = _seed_targets(xyz, truth, spec.margin)
        name = f"foreground_{stage}" if stage else "foreground"
        losses[name] = functional.binary_cross_entropy_with_logits(logits, target, 1 + 3 * target)
    if out.logits is not proposals.logits:
        error = _box_error(out.boxes, boxes)
        near = positive & (error[..., 6].abs() * (boxes[..., 3] - boxes[..., 4]) < 1.8)  # Not a long box crosswise.
        error = torch.cat([error[..., :3], error[..., 3:6] / 2, error[..., 6:] * boxes[..., 3:4] / 3], 2)
        losses["refined_box"] = regression(error * error.new_tensor([1, 2, 2, 1, 2, 2, 2]), near, spec.beta / 2)
        losses["refined_score"] = scoring(out.logits, out.boxes)
    return losses


def _count(mask: Tensor) -> Tensor:
    return mask.sum().clamp(min=1)


def _in_box_frame(xyz: Tensor, boxes: Tensor) -> Tensor:
    return turn(xyz - boxes[..., :3], torch.stack([boxes[..., 6].cos(), boxes[..., 6].sin()], -1))


def _outside(xyz: Tensor, truth: Truth) -> Tensor:
    """(B, N, T) metres by which each true box would have to grow to hold each point; negative inside."""
    local = _in_box_frame(xyz[:, :, None], truth.boxes[:, None])
    return (local.abs() - truth.boxes[:, None, :, 3:6] / 2).amax(3).where(truth.classes[:, None] >= 0, math.inf)


@torch.no_grad()
def _seed_targets(xyz: Tensor, truth: Truth, margin: float) -> Tensor:
    """(B, N) 1 for the few points of each object nearest its centre, and less for its others.

    Were they all alike, large objects nearby would take every seed.
    """
    inside = _outside(xyz, truth) < 0.75 * margin
    distance = torch.cdist(xyz, truth.boxes[..., :3]).where(inside, math.inf)
    central = inside & (distance <= distance.topk(_SEEDS_PER_OBJECT, 1, largest=False).values[:, -1:])
    return 0.15 * inside.any(2) + 0.85 * central.any(2)


@torch.no_grad()
def _assign(xyz: Tensor, truth: Truth, margin: float, lowered: float = 0) -> tuple[Tensor, Tensor, Tensor]:
    """For (B, N, 3) points: whether each lies in a true box grown by `margin`, and that box and its class.

    Among several, a point takes the first that holds it ungrown, else the first.
    """
    outside = _outside(xyz + xyz.new_tensor([0, 0, lowered]), truth)
    rank, owner = ((outside < margin).byte() + (outside < lowered).byte()).max(2)
    return rank > 0, take(truth.boxes, owner), truth.classes.gather(1, owner).clamp(min=0)


def _centerness(xyz: Tensor, boxes: Tensor) -> Tensor:
    offset, half = _in_box_frame(xyz, boxes).abs(), boxes[..., 3:6] / 2
    return ((half - offset) / (half + offset)).clamp(min=0).prod(-1).pow(1 / 3)


def _box_error(predicted: Tensor, boxes: Tensor) -> Tensor:
    """(..., 7) differences, in the true box's frame. A box turned by half a circle is the same box."""
    yaw = wrapped(2 * (predicted[..., 6:] - boxes[..., 6:])) / 2
    return torch.cat([_in_box_frame(predicted[..., :3], boxes), predicted[..., 3:6] - boxes[..., 3:6], yaw], -1)


def _fit(predicted: Tensor, boxes: Tensor) -> Tensor:
    """0 to 1 as the IoU rises by 0.5 to what can be hoped for: 0.85 on a car, 0.65 on a person.

    The IoU is that of the aligned boxes, less what the yaw error costs.
    """
    error, ours, theirs = _box_error(predicted, boxes), predicted[..., 3:6], boxes[..., 3:6]
    shared = ((ours + theirs) / 2 - error[..., :3].abs()).minimum(ours.minimum(theirs)).clamp(min=0).prod(-1)
    slenderness = theirs[..., 0] / theirs[..., 1]
    shared = shared * (1 - 0.2 * slenderness * error[..., 6].abs()).maximum((1 / slenderness).clamp(max=0.85))
    best = (0.6 + 0.065 * theirs[..., 0]).clamp(max=0.85)
    return (1 + 2 * (shared / (ours.prod(-1) + theirs.prod(-1) - shared) - best)).clamp(0, 1)


def _corners(boxes: Tensor) -> Tensor:
    """(B, M, 8, 3)."""
    local = boxes.new_tensor(CORNER_SIGNS) * boxes[:, :, None, 3:6] / 2
    yaw = boxes[:, :, None, 6]
    return turn(local, torch.stack([yaw.cos(), -yaw.sin()], -1)) + boxes[:, :, None, :3]
