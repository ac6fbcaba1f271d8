"""A piece of the world as arrays, ready for the ray caster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.geometry import Floats, move_boxes
from point_perception.simulation.actors import Actor
from point_perception.simulation.solids import Solid, Vector, placement


class Placed(NamedTuple):
    """An actor, the point that it stands on, and its heading."""

    actor: Actor
    position: Vector
    yaw: float


@dataclass(frozen=True)
class Scene:
    """S solids, and the boxes of the M actors that some of them belong to."""

    shapes: NDArray[np.int64]
    materials: NDArray[np.float64]
    """(S, 6): the fields of `Material`."""
    poses: NDArray[np.float64]
    owners: NDArray[np.int64]
    """(S,) index of each solid's box, or -1."""
    boxes: NDArray[np.float32]
    classes: list[str]

    @classmethod
    def of(cls, scenery: Sequence[Solid], actors: Sequence[Placed]) -> "Scene":
        solids, owners, boxes = list(scenery), [-1] * len(scenery), []
        for index, (actor, (x, y, z), yaw) in enumerate(actors):
            pose = placement((x, y, z), yaw)
            solids += [solid._replace(pose=pose @ solid.pose) for solid in actor.solids]
            owners += [index] * len(actor.solids)
            boxes.append((x, y, z + actor.size[2] / 2, *actor.size, yaw))
        return cls(
            np.array([solid.shape for solid in solids], np.int64),
            np.array([solid.material for solid in solids], np.float64).reshape(-1, 6),
            np.array([solid.pose for solid in solids], np.float64).reshape(-1, 4, 4),
            np.array(owners, np.int64),
            np.array(boxes, np.float32).reshape(-1, 7),
            [placed.actor.name for placed in actors],
        )

    @classmethod
    def joined(cls, scenes: Sequence["Scene"]) -> "Scene":
        firsts = np.cumsum([0, *(len(scene.boxes) for scene in scenes)])
        return cls(
            np.concatenate([scene.shapes for scene in scenes]),
            np.concatenate([scene.materials for scene in scenes]),
            np.concatenate([scene.poses for scene in scenes]),
            np.concatenate([np.where(s.owners < 0, -1, s.owners + first) for s, first in zip(scenes, firsts)]),
            np.concatenate([scene.boxes for scene in scenes]),
            [name for scene in scenes for name in scene.classes],
        )

    def moved(self, matrix: Floats) -> "Scene":
        """The same scene after a rigid 4 x 4 transform."""
        return replace(self, poses=matrix @ self.poses, boxes=move_boxes(self.boxes, matrix)[0])
