"""Where the truth about a cloud comes from. A Truth is sent to a worker, which opens it beside a job's clouds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from point_perception.evaluation.gallery import Scene
from point_perception.io.clouds import Cloud, Clouds
from point_perception.io.detections import Boxes
from point_perception.io.recordings import Source
from point_perception.pipeline.result import Result


@dataclass(frozen=True)
class Known:
    """What is known about one cloud. None is unknown, which is not the same as no objects."""

    boxes: Boxes | None = None
    labels: NDArray[Any] | None = None
    """(N,) ids of the segmenter's classes; 0 is not scored."""
    scene: Scene | None = None
    """From a benchmark that judges boxes by rules of its own, in place of `boxes`."""


Lookup = Callable[[Cloud, Boxes, Result], Known]
"""Takes a cloud, its confident boxes and its whole result."""


class Truth:
    """Nothing is known. Subclasses know more."""

    identity = "nothing"
    """An unfinished run goes on only under the same identity and `files`."""
    files: Sequence[Path] = ()
    topics: Sequence[str] = ()
    may_have_boxes = False

    def of(self, sources: Sequence[Source]) -> "Truth":
        """As much as one job needs."""
        return self

    @contextmanager
    def opened(self, clouds: Clouds) -> Iterator[Lookup]:
        yield self.lookup

    def lookup(self, cloud: Cloud, confident: Boxes, result: Result) -> Known:
        return Known()
