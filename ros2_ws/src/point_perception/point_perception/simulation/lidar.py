"""The simulated sensor and its mounting."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError, check_point_count
from point_perception.pipeline.mounting import Mounting


@dataclass(frozen=True)
class Lidar:
    """Evenly spaced beams that sweep about the sensor's z axis. Angles are in degrees, lengths in metres.

    The defaults resemble KITTI's sensor. For a solid-state one, narrow `horizontal_fov`, which is centred on x.
    `height` is above the road; `roll` and `pitch` are as in a URDF.
    """

    beams: int = 64
    vertical_fov: tuple[float, float] = (-24.0, 2.5)
    horizontal_fov: float = 360.0
    azimuth_step: float = 0.18
    height: float = 1.73
    roll: float = 0.0
    pitch: float = 0.0
    max_range: float = 80.0
    range_noise: float = 0.015

    def __post_init__(self) -> None:
        lowest, highest = self.vertical_fov
        rules = {
            "beams must be at least 1": self.beams >= 1,
            "vertical_fov must rise, within -90 to 90 degrees": -90 <= lowest < highest <= 90,
            "horizontal_fov must be above 0 and at most 360 degrees": 0 < self.horizontal_fov <= 360,
            "azimuth_step must be above 0 and at most horizontal_fov": 0 < self.azimuth_step <= self.horizontal_fov,
            "height must be above 0 and at most 100 m": 0 < self.height <= 100,
            "roll and pitch must be within -180 to 180 degrees": abs(self.roll) <= 180 and abs(self.pitch) <= 180,
            "max_range must be above 0 and at most 500 m": 0 < self.max_range <= 500,
            "range_noise must be from 0 to 1 m": 0 <= self.range_noise <= 1,
        }
        for rule, holds in rules.items():
            if not holds:
                raise PerceptionError(f"the simulated sensor's {rule}")
        check_point_count(self.beams * self.columns, "a scan of the simulated sensor")

    @property
    def columns(self) -> int:
        """Rays per beam."""
        return round(self.horizontal_fov / self.azimuth_step)

    @property
    def elevations(self) -> NDArray[np.float64]:
        """Each beam's angle above the sensor's xy plane, in radians, rising."""
        return np.radians(np.linspace(*self.vertical_fov, self.beams))

    @property
    def azimuths(self) -> NDArray[np.float64]:
        """Each column's bearing, in radians, rising."""
        return np.radians(((np.arange(self.columns) + 0.5) / self.columns - 0.5) * self.horizontal_fov)

    @property
    def base_from_sensor(self) -> NDArray[np.float64]:
        """The 4 x 4 transform into the vehicle's frame: level, with its origin on the road below the sensor."""
        return Mounting(self.height, self.roll, self.pitch, "stated").level_from_sensor
