"""Two stored runs, frame against frame."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from point_perception.errors import PerceptionError
from point_perception.evaluation.matching import match
from point_perception.evaluation.outputs import DETECTIONS, LABELS, METRICS, read_metrics
from point_perception.evaluation.tables import Metrics, frame_name
from point_perception.io.detections import Frame, read_detections
from point_perception.io.labels import read_labels

_MARGIN = 0.05
"""Of the scores above the threshold, this lowest part may come and go: rounding alone tips such boxes."""


class StoredRun:
    """The --out folder of `run` or `evaluate`, or a detections.jsonl alone."""

    def __init__(self, path: Path) -> None:
        folder = path if path.is_dir() else path.parent
        file = folder / DETECTIONS if path.is_dir() or path.name == METRICS else path
        if not file.is_file():
            raise PerceptionError(f"{file} does not exist: give the --out folder of a run or an evaluation")
        has_metrics = file.name == DETECTIONS and (folder / METRICS).is_file()
        self.metrics: Metrics = read_metrics(folder / METRICS) if has_metrics else {}
        self.confident: float = self.metrics.get("models", {}).get("confident", 0.0)
        self.labels = folder / LABELS if has_metrics and (folder / LABELS).is_file() else None
        self.frames: dict[tuple[str, int, int], Frame] = {}
        """By source, stamp and repeat, in the file's order. A single recording may have any name."""
        frames = list(read_detections(file))
        named, seen = len({frame.source for frame in frames}) > 1, Counter[tuple[str, int]]()
        for frame in frames:
            seen[key := (frame.source if named else "", frame.stamp)] += 1
            self.frames[(*key, seen[key])] = frame


@dataclass(frozen=True)
class Change:
    """In one frame. A box that moved too far, or changed class, is both lost and new."""

    frame: str
    boxes: int
    lost: int
    new: int
    points: int
    relabelled: int


def changes(old: StoredRun, new: StoredRun) -> Iterator[Change]:
    """For each cloud that both runs have, in the same frame of reference."""
    relabelled = _relabelled(old, new)
    for line, (key, was) in enumerate(old.frames.items()):
        if (now := new.frames.get(key)) and now.frame_id == was.frame_id:
            (before, lost), (after, added) = _unmatched(was, old, now, new), _unmatched(now, new, was, old)
            points, changed = (was.points, relabelled[line]) if relabelled else (0, 0)
            yield Change(frame_name(was.source, was.stamp), before + after, lost, added, points, changed)


def _unmatched(frame: Frame, run: StoredRun, other_frame: Frame, other_run: StoredRun) -> tuple[int, int]:
    """How many of a frame's boxes are clearly confident, and how many of those the other run lacks."""
    clear = frame.found.take(frame.found.scores >= run.confident + _MARGIN * (1 - run.confident))
    others = other_frame.found.take(other_frame.found.scores >= other_run.confident * (1 - _MARGIN))
    return len(clear.classes), int(np.sum(match(others, clear, lookalikes={})[0] < 0))


def _relabelled(old: StoredRun, new: StoredRun) -> list[int]:
    """For each line, or empty if the runs do not both have labels for the same clouds."""
    if not (old.labels and new.labels and old.frames.keys() == new.frames.keys()):
        return []
    counts, other_counts = ([frame.points for frame in run.frames.values()] for run in (old, new))
    if list(old.frames) != list(new.frames) or counts != other_counts:
        raise PerceptionError("labels cannot be compared: give both runs the same inputs in the same order")
    pairs = zip(read_labels(old.labels, counts), read_labels(new.labels, counts), strict=True)
    return [int(np.count_nonzero(was != now)) for was, now in pairs]
