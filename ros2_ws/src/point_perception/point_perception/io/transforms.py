"""The tree of static transforms, for the node and for bag replay alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

_BASES = ("base_footprint", "base_link")
"""The usual names of a robot's level frame, the one on the ground first."""


class StaticTransforms:
    """What /tf_static has said so far. One thread may add while another looks up."""

    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Matrix]] = {}

    def add(self, message: Any) -> None:
        """Take in a TFMessage. As in tf2, a frame's latest parent counts and impossible transforms are ignored."""
        from scipy.spatial.transform import Rotation

        for stamped in message.transforms:
            parent, child = stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
            t, q = stamped.transform.translation, stamped.transform.rotation
            translation, quaternion = [t.x, t.y, t.z], [q.x, q.y, q.z, q.w]
            if parent != child and np.isfinite(translation).all() and 0.5 < np.linalg.norm(quaternion) < 2:
                matrix = np.eye(4)
                matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(quaternion).as_matrix(), translation
                self._parents[child] = parent, matrix

    def lookup(self, target: str, source: str) -> Matrix | None:
        """The 4 x 4 transform of points from `source` into `target`, or None if nothing static joins them."""
        above_target = self._ancestors(target)
        for frame, frame_from_source in self._ancestors(source).items():
            if frame in above_target:
                return np.asarray(np.linalg.solve(above_target[frame], frame_from_source), np.float64)
        return None

    def base_from(self, sensor: str) -> Matrix | None:
        """The transform from `sensor` into its robot's base_footprint, else its base_link, else None.

        The base may carry a prefix, as in `robot1/base_link`. No other frame is taken to be level.
        """
        above = self._ancestors(sensor)
        prefixes = [frame.removesuffix(base) for frame in above for base in _BASES if frame.endswith(base)]
        # The topmost: a sensor's own description may bring a `lidar_base_link`, which tilts with the sensor.
        prefix = prefixes[-1] if prefixes else ""
        found = (self.lookup(prefix + base, sensor) for base in _BASES)
        return next((matrix for matrix in found if matrix is not None), None)

    def _ancestors(self, frame: str) -> dict[str, Matrix]:
        """`frame` and all above it, nearest first, each with the transform into it from `frame`."""
        frame, matrix = frame.lstrip("/"), np.eye(4)
        chain: dict[str, Matrix] = {}
        while frame not in chain:
            chain[frame] = matrix
            if frame in self._parents:
                frame, step = self._parents[frame]
                matrix = step @ matrix
        return chain
