"""What `run` makes of its input: a bag for a bag, and a PCD for a cloud file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from point_perception.io import messages
from point_perception.io.bags.writer import STATIC_TOPIC, BagWriter
from point_perception.io.clouds import BagClouds, Cloud, Clouds
from point_perception.io.pcd import write_pcd
from point_perception.io.pointcloud2 import labelled_records
from point_perception.pipeline.result import Result

NODE = "/point_perception"
"""The bag has the node's own topics, so that one RViz layout serves both."""


@contextmanager
def labelled_writer(folder: Path, name: str, clouds: Clouds) -> Iterator[Callable[[Cloud, Result], None]]:
    """A function that stores one result under `folder`. `name` is the bag's."""

    def write_file(cloud: Cloud, result: Result) -> None:
        path = folder / f"{cloud.source}.pcd"
        path.parent.mkdir(parents=True, exist_ok=True)
        records = labelled_records(cloud.records.reshape(-1), result)
        write_pcd(path, records.reshape(cloud.records.shape) if cloud.records.ndim == 2 else records)

    if not isinstance(clouds, BagClouds):
        yield write_file
        return
    waiting = clouds.static_messages[::-1]

    def write_messages(cloud: Cloud, result: Result) -> None:
        while waiting and waiting[-1][0] <= cloud.recorded:
            time, transforms = waiting.pop()
            bag.write(STATIC_TOPIC, time, _as_ros2(transforms))
        header = messages.make_header(cloud.stamp, cloud.frame_id)
        bag.write(f"{NODE}/detections", cloud.recorded, messages.detection_array(result, header))
        bag.write(f"{NODE}/markers", cloud.recorded, messages.marker_array(result, header))
        bag.write(f"{NODE}/labeled_cloud", cloud.recorded, messages.labelled_cloud(cloud.message, result))

    with BagWriter(folder / name) as bag:
        yield write_messages
        for time, transforms in reversed(waiting):
            bag.write(STATIC_TOPIC, time, _as_ros2(transforms))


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
