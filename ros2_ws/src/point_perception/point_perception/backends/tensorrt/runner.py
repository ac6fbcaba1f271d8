"""Runs serialised engines with tensorrt and pycuda: pinned buffers, one stream, and a CUDA graph per engine."""

import logging
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pycuda.driver as cuda
import tensorrt as trt
from numpy.typing import NDArray

from point_perception.backends.base import Backend, Outputs
from point_perception.backends.tensorrt.cache import UnusableEngine
from point_perception.backends.tensorrt.logger import LOGGER
from point_perception.backends.tensorrt.plugins import register_plugins
from point_perception.ops.cuda.library import CudaError, capture_graph, load_library

_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING: other users of the default stream neither delay us nor spoil a capture.
_log = logging.getLogger(__name__)


class _Buffer(NamedTuple):
    host: NDArray[np.float32]
    device: Any


class _Engine:
    """One engine with its buffers. Make, use and close it with the CUDA context current."""

    def __init__(self, runtime: Any, plan: bytes, stream: Any) -> None:
        self._stream = stream
        self._engine = LOGGER.require(runtime.deserialize_cuda_engine(plan), "load an engine", UnusableEngine)
        self._context = LOGGER.require(self._engine.create_execution_context(), "make an execution context")
        self._outputs: dict[str, _Buffer] = {}
        for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors)):
            host = cuda.pagelocked_empty(tuple(self._engine.get_tensor_shape(name)), np.float32)
            self._outputs[name] = buffer = _Buffer(host, cuda.mem_alloc(host.nbytes))
            LOGGER.require(self._context.set_tensor_address(name, int(buffer.device)), f"bind {name}")
        self._input = self._outputs.pop("points")
        self.results = Outputs(**{name: buffer.host for name, buffer in self._outputs.items()})
        self._has_run = False
        self.graph: int | None = None

    def start(self, points: NDArray[np.float32]) -> None:
        """Queues upload, network and download. `results` holds the answer after `wait`."""
        if points.shape != self._input.host.shape:
            raise ValueError(f"this engine takes {self._input.host.shape} points, not {points.shape}")
        np.copyto(self._input.host, points)
        if self.graph:
            load_library().pp_replay_graph(self.graph, self._stream.handle)
            return
        self._queue()
        if not self._has_run:
            # TensorRT and CUDA finish setting up during the first run, in ways that cannot be captured.
            self.wait()
            self._has_run = True
            self._capture()

    def wait(self) -> None:
        self._stream.synchronize()

    def close(self) -> None:
        if self.graph:
            load_library().pp_destroy_graph(self.graph)

    def _queue(self) -> None:
        cuda.memcpy_htod_async(self._input.device, self._input.host, self._stream)
        LOGGER.require(self._context.execute_async_v3(self._stream.handle), "run an engine")
        for buffer in self._outputs.values():
            cuda.memcpy_dtoh_async(buffer.host, buffer.device, self._stream)

    def _capture(self) -> None:
        try:
            self.graph = capture_graph(load_library(), self._stream.handle, self._queue)
        except (CudaError, cuda.Error) as error:
            _log.warning("CUDA graph capture failed (%s), so the engine runs layer by layer, which is slower", error)


@cache
def _primary_context() -> Any:
    """The context that TensorRT and the kernel library use. It is never released, as that could reset it under them."""
    cuda.init()
    return cuda.Device(0).retain_primary_context()


@contextmanager
def _current(context: Any) -> Iterator[None]:
    """A CUDA context is current per thread, and a node infers in another thread than the one that loads."""
    context.push()
    try:
        yield
    finally:
        cuda.Context.pop()


def _release(context: Any, engines: dict[str, _Engine]) -> None:
    with _current(context):
        while engines:
            engines.popitem()[1].close()


class EngineRunner(Backend):
    """A backend over engines that it is given, whether or not they have been accepted. Fails with CudaError."""

    name = "tensorrt"

    def __init__(self, plans: Mapping[str, bytes], precision: str) -> None:
        self.precision = precision
        self._engines: dict[str, _Engine] = {}
        register_plugins()
        try:
            self._context = _primary_context()
            weakref.finalize(self, _release, self._context, self._engines)
            with _current(self._context):
                stream, runtime = cuda.Stream(_NON_BLOCKING), LOGGER.start(trt.Runtime)
                for role, plan in plans.items():
                    self._engines[role] = _Engine(runtime, plan, stream)
        except cuda.Error as error:
            raise CudaError(f"the GPU could not be set up: {error}") from error

    @property
    def replays_graphs(self) -> bool:
        return all(engine.graph for engine in self._engines.values())

    def infer(self, inputs: Mapping[str, NDArray[np.float32]]) -> dict[str, Outputs]:
        try:
            with _current(self._context):
                try:
                    for role, points in inputs.items():
                        self._engines[role].start(points)
                finally:
                    for role in inputs:
                        self._engines[role].wait()
        except cuda.Error as error:
            raise CudaError(f"the GPU failed: {error}") from error
        return {role: self._engines[role].results for role in inputs}
