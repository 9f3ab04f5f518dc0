"""The visualizer node: draws each frame's detections on it, while someone is looking."""

from contextlib import suppress
from typing import Any

import cv2
from cv_bridge import CvBridge
from message_filters import SimpleFilter, TimeSynchronizer
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from slap_ros.drawing import draw
from slap_ros.nodes.base import SlapNode
from slap_ros.nodes.camera import IMAGES, AdaptiveSubscription
from slap_ros.nodes.convert import detections_in
from slap_ros.sources.decode import DecodeError, decode_message
from slap_ros.sources.fields import seconds

WAITING = 30  # frames that are kept for their detections


class Visualizer(SlapNode):
    def __init__(self) -> None:
        super().__init__("visualizer")
        self._bridge = CvBridge()
        self._annotated = self.create_publisher(Image, "annotated_image", 1)
        self._stamp = 0.0
        self._start_pairing()
        watched = self._annotated.get_subscription_count
        AdaptiveSubscription(self, "image", IMAGES, self._on_image, watched, quiet=True)
        self.create_subscription(Detection2DArray, "detections", self._on_detections, 10)

    def _start_pairing(self) -> None:
        self._images, self._detections = SimpleFilter(), SimpleFilter()
        TimeSynchronizer([self._images, self._detections], WAITING).registerCallback(self._on_pair)

    def _on_image(self, message: Any) -> None:
        # The synchronizer drops its smallest stamp, so after a loop it would pair nothing again.
        before, self._stamp = self._stamp, seconds(message.header.stamp)
        if self._stamp < before:
            self._start_pairing()
        self._images.signalMessage(message)

    def _on_detections(self, message: Any) -> None:
        self._detections.signalMessage(message)

    def _on_pair(self, image: Any, detections: Any) -> None:
        with suppress(DecodeError):  # the detector reports these
            drawn = draw(decode_message(image), detections_in(detections))
            message = self._bridge.cv2_to_imgmsg(cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR), "bgr8")
            message.header = image.header
            self._annotated.publish(message)
