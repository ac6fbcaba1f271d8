"""What `run` makes of its input: a bag for a bag, and a PCD for a cloud file."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from point_perception.io import messages
from point_perception.io.bags.writer import STATIC_TOPIC, BagWriter
from point_perception.io.box_messages import detection_array, marker_array
from point_perception.io.clouds import BagClouds, Cloud, Clouds
from point_perception.io.pcd import write_pcd
from point_perception.io.pointcloud2 import labelled_records
from point_perception.pipeline.result import Result

NODE = "/point_perception"
"""The bag has the node's own topics, so that one RViz layout serves both."""

Write = Callable[[Cloud, Result], None]


@contextmanager
def labelled_writer(folder: Path, name: str, clouds: Clouds) -> Iterator[Write]:
    """A function that stores one result under `folder`, while the next cloud is processed. `name` is the bag's."""
    with ExitStack() as stack:
        write: Write = partial(_write_file, folder)
        if isinstance(clouds, BagClouds):
            write = stack.enter_context(_bag_writer(folder / name, clouds))
        thread = stack.enter_context(ThreadPoolExecutor(1))
        writing = thread.submit(lambda: None)

        def start(cloud: Cloud, result: Result) -> None:
            nonlocal writing
            writing.result()
            writing = thread.submit(write, cloud, result)

        yield start
        writing.result()


def _write_file(folder: Path, cloud: Cloud, result: Result) -> None:
    path = folder / f"{cloud.source}.pcd"
    path.parent.mkdir(parents=True, exist_ok=True)
    records = labelled_records(cloud.records.reshape(-1), result)
    write_pcd(path, records.reshape(cloud.records.shape) if cloud.records.ndim == 2 else records)


@contextmanager
def _bag_writer(path: Path, clouds: BagClouds) -> Iterator[Write]:
    waiting = deque(clouds.static_messages)

    def write_transforms(until: float) -> None:
        while waiting and waiting[0][0] <= until:
            time, transforms = waiting.popleft()
            bag.write(STATIC_TOPIC, time, _as_ros2(transforms))

    def write(cloud: Cloud, result: Result) -> None:
        write_transforms(cloud.recorded)
        header = messages.make_header(cloud.stamp, cloud.frame_id)
        bag.write(f"{NODE}/detections", cloud.recorded, detection_array(result, header))
        bag.write(f"{NODE}/markers", cloud.recorded, marker_array(result, header))
        bag.write(f"{NODE}/labeled_cloud", cloud.recorded, messages.labelled_cloud(cloud.message, result))

    with BagWriter(path) as bag:
        yield write
        write_transforms(math.inf)


def _as_ros2(message: Any) -> Any:
    """A TFMessage that may be ROS 1's, whose headers differ."""
    transforms = [
        messages.bag_message(
            "geometry_msgs/msg/TransformStamped",
            header=messages.make_header(messages.stamp_of(stamped.header), stamped.header.frame_id),
            child_frame_id=stamped.child_frame_id,
            transform=stamped.transform,
        )
        for stamped in message.transforms
    ]
    return messages.bag_message(messages.TRANSFORMS, transforms=transforms)
