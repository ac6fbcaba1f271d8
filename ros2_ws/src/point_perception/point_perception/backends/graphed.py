"""One torch network on the GPU, between pinned buffers. Apart from `cuda`, which must import without torch."""

import logging

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from point_perception.backends.base import Outputs
from point_perception.models.catalogue import ModelSource
from point_perception.models.layers import set_precision
from point_perception.models.loading import load_model
from point_perception.ops.cuda.library import CudaError

DEVICE = "cuda:0"
_log = logging.getLogger(__name__)


def _pinned(shape: tuple[int, ...]) -> Tensor:
    return torch.zeros(shape, pin_memory=True)


class GraphedNetwork:
    """Has a stream of its own, so that one network's sampling, which fills one multiprocessor, overlaps the other."""

    def __init__(self, source: ModelSource, precision: str) -> None:
        self._network = load_model(source).to(DEVICE)
        set_precision(self._network, torch.float16 if precision == "fp16" else torch.float32)
        self._host_input = _pinned(source.manifest.input_shape)
        self._input = torch.zeros(source.manifest.input_shape, device=DEVICE)
        self._outputs: list[Tensor] = []
        self._host_outputs: list[Tensor] = []
        self.graph: torch.cuda.CUDAGraph | None = None
        self._stream = torch.cuda.Stream(DEVICE)
        torch.cuda.synchronize(DEVICE)  # The weights were uploaded on the default stream.

    def start(self, points: NDArray[np.float32]) -> None:
        """Queues upload, network and download."""
        if points.shape != self._input.shape:
            raise ValueError(f"this network takes {tuple(self._input.shape)} points, not {points.shape}")
        np.copyto(self._host_input.numpy(), points)
        with torch.no_grad(), torch.cuda.stream(self._stream):
            self._input.copy_(self._host_input, non_blocking=True)
            if not self._host_outputs:
                # A plain run first: it folds the weights, and lets cuBLAS and CUDA finish setting up.
                self._host_outputs = [_pinned(output.shape) for output in self._forward()]
                self._capture()
            if self.graph:
                self.graph.replay()
            else:
                self._outputs = self._forward()
            for host, output in zip(self._host_outputs, self._outputs, strict=True):
                host.copy_(output, non_blocking=True)

    def wait(self) -> Outputs:
        """The answer to the last `start`."""
        self._stream.synchronize()
        return Outputs(*(host.numpy() for host in self._host_outputs))

    def _forward(self) -> list[Tensor]:
        out = self._network(self._input)
        return [out.logits] if out.boxes is None else [out.logits, out.boxes]

    def _capture(self) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._outputs = self._forward()
        except (RuntimeError, CudaError) as error:
            _log.warning("CUDA graph capture failed (%s), so the network runs layer by layer, which is slower", error)
        else:
            self.graph = graph
