"""Array types of the CPU kernels, and the one distance that they all measure."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from point_perception.ops.cpu.lanes import load
from point_perception.ops.jit import inline

F32 = NDArray[np.float32]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]


@inline
def squared_distances(planes: F32, start: Any, x: Any, y: Any, z: Any) -> Any:
    """From (x, y, z), as lanes, to the 16 points from `start` on in (3, N) coordinate planes."""
    size = planes.shape[1]
    dx, dy, dz = load(planes, start) - x, load(planes, size + start) - y, load(planes, 2 * size + start) - z
    return dx * dx + dy * dy + dz * dz
