"""LiDAR perception: boxes from 3DSSD and a label per point from PointNet++.

Names are imported on first use, so that a program pays for torch or numba only when it needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from point_perception import ops
    from point_perception.errors import PerceptionError
    from point_perception.io.files import read_cloud
    from point_perception.models.loading import load_model
    from point_perception.pipeline.pipeline import Pipeline
    from point_perception.pipeline.result import Result
    from point_perception.pipeline.settings import Settings

__version__ = "0.4.0"
__all__ = ["PerceptionError", "Pipeline", "Result", "Settings", "load_model", "ops", "read_cloud"]

_HOMES = {
    "PerceptionError": "errors",
    "Pipeline": "pipeline.pipeline",
    "Result": "pipeline.result",
    "Settings": "pipeline.settings",
    "load_model": "models.loading",
    "read_cloud": "io.files",
}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module(f"{__name__}.ops")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
