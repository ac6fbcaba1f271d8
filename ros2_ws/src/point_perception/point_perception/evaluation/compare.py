"""What changed between two runs on the same clouds, and whether that is acceptable."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from point_perception.errors import PerceptionError
from point_perception.evaluation.matching import match
from point_perception.evaluation.outputs import DETECTIONS, LABELS, METRICS, read_metrics
from point_perception.evaluation.tables import Metrics, Table, frame_name, headline_scores, number
from point_perception.io.detections import Frame, read_detections
from point_perception.io.labels import read_labels

BOX_AGREEMENT, LABEL_AGREEMENT = 95.0, 99.0
"""Percent. Asked of runs that have no truth to be judged by."""
_MARGIN = 0.05
"""Of the scores above the threshold, this lowest part may come and go: rounding alone tips such boxes."""


@dataclass(frozen=True)
class Limits:
    max_drop: float = 0.5
    min_box_agreement: float | None = None
    min_label_agreement: float | None = None
    max_slowdown: float | None = None


@dataclass(frozen=True)
class Change:
    """In one frame. A box that moved too far, or changed class, is both lost and new."""

    frame: str
    boxes: int
    lost: int
    new: int
    points: int
    relabelled: int


@dataclass
class Comparison:
    tables: list[Table] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class _Run:
    def __init__(self, path: Path) -> None:
        self.folder = path if path.is_dir() else path.parent
        file = self.folder / DETECTIONS if path.is_dir() or path.name == METRICS else path
        if not file.is_file():
            raise PerceptionError(f"{file} does not exist: give the --out folder of a run or an evaluation")
        self.frames = list(read_detections(file))
        has_metrics = file.name == DETECTIONS and (self.folder / METRICS).is_file()
        self.metrics: Metrics = read_metrics(self.folder / METRICS) if has_metrics else {}
        self.confident: float = self.metrics.get("models", {}).get("confident", 0.0)
        self.has_labels = has_metrics and (self.folder / LABELS).is_file()

    def places(self) -> dict[tuple[str, int, int], int]:
        """Each frame's line, by source, stamp and repeat. A single recording may have any name."""
        named, seen = len({frame.source for frame in self.frames}) > 1, Counter[tuple[str, int]]()
        places = {}
        for line, frame in enumerate(self.frames):
            seen[key := (frame.source * named, frame.stamp)] += 1
            places[(*key, seen[key])] = line
        return places


def compare(before: Path, after: Path, limits: Limits | None = None, shown: int = 20) -> Comparison:
    """Runs with truth are judged by their scores, and runs without by how well they agree."""
    limits, old, new, result = limits or Limits(), _Run(before), _Run(after), Comparison()
    scored = _compare_scores(old.metrics, new.metrics, limits, result)
    _compare_latency(old.metrics, new.metrics, limits, result)
    if old.places().keys() != new.places().keys() or not old.frames:
        common = len(old.places().keys() & new.places().keys())
        result.failures.append(
            f"the runs hold different clouds: {len(old.frames):,} and {len(new.frames):,}, {common:,} in both"
        )
    if new.metrics.get("problems"):
        result.failures.append(f"the second run is incomplete: {new.metrics['problems'][0]}")
    if old.has_labels and not new.has_labels and new.metrics:
        result.failures.append("the second run has no labels")
    changes = list(_changes(old, new))
    agreement = {
        "boxes": (
            sum(c.lost + c.new for c in changes),
            sum(c.boxes for c in changes),
            limits.min_box_agreement,
            BOX_AGREEMENT,
        ),
        "labels": (
            sum(c.relabelled for c in changes),
            sum(c.points for c in changes),
            limits.min_label_agreement,
            LABEL_AGREEMENT,
        ),
    }
    rows = []
    for kind, (changed, total, stated, default) in agreement.items():
        least = stated if stated is not None else 0 if kind in scored else default
        if total:
            share = 100 * (1 - changed / total)
            rows.append([kind, number(total), number(changed), number(share)])
            if share < least:
                result.failures.append(f"{share:.2f}% of {kind} agree, which is less than {least:g}%")
    result.tables.append(Table("Agreement", ["", "compared", "changed", "agree, %"], rows))
    if changed_frames := [change for change in changes if change.lost or change.new or change.relabelled]:
        changed_frames.sort(key=lambda change: (-change.lost - change.new, -change.relabelled))
        rows = [[c.frame, number(c.lost), number(c.new), number(c.relabelled)] for c in changed_frames[:shown]]
        title = f"{len(changed_frames):,} of {len(changes):,} frames changed; the {len(rows)} that changed most"
        result.tables.append(Table(title, ["", "boxes lost", "boxes new", "points relabelled"], rows))
    return result


def _compare_scores(old: Metrics, new: Metrics, limits: Limits, result: Comparison) -> set[str]:
    """Returns which of 'boxes' and 'labels' both runs have scores for."""
    before, after, rows = headline_scores(old), headline_scores(new), []
    for name, was in before.items():
        if (now := after.get(name)) is None:
            result.failures.append(f"the second run has no score for {name}")
            continue
        rows.append([name, number(was), number(now), f"{now - was:+.2f}"])
        if was - now > limits.max_drop:
            result.failures.append(f"{name} fell from {was:.2f} to {now:.2f}, by more than {limits.max_drop:g}")
    if rows:
        result.tables.append(Table("Scores, %", ["", "before", "after", "change"], rows))
    shared = before.keys() & after.keys()
    return {"boxes" if "3D AP" in name else "labels" for name in shared}


def _compare_latency(old: Metrics, new: Metrics, limits: Limits, result: Comparison) -> None:
    before, after = old.get("latency", {}), new.get("latency", {})
    medians = {stage: (before[stage]["p50"], after[stage]["p50"]) for stage in before if stage in after}
    if medians:
        rows = [[stage, number(was), number(now), f"{now - was:+.2f}"] for stage, (was, now) in medians.items()]
        result.tables.append(Table("Median latency, ms", ["", "before", "after", "change"], rows))
    if limits.max_slowdown is not None:
        if not medians:
            raise PerceptionError("--max-slowdown needs two runs that have timings")
        was, now = medians["total"]
        if now > was * (1 + limits.max_slowdown / 100):
            result.failures.append(
                f"a cloud takes {now:.1f} ms, up from {was:.1f} by more than {limits.max_slowdown:g}%"
            )


def _changes(old: _Run, new: _Run) -> Iterator[Change]:
    relabelled, places = _relabelled(old, new), new.places()
    for key, line in old.places().items():
        if key in places:
            was, now = old.frames[line], new.frames[places[key]]
            if was.frame_id != now.frame_id:
                raise PerceptionError(f"the runs give boxes in different frames, {was.frame_id!r} and {now.frame_id!r}")
            (before, lost), (after, added) = _unmatched(was, old, now, new), _unmatched(now, new, was, old)
            points, changed = (was.points, relabelled[line]) if relabelled else (0, 0)
            yield Change(frame_name(was.source, was.stamp), before + after, lost, added, points, changed)


def _unmatched(frame: Frame, run: _Run, other_frame: Frame, other_run: _Run) -> tuple[int, int]:
    """How many of a frame's boxes are clearly confident, and how many of those the other run lacks."""
    clear = frame.found.take(frame.found.scores >= run.confident + _MARGIN * (1 - run.confident))
    others = other_frame.found.take(other_frame.found.scores >= other_run.confident * (1 - _MARGIN))
    return len(clear.classes), int(np.sum(match(others, clear, lookalikes={})[0] < 0))


def _relabelled(old: _Run, new: _Run) -> list[int]:
    """Per line of the first run. Labels are streamed, so this is empty unless both runs are in one order."""
    counts = [frame.points for frame in old.frames]
    if not (old.has_labels and new.has_labels and old.places().keys() == new.places().keys()):
        return []
    if old.places() != new.places() or counts != [frame.points for frame in new.frames]:
        raise PerceptionError("labels cannot be compared: give both runs the same inputs in the same order")
    pairs = zip(read_labels(old.folder / LABELS, counts), read_labels(new.folder / LABELS, counts), strict=True)
    return [int(np.count_nonzero(was != now)) for was, now in pairs]
