"""A job is one bag, or a batch of cloud files, through the pipeline. It leaves a part: a folder, whole or absent."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic import BaseModel

import point_perception
from point_perception.errors import PerceptionError
from point_perception.evaluation.outputs import DETECTIONS, LABELLED, LABELS
from point_perception.evaluation.scoring import Scorer, Scores
from point_perception.evaluation.truth import Truth
from point_perception.io.bags.reader import Bag
from point_perception.io.clouds import BagClouds, Clouds, FileClouds
from point_perception.io.detections import Boxes, Frame
from point_perception.io.labelled import labelled_writer
from point_perception.io.labels import pack_labels
from point_perception.io.recordings import Source
from point_perception.pipeline.settings import Settings

Track = Callable[[Clouds, str], Iterable[Any]]
"""Wraps a job's clouds, given with its name, in a progress bar."""


@dataclass(frozen=True)
class Job:
    """All that a worker needs. Paths are absolute."""

    sources: tuple[Source, ...]
    topic: str | None
    settings: Settings
    confident: float
    """Boxes from this score up are counted and drawn."""
    truth: Truth | None
    """With truth, even an empty one, the job scores and draws. Without, it writes labelled clouds."""
    unfinished: Path

    @property
    def name(self) -> str:
        return self.sources[0].name

    def part(self) -> Path:
        """Named for its inputs, with a suffix for their state, so that a mended bag is done again."""
        described = self.sources, [signature(source.files) for source in self.sources]
        return self.unfinished / ".".join(hashlib.sha256(repr(each).encode()).hexdigest()[:16] for each in described)

    @contextmanager
    def clouds(self) -> Iterator[Clouds]:
        if not self.sources[0].is_bag:
            yield FileClouds(self.sources, self.settings.intensity_field)
            return
        with Bag(self.sources[0].path) as bag:
            avoid = self.truth.topics if self.truth else ()
            yield BagClouds(bag, self.name, self.topic, self.settings.intensity_field, avoid)


class Summary(BaseModel):
    """What a job found, beside its detections and labels."""

    name: str = ""
    topic: str | None = None
    frame_id: str | None = None
    frames: int = 0
    points: int = 0
    problems: list[str] = []
    backend: str = ""
    boxes: dict[str, int] = {}
    labels: dict[str, int] = {}
    timings: dict[str, list[float]] = {}
    scores: Scores | None = None


def signature(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Changes when one of the files does."""
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]


def read_summary(part: Path) -> Summary:
    return Summary.model_validate_json((part / "summary.json").read_bytes())


def run_job(job: Job, part: Path, pipeline: Any = None, track: Track | None = None) -> str | None:
    """Make the job's part. Returns the cause if it fails as a whole, so that the other jobs go on."""
    try:
        with TemporaryDirectory(prefix="partial_", dir=job.unfinished) as scratch, job.clouds() as clouds:
            (folder := Path(scratch, "part")).mkdir()
            summary = _replay(job, clouds, folder, pipeline or make_pipeline(job.settings), track)
            (folder / "summary.json").write_text(summary.model_dump_json(), encoding="utf-8")
            folder.rename(part)
    except PerceptionError as error:
        return str(error)
    except OSError as error:
        return f"{job.name}: {error}"
    return None


def make_pipeline(settings: Settings) -> "point_perception.Pipeline":
    """Warm, so that compilation is not timed."""
    pipeline = point_perception.Pipeline(settings)
    pipeline.warm_up()
    return pipeline


def _replay(
    job: Job, clouds: Clouds, folder: Path, pipeline: "point_perception.Pipeline", track: Track | None
) -> Summary:
    summary = Summary(name=job.name, backend=f"{pipeline.backend.name} {pipeline.backend.precision}")
    boxes, labels, timings = Counter[str](), Counter[str](), defaultdict(list)
    with ExitStack() as stack:
        lines = stack.enter_context((folder / DETECTIONS).open("w", encoding="utf-8", newline="\n"))
        packed = stack.enter_context((folder / LABELS).open("wb")) if pipeline.segmenter else None
        scorer = None
        if job.truth:
            classes = pipeline.detector.manifest.class_names if pipeline.detector else ()
            scorer = Scorer(stack.enter_context(job.truth.opened(clouds)), classes, job.confident)
        consume = scorer.add if scorer else stack.enter_context(labelled_writer(folder / LABELLED, job.name, clouds))
        for cloud in track(clouds, job.name) if track else clouds:
            start = time.perf_counter()
            try:
                result = pipeline(cloud.points, cloud.base_from_sensor)
            except PerceptionError as error:
                clouds.skip(f"{cloud.source}: {error}")
                continue
            for stage, milliseconds in (result.timings | {"total": 1000 * (time.perf_counter() - start)}).items():
                timings[stage].append(milliseconds)
            consume(cloud, result)
            lines.write(Frame(cloud.source, cloud.stamp, cloud.frame_id, len(cloud.points), Boxes.of(result)).to_line())
            boxes.update(name for name, score in zip(result.classes, result.scores) if score >= job.confident)
            if packed:
                packed.write(pack_labels(result.labels))
                labels.update(dict(zip(result.label_names, np.bincount(result.labels).tolist())))
            summary.frame_id = cloud.frame_id
            summary.frames += 1
            summary.points += len(cloud.points)
        if not summary.frames and isinstance(clouds, BagClouds):
            raise PerceptionError(next(iter(clouds.problems), f"{clouds.bag.path} holds no cloud"))
        summary.scores = scorer.finish(folder) if scorer else None
    summary.topic = clouds.topic.name if isinstance(clouds, BagClouds) else None
    summary.problems, summary.boxes, summary.labels, summary.timings = clouds.problems, boxes, labels, timings
    return summary
