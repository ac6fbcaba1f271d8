"""All that the simulator draws is made of convex solids: a few shapes in the unit cube, stretched and placed."""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.simulation.materials import Material

Vector = tuple[float, float, float]


class Shape(IntEnum):
    BOX = 0
    CYLINDER = 1
    BALL = 2
    GABLE = 3
    HATCHBACK = 4
    SALOON = 5
    CABIN = 6


def _round(*levels: tuple[float, float]) -> list[Vector]:
    """Rings about z, from (height, radius)."""
    turns = [2 * math.pi * step / 10 for step in range(10)]
    return [(radius * math.cos(turn), radius * math.sin(turn), z) for z, radius in levels for turn in turns]


def _mirrored(*vertices: Vector) -> list[Vector]:
    """The left side and its image on the right."""
    return [(x, side * y, z) for x, y, z in vertices for side in (-1, 1)]


_BONNET = (
    *((0.47, 0.3, -0.4), (0.36, 0.47, -0.5), (0.5, 0.2, -0.1), (0.46, 0.41, -0.1), (0.35, 0.5, 0.0)),
    *((0.46, 0.22, 0.17), (0.41, 0.41, 0.22), (0.22, 0.45, 0.46), (0.26, 0.2, 0.47)),
)
_VERTICES = {
    Shape.BOX: list(product((-0.5, 0.5), repeat=3)),
    Shape.CYLINDER: _round((-0.5, 0.5), (0.5, 0.5)),
    Shape.BALL: _round((-0.5, 0.15), (-0.22, 0.47), (0.18, 0.48), (0.5, 0.15)),
    Shape.GABLE: _mirrored((-0.5, 0.5, -0.5), (0.5, 0.5, -0.5), (-0.5, 0.0, 0.5), (0.5, 0.0, 0.5)),
    Shape.HATCHBACK: _mirrored(
        *_BONNET, (-0.38, 0.47, -0.5), (-0.47, 0.33, -0.35), (-0.5, 0.25, -0.05), (-0.47, 0.43, -0.05),
        (-0.36, 0.5, 0.05), (-0.48, 0.25, 0.5), (-0.42, 0.45, 0.5),
    ),
    Shape.SALOON: _mirrored(
        *_BONNET, (-0.33, 0.47, -0.5), (-0.47, 0.33, -0.3), (-0.5, 0.25, -0.05), (-0.46, 0.42, -0.05),
        (-0.33, 0.5, 0.05), (-0.47, 0.25, 0.48), (-0.42, 0.41, 0.5),
    ),
    Shape.CABIN: _mirrored(
        (0.5, 0.25, -0.5), (0.44, 0.5, -0.5), (-0.46, 0.5, -0.5), (-0.5, 0.3, -0.5), (0.18, 0.39, 0.5),
        (-0.3, 0.39, 0.5),
    ),
}  # fmt: skip


@cache
def shape_planes() -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The faces of all shapes as rows (a, b, c, d), inside where ax + by + cz + d <= 0, and where each shape starts."""
    from scipy.spatial import ConvexHull

    faces = [np.unique(ConvexHull(_VERTICES[shape]).equations.round(9) + 0.0, axis=0) for shape in Shape]
    return np.concatenate(faces), np.cumsum([0, *map(len, faces)], dtype=np.int64)


class Solid(NamedTuple):
    shape: Shape
    material: Material
    pose: NDArray[np.float64]
    """4 x 4, from the unit cube to where it stands."""


def placement(position: Vector, yaw: float = 0.0, size: Vector = (1.0, 1.0, 1.0)) -> NDArray[np.float64]:
    """The 4 x 4 transform that stretches, turns about z, then moves."""
    (x, y, z), (length, width, height), cos, sin = position, size, math.cos(yaw), math.sin(yaw)
    return np.array(
        [[cos * length, -sin * width, 0, x], [sin * length, cos * width, 0, y], [0, 0, height, z], [0, 0, 0, 1.0]]
    )


def block(material: Material, centre: Vector, size: Vector, shape: Shape = Shape.BOX) -> Solid:
    """An upright solid."""
    return Solid(shape, material, placement(centre, size=size))


def slab(material: Material, x: Sequence[float], y: Sequence[float], z: Sequence[float]) -> Solid:
    """The box between two values of each coordinate."""
    centre = ((x[0] + x[1]) / 2, (y[0] + y[1]) / 2, (z[0] + z[1]) / 2)
    return block(material, centre, (abs(x[1] - x[0]), abs(y[1] - y[0]), abs(z[1] - z[0])))


def rod(material: Material, start: Vector, end: Vector, diameter: float) -> Solid:
    """A cylinder between two points."""
    x, y, z = (b - a for a, b in zip(start, end))
    bearing, lean = math.atan2(y, x), math.atan2(math.hypot(x, y), z)
    cos, sin = math.cos(lean), math.sin(lean)
    leaning = np.array([[cos, 0, sin, 0], [0, 1, 0, 0], [-sin, 0, cos, 0], [0, 0, 0, 1.0]])
    length = math.hypot(x, y, z)
    standing = placement((0, 0, length / 2), size=(diameter, diameter, length))
    return Solid(Shape.CYLINDER, material, placement(start, bearing) @ leaning @ standing)
