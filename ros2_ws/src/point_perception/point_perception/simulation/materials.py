"""How surfaces answer a laser. Reflectivities follow the medians of SemanticKITTI's classes."""

from typing import NamedTuple


class Material(NamedTuple):
    label: int
    """The SemanticKITTI class, 0 to 19."""
    reflectivity: float
    spread: float = 0.05
    """Standard deviation of the intensity."""
    opacity: float = 1.0
    """The share of rays that it stops; the rest pass through."""
    depth: float = 0.0
    """How far a ray gets into it, on average: foliage and grass. A ray that comes out again goes on."""
    reach: float = 130.0
    """The range at which the last returns are lost. They thin out, and dim, from half of it."""


ROAD = Material(9, 0.27, 0.04, reach=56.0)
PAINT = Material(9, 0.45, 0.1, reach=70.0)
SIDEWALK = Material(11, 0.31, 0.04, reach=62.0)
WALL = Material(13, 0.37, 0.05)
WINDOW = Material(13, 0.12, 0.12, opacity=0.5)
FENCE = Material(14, 0.33, 0.08, opacity=0.7)
HEDGE = Material(15, 0.34, 0.11, depth=0.16, reach=100.0)
LEAVES = Material(15, 0.31, 0.12, depth=0.6, reach=100.0)
TRUNK = Material(16, 0.35, 0.1, depth=0.015)
GRASS = Material(17, 0.36, 0.07, depth=0.25, reach=75.0)
POLE = Material(18, 0.25, 0.13)
SIGN = Material(19, 0.75, 0.2)

BODYWORK = Material(1, 0.02, 0.13, depth=0.015)
GLASS = Material(1, 0.0, 0.08, opacity=0.14)
TRIM = Material(1, 0.1, 0.1, depth=0.03)
REFLECTOR = Material(1, 0.8, 0.2)
CLOTHES = Material(6, 0.36, 0.12, depth=0.01)
RIDER = CLOTHES._replace(label=7)
BICYCLE = Material(7, 0.15, 0.12)
SPOKES = BICYCLE._replace(opacity=0.3)
