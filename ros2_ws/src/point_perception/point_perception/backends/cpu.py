"""The networks on the CPU: numba for the point operators, oneDNN for the matrix products."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from point_perception.backends.base import Backend, BackendUnavailable, Outputs
from point_perception.models.catalogue import ModelSource
from point_perception.models.layers import set_precision
from point_perception.models.loading import load_model
from point_perception.ops.layer import HAS_BF16, serial_torch
from point_perception.ops.threads import parallel_map


class CpuBackend(Backend):
    """Runs the two networks side by side. 'auto' is FP32, which every processor has."""

    name = "cpu"

    def __init__(self, models: Mapping[str, ModelSource], precision: str) -> None:
        self.precision = "fp32" if precision == "auto" else precision
        if precision == "fp16" or (precision == "bf16" and not HAS_BF16):
            raise BackendUnavailable(f"this CPU has no {precision} arithmetic: use precision fp32")
        self._networks = {role: load_model(source) for role, source in models.items()}
        for network in self._networks.values():
            set_precision(network, torch.bfloat16 if precision == "bf16" else torch.float32)

    def infer(self, inputs: Mapping[str, NDArray[np.float32]]) -> dict[str, Outputs]:
        def run(role: str) -> Outputs:
            with serial_torch(), torch.inference_mode():
                out = self._networks[role](torch.from_numpy(inputs[role]))
            return Outputs(out.logits.numpy(), None if out.boxes is None else out.boxes.numpy())

        with serial_torch():
            return dict(zip(inputs, parallel_map(run, list(inputs)), strict=True))
