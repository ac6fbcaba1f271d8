"""The folder that a run writes to. Only the names below are ever created or removed in it."""

import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from point_perception.errors import PerceptionError

DETECTIONS = "detections.jsonl"
LABELS = "labels.zst"
METRICS = "metrics.json"
REPORT = "report.html"
LABELLED = "labelled"
KITTI_RESULTS = "kitti_results"
UNFINISHED = ".unfinished"
"""A folder for each finished job, kept until the whole run has succeeded."""

METRICS_FORMAT = 1
"""Rises only if a key of metrics.json changes its meaning. New keys may come at any time."""


class Outputs:
    """`also` names further files or folders that the caller writes there."""

    def __init__(self, folder: Path, overwrite: bool = False, also: Sequence[str] = ()) -> None:
        self.folder, self._overwrite = folder.absolute(), overwrite
        self.unfinished = self.folder / UNFINISHED
        names = (DETECTIONS, LABELS, METRICS, REPORT, LABELLED, KITTI_RESULTS, UNFINISHED, *also)
        self._owned = [self.folder / name for name in names]
        if folder.exists() and not folder.is_dir():
            raise PerceptionError(f"--out {folder} is a file: give a folder")

    def check(self, inputs: Iterable[Path], plan: str = "", parts: Iterable[Path] = ()) -> None:
        """Refuse to touch an input, or earlier results unasked.

        An unfinished run goes on if it has the same `plan`, and if none of its finished jobs is missing from `parts`.
        """
        owned, folder = {path.parent.resolve() / path.name for path in self._owned}, self.folder.resolve()
        for given in inputs:
            place = given.resolve()
            if owned.intersection([place, *place.parents]):
                raise PerceptionError(f"the results would replace the input {given}: choose another --out")
            if place == folder or place in folder.parents:
                raise PerceptionError(f"--out lies in the input {given}: choose another")
        file, finished = self.unfinished / "plan", {part.stem for part in self.unfinished.glob("*.*")}
        same = plan and file.is_file() and file.read_text(encoding="utf-8") == plan
        earlier = [path for path in self._owned if path.exists() or path.is_symlink()]
        if earlier and not self._overwrite and not (same and finished <= {part.stem for part in parts}):
            raise PerceptionError(f"{earlier[0]} exists already: choose another --out, or add --overwrite")

    def begin(self, plan: str = "") -> None:
        """After `check`: clear the way."""
        for path in self._owned if self._overwrite else ():
            remove(path)
        self.unfinished.mkdir(parents=True, exist_ok=True)
        (self.unfinished / "plan").write_text(plan, encoding="utf-8")

    def join(self, parts: Sequence[Path], name: str) -> None:
        """Concatenate the parts' files of that name, if they have it."""
        if pieces := [part / name for part in parts if (part / name).exists()]:
            with (self.folder / name).open("wb") as whole:
                for piece in pieces:
                    with piece.open("rb") as file:
                        shutil.copyfileobj(file, whole)

    def collect_labelled(self, part: Path) -> None:
        """Move a finished part's bag or clouds to their place."""
        for file in sorted(path for path in (part / LABELLED).rglob("*") if path.is_file()):
            target = self.folder / file.relative_to(part)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        text = json.dumps({"format": METRICS_FORMAT} | metrics, indent=1, allow_nan=False)
        (self.folder / METRICS).write_text(text + "\n", encoding="utf-8")

    def finish(self) -> None:
        remove(self.unfinished)


def is_output(path: Path) -> bool:
    """Whether a folder holds the labelled clouds of some run, which a search for inputs passes over."""
    return path.name == LABELLED and any(path.with_name(name).exists() for name in (METRICS, UNFINISHED))


def remove(path: Path) -> None:
    """A file, a link or a whole folder; never what a link points to."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def read_metrics(path: Path) -> dict[str, Any]:
    try:
        metrics = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise PerceptionError(f"{path} is truncated or damaged: {error}") from error
    if not isinstance(metrics, dict) or not isinstance(metrics.get("format"), int):
        raise PerceptionError(f"{path} was not written by point-perception")
    if metrics["format"] > METRICS_FORMAT:
        raise PerceptionError(f"{path} was written by a later release: upgrade point-perception")
    return metrics
