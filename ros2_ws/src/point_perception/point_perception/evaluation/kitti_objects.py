"""KITTI's label and result files: one object a line, in the rectified camera frame."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError
from point_perception.io.detections import Boxes
from point_perception.io.text import read_lines

_NAME = re.compile(r"\w[\w.\-/]*")
_STANDARD_NAMES = {
    name.lower(): name
    for name in ("Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc", "DontCare")
}


@dataclass(frozen=True)
class KittiObjects:
    """The M objects of one frame."""

    names: list[str]
    values: NDArray[np.float64]
    """(M, 15) truncation, occlusion, alpha, image box (left, top, right, bottom), height, width, length,
    bottom centre x, y, z, rotation about y, score (1 for labels)."""

    @property
    def scores(self) -> NDArray[np.float64]:
        return self.values[:, 14]

    @property
    def upright(self) -> Boxes:
        """The boxes about the camera with its axes renamed to x forward, y left, z up. Needs no calibration."""
        boxes = self.values[:, [12, 10, 11, 9, 8, 7, 13]] * (1, -1, -1, 1, 1, 1, -1)
        boxes[:, 2] += boxes[:, 5] / 2
        boxes[:, 6] -= np.pi / 2
        return Boxes(boxes, self.names, self.scores)

    def take(self, keep: NDArray[np.bool_]) -> "KittiObjects":
        return KittiObjects([self.names[index] for index in np.flatnonzero(keep)], self.values[keep])

    def to_text(self) -> str:
        """The frame's result file, as the benchmark's server takes it."""
        line = "{} {:g} {:.0f}" + " {:.4f}" * 12 + " {:.6f}\n"
        return "".join(line.format("_".join(n.split()), *row) for n, row in zip(self.names, self.values, strict=True))


def joined(frames: Sequence[KittiObjects]) -> KittiObjects:
    return KittiObjects([n for frame in frames for n in frame.names], np.concatenate([f.values for f in frames]))


def read_objects(path: Path, scored: bool = False) -> KittiObjects:
    """A label file or, if `scored`, a result file. Standard names are matched in any case; DontCare is left out."""
    names, rows = [], []
    for number, line in read_lines(path):
        name, *fields = line.split()
        if len(fields) != 15 and (scored or len(fields) != 14):
            wanted = "16, the last being the score" if scored else "15"
            raise PerceptionError(f"{path}, line {number}: {len(fields) + 1} columns where KITTI has {wanted}")
        if not _NAME.fullmatch(name):
            raise PerceptionError(f"{path}, line {number}: {name!r} is not a class name")
        try:
            row = list(map(float, fields))
        except ValueError as error:
            raise PerceptionError(f"{path}, line {number}: {error}") from error
        if (name := _STANDARD_NAMES.get(name.lower(), name)) != "DontCare":
            names.append(name)
            rows.append(row if scored else [*row[:14], 1.0])
    values = np.array(rows, np.float64).reshape(-1, 15)
    if not np.isfinite(values).all():
        raise PerceptionError(f"{path} holds a number that is not finite")
    return KittiObjects(names, values)
