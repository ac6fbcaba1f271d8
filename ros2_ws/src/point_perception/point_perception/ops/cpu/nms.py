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


@kernel
def nms(boxes: F32, scores: F32, overlap: float, turned: bool) -> I64:
    """Indices of the kept (M, 7) boxes, best first; see `ops.nms`."""
    reach = boxes[:, 3] + boxes[:, 4]
    kept, count = np.empty(len(boxes), np.int64), 0
    for i in np.argsort(-scores, kind="mergesort"):
        for j in kept[:count]:
            near = max(abs(boxes[i, 0] - boxes[j, 0]), abs(boxes[i, 1] - boxes[j, 1])) < reach[i] + reach[j]
            if near and _hull_iou(boxes[j], boxes[i], boxes[j, 6] if turned else 0.0) > overlap:
                break
        else:
            kept[count] = i
            count += 1
    return kept[:count]
