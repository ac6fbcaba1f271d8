"""A TensorRT IPluginV3 layer for each launcher, within the API that TensorRT 10.3 to 11 share."""

import ctypes
from dataclasses import fields
from functools import cache
from typing import Any, get_args

import numpy as np
import tensorrt as trt

from point_perception.backends.tensorrt.logger import LOGGER
from point_perception.ops.cuda.launchers import LAUNCHERS, PLUGIN_NAMESPACE, PLUGIN_VERSION, Call, Kind, Launcher
from point_perception.ops.cuda.library import CudaError, load_library

_FIELD_TYPES: dict[Any, Any] = {
    int: (np.int32, trt.PluginFieldType.INT32),
    float: (np.float32, trt.PluginFieldType.FLOAT32),
}


class _Fields:
    """A launcher's fields as TensorRT wants them: those of `values`, or only their names and types.

    TensorRT keeps bare pointers to the collection, the list, the names and the numbers, so this holds them all.
    """

    def __init__(self, kind: type[Launcher], values: Launcher | None = None) -> None:
        self._parts = []
        for field in fields(kind):
            dtype, field_type = _FIELD_TYPES[(get_args(field.type) or [field.type])[0]]
            numbers = np.array(getattr(values, field.name) if values else [], dtype, ndmin=1)
            self._parts.append((trt.FallbackString(field.name), numbers, field_type))
        self._list = trt.PluginFieldCollection([trt.PluginField(*parts) for parts in self._parts])
        self.collection = trt.PluginFieldCollection_(self._list)


class Plugin(trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime):
    """One launcher as a layer. It holds no device memory, and its arrays are linear and of fixed shapes."""

    def __init__(self, launcher: Launcher) -> None:
        trt.IPluginV3.__init__(self)
        trt.IPluginV3OneCore.__init__(self)
        trt.IPluginV3OneBuild.__init__(self)
        trt.IPluginV3OneRuntime.__init__(self)
        # TensorRT deletes plugins from C++, and the bindings delete one a second time if that drops its last reference.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self.launcher = launcher
        self.plugin_name = launcher.node_type()
        self.plugin_version = PLUGIN_VERSION
        self.plugin_namespace = PLUGIN_NAMESPACE
        self.num_outputs = len(launcher.output_kinds)
        self._fields = _Fields(type(launcher), launcher)
        self._library = load_library()

    def get_capability_interface(self, capability: Any) -> "Plugin":
        return self

    def clone(self) -> "Plugin":
        return Plugin(self.launcher)

    def attach_to_context(self, context: Any) -> "Plugin":
        return self.clone()

    def get_fields_to_serialize(self) -> Any:
        return self._fields.collection

    def get_output_data_types(self, input_types: list[Any]) -> list[Any]:
        return [self._type(kind, input_types) for kind in self.launcher.output_kinds]

    def get_output_shapes(self, inputs: list[Any], shape_inputs: list[Any], builder: Any) -> list[Any]:
        outputs = []
        for shape in self.launcher.output_shapes([[dims[i] for i in range(len(dims))] for dims in inputs]):
            outputs.append(trt.DimsExprs(len(shape)))
            for axis, size in enumerate(shape):
                outputs[-1][axis] = builder.constant(size) if isinstance(size, int) else size
        return outputs

    def supports_format_combination(self, position: int, in_out: list[Any], input_count: int) -> bool:
        """Reads only the arrays up to `position`, as the later ones are not yet valid."""
        kind = (*self.launcher.input_kinds[:input_count], *self.launcher.output_kinds)[position]
        own, types = in_out[position].desc, [each.desc.type for each in in_out[: position + 1]]
        return bool(own.format == trt.TensorFormat.LINEAR and own.type == self._type(kind, types))

    def get_workspace_size(self, inputs: list[Any], outputs: list[Any]) -> int:
        return self.launcher.workspace_bytes(self._library, [tuple(each.desc.dims) for each in inputs])

    def configure_plugin(self, inputs: list[Any], outputs: list[Any]) -> None:
        """TensorRT requires this method; there is nothing to set up."""

    def on_shape_change(self, inputs: list[Any], outputs: list[Any]) -> None:
        """TensorRT requires this method; `enqueue` is told the shapes."""

    def set_tactic(self, tactic: int) -> None:
        """TensorRT requires this method; there is one way to run."""

    def enqueue(
        self, input_desc: Any, output_desc: Any, inputs: list[int], outputs: list[int], workspace: int, stream: int
    ) -> None:
        """Raises on a launcher's error, since TensorRT discards what this returns."""
        half = any(each.type == trt.DataType.HALF for each in input_desc)
        shapes = [tuple(each.dims) for each in input_desc]
        try:
            self.launcher.launch(self._library, Call(shapes, inputs, outputs, half, workspace, stream))
        except CudaError as error:
            LOGGER.log(trt.ILogger.Severity.ERROR, str(error))  # The bindings would only print it.
            raise

    def _type(self, kind: Kind, input_types: list[Any]) -> Any:
        """Features are half precision if the feature input is."""
        if kind == "feature" and input_types[self.launcher.input_kinds.index("feature")] == trt.DataType.HALF:
            return trt.DataType.HALF
        return trt.DataType.INT32 if kind == "int32" else trt.DataType.FLOAT


class Creator(trt.IPluginCreatorV3One):
    """Makes one kind of plugin, from an ONNX node's attributes or from the fields stored in an engine."""

    def __init__(self, kind: type[Launcher]) -> None:
        trt.IPluginCreatorV3One.__init__(self)
        self._kind, self._fields = kind, _Fields(kind)
        self.name = kind.node_type()
        self.plugin_version = PLUGIN_VERSION
        self.plugin_namespace = PLUGIN_NAMESPACE
        self.field_names = self._fields.collection

    def create_plugin(self, name: str, given: Any, phase: Any) -> Plugin:
        numbers = {given[i].name: given[i].data.tolist() for i in range(len(given or ()))}
        values = {
            f.name: tuple(numbers[f.name]) if get_args(f.type) else numbers[f.name][0] for f in fields(self._kind)
        }
        return Plugin(self._kind(**values))


@cache
def register_plugins() -> list[Creator]:
    """Registers every creator, once. The cache keeps them alive, which the registry does not."""
    creators = [Creator(kind) for kind in LAUNCHERS]
    for creator in creators:
        if not trt.get_plugin_registry().register_creator(creator, PLUGIN_NAMESPACE):
            raise RuntimeError(f"TensorRT refused to register the plugin {creator.name}")
    return creators
