"""Objects from a bank, added to training scenes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from point_perception.geometry import points_in_boxes, yaw_matrices
from point_perception.models.manifest import Manifest
from point_perception.ops.cpu.arrays import F32, I64
from point_perception.ops.cpu.nearest import nearest
from point_perception.pipeline.relief import elevations
from point_perception.pipeline.voxels import GROUND
from point_perception.training.objects import DECOY, ObjectBank
from point_perception.training.rays import hidden
from point_perception.training.scenes import IGNORED, POINT_LABELS, Scene

_TRIES = 4
_CELL, _CELLS = 0.4, 512
_FOOTPRINT = np.stack(np.meshgrid(np.linspace(-0.5, 0.5, 13), np.linspace(-0.5, 0.5, 6), [0]), -1).reshape(-1, 3)


class Paster:
    """Adds objects to scenes as a manifest's recipe asks: on seen ground, where they meet nothing."""

    def __init__(self, bank: ObjectBank, manifest: Manifest) -> None:
        self.bank, self.manifest, self.spec = bank, manifest, manifest.recipe.augmentation
        taught_as = np.array([manifest.recipe.aliases.get(name, name) for name in bank.names], str)
        aliases: Mapping[str, str] = POINT_LABELS if manifest.task == "segmentation" else {}
        indices = {name: index for index, name in enumerate(manifest.class_names)} | {DECOY: IGNORED}
        self.choices = {}
        for name, count in (self.spec.paste | {DECOY: self.spec.decoys}).items():
            if aliases.get(name, name) in indices and len(rows := np.flatnonzero(taught_as == name)):
                # A few points say little about a box's shape, so such crops are drawn less often.
                weights = np.diff(bank.offsets)[rows].clip(max=30).cumsum()
                self.choices[indices[aliases.get(name, name)]] = count, rows, weights / weights[-1]

    def __call__(self, scene: Scene, half_view: float, random: np.random.Generator) -> Scene:
        """`scene` with objects added at bearings up to `half_view` radians from +x."""
        elevation = elevations(scene.points)
        ground = np.ascontiguousarray(scene.points[(elevation < GROUND) & (np.abs(scene.points[:, 2]) < 1.5)][::3, :3])
        if not self.choices or len(ground) < 3:
            return scene
        rows = np.concatenate([r[w.searchsorted(random.random(_TRIES * n))] for n, r, w in self.choices.values()])
        classes = np.repeat(list(self.choices), [_TRIES * count for count, _, _ in self.choices.values()])
        boxes = self.bank.boxes[rows]
        bearing = np.arctan2(boxes[:, 1], boxes[:, 0])
        turn = np.zeros(len(rows))
        if self.spec.paste_anywhere:  # Half of those in view stay, in line with the road.
            stays = (np.abs(bearing) < half_view) & (random.random(len(rows)) < 0.5)
            turn = np.where(stays, 0, random.uniform(-half_view, half_view, len(rows)) - bearing)
        placed = boxes.copy()
        placed[:, :3], placed[:, 6] = (yaw_matrices(turn) @ boxes[:, :3, None])[..., 0], boxes[:, 6] + turn
        under, squared = nearest(placed[:, :3] * np.array([1, 1, 0], np.float32), ground, 3)
        placed[:, 2] = np.median(ground[under, 2], 1) + placed[:, 5] / 2 + random.normal(0, 0.03, len(rows))
        supported = np.sqrt(squared[:, 0]) < 0.7 + 0.002 * (placed[:, :2] ** 2).sum(1)  # As the beams spread.

        taken = np.zeros(_CELLS * _CELLS, bool)
        taken[_cells(scene.points[(elevation > GROUND + 0.1) & (elevation < 2.2)])] = True
        taken[_footprints(scene.boxes)] = True
        left, accepted, footprints = {c: n for c, (n, _, _) in self.choices.items()}, [], _footprints(placed)
        for i in np.flatnonzero(supported):
            if left[classes[i]] and not taken[footprints[i]].any():
                taken[footprints[i]] = True
                left[classes[i]] -= 1
                accepted.append(i)
        if not accepted:
            return scene

        crops, labels = [], []
        moves = yaw_matrices(boxes[:, 6]) @ yaw_matrices(-placed[:, 6])
        for i in accepted:
            crop = self.bank.points[self.bank.offsets[rows[i]] : self.bank.offsets[rows[i] + 1]].copy()
            crop[:, :3] = (crop[:, :3] - boxes[i, :3]) @ moves[i] + placed[i, :3]
            crops.append(crop)
            labels.append(np.where(crop[:, 2] > placed[i, 2] - placed[i, 5] / 2 + 0.12, classes[i], -1))
        added, kept = np.concatenate(crops), points_in_boxes(scene.points, placed[accepted]) < 0
        scene = scene.only(kept & ~hidden(scene.points, added) if self.spec.paste_anywhere else kept)
        objects = [i for i in accepted if classes[i] != IGNORED]
        return replace(
            scene,
            points=np.concatenate([scene.points, added]),
            labels=np.concatenate([scene.labels, *labels]).astype(np.int16),
            boxes=np.concatenate([scene.boxes, placed[objects]]),
            classes=np.concatenate([scene.classes, classes[objects]]),
        )


def _cells(xyz: NDArray[np.floating]) -> I64:
    u, v = np.floor(xyz[..., 0] / _CELL).astype(np.int64), np.floor(xyz[..., 1] / _CELL).astype(np.int64)
    return (u & (_CELLS - 1)) * _CELLS + (v & (_CELLS - 1))


def _footprints(boxes: F32) -> I64:
    """(M, 78) grid cells under each box."""
    return _cells(_FOOTPRINT * boxes[:, None, 3:6] @ yaw_matrices(boxes[:, 6]).transpose(0, 2, 1) + boxes[:, None, :3])
