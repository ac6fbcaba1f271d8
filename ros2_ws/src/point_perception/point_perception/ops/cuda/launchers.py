"""Each kernel described once: its fields, its arrays' types and shapes, its workspace, and the call.

The torch operators, the ONNX export and the TensorRT plugins are all generic over these classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from ctypes import CDLL, c_float, c_int, c_void_p
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from point_perception.errors import PerceptionError

Kind = Literal["float32", "int32", "feature"]
"""An array's type. All "feature" arrays of one call are float32, or all are float16."""

Shapes = Sequence[Sequence[Any]]
"""Sizes are ints, but TensorRT's symbols while it builds, so `output_shapes` only rearranges them."""

PLUGIN_VERSION, PLUGIN_NAMESPACE = "1", ""
MOST_SHELLS = 4
_MOST_NEIGHBOURS = 512
_MOST_FEATURE_POINTS = 16_384


@dataclass(frozen=True)
class Call:
    """One launch: the inputs' shapes, and addresses on the device."""

    shapes: Shapes
    inputs: Sequence[int]
    outputs: Sequence[int]
    half: bool
    workspace: int
    stream: int


@dataclass(frozen=True)
class Launcher(ABC):
    """Subclasses' fields are ints, floats or tuples of them, and become ONNX attributes and plugin fields."""

    input_kinds: ClassVar[tuple[Kind, ...]]

    @classmethod
    def node_type(cls) -> str:
        """The name of the ONNX node and of the plugin."""
        return f"PointPerception{cls.__name__}"

    @property
    def output_kinds(self) -> tuple[Kind, ...]:
        return ("feature",)

    @abstractmethod
    def output_shapes(self, shapes: Shapes) -> Shapes: ...

    def check(self, shapes: Shapes) -> None:  # noqa: B027
        """Raise PerceptionError for sizes beyond the kernel's limits."""

    def workspace_bytes(self, library: CDLL, shapes: Shapes) -> int:
        return 0

    @abstractmethod
    def launch(self, library: CDLL, call: Call) -> None:
        """Queue the kernels on the call's stream, or raise CudaError."""


@dataclass(frozen=True)
class FarthestPointSample(Launcher):
    count: int
    input_kinds = ("float32",)
    output_kinds = ("int32",)

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return [(shapes[0][0], self.count)]

    def workspace_bytes(self, library: CDLL, shapes: Shapes) -> int:
        return library.pp_farthest_point_sample_workspace(*shapes[0][:2])

    def launch(self, library: CDLL, call: Call) -> None:
        sizes = *call.shapes[0][:2], self.count
        library.pp_farthest_point_sample(*call.inputs, *call.outputs, *sizes, call.workspace, call.stream)


@dataclass(frozen=True)
class FeatureFarthestPointSample(FarthestPointSample):
    def check(self, shapes: Shapes) -> None:
        if shapes[0][1] > _MOST_FEATURE_POINTS:  # The workspace is quadratic: 1 GiB per cloud at the limit.
            raise PerceptionError(f"F-FPS on a GPU takes at most {_MOST_FEATURE_POINTS:,} points, not {shapes[0][1]:,}")

    def workspace_bytes(self, library: CDLL, shapes: Shapes) -> int:
        return library.pp_feature_farthest_point_sample_workspace(*shapes[0][:2])

    def launch(self, library: CDLL, call: Call) -> None:
        sizes = *call.shapes[0], self.count
        library.pp_feature_farthest_point_sample(*call.inputs, *call.outputs, *sizes, call.workspace, call.stream)


@dataclass(frozen=True)
class ShellQuery(Launcher):
    """Inputs: xyz, centres. An output per shell."""

    min_radii: tuple[float, ...]
    radii: tuple[float, ...]
    ks: tuple[int, ...]
    input_kinds = ("float32", "float32")

    def check(self, shapes: Shapes) -> None:
        if max(self.ks) > _MOST_NEIGHBOURS:
            raise PerceptionError(f"a query on a GPU keeps at most {_MOST_NEIGHBOURS} neighbours, not {max(self.ks)}")

    @property
    def output_kinds(self) -> tuple[Kind, ...]:
        return tuple("int32" for _ in self.ks)

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return [(*shapes[1][:2], k) for k in self.ks]

    def workspace_bytes(self, library: CDLL, shapes: Shapes) -> int:
        return library.pp_shell_query_workspace(*shapes[0][:2])

    def launch(self, library: CDLL, call: Call) -> None:
        (batch, n, _), (_, m, _), shells = *call.shapes, len(self.ks)
        outputs = (c_void_p * shells)(*call.outputs)
        fields = (c_float * shells)(*self.min_radii), (c_float * shells)(*self.radii), (c_int * shells)(*self.ks)
        library.pp_shell_query(*call.inputs, outputs, batch, n, m, shells, *fields, call.workspace, call.stream)


@dataclass(frozen=True)
class Group(Launcher):
    """Inputs: xyz, centres, terms, weight, indices and, optionally, headings."""

    reach: float
    input_kinds = ("float32", "float32", "feature", "float32", "int32", "float32")

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return [(*shapes[4], shapes[2][2])]

    def launch(self, library: CDLL, call: Call) -> None:
        (batch, n, channels), (_, m, k) = call.shapes[2], call.shapes[4]
        inputs = [*call.inputs, None][:6]
        library.pp_group(*inputs, *call.outputs, batch, n, m, k, channels, self.reach, call.half, call.stream)


@dataclass(frozen=True)
class MaxPool(Launcher):
    """Inputs: grouped, bias."""

    input_kinds = ("feature", "float32")

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return [(*shapes[0][:2], shapes[0][3])]

    def launch(self, library: CDLL, call: Call) -> None:
        batch, m, k, channels = call.shapes[0]
        library.pp_max_pool(*call.inputs, *call.outputs, batch * m, k, channels, call.half, call.stream)


@dataclass(frozen=True)
class ThreeNearest(Launcher):
    """Inputs: fine, coarse. Outputs: indices, squared distances."""

    input_kinds = ("float32", "float32")
    output_kinds = ("int32", "float32")

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return [shapes[0], shapes[0]]

    def launch(self, library: CDLL, call: Call) -> None:
        (batch, n, _), (_, m, _) = call.shapes
        library.pp_three_nearest(*call.inputs, *call.outputs, batch, n, m, call.stream)


@dataclass(frozen=True)
class Interpolate(Launcher):
    """Inputs: features, indices, weights."""

    input_kinds = ("feature", "int32", "float32")

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return [(*shapes[1][:2], shapes[0][2])]

    def launch(self, library: CDLL, call: Call) -> None:
        (batch, m, channels), (_, n, _), _ = call.shapes
        library.pp_interpolate(*call.inputs, *call.outputs, batch, n, m, channels, call.half, call.stream)


LAUNCHERS: tuple[type[Launcher], ...] = (
    FarthestPointSample,
    FeatureFarthestPointSample,
    ShellQuery,
    Group,
    MaxPool,
    ThreeNearest,
    Interpolate,
)
