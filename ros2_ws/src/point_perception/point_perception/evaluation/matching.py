"""Which found box is which true one."""

import numpy as np
from numpy.typing import NDArray

from point_perception.evaluation.overlap import box_iou
from point_perception.io.detections import Boxes

LOOKALIKES = {"car": "van", "pedestrian": "person_sitting"}
"""As in KITTI, calling a van a car is neither right nor wrong."""


def least_iou(name: str) -> float:
    """The overlap that a box must exceed to count: KITTI's 0.7 for cars, used for all large vehicles, else 0.5."""
    return 0.7 if name.lower() in ("car", "van", "truck", "bus", "tram") else 0.5


def match(truth: Boxes, found: Boxes) -> NDArray[np.int64]:
    """(2, M) for each view and found box, the index of its true box or -1.

    From the best score down, each takes the free box of its class, or else its lookalike, that it overlaps most.
    """
    iou = box_iou(found.boxes, truth.boxes)
    pairs = []
    for view, box, true in np.argwhere(iou > 0.5).tolist():
        name, true_name = found.classes[box].lower(), truth.classes[true].lower()
        if true_name in (name, LOOKALIKES.get(name)) and iou[view, box, true] > least_iou(name):
            pairs.append((-found.scores[box], box, name != true_name, -iou[view, box, true], view, true))
    matched, taken = np.full((2, len(found.classes)), -1), set()
    for _, box, _, _, view, true in sorted(pairs):
        if matched[view, box] < 0 and (view, true) not in taken:
            matched[view, box] = true
            taken.add((view, true))
    return matched


def mistakes(truth: Boxes, counted: NDArray[np.bool_], found: Boxes) -> tuple[int, int]:
    """How many of the `counted` true boxes are missed, and how many found ones are false, in 3D."""
    matched = match(truth, found)[0]
    return int(counted.sum() - counted[matched[matched >= 0]].sum()), int((matched < 0).sum())
