"""report.html, as headless Chromium builds it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from point_perception.io import messages
from point_perception.io.bags.writer import BagWriter

ODD = '<img src=x onerror="document.title=1">&amp;[bold]'
PROBE = """<script>onload = () => document.write(JSON.stringify({
  text: document.body.innerText, title: document.title,
  pictures: [...document.images].map(image => image.naturalWidth),
  curves: document.querySelectorAll("polyline").length,
  links: [...document.querySelectorAll("[src], [href]")].map(each => (each.src || each.href).slice(0, 5)),
  scripts: document.scripts.length - 1, too_wide: document.documentElement.scrollWidth > innerWidth,
}).replaceAll("&", "&amp;").replaceAll("<", "&lt;"))</script>"""


@pytest.fixture
def rendered(tmp_path):
    """What a copy of the report shows, alone in a folder and in a narrow window."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")

    def render(report):
        (page := tmp_path / "alone" / "page.html").parent.mkdir()
        page.write_bytes(report.read_bytes() + PROBE.encode())
        quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
        flags = ["--headless", "--no-first-run", "--window-size=600,800", *(f"--disable-{name}" for name in quiet)]
        flags += [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
        done = subprocess.run(
            [chromium, *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120
        )
        shown = json.loads(html.unescape(re.search(r"\{.*\}", done.stdout)[0]))
        assert set(shown["links"]) == {"data:"} and not shown["scripts"] and not shown["too_wide"]
        assert shown["pictures"] and min(shown["pictures"]) > 500
        return shown

    return render


@pytest.mark.slow
def test_with_truth(drive, tmp_path, command, metrics_of, rendered):
    assert command("evaluate", drive, "--truth", "/truth", "--truth", "/points", "--out", tmp_path).status == 0
    shown, metrics = rendered(tmp_path / "report.html"), metrics_of(tmp_path)
    figures = metrics["detection"]["Car"]["bev"]["R11"]["all"], metrics["segmentation"]["iou"]["road"]
    for expected in (*(f"{figure:.2f}" for figure in figures), "Worst frames by boxes", "by labels", "p99"):
        assert expected in shown["text"]
    assert shown["curves"] >= 4 and len(shown["pictures"]) == 4 + 2 * 3


@pytest.mark.slow
def test_without_truth(drive, tmp_path, command, rendered):
    assert command("evaluate", drive, "--out", tmp_path).status == 0
    shown = rendered(tmp_path / "report.html")
    assert all(expected in shown["text"] for expected in ("no truth", "Labels given", "per cloud", "p99"))
    assert not shown["curves"] and len(shown["pictures"]) == 4


@pytest.mark.slow
def test_names_stay_text(scans, tmp_path, command, rendered):
    records = scans[0].points.view([(name, "<f4") for name in ("x", "y", "z", "intensity")]).ravel()
    with BagWriter(path := tmp_path / f"bag{ODD}") as bag:
        bag.write(f"/topic{ODD}", 1, messages.cloud_message(records, messages.make_header(1, f"frame{ODD}")))
    box = {"class": f"class{ODD}", "center": [5, 0, 0], "size": [1, 1, 1], "yaw": 0}
    (tmp_path / "truth.jsonl").write_text(json.dumps({"stamp": 1, "boxes": [box]}))
    outcome = command("evaluate", path, "--truth", tmp_path / "truth.jsonl", "--out", tmp_path)
    assert outcome.status == 0 and f"class{ODD}" in outcome.out
    shown = rendered(tmp_path / "report.html")
    assert shown["title"] == f"bag{ODD}" and len(shown["pictures"]) == 1
    assert all(kind + ODD in shown["text"] for kind in ("bag", "topic", "frame", "class"))
