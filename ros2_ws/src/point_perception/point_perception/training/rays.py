"""Points as the sensor sees them: their angles, and which of them others hide."""

import numpy as np
from numpy.typing import NDArray

from point_perception.ops.cpu.arrays import F32, I64

SENSOR_HEIGHT = 1.73

_RAY = np.radians([0.25, 0.45])  # The bearing and the elevation that one return covers.


def ray_angles(points: F32) -> tuple[F32, F32, F32]:
    """Bearing, elevation angle and ground range of levelled points, from a sensor at KITTI's height."""
    x, y, z = np.ascontiguousarray(points[:, :3].T)
    distance = np.sqrt(x * x + y * y)
    return np.arctan2(y, x), np.arctan2(z - np.float32(SENSOR_HEIGHT), distance), distance


def hidden(points: F32, screens: F32) -> NDArray[np.bool_]:
    """Which points lie behind one of `screens`."""

    def rays(cloud: F32) -> tuple[I64, F32]:
        bearing, pitch, distance = ray_angles(cloud)
        column, row = ((bearing + 4) / _RAY[0]).astype(np.int64), ((pitch + 2) / _RAY[1]).astype(np.int64)
        return column * 128 + row % 128, distance

    depth = np.full(2048 * 128, np.inf, np.float32)
    ray, distance = rays(screens)
    depth[ray] = distance
    ray, distance = rays(points)
    return np.asarray(distance > depth[ray])
