"""Objects cut from some frames, to be pasted into others."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from point_perception.evaluation.kitti import KittiFolder
from point_perception.geometry import points_in_boxes, yaw_matrices
from point_perception.models.manifest import Manifest
from point_perception.ops.cpu.arrays import F32, I64
from point_perception.ops.cpu.nearest import nearest
from point_perception.pipeline.normalise import normalise
from point_perception.pipeline.relief import elevations
from point_perception.pipeline.settings import Settings
from point_perception.pipeline.voxels import GROUND
from point_perception.training.scenes import IGNORED, POINT_LABELS, Scene

SENSOR_HEIGHT = 1.73
DECOY = "(decoy)"
"""In a bank, the name of what is pasted without a box."""

_FEWEST_POINTS = 5
_TRIES = 4
_CELL, _CELLS = 0.4, 512
_FOOTPRINT = np.stack(np.meshgrid(np.linspace(-0.5, 0.5, 13), np.linspace(-0.5, 0.5, 6), [0]), -1).reshape(-1, 3)
_RAY = np.radians([0.25, 0.45])  # The bearing and the elevation that one return covers.


@dataclass(frozen=True)
class ObjectBank:
    """Object i has the points from offsets[i] to offsets[i + 1], in its own frame's coordinates."""

    points: F32
    offsets: I64
    boxes: F32
    names: NDArray[np.str_]

    @classmethod
    def of(cls, crops: Sequence[F32], boxes: ArrayLike, names: ArrayLike) -> "ObjectBank":
        """From each object's points, box and name."""
        points = np.concatenate([np.zeros((0, 4), np.float32), *crops])
        offsets = np.cumsum([0, *map(len, crops)])
        return cls(points, offsets, np.array(boxes, np.float32).reshape(-1, 7), np.array(names, str))

    def __add__(self, other: "ObjectBank") -> "ObjectBank":
        return ObjectBank(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.offsets, self.offsets[-1] + other.offsets[1:]]),
            np.concatenate([self.boxes, other.boxes]),
            np.concatenate([self.names, other.names]),
        )


def collect_objects(folder: KittiFolder, held_out: Collection[str]) -> ObjectBank:
    """The crops in the folder's objects.npz or, without one, those of its frames; none from `held_out` frames."""
    crops: list[F32] = []
    if (stored := folder.folder.parent / "objects.npz").is_file():
        with np.load(stored) as file:
            crops, boxes, names = np.split(file["points"], file["offsets"][1:-1]), file["boxes"], file["names"]
            allowed = ~np.isin(np.char.zfill(file["frames"].astype(str), 6), list(held_out))
    else:
        per_frame = [(frame, *folder.boxes(frame)) for frame in folder.frames if frame not in held_out]
        for frame, boxes, _ in per_frame:
            scan = folder.scan(frame)
            cloud = normalise(scan, Settings())
            points = np.column_stack([scan[cloud.rows, :3], cloud.points[:, 3]])
            owners = points_in_boxes(points, boxes)
            crops += [points[owners == index] for index in range(len(boxes))]
        boxes = np.concatenate([boxes for _, boxes, _ in per_frame])
        names = np.array([name for _, _, names in per_frame for name in names], str)
        allowed = np.ones(len(names), bool)
    sizes = np.array([len(crop) for crop in crops], int)
    rows = np.flatnonzero(allowed & (sizes >= _FEWEST_POINTS))
    return ObjectBank.of([crops[row] for row in rows], boxes[rows], names[rows])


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


def ray_angles(points: F32) -> tuple[F32, F32, F32]:
    """Bearing, elevation angle and ground range of levelled points, from a sensor at KITTI's height."""
    x, y, z = np.ascontiguousarray(points[:, :3].T)
    distance = np.sqrt(x * x + y * y)
    return np.arctan2(y, x), np.arctan2(z - np.float32(SENSOR_HEIGHT), distance), distance


def hidden(points: F32, screens: F32) -> NDArray[np.bool_]:
    """Which points lie behind one of `screens`."""

    def rays(cloud: F32) -> tuple[I64, F32]:
        bearing, pitch, distance = ray_angles(cloud)
        return ((bearing + 4) / _RAY[0]).astype(np.int64) * 128 + ((pitch + 2) / _RAY[1]).astype(
            np.int64
        ) % 128, distance

    depth = np.full(2048 * 128, np.inf, np.float32)
    ray, distance = rays(screens)
    depth[ray] = distance
    ray, distance = rays(points)
    return np.asarray(distance > depth[ray])
