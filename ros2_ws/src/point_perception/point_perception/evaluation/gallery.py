"""Pictures of the frames most worth a look. Only those that are kept to the end are drawn."""

import base64
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from point_perception import pictures
from point_perception.geometry import Floats
from point_perception.io.detections import Boxes
from point_perception.pipeline.result import Result

Kind = Literal["boxes", "labels", "samples"]
"""Worst by boxes; worst by labels; and, where there is no truth, those with the most boxes."""

KEPT: dict[Kind, int] = {"boxes": 6, "labels": 3, "samples": 6}
_WIDTH = 880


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


def draw_boxes(points: Floats, found: Boxes, truth: Floats | None = None, colours: Any = None) -> bytes:
    captions = [f"{name} {score:.2f}" for name, score in zip(found.classes, found.scores, strict=True)]
    shown = found.boxes if truth is None else np.concatenate([found.boxes, truth])
    framing = points[:0] if truth is not None and len(shown) else points
    view = pictures.from_above(framing, np.concatenate([shown, [[0, 0, 0, 16, 16, 0, 0]]]), _WIDTH, _WIDTH * 5 // 8)
    return pictures.birds_eye(points, colours, found.boxes, captions, truth, view=view)


def draw_labels(points: Floats, labels: NDArray[Any], result: Result, title: str) -> bytes:
    present = np.flatnonzero(np.bincount(labels) > len(labels) / 500)
    legend = {result.label_names[index]: tuple(result.label_colours[index].tolist()) for index in present}
    return pictures.birds_eye(points, result.label_colours[labels], legend=legend, title=title, width=_WIDTH)
