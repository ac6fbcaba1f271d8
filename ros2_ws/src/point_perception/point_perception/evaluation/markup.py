"""The parts of a report, as an element tree: whatever a name holds, it is written as text."""

from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element

from point_perception.evaluation.tables import Table

_SERIES = ("#1f6feb", "#d9730d", "#1a9c5b", "#a347d1")
_DASHES = ("none", "7 3", "2 3", "9 3 2 3")


def tag(name: str, /, *content: str | Element | Iterable[Element], **attributes: object) -> Element:
    """An element. Text comes before children; `class_` and `font_size` become `class` and `font-size`."""
    element = Element(name, {key.strip("_").replace("_", "-"): str(value) for key, value in attributes.items()})
    for item in content:
        if isinstance(item, str):
            element.text = item
        else:
            element.extend([item] if isinstance(item, Element) else list(item))
    return element


def table(source: Table) -> Element:
    head = tag("tr", (tag("th", heading) for heading in source.headings))
    rows = (tag("tr", tag("th", row[0]), (tag("td", cell) for cell in row[1:])) for row in source.rows)
    return tag("div", tag("table", tag("caption", source.title), head, rows), class_="card")


def precision_chart(title: str, curves: Mapping[str, Sequence[float]]) -> Element:
    """Precision, in percent, at even steps of recall from 0 to 100."""
    left, top, width, height = 44, 10, 240, 170
    parts = []
    for step in range(0, 101, 25):
        x, y = left + width * step / 100, top + height * (1 - step / 100)
        parts += [
            tag("path", d=f"M{left} {y}h{width}M{x} {top}v{height}", class_="grid"),
            tag("text", str(step), x=left - 6, y=y + 4, text_anchor="end"),
            tag("text", str(step), x=x, y=top + height + 15, text_anchor="middle"),
        ]
    parts.append(tag("text", "recall, %", x=left + width / 2, y=top + height + 31, text_anchor="middle"))
    parts.append(
        tag("text", "precision, %", transform=f"translate(11 {top + height / 2})rotate(-90)", text_anchor="middle")
    )
    for index, (name, precision) in enumerate(curves.items()):
        stroke = {"stroke": _SERIES[index], "stroke_dasharray": _DASHES[index], "stroke_width": 2, "fill": "none"}
        steps = len(precision) - 1
        points = (f"{left + width * i / steps:.1f},{top + height * (1 - p / 100):.1f}" for i, p in enumerate(precision))
        x, y = left + 125 * (index % 2), top + height + 50 + 16 * (index // 2)
        parts += [
            tag("polyline", points=" ".join(points), **stroke),
            tag("path", d=f"M{x} {y - 4}h20", **stroke),
            tag("text", name, x=x + 25, y=y),
        ]
    chart = tag("svg", parts, viewBox="0 0 300 254", width=265, role="img", aria_label=title)
    return tag("figure", tag("figcaption", title), chart, class_="card")


def latency_chart(latency: Mapping[str, Mapping[str, float]]) -> Element:
    longest = max(figures["p99"] for figures in latency.values()) or 1
    parts = []
    for row, (stage, figures) in enumerate(latency.items()):
        parts += [
            tag("text", stage, x=84, y=26 * row + 17, text_anchor="end"),
            tag(
                "rect",
                x=92,
                y=26 * row + 4,
                width=300 * figures["p99"] / longest,
                height=18,
                fill=_SERIES[0],
                opacity=0.3,
            ),
            tag("rect", x=92, y=26 * row + 4, width=300 * figures["p50"] / longest, height=18, fill=_SERIES[0]),
        ]
    title = "Median (dark) and 99th percentile (light)"
    chart = tag("svg", parts, viewBox=f"0 0 400 {26 * len(latency)}", width=400, role="img", aria_label=title)
    return tag("figure", tag("figcaption", title), chart, class_="card")


def confusion_table(title: str, names: Sequence[str], confusion: Sequence[Sequence[int]]) -> Element:
    """Each true class's points, in percent, by the label that they were given."""

    def cell(count: int, total: int) -> Element:
        share = count / total
        style = f"background:rgba(31,111,235,{share:.2f})" + (";color:#fff" if share > 0.6 else "")
        return tag("td", f"{100 * share:.0f}" if share >= 0.005 else "", style=style, title=f"{count:,} points")

    head = tag("tr", tag("th"), (tag("th", tag("span", name)) for name in names))
    rows = (
        tag("tr", tag("th", name), (cell(count, sum(row)) for count in row))
        for name, row in zip(names[1:], confusion[1:], strict=True)
        if any(row)
    )
    return tag("div", tag("table", tag("caption", title), head, rows, class_="confusion"), class_="card")
