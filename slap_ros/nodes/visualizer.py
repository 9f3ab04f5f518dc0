"""The visualizer node: draws each frame's detections on it, while someone is looking."""

from contextlib import suppress
from functools import partial
from typing import Any

import cv2
from sensor_msgs.msg import Image

from slap_ros.core.decoding import DecodeError
from slap_ros.nodes.support.base import SlapNode
from slap_ros.nodes.support.camera import CameraSubscription
from slap_ros.nodes.support.convert import MessageError, detections_in, image_out
from slap_ros.nodes.support.pairing import Pairing
from slap_ros.nodes.support.subscription import DETECTIONS, AdaptiveSubscription
from slap_ros.reporting.drawing import draw


class _CameraVisualizer:
    def __init__(self, node: SlapNode, prefix: str) -> None:
        self._annotated = node.create_publisher(Image, f"{prefix}annotated_image", 1)
        pairing, watched = Pairing(self._on_pair), self._annotated.get_subscription_count
        self._camera = CameraSubscription(
            node, f"{prefix}image", partial(pairing.add, 0), wanted=watched, quiet=True
        )
        AdaptiveSubscription(
            node,
            f"{prefix}detections",
            DETECTIONS,
            partial(pairing.add, 1),
            watched,
            quiet=True,
            depth=10,
        )

    def _on_pair(self, image: Any, detections: Any) -> None:
        with suppress(DecodeError, MessageError):  # the detector reports these
            drawn = draw(self._camera.decode(image), detections_in(detections))
            message = image_out(cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR), "bgr8")
            message.header = image.header
            self._annotated.publish(message)


class VisualizerNode(SlapNode):
    def __init__(self) -> None:
        super().__init__("visualizer")
        self._views = [_CameraVisualizer(self, prefix) for prefix in self.cameras]
