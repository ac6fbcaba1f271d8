"""What surrounds the pipeline: reading a cloud, and encoding its result."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from point_perception.benchmark.frames import as_message
from point_perception.benchmark.operators import resized
from point_perception.benchmark.timing import Line, side_by_side
from point_perception.io import messages
from point_perception.io.bags.reader import Bag
from point_perception.io.bags.writer import POINTS_TOPIC, BagWriter
from point_perception.io.box_messages import detection_array, marker_array
from point_perception.io.clouds import BagClouds
from point_perception.io.files import read_cloud
from point_perception.io.pcd import write_pcd
from point_perception.io.pointcloud2 import records
from point_perception.ops.cpu.arrays import F32
from point_perception.pipeline.pipeline import Pipeline
from point_perception.pipeline.result import Result


def file_lines(pipeline: Pipeline, points: F32, sizes: tuple[int, ...], seconds: float) -> Iterator[Line]:
    """Files are read from the page cache."""
    for size in sizes:
        cloud = resized(points, size)
        message = as_message(cloud)
        with tempfile.TemporaryDirectory() as scratch:
            write_pcd(pcd := Path(scratch, "cloud.pcd"), records(message))
            with BagWriter(bag := Path(scratch, "bag")) as writer:
                writer.write(POINTS_TOPIC, 0, message)
            runs: dict[str, Callable[[], object]] = {
                "Read a PCD": partial(read_cloud, pcd),
                "Open and read a bag": partial(_read_bag, bag),
                "Encode the outputs": partial(_encode, message, pipeline(cloud)),
            }
            timings = side_by_side(runs, seconds / 2)
        yield from (Line(f"{work}, {size:,} points", timing, 0) for work, timing in timings.items())


def _read_bag(path: Path) -> None:
    with Bag(path) as bag:
        list(BagClouds(bag, path.name, None, None))


def _encode(message: Any, result: Result) -> None:
    messages.serialize(messages.labelled_cloud(message, result))
    marker_array(result, message.header)
    detection_array(result, message.header)
