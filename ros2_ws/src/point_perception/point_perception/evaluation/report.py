"""report.html: one file, with no script and nothing to fetch."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, tostring

from point_perception.evaluation import markup, tables
from point_perception.evaluation.gallery import Exhibit
from point_perception.evaluation.markup import tag
from point_perception.evaluation.tables import Metrics, Table

_STYLE = """
:root { color-scheme: light dark; --line: #8884; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1340px; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; margin-bottom: .2rem; } h2 { font-size: 1.25rem; margin: 2rem 0 .6rem; }
h1, p, figcaption { overflow-wrap: anywhere; }
.cards { display: flex; flex-wrap: wrap; gap: 12px; align-items: flex-start; margin-bottom: 12px; }
.card { border: 1px solid var(--line); border-radius: 8px; padding: 10px; margin: 0; overflow-x: auto;
  box-sizing: border-box; max-width: 100%; }
.headline { font-size: 1.8rem; font-weight: 600; } .headline + div, .quiet { opacity: .7; }
.problem, .note { border-left: 4px solid #d1242f; padding: .3rem .8rem; background: #8881; }
.note { border-color: #d9a50d; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
caption, figcaption { font-weight: 600; text-align: left; padding-bottom: 4px; }
caption { white-space: nowrap; }
td, th { padding: 2px 10px; text-align: right; font-weight: 400; border-bottom: 1px solid var(--line); }
th:first-child { text-align: left; padding-left: 0; }
.confusion td, .confusion th + th { padding: 2px; min-width: 26px; text-align: center; font-size: 13px; }
.confusion th { vertical-align: bottom; } .confusion span { writing-mode: vertical-rl; rotate: 180deg; }
svg { font-size: 11px; fill: currentColor; max-width: 100%; } .grid { stroke: var(--line); }
.pictures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 520px), 1fr)); gap: 12px; }
img { width: 100%; display: block; border-radius: 4px; }
"""
_GALLERIES = {
    "boxes": ("Worst frames by boxes", "Confident boxes against true ones, judged in 3D as for AP. x points right."),
    "labels": ("Worst frames by labels", "Predicted labels, then true ones."),
    "samples": ("Frames with the most boxes", "Points are coloured by their predicted label. x points right."),
}


def render_report(metrics: Metrics, exhibits: Sequence[Exhibit]) -> str:
    models = metrics["models"]
    ran = [f"{role}: {models[role]}" for role in ("detector", "segmenter", "backend") if models.get(role)]
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", metrics["data"]),
        tag("style", _STYLE),
    )
    counts = tables.box_count_table(metrics) + tables.label_count_table(metrics) + _run_tables(metrics)
    body = tag(
        "body",
        tag("h1", metrics["data"]),
        tag("p", " · ".join([*ran, f"Point Perception {metrics['version']}"]), class_="quiet"),
        (tag("p", problem, class_="problem") for problem in metrics["problems"]),
        (tag("p", note, class_="note") for note in metrics["notes"]),
        _headlines(metrics),
        _detection(metrics),
        _segmentation(metrics),
        _latency(metrics),
        _pictures(exhibits),
        _section("Counts and settings", [markup.table(table) for table in counts]),
    )
    return "<!doctype html>\n" + tostring(tag("html", head, body, lang="en"), "unicode", method="html")


def _section(title: str, *rows: Sequence[Element]) -> list[Element]:
    return [tag("h2", title), *(tag("div", row, class_="cards") for row in rows)] if any(rows) else []


def _headlines(metrics: Metrics) -> Element:
    figures = {"clouds": metrics["frames"]} | tables.headline_scores(metrics)
    if "latency" in metrics:
        figures["median ms per cloud"] = metrics["latency"]["total"]["p50"]
    cards = (
        tag("div", tag("div", tables.number(value), class_="headline"), tag("div", name), class_="card")
        for name, value in figures.items()
    )
    return tag("div", cards, class_="cards")


def _detection(metrics: Metrics) -> list[Element]:
    charts = [
        markup.precision_chart(
            f"{name}, {title}",
            {level: views[view]["precision"][level] for level, count in views[view]["objects"].items() if count},
        )
        for view, title in tables.VIEW_NAMES.items()
        for name, views in metrics.get("detection", {}).items()
        if any(views[view]["objects"].values())
    ]
    cards = [markup.table(table) for table in tables.detection_table(metrics)]
    return _section("Boxes", cards and [*cards, tag("div", charts, class_="cards", style="flex: 1 1 320px")])


def _segmentation(metrics: Metrics) -> list[Element]:
    if not (fine := metrics.get("segmentation")):
        return []
    rows = [
        [
            markup.table(tables.iou_table(view, title)),
            markup.confusion_table("Truth (rows) by prediction, % of the row", view["names"], view["confusion"]),
        ]
        for title, view in (("Classes", fine), ("Coarse classes", fine["coarse"]))
    ]
    return _section("Labels", [markup.table(table) for table in tables.segmentation_table(metrics)], *rows)


def _latency(metrics: Metrics) -> list[Element]:
    cards = [markup.table(table) for table in tables.latency_table(metrics)]
    return _section("Latency", cards and [*cards, markup.latency_chart(metrics["latency"])])


def _pictures(exhibits: Sequence[Exhibit]) -> list[Element]:
    parts = []
    for kind, (title, key) in _GALLERIES.items():
        if figures := [_figure(e, picture) for e in exhibits if e.kind == kind for picture in e.pictures]:
            parts += [tag("h2", title), tag("p", key, class_="quiet"), tag("div", figures, class_="pictures")]
    return parts


def _figure(exhibit: Exhibit, picture: str) -> Element:
    caption = f"{tables.frame_name(exhibit.source, exhibit.stamp)}: {exhibit.caption}"
    image = tag("img", src=f"data:image/png;base64,{picture}", alt=f"From above: {caption}")
    return tag("figure", tag("figcaption", caption), image, class_="card")


def _run_tables(metrics: Metrics) -> list[Table]:
    bags = [
        [name, bag["topic"] or "-", bag["frame_id"] or "-", tables.number(bag["frames"])]
        for name, bag in metrics.get("bags", {}).items()
    ]
    settings = [[name, str(value)] for name, value in metrics.get("settings", {}).items() if value is not None]
    both = [Table("Bags", ["", "topic", "frame", "clouds"], bags), Table("Settings", ["", "value"], settings)]
    return [table for table in both if table.rows]
