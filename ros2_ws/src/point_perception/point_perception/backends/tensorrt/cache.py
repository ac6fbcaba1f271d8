"""Built engines on disk. Beside each lies a record of what it was built from, its checksum, and how it compared."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from point_perception import __version__
from point_perception.backends.tensorrt.toolchain import Toolchain
from point_perception.documents import Document
from point_perception.errors import PerceptionError
from point_perception.models.catalogue import ModelSource
from point_perception.ops.cuda.build import kernels_digest
from point_perception.ops.cuda.library import CudaError
from point_perception.resources import MANIFESTS, cache_dir


class UnusableEngine(CudaError):
    """TensorRT refuses an engine although its record is current."""


class Key(Document):
    """All that an engine depends on."""

    name: str
    model: str
    """A digest of the weights and of what the manifest says about the network."""
    precision: str
    kernels: str
    package: str
    tensorrt: str
    gpu: str

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.precision}-{_digest(self.model_dump_json().encode())[:16]}"


class Record(Document):
    key: Key
    accepted: bool
    comparison: str
    sha256: str


class Entry(NamedTuple):
    """A current record and, if the engine was accepted, its bytes."""

    record: Record
    plan: bytes
    path: Path

    @property
    def summary(self) -> str:
        key, verdict = self.record.key, f"accepted as {self.path}" if self.record.accepted else "REJECTED"
        return f"{key.name} {key.precision}: {verdict}: {self.record.comparison}"


def precisions_for(setting: str) -> tuple[str, ...]:
    """The precisions to try, best first."""
    if setting not in ("auto", "fp16", "fp32"):
        raise PerceptionError(f"a GPU runs fp16 or fp32, not {setting}: use precision auto")
    return ("fp16", "fp32") if setting == "auto" else (setting,)


def engine_key(source: ModelSource, precision: str, toolchain: Toolchain) -> Key:
    manifest, gpu = source.manifest, toolchain.gpu
    if source.weights is None:
        raise PerceptionError(f"{manifest.name} is an architecture without weights: train it, or give a checkpoint")
    description = manifest.model_dump_json(include={"input", "network"})
    return Key(
        name=manifest.name,
        model=_digest(description.encode() + source.weights.read_bytes()),
        precision=precision,
        kernels=kernels_digest(),
        package=__version__,
        tensorrt=toolchain.tensorrt,
        gpu=f"{gpu.name}, sm_{gpu.capability}",
    )


def engine_folder(beside_manifests: bool = False) -> Path:
    return MANIFESTS.resolve() if beside_manifests else cache_dir() / "engines"


def find_entry(key: Key) -> Entry | None:
    """The newest verdict on this key in either folder. None if there is none, or its files are stale or damaged."""
    paths = [engine_folder(beside) / f"{key.stem}.json" for beside in (False, True)]
    try:
        path = max(filter(Path.is_file, paths), key=lambda each: each.stat().st_mtime_ns)
        record = Record.model_validate_json(path.read_bytes())
        plan = path.with_suffix(".engine").read_bytes() if record.accepted else b""
    except (OSError, ValueError):  # No record, no engine, or a record that does not parse.
        return None
    return (
        Entry(record, plan, path.with_suffix(".engine"))
        if (record.key, record.sha256) == (key, _digest(plan))
        else None
    )


def store_entry(folder: Path, key: Key, plan: bytes, accepted: bool, comparison: str) -> Entry:
    """Keeps the verdict, and the engine only if it was accepted. No reader ever sees a part of a file."""
    path, plan = folder / f"{key.stem}.engine", plan if accepted else b""
    record = Record(key=key, accepted=accepted, comparison=comparison, sha256=_digest(plan))
    folder.mkdir(parents=True, exist_ok=True)
    if accepted:
        write_atomically(path, plan)
    else:
        path.unlink(missing_ok=True)
    write_atomically(path.with_suffix(".json"), record.model_dump_json(indent=2).encode())
    return Entry(record, plan, path)


def write_atomically(path: Path, data: bytes) -> None:
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        partial = Path(scratch, "partial")
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def build_lock() -> Iterator[None]:
    """One build at a time: two nodes that start together would build the same engine, and spoil its timings."""
    engine_folder().mkdir(parents=True, exist_ok=True)
    with (engine_folder() / ".lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
