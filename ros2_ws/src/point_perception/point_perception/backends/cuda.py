"""The `cuda` backend, for GPUs without TensorRT: torch's matrix products and our kernels, replayed as CUDA graphs."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from point_perception.backends.base import Backend, BackendUnavailable, Outputs
from point_perception.models.catalogue import ModelSource
from point_perception.ops.cuda.device import CudaUnavailable, find_gpu
from point_perception.ops.cuda.library import CudaError, load_library


def gpu_present() -> bool:
    """Whether the driver shows a GPU that the kernels support. Cheap, and free of torch."""
    try:
        find_gpu()
    except CudaUnavailable:
        return False
    return True


def cuda_torch_version() -> str:
    """torch's version if it can use the GPU, or CudaUnavailable."""
    import torch

    if not torch.cuda.is_available():
        raise CudaUnavailable(
            f"torch {torch.__version__} cannot use the GPU: install a CUDA build that suits the driver, or TensorRT"
        )
    return str(torch.__version__)


class CudaBackend(Backend):
    """'auto' is FP32. FP16 must be asked for, as nothing here compares it with the CPU before it is used."""

    name = "cuda"

    def __init__(self, models: Mapping[str, ModelSource], precision: str) -> None:
        self.precision = "fp32" if precision == "auto" else precision
        try:
            find_gpu()
            if self.precision not in ("fp32", "fp16"):
                raise BackendUnavailable(f"the kernels take fp16 or fp32, not {precision}: use precision auto")
            cuda_torch_version()
            load_library()
        except (CudaUnavailable, OSError) as error:
            raise BackendUnavailable(str(error)) from error
        from point_perception.backends.graphed import GraphedNetwork

        try:
            self._networks = {role: GraphedNetwork(source, self.precision) for role, source in models.items()}
        except RuntimeError as error:
            raise BackendUnavailable(
                f"torch fails on this GPU ({_first_line(error)}): free its memory, or install a torch that supports it"
            ) from error

    @property
    def replays_graphs(self) -> bool:
        return all(network.graph for network in self._networks.values())

    def infer(self, inputs: Mapping[str, NDArray[np.float32]]) -> dict[str, Outputs]:
        try:
            for role, points in inputs.items():
                self._networks[role].start(points)
            return {role: self._networks[role].wait() for role in inputs}
        except RuntimeError as error:
            raise CudaError(f"the GPU failed: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
