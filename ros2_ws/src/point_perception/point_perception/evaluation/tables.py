"""metrics.json as tables of text, for the terminal and the report alike."""

from typing import Any, NamedTuple

Metrics = dict[str, Any]

VIEW_NAMES = {"3d": "3D", "bev": "bird's-eye"}


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.2f}"


def frame_name(source: str, stamp: int) -> str:
    return f"{source} at {stamp // 10**9}.{stamp % 10**9:09d}" if stamp else source


def headline_scores(metrics: Metrics) -> dict[str, float]:
    """The few figures, in percent, that say how good a run is. `compare` fails when one of them drops."""
    scores = {}
    for name, views in metrics.get("detection", {}).items():
        levels = views["3d"]["R40"]
        level = "moderate" if "moderate" in levels else "all"
        scores[f"{name} 3D AP, {level}"] = levels[level]
    if segmentation := metrics.get("segmentation"):
        scores["points right"] = segmentation["accuracy"]
        scores["mIoU"] = segmentation["miou"]
        scores["points right, coarse"] = segmentation["coarse"]["accuracy"]
    return {name: score for name, score in scores.items() if score is not None}


def detection_table(metrics: Metrics, rules: tuple[str, ...] = ("R40", "R11")) -> list[Table]:
    if not (detection := metrics.get("detection")):
        return []
    rows = []
    for name, views in detection.items():
        levels = views["3d"]["objects"]
        for view, title in VIEW_NAMES.items():
            rows += [[f"{name}, {title}, {rule}", *map(number, views[view][rule].values())] for rule in rules]
        rows.append([f"{name}, true objects", *map(number, levels.values())])
    return [Table("Average precision, %", ["", *levels], rows)]


def segmentation_table(metrics: Metrics) -> list[Table]:
    if not (fine := metrics.get("segmentation")):
        return []
    keys = {"accuracy": "points right", "miou": "mIoU", "miou_present": "mIoU of classes present"}
    views = {
        f"{len(view['iou'])} {kind}": view for kind, view in (("classes", fine), ("coarse classes", fine["coarse"]))
    }
    rows = [[name, *(number(view[key]) for key in keys)] for name, view in views.items()]
    return [Table("Segmentation, %", ["", *keys.values()], rows)]


def iou_table(segmentation: Metrics, title: str) -> Table:
    true = [sum(row) for row in segmentation["confusion"][1:]]
    rows = [[name, number(iou), number(count)] for (name, iou), count in zip(segmentation["iou"].items(), true)]
    return Table(title, ["", "IoU, %", "true points"], rows)


def latency_table(metrics: Metrics) -> list[Table]:
    if not (latency := metrics.get("latency")):
        return []
    rows = [[stage, *map(number, figures.values())] for stage, figures in latency.items()]
    return [Table("Latency per cloud, ms", ["", *latency["total"]], rows)]


def box_count_table(metrics: Metrics) -> list[Table]:
    counts = metrics["counts"]["boxes"]
    rows = [[name, number(count), number(count / metrics["frames"])] for name, count in counts.items()]
    return [
        Table(f"Boxes of score {metrics['models']['confident']:g} or more", ["", "in all", "per cloud"], rows)
    ] * bool(rows)


def label_count_table(metrics: Metrics) -> list[Table]:
    counts = sorted(metrics["counts"]["labels"].items(), key=lambda item: -item[1])
    rows = [[name, number(count), number(100 * count / metrics["points"])] for name, count in counts]
    return [Table("Labels given", ["", "points", "%"], rows)] * bool(rows)


def summary_tables(metrics: Metrics) -> list[Table]:
    """What the terminal shows."""
    scores = detection_table(metrics, ("R40",)) + segmentation_table(metrics)
    return (scores or box_count_table(metrics)) + latency_table(metrics)
