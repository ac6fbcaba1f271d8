"""Random changes to a training scene: 3DSSD's published ones, and those that imitate other sensors."""

import math
from dataclasses import replace

import numpy as np

from point_perception.geometry import points_in_boxes, yaw_matrices
from point_perception.models.recipe import Augmentation
from point_perception.pipeline.mounting import Mounting
from point_perception.pipeline.normalise import TYPICAL_INTENSITY
from point_perception.training.rays import ray_angles
from point_perception.training.scenes import Scene

_BEAM_SPACING = np.radians(0.42)


def wedge(scene: Scene, bearing: float, half_view: float) -> Scene:
    """The part of a scene within `half_view` radians of `bearing`, turned to face +x."""
    x, y = scene.points[:, 0], scene.points[:, 1]
    matrix = np.eye(4)
    matrix[:3, :3] = yaw_matrices(np.array([-bearing]))[0]
    cos, sin, limit = math.cos(bearing), math.sin(bearing), math.cos(half_view)
    return scene.only(x * cos + y * sin >= limit * np.sqrt(x * x + y * y)).moved(matrix)


def augment(scene: Scene, spec: Augmentation, random: np.random.Generator) -> Scene:
    """A changed copy."""
    if random.random() < spec.fewer_beams:
        beam = np.floor(ray_angles(scene.points)[1] / _BEAM_SPACING + 4 * random.random()).astype(int)
        scene = scene.only(beam % random.choice([2, 2, 3, 4]) == 0)
    if spec.object_shift or spec.object_turn:
        scene = _jitter_objects(scene, spec, random)

    mirror, scale = random.choice([-1, 1]), 1 + random.uniform(-spec.scale, spec.scale)
    factors = np.array([scale, scale * mirror, scale, 1, scale, scale, scale, mirror], np.float32)
    scene = replace(scene, points=scene.points * factors[:4], boxes=scene.boxes * np.delete(factors, 3))
    roll, pitch = random.uniform(-spec.tilt, spec.tilt, 2)
    matrix = Mounting(0, roll, pitch, "stated").level_from_sensor
    matrix[:3, :3] = yaw_matrices(np.radians(random.uniform(-spec.turn, spec.turn, 1)))[0] @ matrix[:3, :3]
    matrix[:3, 3] = random.uniform(-spec.shift, spec.shift, 3) * (1, 1, 0.1)
    scene = scene.moved(matrix)

    points = scene.points
    if spec.hills:
        waves, phases = random.normal(0, 0.15, (2, 3)).astype(np.float32), random.uniform(0, 7, 3).astype(np.float32)
        heights = np.radians(spec.hills) * random.random(3) / 2 / np.hypot(*waves).clip(0.1)
        for rows in (points, scene.boxes):
            rows[:, 2] += (np.sin(rows[:, :2] @ waves + phases) - np.sin(phases)) @ heights.astype(np.float32)
    if spec.jitter:
        points += (random.random(points.shape, np.float32) - 0.5) * np.float32(random.uniform(0, 7 * spec.jitter))
    choice = random.random()
    if choice < spec.no_intensity:
        points[:, 3] = TYPICAL_INTENSITY
    elif choice < spec.no_intensity + spec.other_intensity:  # Another response curve, falling with range or not.
        falloff = (1 + ray_angles(points)[2] / 10) ** np.float32(random.uniform(-1, 0.3))
        curve = (points[:, 3].clip(0) + 0.02) ** np.float32(np.exp(random.uniform(-0.8, 0.8))) * falloff
        points[:, 3] = curve * TYPICAL_INTENSITY / curve.mean() if len(curve) else 0
    points[:, 3] = (points[:, 3] * np.float32(np.exp(random.uniform(-0.2, 0.2)))).clip(0, 1)
    return scene


def _jitter_objects(scene: Scene, spec: Augmentation, random: np.random.Generator) -> Scene:
    """Each object is moved and turned with its points, unless it could then touch another."""
    points, boxes = scene.points.copy(), scene.boxes.copy()
    owners, radii = points_in_boxes(points, boxes), np.hypot(boxes[:, 3], boxes[:, 4]) / 2
    for index, box in enumerate(boxes):
        centre = box[:3] + random.normal(0, spec.object_shift, 3) * (1, 1, 0)
        turn = np.radians(random.uniform(-spec.object_turn, spec.object_turn, 1))
        gaps = np.hypot(*(boxes[:, :2] - centre[:2]).T) - radii - radii[index]
        if (np.delete(gaps, index) > 0).all():
            own = owners == index
            points[own, :3] = (points[own, :3] - box[:3]) @ yaw_matrices(turn)[0].T + centre
            box[:3], box[6] = centre, box[6] + turn[0]
    return replace(scene, points=points, boxes=boxes)
