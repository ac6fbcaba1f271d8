"""From ONNX to a serialised TensorRT engine."""

import tensorrt as trt

from point_perception.backends.tensorrt.logger import LOGGER
from point_perception.backends.tensorrt.plugins import register_plugins


def build_plan(onnx_bytes: bytes) -> bytes:
    """An engine for this GPU, or CudaError. The network is strongly typed: its precisions are those in the ONNX."""
    register_plugins()
    builder = LOGGER.start(trt.Builder)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, LOGGER)
    parsed = parser.parse(onnx_bytes)
    causes = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
    LOGGER.require(parsed, "read the network", cause=causes)
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # It would round the FP32 layers that give coordinates to FP16's digits.
    return bytes(LOGGER.require(builder.build_serialized_network(network, config), "build an engine"))
