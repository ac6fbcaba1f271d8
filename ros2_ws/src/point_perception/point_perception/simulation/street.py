"""An endless straight street along x, one block at a time, with a crossing at the end of each.

The sensor's vehicle drives along y = 0. Whatever moves keeps to a lane of its own, at that lane's speed, so that
nothing ever collides and a block of any lane can be made without knowing the others.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from numpy.random import Generator

from point_perception.simulation import materials
from point_perception.simulation.actors import Actor, car, cyclist, pedestrian
from point_perception.simulation.scene import Placed, Scene
from point_perception.simulation.solids import Shape, Solid, block, rod, slab

BLOCK = 70.0
"""The length of a block, in metres. Each is made about x = 0."""
SPEED = 7.0
"""Of the sensor's vehicle, in metres a second."""

_START, _CROSSING, _END = -BLOCK / 2, BLOCK / 2 - 10, BLOCK / 2
_KERBS = {-1: -5.6, 1: 7.2}
"""The y of the kerb on the right (-1) and the left (1)."""
_KERB_HEIGHT, _SIDEWALK, _FAR = 0.12, 3.0, 90.0


def _spaced(rng: Generator, start: float, end: float, least: float, most: float) -> Iterator[float]:
    """Places from `start` to `end`, between `least` and `most` apart."""
    at = start + rng.uniform(0, most - least)
    while at < end:
        yield at
        at += rng.uniform(least, most)


def _tree(rng: Generator, x: float, y: float) -> Iterator[Solid]:
    fork, spread = rng.uniform(2.4, 3.4), rng.uniform(1.2, 2.0)
    yield rod(materials.TRUNK, (x, y, 0), (x + rng.normal(0, 0.1), y, fork + 1), rng.uniform(0.25, 0.5))
    for _ in range(5):
        dx, dy, dz = rng.uniform(-0.7, 0.7, 3) * spread
        size = rng.uniform(1.3, 1.9) * spread
        yield block(materials.LEAVES, (x + dx, y + dy, fork + spread + dz), (size, size, size), Shape.BALL)


def _bush(rng: Generator, x: float, y: float) -> Iterator[Solid]:
    for _ in range(3):
        dx, dy = rng.uniform(-0.5, 0.5, 2)
        width, height = rng.uniform(1.0, 2.0), rng.uniform(1.0, 2.8)
        yield block(materials.HEDGE, (x + dx, y + dy, 0.4 * height), (width, width, height), Shape.BALL)


def _house(rng: Generator, left: float, right: float, front: float, side: int) -> Iterator[Solid]:
    """Piers and spandrels stand proud of the glass, so that windows are recesses."""
    wall = materials.WALL._replace(reflectivity=rng.uniform(0.28, 0.48))
    storeys, depth = int(rng.integers(2, 4)), rng.uniform(8, 12)
    eaves, facade = 3.0 * storeys, (front, front + side * 0.3)
    yield slab(wall, (left, right), (facade[1], front + side * depth), (0, eaves))
    yield slab(materials.WINDOW, (left + 0.2, right - 0.2), (front + side * 0.15, facade[1]), (0, eaves))
    centre = ((left + right) / 2, front + side * depth / 2, eaves + 1.5)
    yield block(wall, centre, (right - left + 0.6, depth + 0.8, 3.0), Shape.GABLE)
    for storey in range(storeys + 1):
        yield slab(wall, (left, right), facade, (3.0 * storey - 0.6, min(3.0 * storey + 1.1, eaves)))
    bays = max(1, round((right - left) / 3))
    for bay in range(bays + 1):
        x = left + 0.8 + bay * (right - left - 1.6) / bays
        yield slab(wall, (x - 0.8, x + 0.8), facade, (0, eaves))


def _plot(rng: Generator, left: float, right: float, edge: float, side: int) -> Iterator[Solid]:
    """What lies behind the sidewalk, whose outer edge is at y = `edge`: a town house, a garden and house, or a park."""
    kind = rng.choice(["town", "garden", "park"], p=[0.3, 0.5, 0.2])
    if kind == "town":
        yield from _house(rng, left, right, edge + side * 0.1, side)
        return
    if kind == "garden":
        yield from _house(rng, left + 1.5, right - 1.5, edge + side * rng.uniform(6, 9), side)
        material, width = (materials.FENCE, 0.05) if rng.random() < 0.5 else (materials.HEDGE, 0.9)
        border = (edge + side * 0.1, edge + side * (0.1 + width))
        yield slab(material, (left, right - 2), border, (0, rng.uniform(1.1, 1.8)))
    for _ in range(3 if kind == "garden" else 9):
        x, y = rng.uniform(left + 1, right - 1), edge + side * rng.uniform(2, 4.5 if kind == "garden" else 20)
        yield from (_tree if rng.random() < 0.4 else _bush)(rng, x, y)


def _roadside(rng: Generator, side: int) -> Iterator[Solid]:
    kerb, along = _KERBS[side], (_START, _CROSSING)
    edge = kerb + side * _SIDEWALK
    yield slab(materials.SIDEWALK, along, (kerb, edge), (-0.5, _KERB_HEIGHT))
    yield slab(materials.GRASS, along, (edge, side * _FAR), (-0.5, _KERB_HEIGHT + 0.1))
    left = _START + 2
    for share in rng.dirichlet([30] * 4):
        right = left + share * (_CROSSING - _START - 4)
        yield from _plot(rng, left, right, edge, side)
        left = right
    y = kerb + side * 0.45
    for x in _spaced(rng, _START + 2, _CROSSING - 4, 10, 20):
        if rng.random() < 0.5:
            yield from _tree(rng, x, y)
        else:
            yield rod(materials.POLE, (x, y, 0), (x, y, 6.5), 0.16)
            yield rod(materials.POLE, (x, y, 6.4), (x, y - side * 1.6, 6.7), 0.1)
    x = _CROSSING - 1
    yield rod(materials.POLE, (x, y, 0), (x, y, 2.7), 0.08)
    yield rod(materials.SIGN, (x - 0.07, y, 2.4), (x - 0.04, y, 2.4), 0.7)


def _standing(rng: Generator) -> Scene:
    """All that does not move, parked cars included."""
    scenery = [slab(materials.ROAD, (_START, _END), (-_FAR, _FAR), (-1, 0))]
    scenery += [slab(materials.PAINT, (x, x + 3), (1.64, 1.76), (-0.1, 0.002)) for x in range(-35, 25, 7)]
    parked = []
    for side, kerb in _KERBS.items():
        scenery += _roadside(rng, side)
        for x in _spaced(rng, _START + 4, _CROSSING - 3, 5.6, 12):
            yaw = (math.pi if side > 0 else 0) + rng.normal(0, 0.03)
            parked.append(Placed(car(rng), (x, kerb - side * rng.uniform(1.05, 1.15), 0), yaw))
        waiting = ((_CROSSING + _END) / 2 - side * 2, kerb + side * rng.uniform(6, 12), 0.0)
        parked.append(Placed(car(rng), waiting, -side * math.pi / 2 + rng.normal(0, 0.08)))
    return Scene.of(scenery, parked)


class Lane(NamedTuple):
    speed: float
    """Along x, in metres a second."""
    make_block: Callable[[Generator], Scene]


def _traffic(actor: Callable[[Generator], Actor], y: float, z: float, yaw: float, gap: float, rng: Generator) -> Scene:
    places = _spaced(rng, _START + 3, _END - 3, gap, 3 * gap)
    return Scene.of([], [Placed(actor(rng), (x, y + rng.uniform(-0.1, 0.1), z), yaw) for x in places])


def _convoy(rng: Generator) -> Scene:
    """The sensor's own lane, with a gap for its vehicle in the middle of the block."""
    return Scene.of([], [Placed(car(rng), (side * rng.uniform(11, 24), 0, 0), 0) for side in (-1, 1)])


LANES = (
    Lane(0.0, _standing),
    Lane(SPEED, _convoy),
    Lane(-8.0, partial(_traffic, car, 3.4, 0, math.pi, 14)),
    Lane(4.5, partial(_traffic, cyclist, -2.7, 0, 0, 15)),
    Lane(1.4, partial(_traffic, pedestrian, _KERBS[-1] - 1.8, _KERB_HEIGHT, 0, 9)),
    Lane(-1.3, partial(_traffic, pedestrian, _KERBS[1] + 1.8, _KERB_HEIGHT, math.pi, 9)),
)
