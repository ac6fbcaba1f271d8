"""Stands in for tensorrt: NVIDIA's real lean runtime, plus what that lacks or cannot do without a GPU.

Plugin base classes, fields and the registry are real. The builder and the engine are imitations over plugin_graph.py,
whose methods test_gpu_bindings.py holds to the real signatures. $EMULATED_FAULT makes them go wrong.
"""

import ctypes
import enum
import os

import numpy as np
import onnx
import plugin_graph
import tensorrt_lean_bindings as real
from pycuda import driver

from point_perception.ops.cuda.library import load_library

TensorFormat = plugin_graph.TensorFormat
NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1})


def __getattr__(name):
    return getattr(real, name)


def _fault(name):
    return name in os.environ.get("EMULATED_FAULT", "").split(",")


def DimsExprs(rank):
    return [None] * rank


class INetworkDefinition:
    model = None


class IBuilderConfig:
    def clear_flag(self, flag):
        assert isinstance(flag, real.BuilderFlag)


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, model, path=None):
        self._network.model = onnx.load_from_string(model)
        return True

    @property
    def num_errors(self):
        return 0


class Builder:
    def __init__(self, logger):
        if _fault("no builder"):
            logger.log(real.ILogger.Severity.ERROR, "CUDA initialization failure with error: 35")
            raise TypeError("pybind11::init(): factory function returned nullptr")
        self._logger = logger

    def create_network(self, flags=0):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        half = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in network.model.graph.initializer)
        if _fault("no fp16 build") and half:
            return self._logger.log(real.ILogger.Severity.ERROR, "Could not find any\nimplementation")
        model = plugin_graph.build(network.model)
        model.doc_string = real.__version__
        if _fault("wrong fp16" if half else "wrong fp32"):
            for tensor in model.graph.initializer:
                if len(tensor.dims) == 2:
                    tensor.raw_data = (-onnx.numpy_helper.to_array(tensor)).tobytes()
        return memoryview(model.SerializeToString())


class Runtime:
    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine):
        driver.need_context()
        model = onnx.load_from_string(serialized_engine)
        if model.doc_string != real.__version__:
            return self._logger.log(real.ILogger.Severity.ERROR, "The engine is from another version")
        return ICudaEngine(model)


class ICudaEngine:
    def __init__(self, model):
        self._model = model
        self._shapes = {v.name: plugin_graph.shape_of(v) for v in (*model.graph.input, *model.graph.output)}

    @property
    def num_io_tensors(self):
        return len(self._shapes)

    def get_tensor_name(self, index):
        return sorted(self._shapes)[index]

    def get_tensor_shape(self, name):
        return real.Dims(self._shapes[name])

    def create_execution_context(self):
        return IExecutionContext(self._model, self._shapes)


class IExecutionContext:
    def __init__(self, model, shapes):
        self._run, self._shapes, self._arrays = plugin_graph.load(model), shapes, {}

    def set_tensor_address(self, name, memory):
        pointer = ctypes.cast(memory, ctypes.POINTER(ctypes.c_float))
        self._arrays[name] = np.ctypeslib.as_array(pointer, self._shapes[name])
        return True

    def execute_async_v3(self, stream_handle):
        def run():
            for name, value in self._run(self._arrays["points"]).items():
                self._arrays[name][...] = value

        assert stream_handle
        if _fault("no capture"):
            load_library().emulation_spoil_capture()
        driver.queue(run)
        return True
