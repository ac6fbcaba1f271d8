"""Replay: every cloud of many bags and files through the pipeline, into one folder."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from point_perception import __version__
from point_perception.errors import PerceptionError
from point_perception.evaluation import workers
from point_perception.evaluation.jobs import Job, Summary, make_pipeline, read_summary, run_job, signature
from point_perception.evaluation.outputs import DETECTIONS, LABELS, Outputs, is_output
from point_perception.evaluation.terminal import Bars
from point_perception.evaluation.truth import Truth
from point_perception.io.recordings import Source, find_sources
from point_perception.models.catalogue import find_model, model_names
from point_perception.pipeline.settings import Settings

_BATCH = 200  # cloud files in a job, at most
_LOW_SCORE = 0.02


@dataclass(frozen=True)
class Options:
    topic: str | None = None
    workers: int = 1
    cluster: str | None = None
    """A Dask scheduler's address."""
    overwrite: bool = False


@dataclass(frozen=True)
class Replayed:
    metrics: dict[str, Any]
    """What metrics.json holds with or without truth."""
    parts: dict[Path, Summary]
    """The jobs that gave results, in input order."""


def run(inputs: Sequence[Path], out: Path, settings: Settings, options: Options | None = None) -> dict[str, Any]:
    """The `run` command. Returns metrics.json's content, whose `problems` lists the inputs that were damaged."""
    options = options or Options()
    outputs = Outputs(out, options.overwrite)
    metrics = replay(find_sources(inputs, is_output), outputs, settings, options).metrics
    outputs.write_metrics(metrics)
    if not metrics["problems"]:
        outputs.finish()
    return metrics


def replay(
    sources: Sequence[Source], outputs: Outputs, settings: Settings, options: Options, truth: Truth | None = None
) -> Replayed:
    """Run the jobs that an earlier, unfinished run has not done, and join all their detections and labels."""
    settings, models, weights = _resolve(settings, truth)
    jobs = {}
    for batch in _batches(sources, 8 if options.cluster else options.workers):
        job = Job(batch, options.topic, settings, models["confident"], truth and truth.of(batch), outputs.unfinished)
        jobs[job.part()] = job
    told = truth and (truth.identity, signature(truth.files))
    plan = repr((__version__, settings, models, signature(weights), options.topic, told))
    outputs.check([*(source.path for source in sources), *(truth.files if truth else ())], plan, jobs)
    if len(jobs) == 1:  # A mistyped topic or file must not cost the results that --overwrite replaces.
        _try_first_cloud(*jobs.values())
    pipeline = None if options.cluster or min(options.workers, len(jobs)) > 1 else make_pipeline(settings)

    outputs.begin(plan)
    try:
        failures = _execute({part: job for part, job in jobs.items() if not part.is_dir()}, options, pipeline, outputs)
    finally:
        if not any(part.is_dir() for part in jobs):  # Nothing to go on from, so nothing to stand in the way.
            outputs.finish()
    summaries = {part: Summary(problems=[failures[part]]) if part in failures else read_summary(part) for part in jobs}
    problems = list(dict.fromkeys(problem for summary in summaries.values() for problem in summary.problems))
    if not (parts := {part: summary for part, summary in summaries.items() if summary.frames}):
        outputs.finish()
        raise PerceptionError("; ".join(problems))
    for part in parts:
        outputs.collect_labelled(part)
    for name in (DETECTIONS, LABELS):
        outputs.join(list(parts), name)
    bags = {job.name: summaries[part] for part, job in jobs.items() if job.sources[0].is_bag}
    metrics = {
        "version": __version__,
        "models": models | {"backend": ", ".join(sorted({summary.backend for summary in parts.values()}))},
        "settings": settings.model_dump(mode="json"),
        "bags": {name: summary.model_dump(include={"topic", "frame_id", "frames"}) for name, summary in bags.items()},
        "problems": problems,
    }
    return Replayed(metrics | _totals(list(parts.values())), parts)


def _resolve(settings: Settings, truth: Truth | None) -> tuple[Settings, dict[str, Any], list[Path]]:
    """Settings that mean the same on any worker, the models' names, and their weights.

    Average precision needs the boxes of low score too, so the threshold falls unless the user has stated one.
    """
    given = {"detector": settings.detector, "segmenter": settings.segmenter}
    found = {role: find_model(name) for role, name in given.items() if name}
    changes: dict[str, Any] = {
        role: str(Path(n).expanduser().absolute()) for role, n in given.items() if n and n not in model_names()
    }
    confident = settings.score_threshold
    if confident is None and "detector" in found:
        confident = found["detector"].manifest.score_threshold
        if truth and truth.may_have_boxes:
            changes["score_threshold"] = min(_LOW_SCORE, confident)
    names = {role: found[role].manifest.name if role in found else None for role in given}
    weights = [model.weights for model in found.values() if model.weights]
    return settings.model_copy(update=changes), names | {"confident": confident or 0.0}, weights


def _batches(sources: Sequence[Source], least: int) -> Iterator[tuple[Source, ...]]:
    for is_bag, group in groupby(sources, lambda source: source.is_bag):
        together = tuple(group)
        size = 1 if is_bag else min(_BATCH, math.ceil(len(together) / least))
        yield from (together[start : start + size] for start in range(0, len(together), size))


def _try_first_cloud(job: Job) -> None:
    with job.clouds() as clouds:
        if next(iter(clouds), None) is None and clouds.problems:
            raise PerceptionError(clouds.problems[0])


def _execute(jobs: dict[Path, Job], options: Options, pipeline: Any, outputs: Outputs) -> dict[Path, str]:
    """The causes of the jobs that failed."""
    failures: dict[Path, str] = {}
    if not jobs:
        return failures
    with Bars() as bars:
        if options.cluster:
            ended = workers.on_cluster(jobs, options.cluster)
        elif pipeline is None:
            ended = workers.on_processes(jobs, options.workers)
        else:
            ended = ((part, run_job(job, part, pipeline, bars.clouds)) for part, job in jobs.items())
        for part, cause in bars.track(ended, len(jobs), "all inputs") if len(jobs) > 1 else ended:
            if cause:
                failures[part] = cause
            else:
                outputs.collect_labelled(part)
    return failures


def _totals(summaries: Sequence[Summary]) -> dict[str, Any]:
    boxes, labels, timings = Counter[str](), Counter[str](), defaultdict[str, list[float]](list)
    for summary in summaries:
        boxes.update(summary.boxes)
        labels.update(summary.labels)
        for stage, values in summary.timings.items():
            timings[stage] += values
    return {
        "frames": sum(summary.frames for summary in summaries),
        "points": sum(summary.points for summary in summaries),
        "counts": {"boxes": dict(sorted(boxes.items())), "labels": dict(sorted((+labels).items()))},
        "latency": {stage: _percentiles(values) for stage, values in timings.items()},
    }


def _percentiles(milliseconds: Sequence[float]) -> dict[str, float]:
    values = [np.mean(milliseconds), *np.percentile(milliseconds, [50, 90, 99, 100])]
    return dict(zip(("mean", "p50", "p90", "p99", "max"), np.round(values, 3).tolist(), strict=True))
