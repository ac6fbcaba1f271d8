"""Average precision by the rules of the KITTI object benchmark's evaluator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.evaluation.kitti_objects import KittiObjects
from point_perception.evaluation.matching import LOOKALIKES, least_iou
from point_perception.evaluation.overlap import VIEWS, box_iou
from point_perception.evaluation.precision import RECALLS, Curve, Curves, average_precisions, best_beyond
from point_perception.ops.jit import kernel

CLASSES = ("Car", "Pedestrian", "Cyclist")
DIFFICULTIES = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
"""Least height in pixels, most occlusion, most truncation."""

_COUNTED, _IGNORED, _OTHER = 0, 1, 2


def kitti_ap(
    truth: Sequence[KittiObjects], found: Sequence[KittiObjects], classes: Sequence[str] = CLASSES
) -> dict[str, Any]:
    """AP in percent of one result per labelled frame, as `metrics["Car"]["3d"]["R40"]["moderate"]`."""
    overlaps = [box_iou(t.upright_boxes, f.upright_boxes).reshape(2, -1) for t, f in zip(truth, found, strict=True)]
    iou = np.concatenate(overlaps, axis=1)
    starts = np.cumsum([(0, 0)] + [(len(t.names), len(f.names)) for t, f in zip(truth, found, strict=True)], axis=0)
    labels, results = _joined(truth), _joined(found)
    scores = np.ascontiguousarray(results.scores)
    curves: Curves = {name: {view: {} for view in VIEWS} for name in classes}
    for name in classes:
        is_true, is_alike = _named(labels, name), _named(labels, LOOKALIKES.get(name.lower(), name))
        is_found = _named(results, name)
        for level in DIFFICULTIES:
            counted = is_true & meets(labels, level)
            true_kinds = np.select([counted, is_true | is_alike], [_COUNTED, _IGNORED], _OTHER)
            found_kinds = np.select([too_small(results, level), is_found], [_IGNORED, _COUNTED], _OTHER)
            for view, view_iou in zip(VIEWS, iou, strict=True):
                frames = (view_iou, starts, true_kinds, found_kinds, scores, least_iou(name))
                curves[name][view][level] = _curve(frames, int(counted.sum()))
    return average_precisions(curves)


def meets(labels: KittiObjects, level: str) -> NDArray[np.bool_]:
    """Which labels are visible enough to count at a difficulty."""
    pixels, occlusion, truncation = DIFFICULTIES[level]
    values = labels.values
    return (values[:, 6] - values[:, 4] >= pixels) & (values[:, 1] <= occlusion) & (values[:, 0] <= truncation)


def too_small(results: KittiObjects, level: str) -> NDArray[np.bool_]:
    """Which results are too small in the image to count at a difficulty."""
    return np.abs(results.values[:, 6] - results.values[:, 4]) < DIFFICULTIES[level][0]


def _joined(frames: Sequence[KittiObjects]) -> KittiObjects:
    return KittiObjects([n for frame in frames for n in frame.names], np.concatenate([f.values for f in frames]))


def _named(objects: KittiObjects, name: str) -> NDArray[np.bool_]:
    return np.array([other.lower() == name.lower() for other in objects.names], bool)


def _curve(frames: tuple[Any, ...], objects: int) -> Curve:
    """Precision is taken at the scores that come nearest to each step of recall."""
    hits = np.sort(_match(*frames, -np.inf, True)[0])[::-1]
    precision, step, recall = np.zeros(len(RECALLS)), 0, 0.0
    for rank, score in enumerate(hits.tolist(), 1):
        if rank < len(hits) and (rank + 1) / objects - recall < recall - rank / objects:
            continue
        right, wrong = _match(*frames, score, False)
        precision[step] = len(right) / max(len(right) + wrong, 1)
        step, recall = step + 1, recall + 1 / (len(RECALLS) - 1)
    return Curve(best_beyond(precision), objects)


@kernel
def _match(
    iou: NDArray[np.float64],
    starts: NDArray[np.int64],
    true_kinds: NDArray[np.int64],
    found_kinds: NDArray[np.int64],
    scores: NDArray[np.float64],
    least: float,
    threshold: float,
    by_score: bool,
) -> tuple[NDArray[np.float64], int]:
    """The scores of the true positives, and the number of false ones, among results of at least `threshold`.

    Each label in turn takes a free result: the best scored, or else the counted one that overlaps it most.
    `iou` holds each frame's labels x results matrix, flat, and `starts` each frame's first label and result.
    """
    free = (found_kinds != _OTHER) & (scores >= threshold)
    hits, count, row = np.empty(len(true_kinds)), 0, 0
    for frame in range(len(starts) - 1):
        first, last = starts[frame, 1], starts[frame + 1, 1]
        for label in range(starts[frame, 0], starts[frame + 1, 0]):
            best, best_merit = -1, -np.inf
            for result in range(first, first if true_kinds[label] == _OTHER else last):
                overlap = iou[row + result - first]
                if overlap > least and free[result]:
                    merit = scores[result] if by_score else overlap if found_kinds[result] == _COUNTED else 0.0
                    if merit > best_merit:
                        best, best_merit = result, merit
            row += last - first
            if best >= 0:
                free[best] = False
                if true_kinds[label] == _COUNTED and found_kinds[best] == _COUNTED:
                    hits[count] = scores[best]
                    count += 1
    return hits[:count], int(np.sum(free & (found_kinds == _COUNTED)))
