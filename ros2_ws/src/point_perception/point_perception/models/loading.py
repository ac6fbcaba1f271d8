"""From a model's name or file to a torch module."""

import os

import torch

from point_perception.errors import PerceptionError
from point_perception.models.catalogue import ModelSource, find_model
from point_perception.models.checkpoints import read_weights
from point_perception.models.detector import Detector
from point_perception.models.manifest import Manifest
from point_perception.models.segmenter import Segmenter


def build_network(manifest: Manifest) -> Detector | Segmenter:
    """The manifest's network with fresh weights."""
    features, classes = len(manifest.input.features), len(manifest.classes)
    if manifest.network.kind == "3dssd":
        return Detector(manifest.network, features, classes)
    return Segmenter(manifest.network, features, classes)


def load_model(model: str | os.PathLike[str] | ModelSource) -> Detector | Segmenter:
    """The network of a name, a manifest or a checkpoint, in eval mode. An architecture alone comes untrained."""
    source = model if isinstance(model, ModelSource) else find_model(model)
    with torch.inference_mode(False):
        network = build_network(source.manifest)
        if source.weights:
            state, wanted = read_weights(source.weights), network.state_dict()
            for name in sorted(wanted.keys() | state.keys()):
                if name not in state or name not in wanted or state[name].shape != wanted[name].shape:
                    raise PerceptionError(
                        f"{source.weights} does not fit {source.manifest.name}: they differ at {name}"
                    )
                if not state[name].isfinite().all():
                    raise PerceptionError(f"{source.weights} is damaged: {name} is not finite")
            network.load_state_dict(state)
    return network.eval()
