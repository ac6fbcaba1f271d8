"""From ONNX to a serialised TensorRT engine."""

from typing import Any

import tensorrt as trt

from point_perception.backends.tensorrt.logger import LOGGER
from point_perception.backends.tensorrt.plugins import register_plugins
from point_perception.ops.cuda.library import CudaError


def build_plan(onnx_bytes: bytes) -> bytes:
    """An engine for this GPU, or CudaError. The network is strongly typed: its precisions are those in the ONNX."""
    register_plugins()
    builder: Any = trt.Builder(LOGGER)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, LOGGER)
    if not parser.parse(onnx_bytes):
        causes = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise CudaError(f"TensorRT could not read the network: {' '.join(causes.split())}")
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # It would round the FP32 layers that give coordinates to FP16's digits.
    return bytes(LOGGER.require(builder.build_serialized_network(network, config), "build an engine"))
