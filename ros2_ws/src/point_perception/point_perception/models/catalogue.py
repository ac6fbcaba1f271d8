"""From what a user types (a name, a manifest, a checkpoint, a training run's folder) to a manifest and weights."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from point_perception.documents import read_yaml, validated
from point_perception.errors import PerceptionError
from point_perception.models.checkpoints import carried_manifest, manifest_of
from point_perception.models.manifest import Download, Manifest, read_manifest
from point_perception.resources import MANIFESTS, WEIGHTS, cache_dir

RUN_MANIFEST = "model.yaml"
_YAML = (".yaml", ".yml")


@dataclass(frozen=True)
class ModelSource:
    """A model before it is loaded. An architecture alone has no weights."""

    manifest: Manifest
    weights: Path | None


def model_names() -> list[str]:
    """The models and architectures that come with the package."""
    return sorted(path.stem for path in MANIFESTS.glob("*.yaml"))


def find_manifest(model: str | os.PathLike[str]) -> Manifest:
    """The manifest of the model that `model` names, whether or not its weights are at hand."""
    path = _locate(model)
    if path.suffix not in _YAML:
        return manifest_of(path)
    manifest = read_manifest(path)
    weights = path.parent / str(manifest.weights)
    if weights.suffix != ".safetensors" or not weights.is_file() or "network" in (stated := read_yaml(path)):
        return manifest
    carried = carried_manifest(weights)
    if not carried or carried.network == manifest.network:
        return manifest
    # The model that it extends had another network when these weights were trained.
    theirs = carried.model_dump(include={"input", "network"} - stated.keys())
    return validated(Manifest, manifest.model_dump() | theirs, str(path))


def find_model(model: str | os.PathLike[str]) -> ModelSource:
    """The model that `model` names, with its weights on disk."""
    path, manifest = _locate(model), find_manifest(model)
    if path.suffix not in _YAML:
        return ModelSource(manifest, path)
    if manifest.weights is None:
        return ModelSource(manifest, None)
    if isinstance(manifest.weights, Download):
        return ModelSource(manifest, _download(manifest.name, manifest.weights))
    weights = path.parent / manifest.weights
    if not weights.is_file() and (path.parent.samefile(MANIFESTS) or "weights" not in read_yaml(path)):
        weights = WEIGHTS / manifest.weights
    if not weights.is_file():
        raise PerceptionError(f"{path} names the weights {weights}, which do not exist")
    return ModelSource(manifest, weights)


def _locate(model: str | os.PathLike[str]) -> Path:
    if model in model_names():
        return MANIFESTS / f"{model}.yaml"
    path = Path(model).expanduser().absolute()
    if path.is_dir():
        path /= RUN_MANIFEST
    if not path.is_file():
        raise PerceptionError(f"there is no model {str(model)!r}: give a file, or one of {', '.join(model_names())}")
    return path


def _download(name: str, download: Download) -> Path:
    """The cached file; it gets its name only once its hash has been checked."""
    target = cache_dir() / "downloads" / f"{name}-{download.sha256[:16]}{Path(download.url).suffix}"
    if target.is_file():
        return target
    import pooch

    def fetch_and_check(url: str, output: str, owner: object) -> None:
        pooch.HTTPDownloader()(url, output, owner)
        if not (found := hashlib.sha256(Path(output).read_bytes()).hexdigest()).startswith(download.sha256):
            raise PerceptionError(f"{url} has the SHA-256 {found}, not {download.sha256}...; it was discarded")

    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        pooch.core.stream_download(download.url, target, None, fetch_and_check)
    except OSError as error:
        raise PerceptionError(f"cannot download {download.url} ({error}): fetch it and give its path") from error
    return target
