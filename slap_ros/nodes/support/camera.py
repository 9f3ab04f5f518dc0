"""A subscription to a camera, whose topic may hold raw images, compressed ones or a video."""

import importlib
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from std_msgs.msg import Header

from slap_ros.core.decoding import IMAGE_TYPES, decode_message
from slap_ros.core.tone_map import ToneMap
from slap_ros.nodes.support.base import SlapNode
from slap_ros.nodes.support.subscription import IMAGES, AdaptiveSubscription
from slap_ros.sources.packets import VIDEO_TYPES, StreamDecoder

log = logging.getLogger(__name__)
PACKETS = 30  # that may wait. A video needs every one, and its frames are dropped only later.


def _installed(kind: str) -> type | None:
    package, _, name = kind.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError):
        return None


class CameraSubscription(AdaptiveSubscription):
    """The callback gets one message for each frame, which has a header and is for `decode`."""

    def __init__(
        self, node: SlapNode, topic: str, callback: Callable[[Any], None], **options: Any
    ) -> None:
        self._on_frame, self._decoder, self._tone_map = callback, StreamDecoder(Header), ToneMap()
        videos = {kind: found for kind in VIDEO_TYPES if (found := _installed(kind))}
        super().__init__(node, topic, IMAGES | videos, self._on_message, **options)

    def decode(self, frame: Any) -> np.ndarray:
        return decode_message(frame, self._tone_map)

    def _on_message(self, message: Any) -> None:
        for frame in self._decoder.add(message):
            self._on_frame(frame)

    def _depth_for(self, kind: str) -> int:
        return 1 if kind == IMAGE_TYPES[0] else PACKETS

    def _subscribe(self, form: Any) -> None:
        if form != self._form:
            self._decoder = StreamDecoder(Header)
        super()._subscribe(form)

    def _warn(self) -> None:
        found = {one.topic_type for one in self._node.get_publishers_info_by_topic(self.topic)}
        if not (videos := found & {*VIDEO_TYPES}):
            super()._warn()
        elif self._may_remind():
            package = videos.pop().partition("/")[0]
            log.error(
                "%s needs %s, which is not installed. Run: sudo apt install ros-$ROS_DISTRO-%s",
                *(self.topic, package, package.replace("_", "-")),
            )
