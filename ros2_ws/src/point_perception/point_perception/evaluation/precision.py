"""Precision curves, and the average precision that the KITTI benchmark makes of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

RECALLS = np.linspace(0, 1, 41)


@dataclass(frozen=True)
class Curve:
    precision: NDArray[np.float64]
    """The best precision at or beyond each of RECALLS, from 0 to 1."""
    objects: int
    """How many true objects count."""

    @property
    def r40(self) -> float:
        return float(100 * self.precision[1:].mean())

    @property
    def r11(self) -> float:
        return float(100 * self.precision[::4].mean())


Curves = dict[str, dict[str, dict[str, Curve]]]
"""By class, then view ('3d', 'bev'), then level (a difficulty or a range)."""


def best_beyond(precision: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each value raised to the highest that follows it."""
    return np.maximum.accumulate(precision[::-1])[::-1]


def average_precisions(curves: Curves) -> dict[str, Any]:
    """The `detection` part of metrics.json: class, view, 'R40' | 'R11' | 'precision' | 'objects', level.

    In percent. AP is None at a level that has no true object.
    """

    def summary(levels: Mapping[str, Curve]) -> dict[str, Any]:
        return {
            "R40": {level: curve.r40 if curve.objects else None for level, curve in levels.items()},
            "R11": {level: curve.r11 if curve.objects else None for level, curve in levels.items()},
            "objects": {level: curve.objects for level, curve in levels.items()},
            "precision": {level: np.round(100 * curve.precision, 2).tolist() for level, curve in levels.items()},
        }

    return {name: {view: summary(levels) for view, levels in views.items()} for name, views in curves.items()}
