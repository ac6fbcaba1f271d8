"""Choosing a backend."""

from collections.abc import Mapping
from importlib import import_module

from point_perception.backends.base import Backend, BackendUnavailable
from point_perception.models.catalogue import ModelSource

_FASTEST_FIRST = {
    "tensorrt": ("tensorrt.backend", "TensorRTBackend"),
    "cuda": ("cuda", "CudaBackend"),
    "cpu": ("cpu", "CpuBackend"),
}


def select_backend(models: Mapping[str, ModelSource], name: str, precision: str) -> Backend:
    """The backend of that name or, for 'auto', the fastest that works. One asked for by name never falls back."""
    if name != "auto":
        module, kind = _FASTEST_FIRST[name]
        backend: Backend = getattr(import_module(f"{__package__}.{module}"), kind)(models, precision)
        return backend
    passed_over: dict[str, list[str]] = {}
    for candidate in _FASTEST_FIRST:
        try:
            backend = select_backend(models, candidate, precision)
        except BackendUnavailable as error:
            passed_over.setdefault(str(error), []).append(candidate)
        else:
            backend.reason = _explain(passed_over) or "the fastest"
            return backend
    raise BackendUnavailable(_explain(passed_over))


def _explain(passed_over: Mapping[str, list[str]]) -> str:
    return "; ".join(f"not {' or '.join(names)}: {cause}" for cause, names in passed_over.items())
