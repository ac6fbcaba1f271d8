"""Trunks, bushes and bins, to be pasted as objects are. Without them a detector learns that what is pasted counts."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from point_perception.geometry import points_in_boxes
from point_perception.ops.cpu.arrays import F32
from point_perception.pipeline.relief import elevations
from point_perception.training.objects import DECOY, ObjectBank
from point_perception.training.scenes import Scene, Scenes

_MOST_DRAWS = 400
_CELL, _REACH = 0.3, 45.0
_BODY = (0.4, 1.8)
"""The elevations at which a thing must stand apart from the rest."""
_TOPS = (1.5, 1.8, 2.2, 3.5, 3.5, 3.5, 3.5, 3.5)
"""The elevations up to which things are cut out: some are trimmed to a person's height."""
_LONGEST, _FLATTEST = 6.0, 0.4
_FEWEST_POINTS = 8
_CLEAR_OF_OBJECTS = 0.8


def collect_decoys(sources: Sequence[Scenes]) -> ObjectBank:
    """What stands alone and is no object, in a fixed draw of scenes from each source in turn."""
    random = np.random.default_rng(0)
    draws = min(_MOST_DRAWS, 2 * sum(len(source.frames) for source in sources))
    scenes = (sources[draw % len(sources)].draw(random) for draw in range(draws))
    found = [thing for scene in scenes for thing in _things(scene, random.choice(_TOPS))]
    return ObjectBank.of([points for points, _ in found], [box for _, box in found], [DECOY] * len(found))


def _things(scene: Scene, top: float) -> Iterator[tuple[F32, F32]]:
    """The points of each, with the ground under it, and a box round them."""
    elevation = elevations(scene.points)
    near = (np.abs(scene.points[:, :2]).max(1) < _REACH) & (elevation > -0.2) & (elevation < top)
    points, elevation = scene.points[near], elevation[near]
    u, v = ((points[:, :2] + _REACH) / _CELL).astype(int).T
    body = (elevation > _BODY[0]) & (elevation < _BODY[1])
    standing = np.zeros((int(2 * _REACH / _CELL) + 1,) * 2, bool)
    standing[u[body], v[body]] = True
    owners = ndimage.label(standing, np.ones((3, 3)))[0][u, v]
    taken = {0, *np.unique(owners[points_in_boxes(points, scene.boxes, _CLEAR_OF_OBJECTS) >= 0])}
    for owner, (rows,) in ndimage.value_indices(owners).items():
        heights = elevation[rows[body[rows]]]
        if owner in taken or len(heights) < _FEWEST_POINTS or np.ptp(heights) < _FLATTEST:
            continue
        low, high = points[rows, :3].min(0) - 0.1, points[rows, :3].max(0) + 0.1
        low[2] = np.median(points[rows, 2] - elevation[rows])
        if np.hypot(*(high - low)[:2]) < _LONGEST:
            yield points[rows], np.array([*(low + high) / 2, *(high - low), 0], np.float32)
