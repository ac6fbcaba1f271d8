"""A drive down a simulated street: scans at 10 Hz, each with its truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError
from point_perception.simulation.lidar import Lidar
from point_perception.simulation.raycast import cast_rays
from point_perception.simulation.scene import Scene
from point_perception.simulation.solids import placement
from point_perception.simulation.street import BLOCK, LANES, SPEED

PERIOD_NS = 100_000_000
FIRST_STAMP_NS = 1_700_000_000 * 10**9
MIN_RETURNS = 10
"""An actor with fewer returns than this is hidden, and has no box in the truth."""


@dataclass(frozen=True)
class Scan:
    """One sweep and its truth, in the sensor's frame."""

    points: NDArray[np.float32]
    """(N, 4) x, y, z and intensity from 0 to 1, beam by beam. Rays with no return are left out."""
    labels: NDArray[np.uint16]
    """(N,) SemanticKITTI classes, 1 to 19."""
    boxes: NDArray[np.float32]
    """(M, 7) centre x, y, z, length, width, height, yaw."""
    classes: list[str]
    """Car, Pedestrian or Cyclist, for each box."""
    stamp_ns: int


def simulate_drive(frames: int, seed: int = 0, lidar: Lidar = Lidar()) -> Iterator[Scan]:
    """The first `frames` scans of a drive, made one at a time.

    The seed alone fixes the street and its traffic, so other sensors see the same scene, and a longer drive starts
    with the same scans.
    """
    if frames < 1 or seed < 0:
        raise PerceptionError(f"a drive needs at least 1 frame and a seed of 0 or more, not {frames} and {seed}")
    return (_scan(frame, seed, lidar) for frame in range(frames))


@lru_cache(maxsize=16 * len(LANES))
def _block(seed: int, lane: int, index: int) -> Scene:
    return LANES[lane].make_block(np.random.default_rng([seed, 1 + lane, index % 2**32]))


def _surroundings(seed: int, seconds: float, reach: float) -> Scene:
    """The blocks within `reach` of the vehicle, in its frame."""
    blocks = []
    for number, lane in enumerate(LANES):
        ahead = (SPEED - lane.speed) * seconds
        for index in range(round((ahead - reach) / BLOCK), round((ahead + reach) / BLOCK) + 1):
            blocks.append(_block(seed, number, index).moved(placement((index * BLOCK - ahead, 0, 0))))
    return Scene.joined(blocks)


def _scan(frame: int, seed: int, lidar: Lidar) -> Scan:
    scene = _surroundings(seed, frame * PERIOD_NS / 1e9, lidar.max_range).moved(np.linalg.inv(lidar.base_from_sensor))
    points, labels, owners = cast_rays(scene, lidar, np.random.default_rng([seed, 0, frame]))
    seen = np.flatnonzero(np.bincount(owners[owners >= 0]) >= MIN_RETURNS)
    return Scan(points, labels, scene.boxes[seen], [scene.classes[i] for i in seen], FIRST_STAMP_NS + frame * PERIOD_NS)
