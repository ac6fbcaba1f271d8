"""Writing ROS 2 bags."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from ruamel.yaml import YAML

from point_perception.errors import PerceptionError
from point_perception.geometry import Floats
from point_perception.io import messages
from point_perception.io.bags.mcap_writer import McapWriter
from point_perception.io.bags.reader import METADATA
from point_perception.io.box_messages import FoundBoxes, detection_array
from point_perception.io.detections import Boxes

STATIC_TOPIC = "/tf_static"
POINTS_TOPIC = "/points"
TRUTH_TOPIC = "/truth"

_UNLIMITED = "{sec: 9223372036, nsec: 854775807}"
_LATCHED = (
    "- {history: 1, depth: 100, reliability: 1, durability: 1, liveliness: 1, avoid_ros_namespace_conventions: false, "
    f"deadline: {_UNLIMITED}, lifespan: {_UNLIMITED}, liveliness_lease_duration: {_UNLIMITED}}}"
)
"""Reliable and transient local, as rosbag2 writes it."""


class BagWriter(AbstractContextManager["BagWriter"]):
    """A new rosbag2 folder with one MCAP file, which carries its message definitions.

    The metadata has Humble's version, which later distributions read too.
    """

    def __init__(self, path: Path) -> None:
        if path.exists():
            raise PerceptionError(f"{path} exists already: remove it or choose another place")
        path.mkdir(parents=True)
        self._path = path / f"{path.name}.mcap"
        self._file = self._path.open("wb")
        self._mcap = McapWriter(self._file)
        self._topics: dict[str, tuple[int, dict[str, str]]] = {}

    def write(self, topic: str, time_ns: int, message: Any) -> None:
        """Add a message of `messages.typestore()`. /tf_static is recorded as latched, as its readers require."""
        if topic not in self._topics:
            kind, qos = message.__msgtype__, {"offered_qos_profiles": _LATCHED if topic == STATIC_TOPIC else ""}
            definition, _ = messages.typestore().generate_msgdef(kind, ros_version=2)
            described = {"name": topic, "type": kind, "serialization_format": "cdr"} | qos
            self._topics[topic] = self._mcap.add_channel(topic, kind, definition, qos), described
        self._mcap.write(self._topics[topic][0], max(time_ns, 0), messages.serialize(message))

    def __exit__(self, *exception: object) -> None:
        with self._file:
            self._mcap.finish()
        counts = self._mcap.counts

        def span() -> dict[str, Any]:
            start, duration = self._mcap.first, self._mcap.last - self._mcap.first
            times = {"starting_time": {"nanoseconds_since_epoch": start}, "duration": {"nanoseconds": duration}}
            return times | {"message_count": counts.total()}

        information = {"version": 5, "storage_identifier": "mcap"} | span()
        information |= {
            "topics_with_message_count": [
                {"topic_metadata": described, "message_count": counts[channel]}
                for channel, described in self._topics.values()
            ],
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._path.name],
            "files": [{"path": self._path.name} | span()],
        }
        yaml = YAML()
        yaml.width = 4096
        yaml.dump({"rosbag2_bagfile_information": information}, self._path.with_name(METADATA))


class LabelledScan(NamedTuple):
    """A scan and what is known to be in it."""

    stamp_ns: int
    points: NDArray[np.float32]
    labels: NDArray[Any] | None = None
    boxes: Floats | None = None
    classes: Sequence[str] = ()


def write_truth_bag(path: Path, scans: Iterable[LabelledScan], frame_id: str = "lidar") -> None:
    """A bag to evaluate on: clouds on POINTS_TOPIC, with a `label` field if known, and true boxes on TRUTH_TOPIC."""
    with BagWriter(path) as bag:
        for scan in scans:
            header = messages.make_header(scan.stamp_ns, frame_id)
            fields = dict(zip(("x", "y", "z", "intensity"), scan.points.astype(np.float32).T, strict=True))
            if scan.labels is not None:
                fields["label"] = scan.labels.astype(np.uint32)
            records = np.rec.fromarrays(list(fields.values()), [(name, each.dtype) for name, each in fields.items()])
            bag.write(POINTS_TOPIC, scan.stamp_ns, messages.cloud_message(records, header))
            if scan.boxes is not None:
                true = Boxes(scan.boxes, list(scan.classes), np.ones(len(scan.boxes))).transformed(np.eye(4))
                bag.write(TRUTH_TOPIC, scan.stamp_ns, detection_array(cast(FoundBoxes, true), header))
