"""Boxes on the host. A box is centre x, y, z, length, width, height, yaw."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.ops.jit import kernel

Floats = NDArray[np.floating[Any]]

CORNER_SIGNS = np.array([[x, y, z] for z in (-1, 1) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))], np.float32)
"""The bottom face counter-clockwise from front left, then the top face."""


def wrap_angle(angle: Floats) -> Floats:
    """The same angles in [-pi, pi)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def yaw_matrices(yaw: Floats) -> NDArray[np.float64]:
    """(M, 3, 3) rotations about z."""
    matrices = np.zeros((len(yaw), 3, 3))
    matrices[:, 0, 0] = matrices[:, 1, 1] = np.cos(yaw)
    matrices[:, 1, 0], matrices[:, 0, 1], matrices[:, 2, 2] = np.sin(yaw), -np.sin(yaw), 1
    return matrices


def box_corners(boxes: Floats) -> NDArray[np.float64]:
    """(M, 8, 3) corners, in the order of CORNER_SIGNS."""
    local = CORNER_SIGNS * boxes[:, None, 3:6] / 2
    return np.asarray(local @ yaw_matrices(boxes[:, 6]).transpose(0, 2, 1) + boxes[:, None, :3])


def move_boxes(
    boxes: Floats, matrix: Floats, orientations: Floats | None = None
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Boxes and their (M, 4) quaternions after a rigid 4 x 4 transform. Without `orientations` they start upright.

    The new yaw is the bearing of the box's length in the new frame's xy plane.
    """
    from scipy.spatial.transform import Rotation

    moved = boxes.astype(np.float32)
    if not len(boxes):
        return moved, np.zeros((0, 4))
    before = yaw_matrices(boxes[:, 6]) if orientations is None else Rotation.from_quat(orientations).as_matrix()
    after = matrix[:3, :3] @ before
    moved[:, :3] = boxes[:, :3] @ matrix[:3, :3].T + matrix[:3, 3]
    moved[:, 6] = np.arctan2(after[:, 1, 0], after[:, 0, 0])
    return moved, Rotation.from_matrix(after).as_quat()


def points_in_boxes(xyz: Floats, boxes: Floats, margin: float = 0.0) -> NDArray[np.int32]:
    """(N,) index of the first box that holds each point, or -1. `margin` grows every side of the boxes."""
    return _first_box(np.ascontiguousarray(xyz, np.float32), np.ascontiguousarray(boxes, np.float32), float(margin))


_CELLS = 64


@kernel
def _first_box(xyz: NDArray[np.float32], boxes: NDArray[np.float32], margin: float) -> NDArray[np.int32]:
    """Boxes are listed in the 2 m cells that they touch, on a grid that wraps round, so most points test none."""
    listed = np.empty((_CELLS, _CELLS, len(boxes)), np.int16)
    counts = np.zeros((_CELLS, _CELLS), np.int16)
    cos, sin = np.cos(boxes[:, 6]), np.sin(boxes[:, 6])
    for b in range(len(boxes)):
        reach = math.hypot(boxes[b, 3] / 2 + margin, boxes[b, 4] / 2 + margin)
        x0, y0 = math.floor((boxes[b, 0] - reach) / 2), math.floor((boxes[b, 1] - reach) / 2)
        for x in range(x0, min(x0 + _CELLS, math.floor((boxes[b, 0] + reach) / 2) + 1)):
            for y in range(y0, min(y0 + _CELLS, math.floor((boxes[b, 1] + reach) / 2) + 1)):
                listed[x % _CELLS, y % _CELLS, counts[x % _CELLS, y % _CELLS]] = b
                counts[x % _CELLS, y % _CELLS] += 1
    owner = np.full(len(xyz), -1, np.int32)
    for i in range(len(xyz)):
        if not abs(xyz[i, 0]) + abs(xyz[i, 1]) < np.float32(1e9):
            continue
        u = np.uint32(np.int32(np.floor(xyz[i, 0])) >> 1 & (_CELLS - 1))
        v = np.uint32(np.int32(np.floor(xyz[i, 1])) >> 1 & (_CELLS - 1))
        for slot in range(counts[u, v]):
            b = listed[u, v, slot]
            dx, dy = xyz[i, 0] - boxes[b, 0], xyz[i, 1] - boxes[b, 1]
            if (
                abs(xyz[i, 2] - boxes[b, 2]) <= boxes[b, 5] / 2 + margin
                and abs(dx * cos[b] + dy * sin[b]) < boxes[b, 3] / 2 + margin
                and abs(dy * cos[b] - dx * sin[b]) < boxes[b, 4] / 2 + margin
            ):
                owner[i] = b
                break
    return owner
