"""Exact intersection over union of upright boxes. Plain NumPy, so that scoring never waits for a compiler."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from point_perception.geometry import Floats, box_corners

VIEWS = ("3d", "bev")
"""The two kinds of overlap, in the order of every result's first axis. 'bev' is the bird's-eye view."""

Sizes = Sequence[tuple[int, int]]
"""For two arrays that each join the boxes of many frames: how many each frame has in the one and the other."""

_RUN = 1 << 16  # pairs looked at in one go


def box_iou(first: Floats, second: Floats) -> NDArray[np.float64]:
    """(2, A, B) IoU of (A, 7) with (B, 7) boxes: of their volumes, then of their footprints. 0 for a box of no size."""
    rows, columns, values = overlaps(first, second)
    iou = np.zeros((2, len(first), len(second)))
    iou[:, rows, columns] = values
    return iou


def overlaps(
    first: Floats, second: Floats, sizes: Sizes | None = None
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """The P pairs of boxes in one frame that may touch: index into `first`, index into `second`, (2, P) IoU."""
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    counts = np.array([(len(first), len(second))] if sizes is None else sizes, np.int64).reshape(-1, 2)
    starts, pairs = np.cumsum(counts, axis=0) - counts, counts.prod(axis=1)
    ends, total, runs = np.cumsum(pairs), int(pairs.sum()), []
    for start in range(0, max(total, 1), _RUN):
        index = np.arange(start, min(start + _RUN, total))
        frame = np.searchsorted(ends, index, "right")
        rows, columns = np.divmod(index - (ends - pairs)[frame], counts[frame, 1]) + starts[frame].T
        a, b = first[rows], second[columns]
        near = 2 * np.hypot(*(a - b)[:, :2].T) < np.hypot(a[:, 3], a[:, 4]) + np.hypot(b[:, 3], b[:, 4])
        near &= (a[:, 3:5] > 0).all(axis=1) & (b[:, 3:5] > 0).all(axis=1)
        runs.append((rows[near], columns[near], _iou(a[near], b[near])))
    rows, columns, iou = (np.concatenate(pieces, axis=-1) for pieces in zip(*runs, strict=True))
    return rows, columns, iou


def _iou(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64]:
    area_a, area_b = a[:, 3] * a[:, 4], b[:, 3] * b[:, 4]
    area = np.minimum(_shared_area(a, b), np.minimum(area_a, area_b))
    height = np.minimum(np.minimum(a[:, 5], b[:, 5]), (a[:, 5] + b[:, 5]) / 2 - np.abs(a[:, 2] - b[:, 2]))
    volume = area * np.maximum(height, 0)
    union = np.where(volume > 0, area_a * a[:, 5] + area_b * b[:, 5] - volume, 1)
    return np.stack([volume / union, area / (area_a + area_b - area)])


def _shared_area(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64]:
    """In b's own frame, a's outline is cut where it crosses the lines of b's sides, and then clamped into b.

    What lay outside collapses onto b's sides and has no area. No case is special, coincident edges included.
    """
    local, (dx, dy), cos, sin = a.copy(), (a - b)[:, :2].T, np.cos(b[:, 6]), np.sin(b[:, 6])
    local[:, 0], local[:, 1], local[:, 6] = dx * cos + dy * sin, dy * cos - dx * sin, a[:, 6] - b[:, 6]
    corners, half = box_corners(local)[:, :4, :2], b[:, None, 3:5] / 2
    edges = np.roll(corners, -1, axis=1) - corners
    with np.errstate(all="ignore"):
        cuts = np.concatenate([np.zeros((len(a), 4, 1)), (half - corners) / edges, (-half - corners) / edges], axis=2)
    cuts = np.sort(np.fmin(np.fmax(cuts, 0), 1), axis=2)
    outline = (corners[:, :, None] + cuts[..., None] * edges[:, :, None]).reshape(len(a), 20, 2)
    x, y = np.clip(outline, -half, half).transpose(2, 0, 1)
    return np.asarray(np.abs(np.sum(x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1), axis=1)) / 2)
