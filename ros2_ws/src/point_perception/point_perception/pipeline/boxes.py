"""From a detector's candidates to the boxes that are reported."""

from typing import NamedTuple

import numpy as np

from point_perception.backends.base import Outputs
from point_perception.geometry import wrap_angle, yaw_matrices
from point_perception.models.manifest import Manifest
from point_perception.ops.cpu.arrays import F32, I64
from point_perception.ops.cpu.nms import nms
from point_perception.pipeline.sample import PADDING, view_yaws

_SEAM = np.radians(3)  # A view also reports so far into its neighbours' sectors; NMS removes the doubles.


class Boxes(NamedTuple):
    """(M, 7) boxes in the level frame, best first, with scores and class indices."""

    boxes: F32
    scores: F32
    classes: I64


NO_BOXES = Boxes(np.zeros((0, 7), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))


def select_boxes(outputs: Outputs, manifest: Manifest, threshold: float) -> Boxes:
    """The candidates that reach `threshold` and survive suppression."""
    boxes, scores, classes = candidates = _candidates(outputs, manifest)
    spec, confident = manifest.boxes, scores >= threshold
    rivals = [confident] if spec.nms_across_classes else [confident & (classes == c) for c in np.unique(classes)]
    keep = np.zeros(len(scores), bool)
    for rows in map(np.flatnonzero, rivals):
        keep[rows[nms(boxes[rows], scores[rows], spec.nms_overlap, spec.nms_turned)]] = True
    kept = np.flatnonzero(keep)
    kept = kept[np.argsort(-scores[kept], kind="stable")][: spec.limit]
    shapes = _averaged(candidates, kept, spec.average_within) if spec.average_within else boxes[kept]
    return Boxes(shapes, scores[kept], classes[kept])


def _candidates(outputs: Outputs, manifest: Manifest) -> Boxes:
    """Every view's own candidates, turned back into the level frame. Those that grew from padding are left out."""
    assert outputs.boxes is not None
    boxes, yaws = outputs.boxes.copy(), view_yaws(manifest.input)
    own = np.abs(np.arctan2(boxes[..., 1], boxes[..., 0])) <= np.pi / len(yaws) + _SEAM
    own &= (boxes[..., 2] > PADDING[2] + 8) & np.isfinite(boxes).all(2)
    boxes[..., :3] = boxes[..., :3] @ yaw_matrices(yaws).transpose(0, 2, 1)
    boxes[..., 2] += manifest.input.sensor_height
    boxes[..., 6] = wrap_angle(boxes[..., 6] + yaws[:, None])
    logits = outputs.logits[own]
    return Boxes(boxes[own], 1 / (1 + np.exp(-logits.max(1).clip(-60))), logits.argmax(1))


def _averaged(candidates: Boxes, kept: I64, within: float) -> F32:
    """Each kept box as the mean, by squared score, of the candidates that agree with it. They vote on its front."""
    boxes, scores, classes = candidates
    x, y = boxes[:, 0], boxes[:, 1]
    near = (x - x[kept, None]) ** 2 + (y - y[kept, None]) ** 2 < within**2
    box, other = np.nonzero(near & (classes == classes[kept, None]))
    turn = boxes[other, 6] - boxes[kept[box], 6]
    change = boxes[other] - boxes[kept[box]]
    change[:, 6] = wrap_angle(2 * turn) / 2
    weights = scores[other].astype(np.float64) ** 2 * (np.abs(change[:, 6]) < 0.3)
    sums = np.zeros((len(kept), 9))
    np.add.at(sums, box, weights[:, None] * np.column_stack([change, np.cos(turn), np.ones(len(box))]))
    averaged: F32 = (boxes[kept] + sums[:, :7] / sums[:, 8:]).astype(np.float32)
    averaged[:, 6] = wrap_angle(averaged[:, 6] + np.pi * (sums[:, 7] < 0))
    return averaged
