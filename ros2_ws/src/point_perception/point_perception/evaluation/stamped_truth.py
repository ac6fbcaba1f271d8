"""Truth for recordings, matched to clouds by stamp: from topics of the same bag, or from a detections.jsonl."""

import bisect
import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError
from point_perception.evaluation.truth import Known, Lookup, Truth
from point_perception.io import pointcloud2
from point_perception.io.bags.reader import decode
from point_perception.io.clouds import BagClouds, Cloud, Clouds, find_topic
from point_perception.io.detections import Boxes, Frame, read_detections
from point_perception.io.labels import pack_labels, unpack_labels
from point_perception.io.messages import CLOUD, DETECTIONS, stamp_of
from point_perception.io.recordings import Source
from point_perception.pipeline.result import Result

T = TypeVar("T")

TOLERANCE = 1_000_000
"""Nanoseconds. Enough for a stamp that has been through a float, and too little for anything to move."""


class StampedTruth(Truth):
    """`given` holds at most one source of boxes and one of labels, each a topic or a .jsonl file."""

    may_have_boxes = True

    def __init__(self, given: Sequence[str], sources: Sequence[Source]) -> None:
        self.identity = repr(sorted(given))
        self.files = [Path(text).absolute() for text in given if _is_file(text)]
        self.topics = [text for text in given if not _is_file(text)]
        if self.topics and not all(source.is_bag for source in sources):
            raise PerceptionError(f"--truth {self.topics[0]} is not a file, and cloud files have no topics")
        self._lines: dict[str, list[Frame]] = defaultdict(list)
        for frame in (frame for file in self.files for frame in read_detections(file)):
            self._lines[frame.source].append(frame)
        if self.files and not self._lines:
            raise PerceptionError(f"{self.files[0]} is empty")
        if "" in self._lines and len(sources) > 1 and not all(source.is_bag for source in sources):
            raise PerceptionError(
                f"cloud files have no stamps, so each line of {self.files[0]} needs a `source`, "
                f"such as {sources[0].name!r}"
            )
        # Names only tell recordings apart: one recording against the truth of one other needs no agreement.
        if len(sources) == 1 and len(self._lines) == 1:
            self._lines = {"": next(iter(self._lines.values()))}

    def of(self, sources: Sequence[Source]) -> "StampedTruth":
        part = copy.copy(self)
        part._lines = {name: self._lines[name] for name in ["", *(s.name for s in sources)] if name in self._lines}
        return part

    @contextmanager
    def opened(self, clouds: Clouds) -> Iterator[Lookup]:
        """All truth is read before the first cloud, so its order does not matter. Labels wait in a scratch file."""
        with TemporaryFile() as scratch:
            lines = {name: _ByStamp((f.stamp, f) for f in frames) for name, frames in self._lines.items()}
            places: _ByStamp[tuple[int, int]] = _ByStamp(())
            if isinstance(clouds, BagClouds):
                topics = [find_topic(clouds.bag, name, [DETECTIONS, CLOUD]) for name in self.topics]
                if max(Counter([t.type for t in topics] + [DETECTIONS] * len(self.files)).values(), default=0) > 1:
                    raise PerceptionError("give --truth at most one source of boxes and one of labels")
                for topic in topics:
                    messages = (decode(message) for message in clouds.bag.messages([topic.name]))
                    try:
                        if topic.type == CLOUD:
                            places = _ByStamp((stamp_of(m.header), _store_labels(m, scratch)) for m in messages)
                        else:
                            lines = {"": _ByStamp((frame.stamp, frame) for frame in map(_true_frame, messages))}
                    except PerceptionError as error:
                        raise PerceptionError(f"{clouds.bag.path}, {topic.name}: {error}") from error

            def lookup(cloud: Cloud, confident: Boxes, result: Result) -> Known:
                index = lines.get(cloud.source) or lines.get("")
                frame, place = index and index.take(cloud.stamp), places.take(cloud.stamp)
                return Known(
                    _in_frame_of(cloud, frame, clouds) if frame else None,
                    _load_labels(scratch, place, cloud, result) if place else None,
                )

            yield lookup


class _ByStamp(Generic[T]):
    """Where a stamp recurs, as in a looped bag, the second cloud with it gets the second item."""

    def __init__(self, items: Iterable[tuple[int, T]]) -> None:
        self._items: dict[int, list[T]] = defaultdict(list)
        for stamp, item in items:
            self._items[stamp].append(item)
        self._stamps, self._taken = sorted(self._items), Counter[int]()

    def take(self, stamp: int) -> T | None:
        after = bisect.bisect(self._stamps, stamp)
        nearest = min(self._stamps[max(after - 1, 0) : after + 1], key=lambda other: abs(other - stamp), default=None)
        if nearest is None or abs(nearest - stamp) > TOLERANCE:
            return None
        self._taken[nearest] += 1
        return self._items[nearest][(self._taken[nearest] - 1) % len(self._items[nearest])]


def _is_file(text: str) -> bool:
    """A topic's name has no dot."""
    return "." in Path(text).name or Path(text).is_file()


def _true_frame(message: Any) -> Frame:
    rows, classes = [], []
    for detection in message.detections:
        at, turn, size = detection.bbox.center.position, detection.bbox.center.orientation, detection.bbox.size
        rows.append([at.x, at.y, at.z, size.x, size.y, size.z, 0, turn.x, turn.y, turn.z, turn.w])
        if not detection.results:
            raise PerceptionError("a true box has no class: fill in results[0].hypothesis.class_id")
        classes.append(max(detection.results, key=lambda result: result.hypothesis.score).hypothesis.class_id.strip())
    values = np.array(rows, np.float64).reshape(-1, 11)
    if not np.isfinite(values).all():
        raise PerceptionError("a true box holds a number that is not finite")
    values[~values[:, 7:].any(axis=1), 10] = 1
    boxes = Boxes(values[:, :7], classes, np.ones(len(values)), values[:, 7:]).transformed(np.eye(4))
    return Frame("", stamp_of(message.header), message.header.frame_id, 0, boxes)


def _in_frame_of(cloud: Cloud, frame: Frame, clouds: Clouds) -> Boxes:
    if not cloud.frame_id or frame.frame_id.lstrip("/") in ("", cloud.frame_id.lstrip("/")):
        return frame.found
    if (matrix := clouds.transforms.lookup(cloud.frame_id, frame.frame_id)) is None:
        raise PerceptionError(
            f"{cloud.source}: the true boxes are in the frame {frame.frame_id!r} and the clouds in "
            f"{cloud.frame_id!r}, and /tf_static does not join them"
        )
    return frame.found.transformed(matrix)


def _store_labels(message: Any, scratch: IO[bytes]) -> tuple[int, int]:
    records = pointcloud2.records(message)
    if len(records) and "label" not in (records.dtype.names or ()):
        raise PerceptionError(f"a cloud of truth needs a field 'label'; it has {list(records.dtype.names or ())}")
    labels = records["label"] if len(records) else np.zeros(0)
    with np.errstate(invalid="ignore"):
        if not np.array_equal(labels, labels.astype(np.uint16)):
            raise PerceptionError("the field 'label' must hold class ids, without instance numbers")
    return scratch.tell(), scratch.write(pack_labels(labels))


def _load_labels(scratch: IO[bytes], place: tuple[int, int], cloud: Cloud, result: Result) -> NDArray[np.uint16]:
    scratch.seek(place[0])
    labels = unpack_labels(scratch.read(place[1]))
    if len(labels) != len(cloud.points):
        raise PerceptionError(
            f"{cloud.source}: the cloud at {cloud.stamp} has {len(cloud.points):,} points and its truth "
            f"{len(labels):,}: they must be the same points in the same order"
        )
    if len(result.label_names) < 2:
        raise PerceptionError("true labels were given, but the segmenter is turned off")
    if labels.max(initial=0) >= len(result.label_names):
        raise PerceptionError(
            f"{cloud.source}: the truth has the label {labels.max()}, but the segmenter's ids end at "
            f"{len(result.label_names) - 1}: renumber the truth"
        )
    return labels
