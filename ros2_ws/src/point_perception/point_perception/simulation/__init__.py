"""A small ray-cast LiDAR simulator: seeded streets with known boxes and labels, for the demo, tests and self-checks."""

from point_perception.simulation.drive import Scan, simulate_drive
from point_perception.simulation.lidar import Lidar

__all__ = ["Lidar", "Scan", "simulate_drive"]
