"""What every backend is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError


class BackendUnavailable(PerceptionError):
    """This backend cannot run here. The message says what is missing and how to get it."""


class Outputs(NamedTuple):
    """One network's answer: (B, N or M, classes) logits, and a detector's (B, M, 7) boxes before NMS."""

    logits: NDArray[np.float32]
    boxes: NDArray[np.float32] | None = None


class Backend(ABC):
    """Runs the networks on arrays of their manifests' fixed shapes."""

    name: str
    precision: str
    reason: str = "asked for by name"
    """Why this backend was taken."""

    @abstractmethod
    def infer(self, inputs: Mapping[str, NDArray[np.float32]]) -> dict[str, Outputs]:
        """Outputs for each role given ("detector", "segmenter"). The next call may overwrite them."""
