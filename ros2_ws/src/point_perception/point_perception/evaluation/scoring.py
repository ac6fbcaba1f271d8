"""Results against truth: frame by frame in a job, then all jobs together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter

from point_perception.errors import PerceptionError
from point_perception.evaluation.gallery import Exhibit, Gallery, Scene, box_scene, draw_boxes, draw_labels, worst
from point_perception.evaluation.matching import mistakes
from point_perception.evaluation.range_ap import RangeTally
from point_perception.evaluation.segmentation import confusion_matrix, segmentation_metrics
from point_perception.evaluation.truth import Lookup
from point_perception.io.clouds import Cloud
from point_perception.io.detections import Boxes
from point_perception.pipeline.result import Result

_EXHIBITS = TypeAdapter(list[Exhibit])


class Scores(BaseModel):
    """One job's scores, but for its tally of boxes and its pictures, which lie in files beside them."""

    classes: list[str]
    box_frames: int = 0
    label_frames: int = 0
    true_classes: dict[str, int] = {}
    label_names: list[str] = []
    label_groups: list[str] = []
    confusion: list[list[int]] = []


class Scorer:
    def __init__(self, lookup: Lookup, classes: Sequence[str], confident: float) -> None:
        self._lookup, self._confident = lookup, confident
        self._scores, self._tally = Scores(classes=list(classes)), RangeTally.empty(len(classes))
        self._true_classes, self._gallery = Counter[str](), Gallery()
        self._confusion: Any = 0

    def add(self, cloud: Cloud, result: Result) -> None:
        confident = Boxes.of(result).take(result.scores >= self._confident)
        known, points = self._lookup(cloud, confident, result), cloud.points
        scenes = [known.scene] if known.scene else []
        if known.boxes is not None:
            scenes.append(self._add_boxes(points, known.boxes, Boxes.of(result), confident))
        if known.labels is not None:
            scenes.append(self._add_labels(points, known.labels, result))
        for scene in scenes or [_sample(points, confident, result)]:
            self._gallery.offer(scene, cloud.source, cloud.stamp)

    def finish(self, part: Path) -> Scores:
        if self._scores.box_frames:
            np.savez_compressed(part / "tally.npz", **vars(self._tally))
        (part / "pictures.json").write_bytes(_EXHIBITS.dump_json(self._gallery.exhibits()))
        self._scores.true_classes = self._true_classes
        self._scores.confusion = self._confusion.tolist() if self._scores.label_frames else []
        return self._scores

    def _add_boxes(self, points: NDArray[np.float32], truth: Boxes, found: Boxes, confident: Boxes) -> Scene:
        if not self._scores.classes:
            raise PerceptionError("true boxes were given, but the detector is turned off")
        self._scores.box_frames += 1
        self._true_classes.update(truth.classes)
        self._tally.add(self._scores.classes, truth, found)
        missed, false = mistakes(truth, confident)
        missed &= truth.among(self._scores.classes)
        return box_scene(int(missed.sum()), int(false.sum()), lambda: draw_boxes(points, confident, truth))

    def _add_labels(self, points: NDArray[np.float32], truth: NDArray[Any], result: Result) -> Scene:
        self._scores.label_frames += 1
        self._scores.label_names, self._scores.label_groups = list(result.label_names), list(result.label_groups)
        confusion = confusion_matrix(truth, result.labels, len(result.label_names))
        self._confusion += confusion
        wrong = 100 * (confusion[1:].sum() - np.trace(confusion[1:, 1:])) / max(confusion[1:].sum(), 1)
        panels = {"predicted": result.labels, "true": truth}
        caption = f"{wrong:.1f}% of points wrong"
        return Scene("labels", wrong, caption, lambda: [draw_labels(points, panels[t], result, t) for t in panels])


def _sample(points: NDArray[np.float32], found: Boxes, result: Result) -> Scene:
    caption = f"{len(found.classes)} boxes, {len(points):,} points"
    return Scene(
        "samples", len(found.classes), caption, lambda: [draw_labels(points, result.labels, result, "", found)]
    )


def merge_scores(parts: Mapping[Path, Scores]) -> tuple[dict[str, Any], list[Exhibit]]:
    """The parts of metrics.json that need truth, and the pictures for the report."""
    metrics: dict[str, Any] = {}
    exhibits: list[Exhibit] = []
    classes, true_classes = next(iter(parts.values())).classes, Counter[str]()
    tally = RangeTally.empty(len(classes))
    for part, scores in parts.items():
        exhibits = worst(exhibits + _EXHIBITS.validate_json((part / "pictures.json").read_bytes()))
        true_classes.update(scores.true_classes)
        if scores.box_frames:
            with np.load(part / "tally.npz") as stored:
                tally = RangeTally(tally.objects + stored["objects"], tally.outcomes + stored["outcomes"])
    scored = {"boxes": sum(s.box_frames for s in parts.values()), "labels": sum(s.label_frames for s in parts.values())}
    if scored["boxes"]:
        metrics |= {"detection": tally.metrics(classes), "true_classes": dict(sorted(true_classes.items()))}
    if labelled := [scores for scores in parts.values() if scores.label_frames]:
        confusion = np.sum([scores.confusion for scores in labelled], axis=0)
        metrics["segmentation"] = segmentation_metrics(confusion, labelled[0].label_names, labelled[0].label_groups)
    return metrics | {"scored": scored}, exhibits
