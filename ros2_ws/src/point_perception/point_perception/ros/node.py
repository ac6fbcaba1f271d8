"""The lifecycle node: configuring loads and warms up the networks, activating subscribes."""

from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.qos import DurabilityPolicy, QoSProfile

from point_perception.errors import PerceptionError
from point_perception.io.messages import TRANSFORMS
from point_perception.io.transforms import StaticTransforms
from point_perception.pipeline.pipeline import Pipeline
from point_perception.ros.health import Level, Report
from point_perception.ros.interfaces import installed, message_class
from point_perception.ros.options import AT_CONFIGURE, NodeOptions
from point_perception.ros.outputs import Outputs
from point_perception.ros.parameters import declare_options
from point_perception.ros.session import Session

_SUCCESS = TransitionCallbackReturn.SUCCESS


class PerceptionNode(LifecycleNode):
    """PointCloud2 in; labelled cloud, markers, detections and diagnostics out. Spin it on one thread."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__("point_perception", **arguments)
        self._configured: tuple[Pipeline, Outputs] | None = None
        self._session: Session | None = None
        self._class_names: set[str] = set()
        self._failure = ""
        self.options = declare_options(self, self._change_options)

        self.transforms = StaticTransforms()
        if installed(TRANSFORMS):
            latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self.create_subscription(message_class(TRANSFORMS), "/tf_static", self.transforms.add, latched)
        else:
            self.get_logger().warning("/tf_static is not read: install ros-$ROS_DISTRO-tf2-msgs to use transforms")

        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # Sim time stands still and jumps back.
        self.create_timer(1.0, self._publish_diagnostics, clock=steady)
        self.create_timer(0.2, self._follow_publishers, clock=steady)

    def start(self) -> bool:
        """Configure and activate. If that fails, the cause has been logged."""
        return bool(self.trigger_configure() == _SUCCESS and self.trigger_activate() == _SUCCESS)

    def build_engines(self) -> None:
        """Make sure that the cache holds TensorRT engines for the node's models."""
        Pipeline(self.options.settings, backend="tensorrt")
        self.get_logger().info("the engines are built")

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.get_logger().info("warming up; a first start also compiles kernels and, with TensorRT, builds engines")
        try:
            pipeline = Pipeline(self.options.settings)
            pipeline.warm_up()
            empty = pipeline(np.empty((0, 4), np.float32))
            self._class_names = {*empty.label_names, *empty.label_groups} if pipeline.segmenter else set()
            self._check_filter(self.options)
            self._configured = pipeline, Outputs(self, empty, has_labels=pipeline.segmenter is not None)
        except Exception as error:
            return self._failed(error)
        self._failure = ""
        return _SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._configured
        try:
            self._session = Session(self, lambda: self.options, self.transforms, *self._configured)
        except Exception as error:
            return self._failed(error)
        backend = self._configured[0].backend
        # replay.launch.py starts its bag at these first words.
        self.get_logger().info(
            f"ready for clouds on {self._session.topic}; backend {backend.name}, {backend.precision} ({backend.reason})"
        )
        self._failure = ""
        return _SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._close_session()
        return _SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._close_session()
        if self._configured:
            self._configured[1].close()
        self._configured = None
        return _SUCCESS

    on_shutdown = on_cleanup

    def destroy_node(self) -> None:
        self._close_session()
        super().destroy_node()

    def _close_session(self) -> None:
        if self._session:
            self._session.close()
        self._session = None

    def _failed(self, error: Exception) -> TransitionCallbackReturn:
        """rclpy would swallow an exception from a transition without a word."""
        self._failure = str(error) if isinstance(error, PerceptionError) else repr(error)
        self.get_logger().error(self._failure)
        return TransitionCallbackReturn.FAILURE

    def _change_options(self, options: NodeOptions) -> None:
        if self._configured:
            for name in sorted(AT_CONFIGURE):
                if getattr(options, name) != getattr(self.options, name):
                    raise PerceptionError(f"{name} changes only while unconfigured: deactivate and clean up first")
            self._check_filter(options)
        self.options = options

    def _check_filter(self, options: NodeOptions) -> None:
        """The default passes with any model, so that one with other classes needs no parameter."""
        unknown = set(options.filter_out) - self._class_names - set(NodeOptions.model_fields["filter_out"].default)
        if unknown and self._class_names:
            raise PerceptionError(f"filter_out: no class {min(unknown)!r}; there are {sorted(self._class_names)}")

    def _follow_publishers(self) -> None:
        if self._session:
            self._session.follow_publishers()

    def _publish_diagnostics(self) -> None:
        if self._session:
            report = self._session.report()
        elif self._failure:
            report = Report(Level.ERROR, self._failure, {})
        else:
            report = Report(Level.OK, "inactive" if self._configured else "unconfigured", {})
        status = DiagnosticStatus(
            level=bytes([report.level]),
            name=f"{self.get_fully_qualified_name()}: perception",
            message=report.message,
            hardware_id=report.values.get("input_topic", ""),
            values=[KeyValue(key=key, value=value) for key, value in report.values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)
