"""Non-maximum suppression. It always runs on the host."""

import math

import numpy as np

from point_perception.ops.cpu.arrays import F32, I64
from point_perception.ops.jit import inline, kernel


@inline
def _half_hull(box: F32, axes: float) -> tuple[float, float]:
    cos, sin = abs(math.cos(box[6] - axes)), abs(math.sin(box[6] - axes))
    return (cos * box[3] + sin * box[4]) / 2, (sin * box[3] + cos * box[4]) / 2


@kernel
def _hull_iou(a: F32, b: F32, axes: float) -> float:
    (ax, ay), (bx, by) = _half_hull(a, axes), _half_hull(b, axes)
    dx, dy, cos, sin = b[0] - a[0], b[1] - a[1], math.cos(axes), math.sin(axes)
    along = min(ax + bx - abs(cos * dx + sin * dy), 2 * min(ax, bx))
    across = min(ay + by - abs(cos * dy - sin * dx), 2 * min(ay, by))
    shared = max(along, 0.0) * max(across, 0.0)
    return float(shared / (4 * ax * ay + 4 * bx * by - shared))


def nms(boxes: F32, scores: F32, overlap: float, turned: bool, contests: I64 | None = None) -> I64:
    """Indices of the kept (M, 7) boxes, best first; see `ops.nms`. Only boxes with equal (M,) `contests` compete."""
    contests = np.zeros(len(boxes), np.int64) if contests is None else contests
    return _suppress(boxes, np.argsort(-scores, kind="stable"), contests, float(overlap), turned)


@kernel
def _suppress(boxes: F32, order: I64, contests: I64, overlap: float, turned: bool) -> I64:
    kept, count = np.empty(len(boxes), np.int64), 0
    for i in order:
        for j in kept[:count]:
            reach = boxes[i, 3] + boxes[i, 4] + boxes[j, 3] + boxes[j, 4]
            near = max(abs(boxes[i, 0] - boxes[j, 0]), abs(boxes[i, 1] - boxes[j, 1])) < reach
            axes = boxes[j, 6] if turned else 0.0
            if near and contests[i] == contests[j] and _hull_iou(boxes[j], boxes[i], axes) > overlap:
                break
        else:
            kept[count] = i
            count += 1
    return kept[:count]
