"""The detector node."""

import logging
import socket
import time
import uuid
from typing import Any

from slap_msgs.msg import Sample
from std_srvs.srv import SetBool
from vision_msgs.msg import Detection2DArray

from slap_ros.detection.clock import StreamClock
from slap_ros.messages import SampleId
from slap_ros.nodes import convert
from slap_ros.nodes.base import Every, Mailbox, SlapNode
from slap_ros.nodes.camera import IMAGES, AdaptiveSubscription
from slap_ros.nodes.model_link import ModelLink
from slap_ros.sources.decode import DecodeError, decode_message
from slap_ros.sources.fields import seconds

log = logging.getLogger(__name__)


class Detector(SlapNode):
    def __init__(self) -> None:
        super().__init__("detector")
        self._newest: Mailbox[tuple[int, Any]] = Mailbox(1)
        self._received = self._undecodable = 0
        self._loaded = False
        self._may_warn = Every(10)
        self._switches = {"enable": True, "enable_learning": self.settings.learn}
        self._detections = self.create_publisher(Detection2DArray, "detections", 10)
        self._samples = self.create_publisher(Sample, "samples", 10)
        self._link = ModelLink(self)
        self._camera = AdaptiveSubscription(
            self, "image", IMAGES, self._on_image, lambda: self._loaded and self._switches["enable"]
        )
        for name in self._switches:
            self._offer_switch(name)

    def work(self) -> None:
        from slap_ros.detection.serving import ModelServer
        from slap_ros.detection.stage import DetectorStage, make_sample
        from slap_ros.models.devices import uses_cpu

        log.info("Loading %s. The work folder is %s.", self.settings.model, self.workdir.root)
        server = ModelServer(self.settings, self.workdir, self._link.read_chunk)
        stage = DetectorStage(self.settings, server)
        clock = StreamClock(self.settings.labeling.sample_rate)
        stream = socket.gethostname(), self._camera.topic, uuid.uuid4().hex
        rest = 1 / self.settings.cpu_share - 1 if uses_cpu(self.settings) else 0
        self.in_background(lambda: self._link.serve(server))
        self._loaded = True
        log.info("Version %d serves. Promotion: %s.", server.state.version, self.settings.promote)

        processed, may_report = 0, Every(30)
        while True:
            if not (frame := self._newest.get(timeout=1)) or not self._switches["enable"]:
                continue
            (sequence, message), start = frame, time.monotonic()
            try:
                image = decode_message(message)
            except DecodeError as error:
                self._skip(error)
                continue
            result = stage.detect(image)
            self._detections.publish(convert.detections_out(message.header, result.detections))
            processed += 1
            if may_report():
                log.info("Frames: %d received, %d processed.", self._received, processed)

            clock.tick(seconds(message.header.stamp), start)
            if self._switches["enable_learning"] and self._samples.get_subscription_count():
                if clock.take_sample():
                    sample = make_sample(SampleId(*stream, sequence), clock.time, image, result)
                    self._samples.publish(convert.sample_out(sample))
                # An idle-priority learner gets nothing from a detector that fills every core.
                time.sleep((time.monotonic() - start) * rest)

    def _on_image(self, message: Any) -> None:
        self._received += 1
        self._newest.put((self._received, message))

    def _skip(self, error: DecodeError) -> None:
        self._undecodable += 1
        if self._may_warn():
            topic = self._camera.topic
            log.warning("Skipped a frame on %s (%d so far). %s", topic, self._undecodable, error)

    def _offer_switch(self, name: str) -> None:
        def switch(request: Any, response: Any) -> Any:
            self._switches[name] = request.data
            response.success, response.message = True, f"{name} is {str(request.data).lower()}"
            return response

        self.create_service(SetBool, name, switch)
