"""Array types of the CPU kernels, and the one distance that they all measure."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.ops.cpu.lanes import load
from point_perception.ops.jit import inline

F32 = NDArray[np.float32]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
Point = tuple[np.float32, np.float32, np.float32, np.float32]


@inline
def squared_distances(planes: F32, start: Any, x: Any, y: Any, z: Any) -> Any:
    """From (x, y, z), as lanes, to the 16 points from `start` on in (3, N) coordinate planes."""
    size = planes.shape[1]
    dx, dy, dz = load(planes, start) - x, load(planes, size + start) - y, load(planes, 2 * size + start) - z
    return dx * dx + dy * dy + dz * dz


@inline
def point_count(flat: F32) -> np.uint32:
    """Of flattened (N, 4) points. With a wider type, loops over them compile to slow gathers."""
    return np.uint32(len(flat) // 4)


@inline
def point_at(flat: F32, i: int) -> Point:
    """Row i of flattened (N, 4) points. The compiler then knows the stride, and can vectorise a loop over them."""
    return flat[np.uint64(4 * i)], flat[np.uint64(4 * i + 1)], flat[np.uint64(4 * i + 2)], flat[np.uint64(4 * i + 3)]


@inline
def set_point(flat: F32, i: int, point: Point) -> None:
    """The reverse of `point_at`."""
    flat[np.uint64(4 * i)], flat[np.uint64(4 * i + 1)], flat[np.uint64(4 * i + 2)], flat[np.uint64(4 * i + 3)] = point
