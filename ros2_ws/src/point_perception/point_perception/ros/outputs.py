"""The node's result topics. A message is built only if somebody subscribes to it."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rclpy.node import Node

from point_perception.io import messages
from point_perception.io.box_messages import detection_array, marker_array
from point_perception.io.pointcloud2 import labelled_records, move_records, records
from point_perception.io.transforms import Matrix
from point_perception.pipeline.result import Result
from point_perception.ros.interfaces import installed, message_class

_DEPTH = 5
"""A depth alone means reliable and volatile, which both reliable and best-effort subscribers receive."""


class Outputs:
    """Publishers for one configuration of the node."""

    def __init__(self, node: Node, empty: Result, has_labels: bool) -> None:
        """`empty` is the pipeline's result for a cloud without points."""
        self._node = node
        topics = {"markers": messages.MARKERS, "labeled_cloud": messages.CLOUD}
        if has_labels:  # Otherwise every point is unlabelled, and an empty cloud would claim that the way is clear.
            topics["filtered_cloud"] = messages.CLOUD
        if installed(messages.DETECTIONS):
            topics["detections"] = messages.DETECTIONS
        else:
            node.get_logger().warning("~/detections is left out: install ros-$ROS_DISTRO-vision-msgs to have it")
        self._publishers = {
            name: node.create_publisher(message_class(kind), f"~/{name}", _DEPTH) for name, kind in topics.items()
        }
        # Generate and compile now what the first cloud would have to wait for.
        messages.serialize(messages.labelled_cloud(messages.bag_message(messages.CLOUD), empty))
        self._last_header: Any = None

    def publish(
        self,
        cloud: Any,
        points: NDArray[np.float32],
        result: Result,
        frame: str,
        frame_from_sensor: Matrix | None,
        filter_out: Collection[str],
    ) -> None:
        """Publish the result for `cloud`, decoded as `points`, with its stamp and in `frame`."""
        wanted = {name for name, publisher in self._publishers.items() if publisher.get_subscription_count()}
        self._last_header = header = messages.make_header(messages.stamp_of(cloud.header), frame)
        labelled = None
        if wanted & {"labeled_cloud", "filtered_cloud"}:
            labelled = labelled_records(records(cloud), result)
        if frame_from_sensor is not None:
            result = result.transformed(frame_from_sensor)
            if labelled is not None:
                move_records(labelled, points, frame_from_sensor)

        if "detections" in wanted:
            self._send("detections", detection_array(result, header))
        if "markers" in wanted:
            self._send("markers", marker_array(result, header))
        if labelled is not None and "labeled_cloud" in wanted:
            self._send("labeled_cloud", messages.cloud_message(labelled, header, cloud.height, cloud.is_dense))
        if labelled is not None and "filtered_cloud" in wanted:
            classes = zip(result.label_names, result.label_groups, strict=True)
            keep = np.array([name not in filter_out and group not in filter_out for name, group in classes])
            kept = labelled.view(f"V{labelled.itemsize}").compress(keep.take(result.labels)).view(labelled.dtype)
            self._send("filtered_cloud", messages.cloud_message(kept, header, is_dense=cloud.is_dense or not keep[0]))

    def clear_markers(self) -> None:
        """Take the last boxes off the screen."""
        if self._last_header is not None:
            self._send("markers", marker_array(None, self._last_header))

    def close(self) -> None:
        """Withdraw the topics."""
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _send(self, name: str, message: Any) -> None:
        self._publishers[name].publish(messages.serialize(message))
