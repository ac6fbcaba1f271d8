"""detections.jsonl: a line per cloud. Keys may be added to it, but never changed or removed."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from point_perception.errors import PerceptionError
from point_perception.geometry import Floats, move_boxes
from point_perception.io.text import read_lines
from point_perception.pipeline.result import Result

_LATEST_SECOND = 2**32


@dataclass(frozen=True)
class Boxes:
    """M boxes, found or true."""

    boxes: Floats = field(default_factory=lambda: np.zeros((0, 7)))
    classes: list[str] = field(default_factory=list)
    scores: Floats = field(default_factory=lambda: np.zeros(0))
    orientations: Floats | None = None

    @classmethod
    def of(cls, result: Result) -> "Boxes":
        return cls(result.boxes, result.classes, result.scores, result.orientations)

    def take(self, keep: NDArray[np.bool_]) -> "Boxes":
        classes = [self.classes[index] for index in np.flatnonzero(keep)]
        orientations = None if self.orientations is None else self.orientations[keep]
        return Boxes(self.boxes[keep], classes, self.scores[keep], orientations)

    def transformed(self, matrix: Floats) -> "Boxes":
        boxes, orientations = move_boxes(self.boxes, matrix, self.orientations)
        return Boxes(boxes, self.classes, self.scores, orientations)

    def among(self, classes: Iterable[str]) -> NDArray[np.bool_]:
        """Which boxes have one of these classes, in any case."""
        wanted = {name.lower() for name in classes}
        return np.array([name.lower() in wanted for name in self.classes], bool)


@dataclass(frozen=True)
class Frame:
    """One line."""

    source: str
    """The bag or the cloud file."""
    stamp: int
    """Nanoseconds; 0 for a cloud file."""
    frame_id: str
    points: int
    found: Boxes

    def to_line(self) -> str:
        found = self.found
        rows = zip(found.classes, _rounded(found.scores, 6), _rounded(found.boxes, 5), strict=True)
        boxes = [{"class": n, "score": s, "center": box[:3], "size": box[3:6], "yaw": box[6]} for n, s, box in rows]
        if found.orientations is not None:
            for box, orientation in zip(boxes, _rounded(found.orientations, 6), strict=True):
                box["orientation"] = orientation
        line = {"source": self.source, "stamp": self.stamp, "frame_id": self.frame_id, "points": self.points}
        return json.dumps(line | {"boxes": boxes}) + "\n"


def _rounded(values: Floats, digits: int) -> Any:
    return np.round(values.astype(np.float64), digits).tolist()


_Length = Annotated[float, Field(ge=0)]


class _Box(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, str_strip_whitespace=True)

    name: str = Field(alias="class", min_length=1)
    score: float = 1.0
    center: tuple[float, float, float]
    size: tuple[_Length, _Length, _Length]
    yaw: float = Field(ge=-7, le=7)  # Refuses degrees.
    orientation: tuple[float, float, float, float] | None = None


class _Line(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    source: str = ""
    stamp: Decimal = Field(max_digits=40)
    frame_id: str = ""
    points: int = 0
    boxes: list[_Box]


def read_detections(path: Path) -> Iterator[Frame]:
    """The file's frames. Truth may leave out all but `stamp` and each box's `class`, `center`, `size` and `yaw`.

    A stamp with a decimal point is in seconds.
    """
    for number, text in read_lines(path):
        try:
            content = json.loads(text, object_pairs_hook=_unique)
            line = _Line.model_validate(content)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"])) or "the line"
            raise PerceptionError(f"{path}, line {number}: {key}: {problem['msg']}") from error
        except (ValueError, RecursionError) as error:
            raise PerceptionError(f"{path}, line {number} is not one whole JSON object: {error}") from error
        in_seconds = "." in str(content["stamp"]) or isinstance(content["stamp"], float)
        if in_seconds and line.stamp >= _LATEST_SECOND:
            raise PerceptionError(f"{path}, line {number}: a stamp in nanoseconds must be written as a whole number")
        boxes = np.array([[*box.center, *box.size, box.yaw] for box in line.boxes]).reshape(-1, 7)
        turns = [box.orientation for box in line.boxes if box.orientation and any(box.orientation)]
        orientations = np.array(turns).reshape(-1, 4) if len(turns) == len(boxes) else None
        found = Boxes(boxes, [box.name for box in line.boxes], np.array([b.score for b in line.boxes]), orientations)
        yield Frame(
            line.source, int(line.stamp * 10**9 if in_seconds else line.stamp), line.frame_id, line.points, found
        )


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(content := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return content
