"""Average precision by distance, for data with no camera.

Outcomes are counted in bins of score. So memory does not grow with the number of frames, and tallies made
apart add up to the same figures in any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.evaluation.matching import match
from point_perception.evaluation.overlap import VIEWS
from point_perception.evaluation.precision import RECALLS, Curve, average_precisions, best_beyond
from point_perception.io.detections import Boxes

RANGES = {"0-20m": 0, "20-40m": 20, "40m+": 40}
"""Each starts at this distance from the cloud's origin, in the xy plane."""
_STEPS = 10_000


@dataclass(frozen=True)
class RangeTally:
    objects: NDArray[np.int64]
    """True objects by class and range."""
    outcomes: NDArray[np.int64]
    """Found boxes by class, view, range, wrong or right, and score."""

    @classmethod
    def empty(cls, classes: int) -> "RangeTally":
        objects = np.zeros((classes, len(RANGES)), np.int64)
        return cls(objects, np.zeros((classes, len(VIEWS), len(RANGES), 2, _STEPS + 1), np.int64))

    def add(self, classes: Sequence[str], truth: Boxes, found: Boxes) -> None:
        """One frame. A right box counts at its true box's range, and a wrong one at its own."""
        matched, true_range = match(truth, found), _range_of(truth)
        score = np.rint(np.clip(found.scores, 0, 1) * _STEPS).astype(int)
        for kind, name in enumerate(classes):
            is_true, is_found = truth.among([name]), found.among([name])
            np.add.at(self.objects[kind], true_range[is_true], 1)
            for outcomes, true in zip(self.outcomes[kind], matched, strict=True):
                wrong, paired = is_found & (true < 0), np.flatnonzero(is_found & (true >= 0))
                right = paired[is_true[true[paired]]]
                np.add.at(outcomes, (_range_of(found)[wrong], 0, score[wrong]), 1)
                np.add.at(outcomes, (true_range[true[right]], 1, score[right]), 1)

    def metrics(self, classes: Sequence[str]) -> dict[str, Any]:
        """AP in percent, as `metrics["Car"]["3d"]["R40"]["all"]`."""

        def levels(outcomes: NDArray[np.int64], objects: NDArray[np.int64]) -> dict[str, Curve]:
            by_range = {name: _curve(outcomes[index], objects[index]) for index, name in enumerate(RANGES)}
            return {"all": _curve(outcomes.sum(axis=0), int(objects.sum()))} | by_range

        return average_precisions(
            {
                name: {view: levels(self.outcomes[kind, index], self.objects[kind]) for index, view in enumerate(VIEWS)}
                for kind, name in enumerate(classes)
            }
        )


def _range_of(boxes: Boxes) -> NDArray[np.intp]:
    return np.searchsorted(list(RANGES.values()), np.hypot(boxes.boxes[:, 0], boxes.boxes[:, 1]), "right") - 1


def _curve(outcomes: NDArray[np.int64], objects: int) -> Curve:
    wrong, right = np.cumsum(outcomes[:, ::-1], axis=1)
    precision = np.append(best_beyond(right / np.maximum(right + wrong, 1)), 0)
    steps = len(RECALLS) - 1
    return Curve(precision[np.searchsorted(right * steps, np.arange(steps + 1) * objects)], int(objects))
