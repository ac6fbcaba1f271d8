"""Point operators. Each has one name: in `operators` (contract and dispatch), `reference`, `cpu` and `cuda`.

The names below are imported on first use, since they need torch and the host's kernels do not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from point_perception.ops.operators import (
        ball_query,
        farthest_point_sample,
        feature_farthest_point_sample,
        interpolate,
        nms,
        pool_groups,
        shell_query,
        three_nearest,
    )

__all__ = [
    "ball_query",
    "farthest_point_sample",
    "feature_farthest_point_sample",
    "interpolate",
    "nms",
    "pool_groups",
    "shell_query",
    "three_nearest",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"{__name__}.operators"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
