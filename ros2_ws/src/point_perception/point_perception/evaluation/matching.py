"""Which found box is which true one."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from point_perception.evaluation.overlap import Sizes, overlaps
from point_perception.io.detections import Boxes

LOOKALIKES = {"car": "van", "pedestrian": "person_sitting"}
"""As in KITTI, calling a van a car is neither right nor wrong."""


def least_iou(name: str) -> float:
    """The overlap that a box must exceed to count: KITTI's 0.7 for cars, used for all large vehicles, else 0.5."""
    return 0.7 if name.lower() in ("car", "van", "truck", "bus", "tram") else 0.5


def match(
    truth: Boxes, found: Boxes, sizes: Sizes | None = None, lookalikes: Mapping[str, str] = LOOKALIKES
) -> NDArray[np.int64]:
    """(2, M) for each view and found box, the index of its true box or -1.

    From the best score down, each takes the free box of its class, or else its lookalike, that it overlaps most.
    """
    trues, boxes, iou = overlaps(truth.boxes, found.boxes, sizes)
    matched, scores = np.full((2, len(found.classes)), -1), found.scores.tolist()
    for view_matched, view_iou in zip(matched, iou, strict=True):
        pairs, taken = [], set()
        for true, box, overlap in zip(trues.tolist(), boxes.tolist(), view_iou.tolist(), strict=True):
            name, true_name = found.classes[box].lower(), truth.classes[true].lower()
            if true_name in (name, lookalikes.get(name)) and overlap > least_iou(name):
                pairs.append((-scores[box], box, name != true_name, -overlap, true))
        for _, box, _, _, true in sorted(pairs):
            if view_matched[box] < 0 and true not in taken:
                view_matched[box] = true
                taken.add(true)
    return matched


def mistakes(truth: Boxes, found: Boxes, sizes: Sizes | None = None) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which true boxes are missed, and which found ones are false, in 3D."""
    matched = match(truth, found, sizes)[0]
    return ~np.isin(np.arange(len(truth.classes)), matched), matched < 0
