"""Pictures of the frames most worth a look. Only those that are kept to the end are drawn."""

import base64
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from point_perception import pictures
from point_perception.evaluation.matching import mistakes
from point_perception.geometry import Floats
from point_perception.io.detections import Boxes
from point_perception.pipeline.result import Result

Kind = Literal["boxes", "labels", "samples"]
"""Worst by boxes; worst by labels; and, where there is no truth, those with the most boxes."""

KEPT: dict[Kind, int] = {"boxes": 6, "labels": 3, "samples": 6}
_WIDTH = 720
_RIGHT, _FALSE = (80, 220, 140), (255, 95, 95)


class Scene(NamedTuple):
    """A frame before it is drawn."""

    kind: Kind
    badness: float
    caption: str
    draw: Callable[[], list[bytes]]


class Exhibit(BaseModel):
    """A frame, drawn."""

    kind: Kind
    badness: float
    source: str
    stamp: int
    caption: str
    pictures: list[str]
    """PNG files in base 64."""


class Gallery:
    def __init__(self) -> None:
        self._kept: dict[Kind, list[tuple[Scene, str, int]]] = {kind: [] for kind in KEPT}

    def offer(self, scene: Scene, source: str, stamp: int = 0) -> None:
        kept = self._kept[scene.kind]
        kept.append((scene, source, stamp))
        kept.sort(key=lambda entry: -entry[0].badness)
        del kept[KEPT[scene.kind] :]

    def exhibits(self) -> list[Exhibit]:
        return [
            Exhibit(
                kind=scene.kind,
                badness=scene.badness,
                source=source,
                stamp=stamp,
                caption=scene.caption,
                pictures=[base64.b64encode(picture).decode() for picture in scene.draw()],
            )
            for kept in self._kept.values()
            for scene, source, stamp in kept
        ]


def worst(exhibits: Iterable[Exhibit]) -> list[Exhibit]:
    """What one gallery would have kept of several. Samples give way to frames that have truth."""
    ranked = sorted(exhibits, key=lambda exhibit: -exhibit.badness)
    kept = {kind: [exhibit for exhibit in ranked if exhibit.kind == kind][:count] for kind, count in KEPT.items()}
    return kept["boxes"] + kept["labels"] or kept["samples"]


def box_scene(missed: int, false: int, draw: Callable[[], bytes]) -> Scene:
    return Scene("boxes", missed + false, f"{missed} missed, {false} false", lambda: [draw()])


def draw_boxes(points: Floats, found: Boxes, truth: Boxes) -> bytes:
    """Framed on the boxes and the sensor."""
    colours = [_FALSE if false else _RIGHT for false in mistakes(truth, found)[1]]
    shown = np.concatenate([found.boxes, truth.boxes, [[0, 0, 0, 10, 10, 0, 0]]])
    view = pictures.from_above(points[:0], shown, _WIDTH, _WIDTH * 5 // 8)
    legend = {"right": _RIGHT, "false": _FALSE}
    return pictures.birds_eye(
        points, None, found.boxes, _captions(found), truth.boxes, box_colours=colours, legend=legend, view=view
    )


def draw_labels(
    points: Floats, labels: NDArray[Any], result: Result, title: str = "", found: Boxes | None = None
) -> bytes:
    """Points that have no label at all are shaded by height."""
    legend = pictures.label_legend(labels, result) if labels.any() else None
    colours, found = result.label_colours[labels] if labels.any() else None, found or Boxes()
    return pictures.birds_eye(points, colours, found.boxes, _captions(found), legend=legend, title=title, width=_WIDTH)


def _captions(found: Boxes) -> list[str]:
    return [f"{name} {score:.2f}" for name, score in zip(found.classes, found.scores, strict=True)]
