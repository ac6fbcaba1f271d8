"""Labelled scans in the level frame, from KITTI and SemanticKITTI folders."""

import csv
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError
from point_perception.evaluation.kitti import KittiFolder
from point_perception.evaluation.semantickitti import LABEL_NAMES, SemanticKittiFolder
from point_perception.geometry import Floats, move_boxes, points_in_boxes
from point_perception.models.manifest import Manifest
from point_perception.ops.cpu.arrays import F32
from point_perception.pipeline.boxes import NO_BOXES
from point_perception.pipeline.normalise import normalise
from point_perception.pipeline.settings import Settings

Folder = KittiFolder | SemanticKittiFolder
IGNORED = -1
POINT_LABELS = {"Car": "car", "Pedestrian": "person", "Cyclist": "bicyclist", "Truck": "truck"}
"""SemanticKITTI's names for the points in KITTI's boxes."""

_UNBOXED = ("unlabelled", "car", "motorcycle", "other-vehicle", "person", "bicyclist", "motorcyclist")
_DRIVE_DAMPING = 0.6  # A frame's chance is (frames in its drive) ** -0.6, so that long drives do not drown the rest.


@dataclass(frozen=True)
class Scene:
    """(N, 4) points with a class index each, and (T, 7) boxes with theirs; indices are the manifest's, or IGNORED."""

    points: F32
    labels: NDArray[np.int16]
    boxes: F32
    classes: NDArray[np.int64]

    def only(self, rows: NDArray[np.bool_]) -> "Scene":
        """With only these points."""
        return replace(self, points=self.points.compress(rows, 0), labels=self.labels[rows])

    def moved(self, matrix: Floats) -> "Scene":
        """After a rigid 4 x 4 transform that leaves z nearly up."""
        whole = np.eye(4, dtype=np.float32)
        whole[:3, :3] = matrix[:3, :3].T
        points = self.points @ whole + np.append(matrix[:3, 3], 0).astype(np.float32)
        return replace(self, points=points, boxes=move_boxes(self.boxes, matrix)[0])


def unboxed(points: F32, labels: NDArray[np.int16]) -> Scene:
    """A scene with point labels alone."""
    return Scene(points, labels, NO_BOXES.boxes, NO_BOXES.classes)


def class_indices(manifest: Manifest, names: Iterable[str]) -> NDArray[np.int16]:
    """The manifest's index for each of a data set's class names, or IGNORED."""
    indices = {name: index for index, name in enumerate(manifest.class_names)}
    return np.array([indices.get(manifest.recipe.aliases.get(name, name), IGNORED) for name in names], np.int16)


class Source(Protocol):
    """Where scenes come from. With `camera_view` they cover only about that, else the whole circle."""

    camera_view: bool

    def draw(self, random: np.random.Generator) -> Scene: ...


def drives_of(folder: Folder) -> dict[str, str]:
    """Each frame's drive: its sequence, or the `drive` of its `id` in FRAMES.tsv, or else the frame itself."""
    if isinstance(folder, SemanticKittiFolder):
        return {frame: frame.split("/")[0] for frame in folder.frames}
    table, known = folder.folder.parent / "FRAMES.tsv", {}
    if table.is_file():
        rows = csv.DictReader(table.read_text("utf-8-sig").splitlines(), delimiter="\t")
        known = {row.get("id"): row.get("drive") for row in rows}
    return {frame: known.get(frame) or frame for frame in folder.frames}


def hold_out(folder: Folder, drives: Sequence[str]) -> tuple[list[str], list[str]]:
    """Frames to train on, and frames to validate on: the named drives or, if none is named, every tenth."""
    drive_of = drives_of(folder)
    present = sorted(set(drive_of.values()))
    if unknown := set(drives) - set(present):
        raise PerceptionError(
            f"split {folder.split!r} has no drive {min(unknown)!r} to hold out; one is {present[0]!r}"
        )
    held = set(drives or present[:0:-10])
    training = [frame for frame in folder.frames if drive_of[frame] not in held]
    if not training:
        raise PerceptionError("every drive is held out: nothing is left to train on")
    return training, [frame for frame in folder.frames if drive_of[frame] in held]


class Scenes:
    """Frames of a folder as a manifest's network is to learn them."""

    def __init__(self, folder: Folder, frames: Sequence[str], manifest: Manifest) -> None:
        self.folder, self.frames, self.manifest = folder, list(frames), manifest
        self.camera_view, drive_of = isinstance(folder, KittiFolder), drives_of(folder)
        sizes = Counter(drive_of[frame] for frame in frames)
        chances = np.array([sizes[drive_of[frame]] for frame in frames], float) ** -_DRIVE_DAMPING
        self._chances = chances / chances.sum()

    def draw(self, random: np.random.Generator) -> Scene:
        """A random frame."""
        return _cached(self, self.frames[random.choice(len(self.frames), p=self._chances)])

    def read(self, frame: str) -> Scene:
        """One frame, with only the points whose truth is known."""
        folder, scan = self.folder, self.folder.scan(frame)
        points, rows, mounting = normalise(scan, Settings())
        if isinstance(folder, KittiFolder):
            boxes, names = folder.boxes(frame)
            classes = class_indices(self.manifest, names).astype(np.int64)
            level = move_boxes(boxes, mounting.level_from_sensor)[0]
            scene = Scene(points, np.full(len(points), IGNORED, np.int16), level[classes >= 0], classes[classes >= 0])
            return scene.only(
                folder.calibration(frame).in_view(scan[rows]) | (points_in_boxes(points, level, 0.3) >= 0)
            )
        ids = folder.labels(frame)[rows]
        scene = unboxed(points, class_indices(self.manifest, LABEL_NAMES)[ids])
        if self.manifest.task == "detection":  # It has no boxes, so it serves as an empty street.
            return scene.only(~np.isin(ids, [LABEL_NAMES.index(name) for name in _UNBOXED]))
        return scene


@lru_cache(maxsize=512)
def _cached(scenes: Scenes, frame: str) -> Scene:
    return scenes.read(frame)
