"""The subscription to ~/input, which follows its publishers' reliability."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

# Its home moved from rclpy.qos_event to rclpy.event_handler after Humble; this module has it in every release.
from rclpy.subscription import SubscriptionEventCallbacks

from point_perception.io.messages import CLOUD
from point_perception.ros.health import InputState
from point_perception.ros.interfaces import message_class

_TOPIC = "~/input"
_DEPTH = 10
"""The queue only bridges the moments in which the executor is busy. Old clouds are dropped, and counted, after it."""
_OVERLAP = 1.0
"""Seconds for which a replaced subscription stays, so that no cloud is lost while its successor is discovered."""


class CloudSubscription:
    """Hands each cloud to `receive` still serialised, so that a dropped one costs little and a damaged one is ours
    to report. `lose` is told how many the transport lost."""

    def __init__(self, node: Node, receive: Callable[[bytes], None], lose: Callable[[int], None]) -> None:
        self._node, self._receive, self._lose = node, receive, lose
        self._subscriptions: list[Any] = []
        self._changed_at = 0.0
        self._last: tuple[bool, bytes] | None = None
        self.state = InputState(node.resolve_topic_name(_TOPIC))

    def follow(self, wanted: str) -> None:
        """Look at the publishers, and subscribe anew if `wanted` (an input_reliability) now means something else.

        With no publisher 'auto' is reliable, so that a reliable one's first cloud is not lost to the change.
        """
        publishers = self._node.get_publishers_info_by_topic(self.state.topic)
        best_effort = sum(info.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for info in publishers)
        reliable = not best_effort if wanted == "auto" else wanted == "reliable"
        if not self._subscriptions or reliable != self.state.reliable:
            self._keep_newest(1)
            self._subscriptions.append(self._subscribe(reliable))
            self._changed_at = time.monotonic()
        elif time.monotonic() > self._changed_at + _OVERLAP:
            self._keep_newest(1)
        self.state = InputState(self.state.topic, reliable, len(publishers), best_effort)

    def close(self) -> None:
        """Stop receiving."""
        self._keep_newest(0)

    def _keep_newest(self, count: int) -> None:
        while len(self._subscriptions) > count:
            self._node.destroy_subscription(self._subscriptions.pop(0))

    def _subscribe(self, reliable: bool) -> Any:
        def receive(data: bytes) -> None:
            if self._last == (not reliable, data):  # The other subscription has just delivered this one.
                self._last = None
            else:
                self._last = reliable, data
                self._receive(data)

        # rclpy's default callback would warn of a mismatch that `follow` is about to mend.
        events = SubscriptionEventCallbacks(
            message_lost=lambda event: self._lose(event.total_count_change), use_default_callbacks=False
        )
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        qos = QoSProfile(depth=_DEPTH, reliability=policy)
        return self._node.create_subscription(
            message_class(CLOUD), _TOPIC, receive, qos, event_callbacks=events, raw=True
        )
