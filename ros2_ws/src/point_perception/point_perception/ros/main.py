"""The node's process: start, spin until Ctrl-C, and turn bad settings into one line and exit status 1."""

import ctypes
import platform
import signal
import sys
from contextlib import ExitStack, suppress
from threading import Event

from point_perception.errors import PerceptionError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def main() -> None:
    """Run the node with the ROS arguments of the command line."""
    interrupted = Event()

    def interrupt(*_: object) -> None:
        if not interrupted.is_set():  # Under launch, Ctrl-C can arrive twice; the second must not cut the clean-up.
            interrupted.set()
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    _reuse_freed_memory()
    try:
        with suppress(KeyboardInterrupt):
            _run(interrupted)
    except PerceptionError as error:
        sys.exit(f"error: {error}")


def _reuse_freed_memory() -> None:
    """glibc would return each cloud's buffers to the kernel, and faulting them in again doubles the node's own time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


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
