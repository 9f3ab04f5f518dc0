"""The detector stage: detections for every frame that it is given, and samples for the learner."""

import time
from dataclasses import dataclass, replace

import numpy as np

from slap_ros.core.clocks import Instant
from slap_ros.core.detections import Detections
from slap_ros.core.images import is_blank, shrink, to_jpeg
from slap_ros.core.messages import Sample, SampleId
from slap_ros.detection.mounting import Mounting
from slap_ros.detection.serving import ModelServer
from slap_ros.detection.stream_clock import StreamClock
from slap_ros.detection.tracker import Tracker

WEAK_SCORE = 0.3  # boxes from here to the threshold keep tracks alive, and go into samples
SAMPLE_SIZE = 1920  # longer side, at most


@dataclass(frozen=True)
class FrameResult:
    detections: Detections  # to publish, in the camera's pixels
    upright: np.ndarray
    tracked: Detections  # with the weak ones, in the upright image's pixels
    version: int
    blank: bool


class DetectorStage:
    """One camera's view of the model server. Tick its clock for each frame, then detect."""

    def __init__(self, server: ModelServer, camera: str, mounting: Mounting) -> None:
        self._server, self._camera, self._mounting = server, camera, mounting
        self.clock = StreamClock(server.settings.labeling.sample_rate)
        self._tracker = Tracker()
        self._shape: tuple[int, ...] = ()
        self._time = 0.0
        self._manifest: object = None

    def detect(self, image: np.ndarray) -> FrameResult:
        image = self._mounting.upright(image)
        serving, threshold = self._server.current, self._server.settings.threshold
        if image.shape != self._shape or self.clock.time < self._time:
            self._tracker.reset()
        self._shape, self._time = image.shape, self.clock.time
        self._server.warm_up_shape = image.shape
        if serving.manifest is not self._manifest:
            self._manifest = serving.manifest
            facts = {"camera": self._camera, "stamp": self.clock.stamp}
            self._server.history.note("first_frame", version=serving.manifest.version, **facts)

        found = serving.predictor.detect(image, min(WEAK_SCORE, threshold))
        tracked = self._tracker.update(found, threshold)
        published = self._mounting.to_camera(tracked[tracked.scores >= threshold], image)
        blank = not found and is_blank(image)
        return FrameResult(published, image, tracked, serving.manifest.version, blank)

    def sample(self, identity: SampleId, result: FrameResult) -> Sample:
        small, boxes = shrink(result.upright, result.tracked, SAMPLE_SIZE)
        detections = Detections.of(boxes)
        sample = Sample(identity, self.clock.time, to_jpeg(small), detections, result.version)
        return replace(sample, captured=time.time(), instant=Instant.now())
