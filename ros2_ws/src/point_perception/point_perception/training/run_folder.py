"""The folder that a training run writes. Every file appears whole or not at all, so a run may be killed at any time."""

import json
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from ruamel.yaml import YAML
from torch import nn

from point_perception.errors import PerceptionError
from point_perception.models.catalogue import RUN_MANIFEST
from point_perception.models.checkpoints import weights_bytes
from point_perception.models.manifest import Manifest

BEST, LAST, TEACHER = "model.safetensors", "last.safetensors", "teacher.safetensors"
_STATE, _LOG = "state.pt", "log.jsonl"


class RunFolder:
    """`job` is what must be the same for a run to be resumed."""

    def __init__(self, path: Path, manifest: Manifest, job: dict[str, Any]) -> None:
        self.path, self.manifest = path, manifest.model_copy(update={"weights": BEST})
        self.job = job | {"manifest": _described(manifest)}

    def resume(self) -> dict[str, Any] | None:
        """The saved state of this same run, or None if the folder is new or empty."""
        if not (self.path / _STATE).is_file():
            if self.path.is_dir() and any(file.suffix != ".partial" for file in self.path.iterdir()):
                raise PerceptionError(f"{self.path} holds other files: give --out a new or empty folder")
            return None
        state: dict[str, Any] = torch.load(self.path / _STATE, "cpu", weights_only=True)
        # Read and written anew, the manifest of an earlier release gains the defaults of later keys.
        saved = state["job"] | {"manifest": _described(Manifest.model_validate_json(state["job"]["manifest"]))}
        for key, value in self.job.items():
            if saved.get(key) != value:
                raise PerceptionError(f"{self.path} holds a run that differs in its {key}: give --out a new folder")
        return state

    def save_state(self, state: dict[str, Any]) -> None:
        """What `resume` will return."""
        torch.save(state | {"job": self.job}, buffer := BytesIO())
        self._write(_STATE, buffer.getvalue())

    def save_weights(self, name: str, network: nn.Module) -> Path:
        """BEST, with the manifest that names it, or LAST or TEACHER."""
        self._write(name, weights_bytes(network.state_dict(), self.manifest.model_copy(update={"weights": name})))
        if name == BEST:
            YAML().dump(self.manifest.model_dump(mode="json", exclude_none=True), buffer := BytesIO())
            self._write(RUN_MANIFEST, buffer.getvalue())
        return self.path / name

    def log(self, step: int, figures: dict[str, float]) -> None:
        """A line of log.jsonl."""
        with (self.path / _LOG).open("a") as file:
            print(json.dumps({"step": step} | {name: round(value, 4) for name, value in figures.items()}), file=file)

    def _write(self, name: str, content: bytes) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        partial = self.path / f"{name}.partial"
        partial.write_bytes(content)
        partial.replace(self.path / name)


def _described(manifest: Manifest) -> str:
    return manifest.model_dump_json(exclude={"weights"})
