"""A subscription that fits itself to whatever is published on a topic."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import SubscriptionEventCallbacks  # whose own module Iron renamed
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray

from slap_ros.core.decoding import IMAGE_TYPES
from slap_ros.nodes.support.base import SlapNode, Throttle

log = logging.getLogger(__name__)
IMAGES = dict(zip(IMAGE_TYPES, (Image, CompressedImage), strict=True))
DETECTIONS = {"vision_msgs/msg/Detection2DArray": Detection2DArray}
PATIENCE = 3.5  # seconds for discovery, before a missing publisher is reported


_Form = tuple[str, ReliabilityPolicy, DurabilityPolicy]


class AdaptiveSubscription:
    """Takes the publisher's type, and its reliability: best effort loses most large images, but
    a reliable subscriber hears nothing from a best-effort camera. Subscribes while `wanted()`."""

    def __init__(
        self,
        node: SlapNode,
        topic: str,
        types: dict[str, type],
        callback: Callable[[Any], None],
        wanted: Callable[[], bool] = lambda: True,
        quiet: bool = False,
        depth: int = 1,
        on_lost: Callable[[int], None] | None = None,
    ) -> None:
        """`on_lost` is told how many messages were sent and never arrived."""
        self._on_lost = on_lost
        self._node, self._types, self._callback = node, types, callback
        self._wanted, self._quiet, self._depth = wanted, quiet, depth
        self._name, self.topic = topic, node.resolve_topic_name(topic)
        self._subscription: Any = None
        self._form: _Form | None = None
        self._last_seen = time.monotonic()
        self._may_remind = Throttle(60)
        self._listed: list[str] | None = None
        node.every(0.25, self._adapt)

    def _adapt(self) -> None:
        found = self._node.get_publishers_info_by_topic(self.topic)
        publishers = [one for one in found if one.topic_type in self._types]
        form = self._form
        if publishers:
            self._last_seen = time.monotonic()
            offered = {one.qos_profile.reliability for one in publishers}
            reliable = offered == {ReliabilityPolicy.RELIABLE}
            reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            # A camera info or a battery's state may be published just once, and latched.
            kept = {one.qos_profile.durability for one in publishers}
            latched = kept == {DurabilityPolicy.TRANSIENT_LOCAL} and not IMAGES.keys() & self._types
            durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
            form = publishers[0].topic_type, reliability, durability
        elif time.monotonic() - self._last_seen > PATIENCE and not self._quiet:
            self._warn()
        self._subscribe(form if self._wanted() else None)

    def _subscribe(self, form: _Form | None) -> None:
        if form == self._form:
            return
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._form, self._subscription = form, None
        if form:
            depth = self._depth_for(form[0])
            qos = QoSProfile(depth=depth, reliability=form[1], durability=form[2])
            subscribe = partial(
                self._node.create_subscription,
                self._types[form[0]],
                self._name,
                self._callback,
                qos,
            )
            if on_lost := self._on_lost:
                events = SubscriptionEventCallbacks(
                    message_lost=lambda event: on_lost(event.total_count_change)
                )
                with suppress(rclpy_implementation.UnsupportedEventTypeError):  # by this middleware
                    self._subscription = subscribe(event_callbacks=events)
            self._subscription = self._subscription or subscribe()

    def _depth_for(self, kind: str) -> int:
        return self._depth

    def _warn(self) -> None:
        others = [
            name
            for name, kinds in sorted(self._node.get_topic_names_and_types())
            if self._types.keys() & kinds
            and self._node.count_publishers(name)
            and not name.endswith("/annotated_image")
        ]
        if not self._may_remind() and others == self._listed:
            return
        self._listed = others
        kinds = " or ".join(kind.__name__ for kind in [*self._types.values()][:2])
        log.warning(
            "No %s is published on %s. Topics of that type: %s",
            kinds,
            self.topic,
            ", ".join(others) or "none",
        )
