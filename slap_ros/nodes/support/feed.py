"""One camera of the detector node: its topics, and its way through the stage."""

import logging
import socket
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vision_msgs.msg import Detection2DArray

from slap_ros.core.decoding import DecodeError
from slap_ros.core.messages import Sample, SampleId
from slap_ros.detection.health import CameraHealth
from slap_ros.detection.stage import DetectorStage
from slap_ros.nodes.support import convert
from slap_ros.nodes.support.base import Mailbox, SlapNode, Throttle
from slap_ros.nodes.support.camera import CameraSubscription
from slap_ros.sources.fields import seconds

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arrival:
    feed: "Feed"
    message: Any
    sequence: int
    time: float


class Feed:
    stage: DetectorStage  # set once the model has loaded, before any frame is wanted

    def __init__(
        self, node: SlapNode, prefix: str, newest: Mailbox[Arrival], wanted: Callable[[], bool]
    ) -> None:
        self.health = CameraHealth()
        self._newest, self._may_warn = newest, Throttle(10)
        self._detections = node.create_publisher(Detection2DArray, f"{prefix}detections", 10)
        self._camera = CameraSubscription(
            node, f"{prefix}image", self._on_image, wanted=wanted, on_lost=self._on_lost
        )
        self.topic = self._camera.topic
        self._stream = socket.gethostname() + node.get_namespace(), self.topic, uuid.uuid4().hex

    def process(self, arrival: Arrival, offering: bool) -> Sample | None:
        """Publish the frame's detections. Returns a sample, if they are on offer and one is due."""
        try:
            image = self._camera.decode(arrival.message)
        except DecodeError as error:
            count = self.health.undecodable(str(error))
            if self._may_warn():
                log.warning("Skipped a frame on %s (%d so far). %s", self.topic, count, error)
            return None
        header = arrival.message.header
        self.stage.clock.tick(seconds(header.stamp), arrival.time)
        result = self.stage.detect(image)
        self._detections.publish(convert.detections_out(header, result.detections))
        self.health.processed(arrival.time, time.monotonic(), result.blank)
        if offering and self.stage.clock.take_sample():
            return self.stage.sample(SampleId(*self._stream, arrival.sequence), result)
        return None

    def _on_lost(self, count: int) -> None:
        self.health.lost(time.monotonic(), count)

    def _on_image(self, message: Any) -> None:
        self.health.arrived(now := time.monotonic())
        arrival = Arrival(self, message, self.health.received, now)
        self.health.dropped += self._newest.put(arrival, slot=self)
