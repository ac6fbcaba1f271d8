"""The node's process: start, spin until Ctrl-C, and turn bad settings into one line and exit status 1."""

import signal
import sys
from contextlib import ExitStack, suppress
from threading import Event

from point_perception.allocator import reuse_freed_memory
from point_perception.errors import PerceptionError


def main() -> None:
    """Run the node with the ROS arguments of the command line."""
    interrupted = Event()

    def interrupt(*_: object) -> None:
        if not interrupted.is_set():  # Under launch, Ctrl-C can arrive twice; the second must not cut the clean-up.
            interrupted.set()
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    reuse_freed_memory()
    try:
        with suppress(KeyboardInterrupt):
            _run(interrupted)
    except PerceptionError as error:
        sys.exit(f"error: {error}")


def _run(interrupted: Event) -> None:
    try:
        import rclpy
    except ImportError as error:
        raise PerceptionError(f"the node needs ROS 2 ({error}): source /opt/ros/<distro>/setup.bash first") from error
    from rclpy.signals import SignalHandlerOptions

    from point_perception.ros.node import PerceptionNode

    with ExitStack() as stack:
        # rclpy's own handlers would shut ROS down under a cloud that is still being published.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        node = PerceptionNode()
        stack.callback(node.destroy_node)
        if node.options.build_engines_only:
            node.build_engines()
            return
        if node.options.autostart and not node.start():
            sys.exit(1)
        executor = rclpy.get_global_executor()
        executor.add_node(node)
        while not interrupted.is_set():
            try:
                executor.spin_once()
            except RuntimeError as error:  # rclpy raises when asked for a transition that the state does not have.
                node.get_logger().error(str(error))
