"""Pictures of a cloud and its boxes, as PNG: from above, and from behind the sensor.

Points are plotted straight into an array, highest or nearest on top, so time grows slowly with their number.
"""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from point_perception.geometry import Floats, box_corners
from point_perception.pipeline.result import Result

Colour = tuple[int, int, int]
Spot = tuple[float, float]

BACKGROUND: Colour = (13, 17, 23)
TRUTH: Colour = (255, 255, 255)
_FOUND: Colour = (255, 196, 0)
_TEXT: Colour = (222, 228, 235)
_LOW, _HIGH = np.array([60, 95, 150]), np.array([170, 235, 240])
_FINER = 2
"""Drawn at this many times the size and then reduced, which smooths the lines."""
_EDGES = [(i + face, (i + 1) % 4 + face) for face in (0, 4) for i in range(4)] + [(i, i + 4) for i in range(4)]


@dataclass(frozen=True)
class View:
    """A camera: `matrix` takes (x, y, z, 1) to (column * w, row * w, w, depth), and sees only where w is 1 or more."""

    matrix: NDArray[np.float64]
    width: int
    height: int

    def project(self, xyz: Floats) -> tuple[Floats, Floats, Floats]:
        """Column, row and depth on the finer canvas. Columns are NaN for what lies behind the camera."""
        columns, rows, w, depth = self.matrix[:, :3] @ xyz.T + self.matrix[:, 3:]
        scale = _FINER / np.where(w >= 1, w, np.nan)
        return columns * scale, rows * scale, depth


def from_above(points: Floats, boxes: Floats, width: int, height: int) -> View:
    """x to the right and y up, framing the boxes and all but the farthest points."""
    sample = _finite(points[:: 1 + len(points) // 5000, :3])[:, :2]
    spans = [np.percentile(sample, [1, 99], axis=0) if len(sample) else np.zeros((1, 2))]
    outline = np.concatenate([*spans, _finite(box_corners(boxes).reshape(-1, 3))[:, :2]])
    low, high = outline.min(0) - 2, outline.max(0) + 2
    scale, (x, y) = min((width, height) / (high - low)), (low + high) / 2
    matrix = [[scale, 0, 0, width / 2 - scale * x], [0, -scale, 0, height / 2 + scale * y], [0, 0, 0, 1], [0, 0, -1, 0]]
    return View(np.array(matrix), width, height)


def from_behind(width: int, height: int) -> View:
    """In perspective, from above, behind and to the right of a level sensor."""
    eye, target = np.array([-16.0, -15.0, 14.5]), np.array([2.5, 0.5, -1.5])
    forward = (target - eye) / np.linalg.norm(target - eye)
    right = np.cross(forward, [0, 0, 1]) / math.hypot(*forward[:2])
    down, focal = np.cross(forward, right), 0.66 * width
    rows = np.array([focal * right + width / 2 * forward, focal * down + height / 2 * forward, forward, forward])
    return View(np.column_stack([rows, -rows @ eye]), width, height)


def birds_eye(
    points: Floats,
    colours: NDArray[np.uint8] | None = None,
    boxes: Floats | None = None,
    captions: Sequence[str] = (),
    truth: Floats | None = None,
    *,
    box_colours: Sequence[Colour] = (),
    legend: Mapping[str, Colour] | None = None,
    title: str = "",
    width: int = 900,
    view: View | None = None,
) -> bytes:
    """A PNG of (N, 3 or more) points, (M, 7) predicted boxes and (K, 7) true boxes, from above unless `view` says else.

    `colours` is (N, 3); without it, points are shaded by height. `captions` and `box_colours` have an entry for each
    predicted box, or none; where captions collide the earlier one stays. True boxes are white. Points and boxes that
    are not finite are left out.
    """
    boxes, truth = (np.zeros((0, 7)) if given is None else given for given in (boxes, truth))
    view = view or from_above(points, np.concatenate([boxes, truth]), width, width * 5 // 8)
    image = Image.fromarray(_plot(points[:, :3], colours, view))
    pen = ImageDraw.Draw(image)
    for box in truth:
        _draw_box(pen, view, box, TRUTH, 2)
    # Paler than their class, so that boxes stand out from their own points.
    shades = [_paler(colour) for colour in box_colours] or [_FOUND] * len(boxes)
    tops = [_draw_box(pen, view, box, shade, 3) for box, shade in zip(boxes, shades)]
    _caption(pen, zip(tops, captions, shades))
    _annotate(pen, view, title, {**(legend or {}), **({"true box": TRUTH} if len(truth) else {})})
    file = io.BytesIO()
    image.reduce(_FINER).save(file, "PNG", compress_level=3)
    return file.getvalue()


def label_legend(labels: NDArray[Any], result: Result) -> dict[str, Colour]:
    """Name and colour, as `result` has them, of each label that more than one point in 500 has."""
    present = np.flatnonzero(np.bincount(labels) > len(labels) / 500)
    return {result.label_names[index]: tuple(result.label_colours[index].tolist()) for index in present}


def _finite(rows: Floats) -> Floats:
    return rows[np.isfinite(rows).all(1)]


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size * _FINER)


def _plot(xyz: Floats, colours: NDArray[np.uint8] | None, view: View) -> NDArray[np.uint8]:
    """The finer canvas with a dot for each point."""
    width, height = view.width * _FINER, view.height * _FINER
    with np.errstate(invalid="ignore"):
        columns, rows, depth = view.project(xyz)
    shown = np.flatnonzero((columns >= 0) & (columns < width - 2) & (rows >= 0) & (rows < height - 2))
    shown = shown[np.argsort(-depth[shown])]
    if colours is None:
        rank = np.argsort(np.argsort(xyz[shown, 2])) / max(1, len(shown))
        dots = (_LOW + (_HIGH - _LOW) * rank[:, None] ** 2).astype(np.uint8)
    else:
        dots = colours[shown]
    palette = np.concatenate([np.array([BACKGROUND], np.uint8), dots])
    order = np.zeros((height, width), np.int32)
    order[rows[shown].astype(int), columns[shown].astype(int)] = np.arange(1, len(shown) + 1)
    for _ in range(2):
        order[1:] = np.maximum(order[1:], order[:-1])
        order[:, 1:] = np.maximum(order[:, 1:], order[:, :-1])
    return palette.take(order, axis=0)


def _paler(colour: Colour) -> Colour:
    red, green, blue = (value + (255 - value) // 3 for value in colour)
    return red, green, blue


def _draw_box(pen: ImageDraw.ImageDraw, view: View, box: Floats, colour: Colour, line: int) -> Spot | None:
    """Its twelve edges, and a stroke on top from the middle to the front. Returns the spot above it, if drawn."""
    corners = box_corners(box[None])[0]
    columns, rows, _ = view.project(np.vstack([corners, corners[4:].mean(0), corners[[4, 7]].mean(0)]))
    if not (np.abs([columns, rows]) < 1e5).all():
        return None
    for start, end in [*_EDGES, (8, 9)]:
        pen.line([(columns[start], rows[start]), (columns[end], rows[end])], colour, line)
    return columns[8], float(rows.min()) - 4


def _caption(pen: ImageDraw.ImageDraw, captions: Iterable[tuple[Spot | None, str, Colour]]) -> None:
    """Each in turn, but for those that would run into an earlier one."""
    taken: list[tuple[float, float, float]] = []
    for spot, text, colour in captions:
        half = pen.textlength(_one_line(text), _font(12)) / 2
        if spot and all(abs(spot[0] - x) > half + other or abs(spot[1] - y) > 12 * _FINER for x, y, other in taken):
            taken.append((*spot, half))
            _write(pen, spot, text, 12, colour, "md")


def _one_line(text: str) -> str:
    return " ".join(text.split())[:200]


def _write(pen: ImageDraw.ImageDraw, spot: Spot, text: str, size: int, colour: Colour, anchor: str) -> None:
    pen.text(spot, _one_line(text), colour, _font(size), anchor, stroke_width=4, stroke_fill=BACKGROUND)


def _annotate(pen: ImageDraw.ImageDraw, view: View, title: str, legend: Mapping[str, Colour]) -> None:
    """The title at the top, and the legend on clear strips from the bottom up."""
    margin, step, width = 12 * _FINER, 24 * _FINER, view.width * _FINER
    _write(pen, (margin, margin), title, 15, _TEXT, "la")
    x, y = float(width), view.height * _FINER + step / 2
    for name, colour in legend.items():
        length = pen.textlength(_one_line(name), _font(13)) + 1.4 * step
        if x + length > width:
            x, y = margin, y - step
            pen.rectangle([0, y - step / 2, width, y + step / 2], BACKGROUND)
        pen.rounded_rectangle([x, y - step / 4, x + step / 2, y + step / 4], 4, colour)
        _write(pen, (x + 0.7 * step, y), name, 13, _TEXT, "lm")
        x += length
