"""Exact intersection over union of upright boxes."""

import math

import numpy as np
from numpy.typing import NDArray

from point_perception.geometry import Floats
from point_perception.ops.jit import kernel

VIEWS = ("3d", "bev")
"""The two kinds of overlap, in the order of `box_iou`'s first axis. 'bev' is the bird's-eye view."""


def box_iou(first: Floats, second: Floats) -> NDArray[np.float64]:
    """(2, A, B) IoU of (A, 7) with (B, 7) boxes: of their volumes, then of their footprints. 0 for a box of no size."""
    return _box_iou(np.ascontiguousarray(first, np.float64), np.ascontiguousarray(second, np.float64))


@kernel
def _box_iou(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    iou = np.zeros((2, len(first), len(second)))
    scratch = np.empty((2, 16, 2))
    for i in range(len(first)):
        for j in range(len(second)):
            a, b = first[i], second[j]
            reach = (math.hypot(a[3], a[4]) + math.hypot(b[3], b[4])) / 2
            if min(a[3], a[4], b[3], b[4]) <= 0 or math.hypot(a[0] - b[0], a[1] - b[1]) >= reach:
                continue
            area_a, area_b = a[3] * a[4], b[3] * b[4]
            area = min(_shared_area(a, b, scratch), area_a, area_b)
            iou[1, i, j] = area / (area_a + area_b - area)
            height = min(a[5], b[5], (a[5] + b[5]) / 2 - abs(a[2] - b[2]))
            if height > 0:
                iou[0, i, j] = area * height / (area_a * a[5] + area_b * b[5] - area * height)
    return iou


@kernel
def _shared_area(a: NDArray[np.float64], b: NDArray[np.float64], scratch: NDArray[np.float64]) -> float:
    """Clip a's footprint in b's own frame. There b's sides are axis-parallel, so coincident edges need no care."""
    polygon, clipped = scratch[0], scratch[1]
    dx, dy = a[0] - b[0], a[1] - b[1]
    x, y = dx * math.cos(b[6]) + dy * math.sin(b[6]), dy * math.cos(b[6]) - dx * math.sin(b[6])
    cos, sin = math.cos(a[6] - b[6]), math.sin(a[6] - b[6])
    for corner in range(4):
        along, across = (a[3] if corner in (0, 3) else -a[3]) / 2, (a[4] if corner < 2 else -a[4]) / 2
        polygon[corner, 0], polygon[corner, 1] = x + along * cos - across * sin, y + along * sin + across * cos
    count = 4
    for side in range(4):
        axis, sign, kept = side // 2, 1 - 2 * (side % 2), 0
        for corner in range(count):
            p, q = polygon[corner], polygon[(corner + 1) % count]
            inside_p, inside_q = b[3 + axis] / 2 - sign * p[axis], b[3 + axis] / 2 - sign * q[axis]
            if inside_p >= 0:
                clipped[kept, 0], clipped[kept, 1] = p[0], p[1]
                kept += 1
            if inside_p * inside_q < 0:
                t = inside_p / (inside_p - inside_q)
                clipped[kept, 0], clipped[kept, 1] = p[0] + t * (q[0] - p[0]), p[1] + t * (q[1] - p[1])
                kept += 1
        polygon, clipped, count = clipped, polygon, kept
    twice = 0.0
    for corner in range(count):
        p, q = polygon[corner], polygon[(corner + 1) % count]
        twice += p[0] * q[1] - q[0] * p[1]
    return abs(twice) / 2
