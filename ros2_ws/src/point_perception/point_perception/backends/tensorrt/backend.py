"""The `tensorrt` backend: the best accepted engine of each model, built first if there is none."""

import logging
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from point_perception.backends.base import Backend, BackendUnavailable, Outputs
from point_perception.backends.tensorrt.cache import Entry, Key, UnusableEngine, engine_key, find_entry, precisions_for
from point_perception.backends.tensorrt.toolchain import find_toolchain
from point_perception.errors import PerceptionError
from point_perception.models.catalogue import ModelSource

_log = logging.getLogger(__name__)


class TensorRTBackend(Backend):
    """'auto' is FP16 for each model whose FP16 engine agreed with the CPU, and FP32 for any other."""

    name = "tensorrt"

    def __init__(self, models: Mapping[str, ModelSource], precision: str) -> None:
        self._models, self._asked = models, precision
        try:
            toolchain, precisions = find_toolchain(), precisions_for(precision)
            keys = {role: [engine_key(m, p, toolchain) for p in precisions] for role, m in models.items()}
            try:
                self._load({role: self._entry(role, keys[role]) for role in models})
                return
            except UnusableEngine as error:
                _log.warning("%s; building the engines again", str(error))
            self._load({role: self._entry(role, keys[role], again=True) for role in models})
        except (PerceptionError, OSError) as error:
            raise BackendUnavailable(str(error)) from error

    def infer(self, inputs: Mapping[str, NDArray[np.float32]]) -> dict[str, Outputs]:
        return self.runner.infer(inputs)

    def _load(self, entries: Mapping[str, Entry]) -> None:
        from point_perception.backends.tensorrt.runner import EngineRunner

        precisions = {role: entry.record.key.precision for role, entry in entries.items()}
        mixed = ", ".join(f"{role} {precision}" for role, precision in precisions.items())
        self.precision = mixed if len(set(precisions.values())) > 1 else next(iter(precisions.values()), self._asked)
        self.runner = EngineRunner({role: entry.plan for role, entry in entries.items()}, self.precision)

    def _entry(self, role: str, keys: list[Key], again: bool = False) -> Entry:
        """The first accepted engine among `keys`. Builds if one before it has no current verdict."""
        entries = [find_entry(key) for key in keys]
        first = next((entry for entry in entries if entry is None or entry.record.accepted), entries[-1])
        if again or first is None:
            self._build(role, again)
            entries = [find_entry(key) for key in keys]
        verdicts = [entry for entry in entries if entry]
        for entry in verdicts:
            if entry.record.accepted:
                return entry
            _log.warning("an engine is not used: %s", entry.summary)
        raise PerceptionError(
            f"no usable engine: {'; '.join(entry.summary for entry in verdicts)}; "
            "use another precision or backend, or try `point-perception build-engines --overwrite`"
        )

    def _build(self, role: str, overwrite: bool) -> None:
        """In another process, which keeps torch and the builder's memory out of this one."""
        source = self._models[role]
        _log.warning("building a TensorRT engine of %s for this GPU, once; it takes minutes", source.manifest.name)
        with tempfile.TemporaryDirectory() as scratch:
            manifest = Path(scratch, "model.yaml")  # JSON is YAML.
            described = source.manifest.model_copy(update={"weights": str(Path(source.weights or "").absolute())})
            manifest.write_text(described.model_dump_json(), encoding="utf-8")
            options = {"detector": "none", "segmenter": "none", role: manifest, "precision": self._asked}
            command = [sys.executable, "-m", "point_perception", "build-engines", *["--overwrite"] * overwrite]
            command += [f"--{name}={value}" for name, value in options.items()]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if done.returncode:
            cause = (done.stderr.splitlines() or [f"exit status {done.returncode}"])[-1].removeprefix("error: ")
            raise PerceptionError(f"{cause} (`point-perception build-engines` shows more)")
