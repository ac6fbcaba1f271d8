"""From a detector's candidates to the boxes that are reported."""

import math
from typing import Any, NamedTuple

import numpy as np

from point_perception.backends.base import Outputs
from point_perception.geometry import wrap_angle
from point_perception.models.manifest import Manifest
from point_perception.ops.cpu.arrays import F32, I64
from point_perception.ops.cpu.nms import nms
from point_perception.ops.jit import inline, kernel
from point_perception.pipeline.ground import F64
from point_perception.pipeline.sample import PADDING, view_yaws

_wrapped: Any = inline(wrap_angle)
_SEAM = np.radians(3)  # A view also reports so far into its neighbours' sectors; NMS removes the doubles.


class Boxes(NamedTuple):
    """(M, 7) boxes in the level frame, best first, with scores and class indices."""

    boxes: F32
    scores: F32
    classes: I64


NO_BOXES = Boxes(np.zeros((0, 7), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))


def select_boxes(outputs: Outputs, manifest: Manifest, threshold: float) -> Boxes:
    """The candidates that reach `threshold` and survive suppression."""
    assert outputs.boxes is not None
    spec = manifest.boxes
    candidates = _candidates(outputs.boxes, outputs.logits, view_yaws(manifest.input), manifest.input.sensor_height)
    boxes, scores, classes = candidates
    rows = np.flatnonzero(scores >= threshold)
    contests = None if spec.nms_across_classes else classes[rows]
    kept = rows[nms(boxes[rows], scores[rows], spec.nms_overlap, spec.nms_turned, contests)[: spec.limit]]
    shapes = _averaged(candidates, kept, spec.average_within) if spec.average_within else boxes[kept]
    return Boxes(shapes, scores[kept], classes[kept])


@kernel
def _candidates(boxes: F32, logits: F32, yaws: F64, sensor_height: float) -> Boxes:
    """Every view's own candidates, turned back into the level frame. Those that grew from padding are left out."""
    most, count = boxes.shape[0] * boxes.shape[1], 0
    level, scores, classes = np.empty((most, 7), np.float32), np.empty(most, np.float32), np.empty(most, np.int64)
    for view, yaw in enumerate(yaws):
        cos, sin = math.cos(yaw), math.sin(yaw)
        for row, box in enumerate(boxes[view]):
            x, y, z = box[0], box[1], box[2]
            if abs(math.atan2(y, x)) <= np.pi / len(yaws) + _SEAM and z > PADDING[2] + 8 and np.isfinite(box.sum()):
                out = level[count]
                out[0], out[1], out[2] = cos * x - sin * y, sin * x + cos * y, z + sensor_height
                out[3], out[4], out[5], out[6] = box[3], box[4], box[5], _wrapped(box[6] + yaw)
                classes[count] = logits[view, row].argmax()
                scores[count] = 1 / (1 + math.exp(-max(logits[view, row, classes[count]], -60)))
                count += 1
    return Boxes(level[:count], scores[:count], classes[:count])


@kernel
def _averaged(candidates: Boxes, kept: I64, within: float) -> F32:
    """Each kept box as the mean, by squared score, of the candidates that agree with it. They vote on its front."""
    boxes, scores, classes = candidates
    averaged = np.empty((len(kept), 7), np.float32)
    for index, own in enumerate(kept):
        sums, front, total = np.zeros(7), 0.0, 0.0
        for other in range(len(boxes)):
            dx, dy = boxes[other, 0] - boxes[own, 0], boxes[other, 1] - boxes[own, 1]
            if dx * dx + dy * dy < within * within and classes[other] == classes[own]:
                turn = boxes[other, 6] - boxes[own, 6]
                axis_turn = _wrapped(2 * turn) / 2
                weight = np.float64(scores[other]) ** 2 * (abs(axis_turn) < 0.3)
                for column in range(7):
                    sums[column] += weight * (axis_turn if column == 6 else boxes[other, column] - boxes[own, column])
                front, total = front + weight * math.cos(turn), total + weight
        for column in range(7):
            averaged[index, column] = boxes[own, column] + sums[column] / total
        averaged[index, 6] = _wrapped(averaged[index, 6] + np.pi * (front < 0))
    return averaged
