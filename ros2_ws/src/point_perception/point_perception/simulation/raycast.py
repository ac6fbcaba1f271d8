"""Casting a sensor's rays into a scene."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from point_perception.geometry import CORNER_SIGNS, Floats
from point_perception.ops.jit import kernel
from point_perception.simulation.lidar import Lidar
from point_perception.simulation.scene import Scene
from point_perception.simulation.solids import shape_planes

Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]


class Returns(NamedTuple):
    """The N rays that came back, beam by beam from the lowest."""

    points: NDArray[np.float32]
    """(N, 4) x, y, z and intensity, 0 to 0.99 in hundredths."""
    labels: NDArray[np.uint16]
    owners: Integers
    """(N,) index of the scene's box that each belongs to, or -1."""


def cast_rays(scene: Scene, lidar: Lidar, rng: Generator) -> Returns:
    """One scan of a scene that is given in the sensor's frame."""
    elevations, azimuths = lidar.elevations, lidar.azimuths
    level = np.cos(elevations)[:, None]
    rays = np.stack(
        np.broadcast_arrays(level * np.cos(azimuths), level * np.sin(azimuths), np.sin(elevations)[:, None]), -1
    )
    label, reflectivity, spread, opacity, depth, reach = scene.materials.T.copy()

    ranges, struck = np.full(rays.shape[:2], float(lidar.max_range)), np.full(rays.shape[:2], -1, np.int64)
    windows = _windows(scene.poses, elevations, azimuths, lidar.max_range)
    _trace(
        rays, windows, np.linalg.inv(scene.poses), scene.shapes, *shape_planes(), opacity, depth, rng, ranges, struck
    )

    hit = np.flatnonzero(struck >= 0)
    strength = np.minimum(1, 2 - 2 * ranges.ravel()[hit] / reach[struck.ravel()[hit]])
    seen = rng.random(len(hit)) < strength
    hit, strength = hit[seen], strength[seen]
    solids = struck.ravel()[hit]
    noise = rng.standard_normal((2, len(hit)), np.float32)
    points = np.empty((len(hit), 4), np.float32)
    points[:, :3] = rays.reshape(-1, 3)[hit] * (ranges.ravel()[hit] + lidar.range_noise * noise[0])[:, None]
    points[:, 3] = np.clip(reflectivity[solids] * strength**2 + spread[solids] * noise[1], 0, 0.99).round(2)
    return Returns(points, label[solids].astype(np.uint16), scene.owners[solids])


def _windows(poses: Doubles, elevations: Doubles, azimuths: Doubles, max_range: float) -> Integers:
    """Rows of (solid, first beam, end beam, first column, end column) that hold every ray that may meet a solid.

    A solid that lies across the seam behind the sensor gets two rows.
    """
    x, y, z = (poses[:, :3, :3] @ (CORNER_SIGNS.T / 2) + poses[:, :3, 3:]).transpose(1, 0, 2)
    bearing = np.arctan2(poses[:, 1, 3], poses[:, 0, 3])
    cos, sin = np.cos(bearing)[:, None], np.sin(bearing)[:, None]
    along, across = x * cos + y * sin, y * cos - x * sin
    near, far = along.min(1).clip(0), np.hypot(x, y).max(1)
    bottom, top = z.min(1), z.max(1)
    lowest, highest = np.arctan2(bottom, np.where(bottom < 0, near, far)), np.arctan2(top, np.where(top > 0, near, far))
    beams = np.searchsorted(elevations, [lowest, highest])

    turns = np.arctan2(across, along)
    sides = bearing + np.stack([turns.min(1), turns.max(1)])
    sides[:, sides[1] - sides[0] >= np.pi] = [[-np.pi], [np.pi]]  # It surrounds the sensor's axis.
    rows = np.concatenate(
        [
            np.vstack([np.arange(len(poses)), beams, np.searchsorted(azimuths, sides + lap)]).T[near < max_range]
            for lap in (-2 * np.pi, 0, 2 * np.pi)
        ]
    )
    return np.ascontiguousarray(rows[(rows[:, 1] < rows[:, 2]) & (rows[:, 3] < rows[:, 4])], np.int64)


@kernel
def _trace(
    rays: Doubles,
    windows: Integers,
    inverses: Floats,
    shapes: Integers,
    planes: Doubles,
    starts: Integers,
    opacity: Doubles,
    depth: Doubles,
    rng: Generator,
    ranges: Doubles,
    struck: Integers,
) -> None:
    """Shorten `ranges` to the nearest solid that stops each ray, and note that solid in `struck`."""
    faces = np.empty_like(planes)
    for window in windows:
        solid = window[0]
        first, count = starts[shapes[solid]], starts[shapes[solid] + 1] - starts[shapes[solid]]
        faces[:count] = 0
        for face in range(count):
            for i in range(4):
                for j in range(4):
                    faces[face, j] += planes[first + face, i] * inverses[solid, i, j]
        for beam in range(window[1], window[2]):
            for column in range(window[3], window[4]):
                x, y, z = rays[beam, column, 0], rays[beam, column, 1], rays[beam, column, 2]
                enter, leave = 0.0, ranges[beam, column]
                for face in range(count):
                    slope = faces[face, 0] * x + faces[face, 1] * y + faces[face, 2] * z
                    if slope < 0:
                        enter = max(enter, -faces[face, 3] / slope)
                    elif slope > 0:
                        leave = min(leave, -faces[face, 3] / slope)
                    elif faces[face, 3] > 0:
                        leave = 0.0
                    if enter >= leave:
                        break
                if enter >= leave or (opacity[solid] < 1 and rng.random() >= opacity[solid]):
                    continue
                if depth[solid] > 0:
                    enter -= depth[solid] * math.log1p(-rng.random())
                if enter < leave:
                    ranges[beam, column], struck[beam, column] = enter, solid
