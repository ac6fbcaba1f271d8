"""Objects cut from some frames, to be pasted into others."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from point_perception.evaluation.kitti import KittiFolder
from point_perception.geometry import points_in_boxes
from point_perception.ops.cpu.arrays import F32, I64
from point_perception.pipeline.normalise import normalise
from point_perception.pipeline.settings import Settings

DECOY = "(decoy)"
"""In a bank, the name of what is pasted without a box."""

_FEWEST_POINTS = 5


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
