"""Whether a GPU backend gives the CPU's results.

It compares boxes and labels, not tensors: FP16 changes which points are sampled, and so every tensor after that.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from point_perception.backends.base import Backend
from point_perception.engines.scans import Scan
from point_perception.errors import PerceptionError
from point_perception.evaluation.overlap import box_iou
from point_perception.evaluation.terminal import Bars
from point_perception.pipeline.pipeline import Pipeline
from point_perception.pipeline.result import Result
from point_perception.pipeline.settings import Settings

BOX_SHARE, BOX_OVERLAP, SCORE_TOLERANCE = 0.95, 0.7, 0.1
LABEL_SHARE = 0.99
_FEWEST_BOXES = 20


class Verdict(NamedTuple):
    accepted: bool
    comparison: str


def compare_boxes(expected: Sequence[Result], found: Sequence[Result], threshold: float) -> Verdict:
    """Each side's confident boxes need a twin on the other: the same class, enough 3D IoU and a like score.

    Confident means at or above the threshold. It is lowered if too few boxes reach it, so that a model that finds
    nothing in these scans cannot pass untested.
    """
    scores = np.sort(np.concatenate([result.scores for result in expected]))
    if not len(scores):
        raise PerceptionError("the scans give no box to compare: give scans with objects in the model's range")
    threshold = min(threshold, scores[-_FEWEST_BOXES:][0])
    twinned = []
    for a, b in zip(expected, found, strict=True):
        twins = box_iou(a.boxes, b.boxes)[0] >= BOX_OVERLAP
        twins &= np.array(a.classes, str)[:, None] == np.array(b.classes, str)
        twins &= abs(a.scores[:, None] - b.scores) <= SCORE_TOLERANCE
        twinned += [twins.any(1)[a.scores >= threshold], twins.any(0)[b.scores >= threshold]]
    return _verdict(np.concatenate(twinned), BOX_SHARE, "confident boxes")


def compare_labels(expected: Sequence[Result], found: Sequence[Result]) -> Verdict:
    """Points that both sides leave unlabelled do not count."""
    same = [(a.labels == b.labels)[(a.labels | b.labels) > 0] for a, b in zip(expected, found, strict=True)]
    if not sum(map(len, same)):
        raise PerceptionError("the scans give no label to compare: give scans with points in the model's range")
    return _verdict(np.concatenate(same), LABEL_SHARE, "labels")


def _verdict(agrees: np.ndarray, needed: float, what: str) -> Verdict:
    share = float(agrees.mean())
    return Verdict(share >= needed, f"{share:.2%} of {len(agrees):,} {what} agree, {needed:.0%} must")


class Reference:
    """One network of the settings on the CPU in FP32, against which other backends are judged."""

    def __init__(self, settings: Settings, role: str, scans: Sequence[Scan], bars: Bars) -> None:
        other = "segmenter" if role == "detector" else "detector"
        self._cpu = Pipeline(settings, backend="cpu", precision="fp32", score_threshold=0, **{other: None})  # type: ignore[arg-type]
        self.role, self.source = role, getattr(self._cpu, role)
        self._scans, self._bars = scans, bars

    def judge(self, backend: Backend) -> Verdict:
        found = self._results(Pipeline(self._cpu.settings, runner=backend))
        if self.role == "detector":
            return compare_boxes(self._expected, found, self.source.manifest.score_threshold)
        return compare_labels(self._expected, found)

    @cached_property
    def _expected(self) -> list[Result]:
        return self._results(self._cpu)

    def _results(self, pipeline: Pipeline) -> list[Result]:
        title = f"{self.source.manifest.name} on {pipeline.backend.name}"
        scans: Iterable[Scan] = self._bars.track(self._scans, len(self._scans), title)
        return [pipeline(*scan) for scan in scans]


def roles_of(settings: Settings) -> list[str]:
    """The networks that the settings turn on."""
    if roles := [role for role in ("detector", "segmenter") if getattr(settings, role)]:
        return roles
    raise PerceptionError("both the detector and the segmenter are 'none': there is nothing to run")
