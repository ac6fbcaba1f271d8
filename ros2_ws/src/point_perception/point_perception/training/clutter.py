"""Simulated rooms and yards, full of things that are the size of a car or a person and are neither."""

from collections.abc import Iterator

from numpy.random import Generator

from point_perception.simulation import materials
from point_perception.simulation.materials import Material
from point_perception.simulation.scene import Scene
from point_perception.simulation.solids import Shape, Solid, placement, slab

_THINGS = (
    # What it is made of, its shape, and its least and greatest length, width and height.
    (materials.WALL, Shape.BOX, (0.4, 0.3, 0.4), (2.5, 1.2, 2.2)),
    (materials.WALL, Shape.BOX, (1.0, 0.05, 0.6), (7.0, 0.3, 3.0)),
    (materials.WALL, Shape.CYLINDER, (0.3, 0.3, 0.7), (0.7, 0.7, 3.0)),
    (materials.FENCE, Shape.BOX, (1.0, 0.05, 0.8), (6.0, 0.1, 2.0)),
    (materials.POLE, Shape.CYLINDER, (0.08, 0.08, 0.7), (0.25, 0.25, 4.0)),
    (materials.TRUNK, Shape.CYLINDER, (0.2, 0.2, 2.0), (0.5, 0.5, 4.0)),
    (materials.HEDGE, Shape.BALL, (0.5, 0.5, 0.6), (3.0, 2.0, 2.2)),
    (materials.HEDGE, Shape.BOX, (1.5, 0.6, 0.7), (6.0, 1.6, 2.0)),
)


def clutter(random: Generator, indoors: bool) -> Scene:
    """A place with its floor at z = 0, and room for a sensor at the origin."""
    (back, front), (right, left) = random.uniform(2, 14, (2, 2)) * (-1, 1) if indoors else ((-35, 35), (-35, 35))
    solids = [slab(materials.SIDEWALK if indoors else materials.ROAD, (-90, 90), (-90, 90), (-1, 0))]
    if indoors:
        top = random.uniform(2.5, 4.5)
        solids.append(slab(materials.WALL, (back, front), (right, left), (top, top + 0.1)))
        # A wall that lets a few rays through leaves stray returns outside, as doors and mirrors do.
        sides = [((x, x + 0.1), (right, left)) for x in (back, front)] + [
            ((back, front), (y, y + 0.1)) for y in (right, left)
        ]
        for x, y in sides:
            wall = materials.WALL._replace(opacity=float(random.choice([1, 0.99, 0.9])))
            solids.append(slab(wall, x, y, (0, top)))
        solids += _things(random, (back, right), (front, left), int((front - back) * (left - right) / 8), _THINGS[:5])
    solids += _things(random, (-35, -35), (35, 35), 60 if indoors else 160, _THINGS[: 5 if indoors else None])
    return Scene.of(solids, [])


def _things(
    random: Generator,
    low: tuple[float, float],
    high: tuple[float, float],
    count: int,
    kinds: tuple[tuple[Material, Shape, tuple[float, ...], tuple[float, ...]], ...],
) -> Iterator[Solid]:
    for x, y in random.uniform(low, high, (count, 2)):
        material, shape, least, most = kinds[random.integers(len(kinds))]
        length, width, height = random.uniform(least, most)
        if x * x + y * y > (1 + length / 2) ** 2:
            pose = placement((x, y, height / 2), random.uniform(0, 3.2), (length, width, height))
            yield Solid(shape, material._replace(reflectivity=random.uniform(0.05, 0.6)), pose)
