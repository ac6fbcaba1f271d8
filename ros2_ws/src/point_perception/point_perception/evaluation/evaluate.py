"""The `evaluate` command: replay, score, and write metrics.json and report.html."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from point_perception import __version__
from point_perception.errors import PerceptionError
from point_perception.evaluation.dataset_truth import KittiTruth, SemanticKittiTruth, kitti_scenes
from point_perception.evaluation.gallery import Exhibit, Gallery
from point_perception.evaluation.kitti import KittiFolder, is_kitti
from point_perception.evaluation.kitti_ap import CLASSES, kitti_ap
from point_perception.evaluation.kitti_objects import KittiObjects, read_objects
from point_perception.evaluation.outputs import DETECTIONS, KITTI_RESULTS, REPORT, Outputs, is_output, remove
from point_perception.evaluation.precision import RECALLS
from point_perception.evaluation.replay import Options, Replayed, replay
from point_perception.evaluation.report import render_report
from point_perception.evaluation.scoring import merge_scores
from point_perception.evaluation.semantickitti import SemanticKittiFolder, is_semantickitti
from point_perception.evaluation.stamped_truth import StampedTruth
from point_perception.evaluation.tables import Metrics
from point_perception.evaluation.truth import Truth
from point_perception.io.detections import Frame, read_detections
from point_perception.io.recordings import Source, find_sources
from point_perception.pipeline.settings import Settings

_CONFIDENT_RESULT = 0.3
"""Result files name no threshold. This one picks the boxes to count and draw; AP uses all."""


def evaluate(
    data: Sequence[Path],
    out: Path,
    settings: Settings,
    options: Options | None = None,
    *,
    split: str | None = None,
    truth: Sequence[str] = (),
) -> Metrics:
    """Score the pipeline on one KITTI or SemanticKITTI folder, or on recordings. Returns metrics.json's content."""
    options = options or Options()
    outputs, root = Outputs(out, options.overwrite), data[0].absolute()
    if any(is_kitti(path) or is_semantickitti(path) for path in data):
        if len(data) > 1 or truth or options.topic:
            raise PerceptionError("a KITTI or SemanticKITTI folder is scored alone, without --truth or --topic")
        if is_kitti(root):
            return _on_kitti(KittiFolder(root, split), outputs, settings, options)
        if not settings.segmenter:
            raise PerceptionError("SemanticKITTI scores labels, but the segmenter is turned off")
        folder = SemanticKittiFolder(root, split)
        replayed = replay(_scans(folder), outputs, settings, options, SemanticKittiTruth(folder))
        return _finish(outputs, f"SemanticKITTI, split {folder.split}", *_scored(replayed))
    sources = find_sources(data, is_output)
    if split:
        raise PerceptionError(f"--split is for KITTI and SemanticKITTI folders, and {data[0]} is neither")
    replayed = replay(sources, outputs, settings, options, StampedTruth(truth, sources) if truth else Truth())
    metrics, exhibits = _scored(replayed)
    if truth:
        for summary in replayed.parts.values():
            if summary.scores and not (summary.scores.box_frames or summary.scores.label_frames) and summary.topic:
                metrics["problems"].append(f"{summary.name}: no truth has its name and a stamp of one of its clouds")
        if not any(metrics["scored"].values()) and not metrics["problems"]:
            metrics["problems"].append("no truth has the `source` of one of the cloud files and the stamp 0")
    return _finish(outputs, ", ".join(path.resolve().name for path in data), metrics, exhibits)


def evaluate_results(
    root: Path, results: Path, out: Path, split: str | None = None, overwrite: bool = False
) -> Metrics:
    """Score KITTI result files. Needs only the labels and the split."""
    outputs, data = Outputs(out, overwrite), KittiFolder(root, split)
    if not data.labelled:
        raise PerceptionError(f"{data.folder} has no label_2 folder, so there is nothing to score against")
    results = results / "data" if (results / "data").is_dir() else results
    if not results.is_dir():
        raise PerceptionError(f"--results {results} is not a folder")
    files = {frame: results / f"{frame}.txt" for frame in data.frames}
    if missing := [file for file in files.values() if not file.is_file()]:
        raise PerceptionError(
            f"{missing[0]} is missing ({len(missing):,} of {len(files):,} frames of split {data.split!r} have no "
            "result): a frame with no boxes needs an empty file"
        )
    outputs.check([files[data.frames[0]], data.folder / "label_2" / data.frames[0]])
    truth = {frame: data.objects(frame) for frame in files}
    found = {frame: read_objects(file, scored=True) for frame, file in files.items()}
    confident = {frame: (truth[frame], each.take(each.scores >= _CONFIDENT_RESULT)) for frame, each in found.items()}
    gallery, counts = Gallery(), Counter(name for _, objects in confident.values() for name in objects.names)
    for frame, scene in zip(confident, kitti_scenes(data, confident, CLASSES), strict=True):
        gallery.offer(scene, frame)
    exhibits = gallery.exhibits()
    outputs.begin()
    lines = (Frame(frame, 0, "kitti_camera", 0, objects.upright).to_line() for frame, objects in found.items())
    (outputs.folder / DETECTIONS).write_text("".join(lines), encoding="utf-8")
    metrics = {
        "version": __version__,
        "models": {"detector": f"the files in {results}", "confident": _CONFIDENT_RESULT},
        "problems": [],
        "frames": len(files),
        "counts": {"boxes": dict(sorted(counts.items())), "labels": {}},
    }
    metrics |= _kitti_metrics(truth, found, CLASSES)
    return _finish(outputs, f"KITTI, split {data.split}", metrics, exhibits)


def _on_kitti(data: KittiFolder, outputs: Outputs, settings: Settings, options: Options) -> Metrics:
    if not settings.detector:
        raise PerceptionError("KITTI scores boxes, but the detector is turned off")
    sources = _scans(data)
    calibrations = {frame: data.calibration(frame) for frame in data.frames}
    truth = {frame: data.objects(frame) for frame in data.frames if data.labelled}
    replayed = replay(sources, outputs, settings, options, KittiTruth(data))
    metrics, exhibits = _scored(replayed)
    results, found = outputs.folder / KITTI_RESULTS, {}
    remove(results)
    results.mkdir()
    for line in read_detections(outputs.folder / DETECTIONS):
        found[line.source] = calibrations[line.source].to_objects(
            line.found.boxes, line.found.classes, line.found.scores
        )
        (results / f"{line.source}.txt").write_text(found[line.source].to_text(), encoding="utf-8")
    if truth:
        metrics |= _kitti_metrics(truth, found, next(s.scores.classes for s in replayed.parts.values() if s.scores))
    return _finish(outputs, f"KITTI, split {data.split}", metrics, exhibits)


def _scans(data: KittiFolder | SemanticKittiFolder) -> list[Source]:
    sources = [Source(frame, data.scan_path(frame)) for frame in data.frames]
    if missing := [source.path for source in sources if not source.path.is_file()]:
        raise PerceptionError(f"{missing[0]} is missing ({len(missing):,} of {len(sources):,} scans are)")
    return sources


def _kitti_metrics(
    truth: Mapping[str, KittiObjects], found: Mapping[str, KittiObjects], classes: Sequence[str]
) -> Metrics:
    true_classes = Counter(name for frame in found for name in truth[frame].names)
    return {
        "detection": kitti_ap([truth[frame] for frame in found], list(found.values()), classes),
        "true_classes": dict(sorted(true_classes.items())),
        "scored": {"boxes": len(found), "labels": 0},
    }


def _scored(replayed: Replayed) -> tuple[Metrics, list[Exhibit]]:
    metrics, exhibits = merge_scores({part: s.scores for part, s in replayed.parts.items() if s.scores})
    return replayed.metrics | metrics, exhibits


def _notes(metrics: Metrics) -> list[str]:
    """What a reader could otherwise miss."""
    notes = [
        f"Only {count:,} of {metrics['frames']:,} clouds have true {kind}; the others are not scored."
        for kind, count in metrics["scored"].items()
        if 0 < count < metrics["frames"]
    ]
    scored = {name.lower() for name in metrics.get("detection", ())}
    if others := [
        f"{name} ({n:,})" for name, n in metrics.get("true_classes", {}).items() if name.lower() not in scored
    ]:
        notes.append(f"True classes that the detector lacks are not scored: {', '.join(others)}.")
    objects = {name: views["3d"]["objects"].get("moderate", 0) for name, views in metrics.get("detection", {}).items()}
    if few := [name for name, count in objects.items() if 0 < count < len(RECALLS)]:
        notes.append(f"With fewer than {len(RECALLS)} true objects, KITTI's AP cannot reach 100: {', '.join(few)}.")
    if not any(metrics["scored"].values()):
        notes.append("There is no truth, so nothing is scored.")
    return notes


def _finish(outputs: Outputs, title: str, metrics: Metrics, exhibits: Sequence[Exhibit]) -> Metrics:
    worst: list[Any] = [
        e.model_dump(include={"kind", "source", "stamp", "caption"}) for e in exhibits if e.kind != "samples"
    ]
    metrics = {"data": title} | metrics | {"notes": _notes(metrics), "worst_frames": worst}
    outputs.write_metrics(metrics)
    (outputs.folder / REPORT).write_text(render_report(metrics, exhibits), encoding="utf-8")
    if not metrics["problems"]:
        outputs.finish()
    return metrics
