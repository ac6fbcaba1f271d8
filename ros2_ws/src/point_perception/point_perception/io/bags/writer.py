"""Writing ROS 2 bags."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer

from point_perception.errors import PerceptionError
from point_perception.geometry import Floats, move_boxes
from point_perception.io import messages
from point_perception.io.detections import Boxes

STATIC_TOPIC = "/tf_static"
POINTS_TOPIC = "/points"
TRUTH_TOPIC = "/truth"

_UNLIMITED = QosTime(0, 0)
_LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=100,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_UNLIMITED,
    lifespan=_UNLIMITED,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNLIMITED,
    avoid_ros_namespace_conventions=False,
)


class BagWriter(AbstractContextManager["BagWriter"]):
    """A new rosbag2 folder with one MCAP file, which carries its message definitions."""

    def __init__(self, path: Path) -> None:
        if path.exists():
            raise PerceptionError(f"{path} exists already: remove it or choose another place")
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)  # Humble cannot read 9's QoS.
        self._writer.open()
        self._connections: dict[str, Connection] = {}

    def write(self, topic: str, time_ns: int, message: Any) -> None:
        """Add a message of `messages.typestore()`. /tf_static is recorded as latched, as its readers require."""
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic,
                message.__msgtype__,
                typestore=messages.typestore(),
                offered_qos_profiles=[_LATCHED] if topic == STATIC_TOPIC else [],
            )
        self._writer.write(self._connections[topic], time_ns, messages.serialize(message))

    def __exit__(self, *exception: Any) -> None:
        self._writer.__exit__(*exception)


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
            records = np.asarray(np.rec.fromarrays(list(fields.values()), names=list(fields)))
            bag.write(POINTS_TOPIC, scan.stamp_ns, messages.cloud_message(records, header))
            if scan.boxes is not None:
                bag.write(TRUTH_TOPIC, scan.stamp_ns, _true_boxes(scan.boxes, scan.classes, header))


def _true_boxes(boxes: Floats, classes: Sequence[str], header: Any) -> Any:
    boxes, orientations = move_boxes(boxes, np.eye(4))
    return messages.detection_array(Boxes(boxes, list(classes), np.ones(len(boxes)), orientations), header)
