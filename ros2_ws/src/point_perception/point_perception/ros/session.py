"""An active node: clouds come in on the executor's thread, and go through the pipeline on the worker's."""

import time
from collections.abc import Callable

from rclpy.node import Node

from point_perception.backends.cuda import gpu_present
from point_perception.errors import PerceptionError
from point_perception.io.messages import CLOUD, deserialize
from point_perception.io.pointcloud2 import decode
from point_perception.io.transforms import Matrix, StaticTransforms
from point_perception.pipeline.pipeline import Pipeline
from point_perception.pipeline.settings import LIVE
from point_perception.ros.health import WINDOW, Health, Report
from point_perception.ros.options import NodeOptions
from point_perception.ros.outputs import Outputs
from point_perception.ros.subscription import CloudSubscription
from point_perception.ros.worker import NewestWorker


class Session:
    """Runs from activation until `close`."""

    def __init__(
        self,
        node: Node,
        options: Callable[[], NodeOptions],
        transforms: StaticTransforms,
        pipeline: Pipeline,
        outputs: Outputs,
    ) -> None:
        """`options` gives the node's options as they are now."""
        self._options, self._transforms = options, transforms
        self._node, self._pipeline, self._outputs = node, pipeline, outputs
        backend = pipeline.backend
        described = {"backend": backend.name, "precision": backend.precision, "backend_reason": backend.reason}
        self._health = Health(described, gpu_unused=backend.name == "cpu" and gpu_present())
        self._logged = ("", 0.0)
        self._worker = NewestWorker(self._work)
        self._input = CloudSubscription(node, self._receive, lambda count: self._health.count("lost", count))
        self.topic = self._input.state.topic
        self.follow_publishers()

    def follow_publishers(self) -> None:
        """Match the subscription to whoever publishes now."""
        self._input.follow(self._options().input_reliability)

    def report(self) -> Report:
        """What diagnostics should say now."""
        self.follow_publishers()
        return self._health.report(self._input.state, self._options().input_timeout)

    def close(self) -> None:
        """Finish the cloud in hand. Nothing is published afterwards."""
        self._input.close()
        self._worker.stop()
        self._outputs.clear_markers()

    def _receive(self, data: bytes) -> None:
        self._health.count("received")
        if self._worker.offer((data, time.perf_counter())):
            self._health.count("dropped")

    def _work(self, item: tuple[bytes, float]) -> None:
        try:
            self._process(*item)
        except Exception as error:  # No cloud may end the node.
            cause = str(error) if isinstance(error, PerceptionError) else repr(error)
            self._health.refused(cause)
            if cause != self._logged[0] or time.monotonic() > self._logged[1] + WINDOW:
                self._logged = cause, time.monotonic()
                self._node.get_logger().error(f"cloud refused: {cause}")

    def _process(self, data: bytes, received: float) -> None:
        began, cpu = time.perf_counter(), -time.thread_time()
        options = self._options()
        if changes := {
            n: getattr(options, n) for n in LIVE if getattr(options, n) != getattr(self._pipeline.settings, n)
        }:
            self._pipeline.update(**changes)
        cloud = deserialize(data, CLOUD)
        points = decode(cloud, options.intensity_field)
        sensor = cloud.header.frame_id
        frame = options.output_frame or sensor
        frame_from_sensor = None if frame == sensor else self._transform("output_frame", frame, sensor)
        if options.base_frame:
            base_from_sensor: Matrix | None = self._transform("base_frame", options.base_frame, sensor)
        else:
            base_from_sensor = self._transforms.base_from(sensor)
        decoded, cpu = time.perf_counter(), cpu + time.thread_time()
        result = self._pipeline(points, base_from_sensor)
        inferred, cpu = time.perf_counter(), cpu - time.thread_time()
        self._outputs.publish(cloud, points, result, frame, frame_from_sensor, options.filter_out)
        done = time.perf_counter()
        seconds = {
            "latency": done - received,
            "wait": began - received,
            "decode": decoded - began,
            "pipeline": inferred - decoded,
            "publish": done - inferred,
            "decode_publish_cpu": cpu + time.thread_time(),
        }
        timings = {stage: 1000 * value for stage, value in seconds.items()}
        self._health.processed(timings | {f"pipeline_{k}": v for k, v in result.timings.items()}, result.mounting)

    def _transform(self, parameter: str, target: str, sensor: str) -> Matrix:
        matrix = self._transforms.lookup(target, sensor)
        if matrix is None:
            raise PerceptionError(
                f"/tf_static does not join {sensor!r} to {target!r}: publish that transform, or set {parameter} to auto"
            )
        return matrix
