"""Cars, people and cyclists. Each stands on z = 0 at the origin, faces x, and fits in its box."""

from typing import NamedTuple

from numpy.random import Generator

from point_perception.simulation import materials
from point_perception.simulation.materials import Material
from point_perception.simulation.solids import Shape, Solid, Vector, block, rod

_SIDES = (-1, 1)


class Actor(NamedTuple):
    name: str
    size: Vector
    solids: list[Solid]


def car(rng: Generator) -> Actor:
    """A hatchback or a saloon, with see-through windows and seats behind them."""
    length = rng.uniform(3.6, 4.6)
    width, height = 1.58 + 0.16 * (length - 3.6) + rng.uniform(0, 0.06), rng.uniform(1.42, 1.62)
    paint = materials.BODYWORK._replace(reflectivity=float(rng.choice([-0.05, 0.0, 0.05, 0.25])))
    shape, rear = (Shape.SALOON, -0.36) if length > 4.2 else (Shape.HATCHBACK, -0.47)
    sill, waist = 0.19, 0.65 * height
    front, back = 0.25 * length, rear * length
    span, middle, cabin_width = front - back, (front + back) / 2, 0.9 * width
    solids = [
        block(paint, (0, 0, (sill + waist) / 2), (length, width, waist - sill), shape),
        block(
            materials.GLASS, (middle, 0, (waist + height) / 2 - 0.04), (span, cabin_width, height - waist), Shape.CABIN
        ),
        block(paint, (middle - 0.06 * span, 0, height - 0.05), (0.52 * span, 0.78 * cabin_width, 0.1)),
        block(materials.REFLECTOR, (length / 2 - 0.02, 0, 0.42), (0.04, 0.5, 0.11)),
        block(materials.REFLECTOR, (0.02 - length / 2, 0, 0.55), (0.04, 0.5, 0.11)),
    ]
    for side in _SIDES:
        y = side * width / 2
        for foot, top, thickness in ((0.43, 0.17, 0.09), (0.0, -0.02, 0.12), (-0.43, -0.29, 0.16)):
            start, end = (middle + foot * span, 0.84 * y, waist - 0.05), (middle + top * span, 0.68 * y, height - 0.09)
            solids.append(rod(paint, start, end, thickness))
        for x in (-0.3 * length, 0.31 * length):
            solids.append(rod(materials.TRIM, (x, y - side * 0.22, 0.31), (x, y, 0.31), 0.62))
        for x in (-0.02 * length, -0.23 * length):
            solids.append(block(materials.TRIM, (x, 0.42 * y, waist + 0.06), (0.2, 0.4, 0.55), Shape.BALL))
        solids.append(block(materials.REFLECTOR, (-0.465 * length, 0.7 * y, 0.82 * waist), (0.12, 0.2, 0.12)))
    return Actor("Car", (length, width, height), solids)


def _limb(material: Material, root: Vector, joint: Vector, tip: Vector, diameter: float) -> list[Solid]:
    return [rod(material, root, joint, diameter), rod(material, joint, tip, 0.75 * diameter)]


def pedestrian(rng: Generator) -> Actor:
    """A person in mid stride."""
    height, stride = rng.uniform(1.6, 1.9), rng.uniform(0.15, 0.36)
    clothes = materials.CLOTHES._replace(reflectivity=rng.uniform(0.2, 0.45))
    hip, shoulder = 0.5 * height, 0.8 * height
    solids = [
        block(clothes, (0, 0, 0.66 * height), (0.28, 0.42, 0.37 * height), Shape.CYLINDER),
        block(clothes, (0.02, 0, height - 0.13), (0.21, 0.18, 0.26), Shape.BALL),
    ]
    for side in _SIDES:
        swing, y = side * stride, side * 0.1
        solids += _limb(clothes, (0, y, hip + 0.03), (0.6 * swing + 0.04, y, 0.55 * hip), (swing, y, 0.03), 0.18)
        elbow, hand = (-0.3 * swing, 2.5 * y, 0.63 * height), (0.05 - 0.6 * swing, 2.5 * y, hip - 0.05)
        solids += _limb(clothes, (0, 2.1 * y, shoulder), elbow, hand, 0.11)
    return Actor("Pedestrian", (2 * stride + 0.25, 0.64, height), solids)


def cyclist(rng: Generator) -> Actor:
    """A rider, leaning forward on a bicycle."""
    height = rng.uniform(1.66, 1.82)
    rider, frame = materials.RIDER._replace(reflectivity=rng.uniform(0.2, 0.45)), materials.BICYCLE
    saddle, shoulder, crank, stem = (-0.25, 0, 0.95), (0.02, 0, height - 0.3), (-0.08, 0, 0.3), (0.38, 0, 1.02)
    solids = [
        rod(rider, saddle, shoulder, 0.37),
        block(rider, (0.1, 0, height - 0.13), (0.23, 0.19, 0.26), Shape.BALL),
        rod(frame, (0.38, -0.28, 1.04), (0.38, 0.28, 1.04), 0.04),
    ]
    for start, end in ((saddle, crank), (crank, stem), (stem, (0.53, 0, 0.34)), (saddle, (-0.53, 0, 0.34))):
        solids.append(rod(frame, start, end, 0.05))
    for side in _SIDES:
        y = side * 0.13
        solids.append(rod(materials.SPOKES, (side * 0.53, -0.025, 0.34), (side * 0.53, 0.025, 0.34), 0.68))
        solids += _limb(rider, (-0.22, y, 0.95), (0.08, y, 0.74 + y), (-0.08, y, 0.3 + y), 0.17)
        solids += _limb(rider, (0.02, 1.5 * y, height - 0.35), (0.17, 1.8 * y, 1.2), (0.38, 1.9 * y, 1.06), 0.1)
    return Actor("Cyclist", (1.76, 0.6, height), solids)
