"""Average precision by the rules of the KITTI object benchmark's evaluator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.evaluation.kitti_objects import KittiObjects, joined
from point_perception.evaluation.matching import LOOKALIKES, least_iou
from point_perception.evaluation.overlap import VIEWS, overlaps
from point_perception.evaluation.precision import RECALLS, Curve, Curves, average_precisions, best_beyond

CLASSES = ("Car", "Pedestrian", "Cyclist")
DIFFICULTIES = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
"""Least height in pixels, most occlusion, most truncation."""


class _Pairs(NamedTuple):
    """Labels and results that overlap enough to be matched."""

    frame: NDArray[np.int64]
    label: NDArray[np.int64]
    result: NDArray[np.int64]
    iou: NDArray[np.float64]


def kitti_ap(
    truth: Sequence[KittiObjects], found: Sequence[KittiObjects], classes: Sequence[str] = CLASSES
) -> dict[str, Any]:
    """AP in percent of one result per labelled frame, as `metrics["Car"]["3d"]["R40"]["moderate"]`.

    Labels too hard for a difficulty, lookalikes, and results too small in the image can be matched, but count as
    neither right nor wrong.
    """
    sizes = [(len(t.names), len(f.names)) for t, f in zip(truth, found, strict=True)]
    labels, results = joined(truth), joined(found)
    label, result, iou = overlaps(labels.upright.boxes, results.upright.boxes, sizes)
    frame = np.repeat(np.arange(len(sizes)), [size for size, _ in sizes])[label]
    curves: Curves = {name: {view: {} for view in VIEWS} for name in classes}
    for name in classes:
        is_true, is_found = labels.upright.among([name]), results.upright.among([name])
        is_alike = labels.upright.among([name, LOOKALIKES.get(name.lower(), name)])
        for level in DIFFICULTIES:
            small = too_small(results, level)
            for view, view_iou in zip(VIEWS, iou, strict=True):
                kept = (view_iou > least_iou(name)) & is_alike[label] & (is_found | small)[result]
                pairs = _Pairs(frame[kept], label[kept], result[kept], view_iou[kept])
                curves[name][view][level] = _curve(
                    pairs, is_true & meets(labels, level), is_found & ~small, results.scores
                )
    return average_precisions(curves)


def meets(labels: KittiObjects, level: str) -> NDArray[np.bool_]:
    """Which labels are visible enough to count at a difficulty."""
    pixels, occlusion, truncation = DIFFICULTIES[level]
    values = labels.values
    return (values[:, 6] - values[:, 4] >= pixels) & (values[:, 1] <= occlusion) & (values[:, 0] <= truncation)


def too_small(results: KittiObjects, level: str) -> NDArray[np.bool_]:
    """Which results are too small in the image to count at a difficulty."""
    return np.abs(results.values[:, 6] - results.values[:, 4]) < DIFFICULTIES[level][0]


def _curve(pairs: _Pairs, true: NDArray[np.bool_], found: NDArray[np.bool_], scores: NDArray[np.float64]) -> Curve:
    """`true` and `found` say which labels and results count.

    A first matching, by score, gives the thresholds. At each, a second one by overlap gives the precision.
    """
    right, pair_scores = true[pairs.label] & found[pairs.result], scores[pairs.result]
    (matched,) = _match(pairs, pair_scores, np.ones((len(right), 1), bool)).T
    thresholds = _thresholds(pair_scores[matched & right], int(true.sum()))
    matched = _match(pairs, pairs.iou * found[pairs.result], pair_scores[:, None] >= thresholds)
    hits = matched[right].sum(axis=0)
    false = (scores[found, None] >= thresholds).sum(axis=0) - matched[found[pairs.result]].sum(axis=0)
    precision = np.zeros(len(RECALLS))
    precision[: len(thresholds)] = hits / np.maximum(hits + false, 1)
    return Curve(best_beyond(precision), int(true.sum()))


def _thresholds(hits: NDArray[np.float64], objects: int) -> NDArray[np.float64]:
    """The scores that come nearest to each step of recall, none twice."""
    thresholds, recall = [], 0.0
    for rank, score in enumerate(np.sort(hits)[::-1].tolist(), 1):
        if rank == len(hits) or (rank + 1) / objects - recall >= recall - rank / objects:
            thresholds.append(score)
            recall += 1 / (len(RECALLS) - 1)
    return np.array(thresholds)


def _match(pairs: _Pairs, merit: NDArray[np.float64], allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which pairs are matched, for each column of `allowed`: label after label takes its free result of most merit.

    Frames are independent, so each step settles the next pair of every frame at once.
    """
    order = np.lexsort((pairs.result, -merit, pairs.label))
    step = np.arange(len(order)) - np.searchsorted(pairs.frame[order], pairs.frame[order])
    label_used, result_used = (np.zeros((i.max(initial=0) + 1, allowed.shape[1]), bool) for i in pairs[1:3])
    matched = np.zeros_like(allowed)
    for turn in np.split(order[np.argsort(step)], np.cumsum(np.bincount(step))):
        label, result = pairs.label[turn], pairs.result[turn]
        matched[turn] = taken = allowed[turn] & ~label_used[label] & ~result_used[result]
        label_used[label] |= taken
        result_used[result] |= taken
    return matched
