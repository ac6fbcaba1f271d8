"""Segmentation metrics. Confusion matrices add up, so frames and recordings can be scored apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def confusion_matrix(truth: NDArray[Any], predicted: NDArray[Any], classes: int) -> NDArray[np.int64]:
    """(classes, classes) point counts, truth by row. Ids are below `classes`, which includes 0 for unlabelled."""
    pairs = truth.astype(np.int64) * classes + predicted
    return np.bincount(pairs, minlength=classes * classes).reshape(classes, classes)


def segmentation_metrics(
    confusion: NDArray[np.int64], names: Sequence[str], groups: Sequence[str] | None = None
) -> dict[str, Any]:
    """The `segmentation` part of metrics.json, in percent; with each id's coarse class, also `coarse`.

    Points with no true label are left out, and a point that the model left unlabelled is wrong. As in
    SemanticKITTI, `miou` is over all classes, and one in neither truth nor prediction (IoU None) counts as 0.
    """
    scored = confusion[1:]
    right, true = np.diagonal(confusion)[1:], scored.sum(axis=1)
    union = true + scored.sum(axis=0)[1:] - right
    iou = 100 * right / np.maximum(union, 1)
    metrics = {
        "accuracy": float(100 * right.sum() / true.sum()) if true.any() else None,
        "miou": float(iou.mean()) if true.any() else None,
        "miou_present": float(iou[true > 0].mean()) if true.any() else None,
        "iou": {name: float(value) if seen else None for name, value, seen in zip(names[1:], iou, union, strict=True)},
        "points": int(true.sum()),
        "names": list(names),
        "confusion": confusion.tolist(),
    }
    if groups is None:
        return metrics
    coarse = list(dict.fromkeys(groups))
    member = np.equal.outer(np.array([coarse.index(group) for group in groups]), np.arange(len(coarse)))
    return metrics | {"coarse": segmentation_metrics(member.T @ confusion @ member, coarse)}
