"""Makes the engines that some settings need: export, build, compare with the CPU, store."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from point_perception.backends.tensorrt.cache import (
    Entry,
    Key,
    build_lock,
    engine_key,
    find_entry,
    precisions_for,
    store_entry,
    write_atomically,
)
from point_perception.backends.tensorrt.toolchain import Toolchain
from point_perception.engines.acceptance import Reference, roles_of
from point_perception.engines.export import export_onnx
from point_perception.engines.scans import Scan
from point_perception.errors import PerceptionError
from point_perception.evaluation.terminal import Bars
from point_perception.models.catalogue import find_model
from point_perception.ops.cuda.library import CudaError
from point_perception.pipeline.settings import Settings


def build_engines(
    settings: Settings, toolchain: Toolchain, scans: Sequence[Scan], folder: Path, again: bool, bars: Bars
) -> Iterator[str]:
    """Tries each model's precisions, best first, until one is accepted, and yields a line about each.

    A verdict that is still current stands, unless `again`. Raises at the end if a model is left with no engine.
    """
    failures = []
    with build_lock():
        for reference in [Reference(settings, role, scans, bars) for role in roles_of(settings)]:
            for precision in precisions_for(settings.precision):
                key = engine_key(reference.source, precision, toolchain)
                try:
                    kept = None if again else find_entry(key)
                    entry = kept or _make(reference, key, folder, bars)
                except CudaError as error:  # Perhaps only for now, as with too little memory, so it is not recorded.
                    outcome = f"{key.name} {precision}: {error}"
                    yield outcome
                    continue
                outcome = entry.summary
                yield f"{outcome}{' (built earlier)' if kept else ''}"
                if entry.record.accepted:
                    break
            else:
                failures.append(outcome)
    if failures:
        raise PerceptionError(f"no usable engine: {'; '.join(failures)}; use another precision or backend")


def _make(reference: Reference, key: Key, folder: Path, bars: Bars) -> Entry:
    from point_perception.backends.tensorrt.runner import EngineRunner
    from point_perception.engines.builder import build_plan

    steps = bars.track(range(3), 3, f"{key.name} {key.precision}: export, build, compare")
    next(steps)
    graph = export_onnx(reference.source, key.precision)
    next(steps)
    plan = build_plan(graph.SerializeToString())
    next(steps)
    verdict = reference.judge(EngineRunner({reference.role: plan}, key.precision))
    next(steps, None)
    return store_entry(folder, key, plan, *verdict)


def write_onnx(settings: Settings, folder: Path, overwrite: bool) -> Iterator[str]:
    """Writes the graphs from which the engines would be built, and yields their paths. Needs no GPU."""
    sources = [find_model(getattr(settings, role)) for role in roles_of(settings)]
    wanted = [
        (s, p, folder / f"{s.manifest.name}-{p}.onnx") for s in sources for p in precisions_for(settings.precision)
    ]
    for source, _, path in wanted:
        if source.weights is None:
            raise PerceptionError(f"{source.manifest.name} is an architecture without weights: give a checkpoint")
        if path.exists() and not overwrite:
            raise PerceptionError(f"{path} exists: choose another folder, or add --overwrite")
    folder.mkdir(parents=True, exist_ok=True)
    for source, precision, path in wanted:
        write_atomically(path, export_onnx(source, precision).SerializeToString())
        yield str(path)
