"""What changed between two runs on the same clouds, and whether that is acceptable."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from point_perception.errors import PerceptionError
from point_perception.evaluation.changes import Change, StoredRun, changes
from point_perception.evaluation.tables import Metrics, Table, headline_scores, number

_AGREEMENT = {"boxes": 95.0, "labels": 99.0}
"""Percent. Asked of runs that have no truth to be judged by."""


@dataclass(frozen=True)
class Limits:
    max_drop: float = 0.5
    min_box_agreement: float | None = None
    min_label_agreement: float | None = None
    max_slowdown: float | None = None


@dataclass
class Comparison:
    tables: list[Table] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def compare(before: Path, after: Path, limits: Limits | None = None, shown: int = 20) -> Comparison:
    """Runs with truth are judged by their scores, and runs without by how well they agree."""
    limits, old, new, result = limits or Limits(), StoredRun(before), StoredRun(after), Comparison()
    scored = _compare_scores(old.metrics, new.metrics, limits, result)
    _compare_latency(old.metrics, new.metrics, limits, result)
    frames = list(changes(old, new))
    if old.frames.keys() != new.frames.keys() or not old.frames:
        counts = f"{len(old.frames):,} and {len(new.frames):,}, {len(old.frames.keys() & new.frames.keys()):,} in both"
        result.failures.append(f"the runs hold different clouds: {counts}")
    elif len(frames) < len(old.frames) and not scored:
        result.failures.append("the runs give their boxes in different frames of reference")
    if new.metrics.get("problems"):
        result.failures.append(f"the second run is incomplete: {new.metrics['problems'][0]}")
    if old.labels and not new.labels and not scored:
        result.failures.append("the second run has no labels")
    _compare_frames(frames, scored, limits, result)
    if changed := [frame for frame in frames if frame.lost or frame.new or frame.relabelled]:
        changed.sort(key=lambda frame: (-frame.lost - frame.new, -frame.relabelled))
        rows = [[c.frame, number(c.lost), number(c.new), number(c.relabelled)] for c in changed[:shown]]
        title = f"{len(changed):,} of {len(frames):,} frames changed; the {len(rows)} that changed most"
        result.tables.append(Table(title, ["", "boxes lost", "boxes new", "points relabelled"], rows))
    return result


def _compare_frames(frames: Sequence[Change], scored: bool, limits: Limits, result: Comparison) -> None:
    boxes = sum(f.lost + f.new for f in frames), sum(f.boxes for f in frames), limits.min_box_agreement
    labels = sum(f.relabelled for f in frames), sum(f.points for f in frames), limits.min_label_agreement
    rows = []
    for kind, (changed, total, least) in (("boxes", boxes), ("labels", labels)):
        if least is None:
            least = 0 if scored else _AGREEMENT[kind]
        if total:
            share = 100 * (1 - changed / total)
            rows.append([kind, number(total), number(changed), number(share)])
            if share < least:
                result.failures.append(f"{share:.2f}% of {kind} agree, which is less than {least:g}%")
    if rows:
        result.tables.append(Table("Agreement", ["", "compared", "changed", "agree, %"], rows))


def _compare_scores(old: Metrics, new: Metrics, limits: Limits, result: Comparison) -> bool:
    """Returns whether the runs have scores in common."""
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
    return bool(rows)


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
