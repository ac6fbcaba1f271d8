"""How a sensor sits above the ground."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Mounting:
    """Height in metres; roll and pitch in degrees, as in a URDF. 'assumed' means that no ground was found."""

    height: float
    roll: float
    pitch: float
    source: Literal["estimated", "stated", "assumed"]

    @property
    def level_from_sensor(self) -> NDArray[np.float64]:
        """The 4 x 4 transform into the level frame: z up, origin on the ground below the sensor."""
        roll, pitch = math.radians(self.roll), math.radians(self.pitch)
        cr, sr, cp, sp = math.cos(roll), math.sin(roll), math.cos(pitch), math.sin(pitch)
        return np.array(
            [[cp, sp * sr, sp * cr, 0], [0, cr, -sr, 0], [-sp, cp * sr, cp * cr, self.height], [0, 0, 0, 1]]
        )


def tilt_of(up: NDArray[np.float64]) -> tuple[float, float]:
    """Roll and pitch, in degrees, of a sensor in whose frame the vector `up` points away from the ground."""
    return math.degrees(math.atan2(up[1], up[2])), math.degrees(math.atan2(-up[0], math.hypot(up[1], up[2])))
