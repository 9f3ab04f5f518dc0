"""The detector stage: detections for every frame that it is given, and samples for the learner."""

import time
from dataclasses import dataclass, replace

import numpy as np

from slap_ros.core.boxes import Box
from slap_ros.core.clocks import Instant
from slap_ros.core.images import is_blank, shrink, to_jpeg
from slap_ros.core.messages import Sample, SampleId
from slap_ros.detection.mounting import Mounting
from slap_ros.detection.serving import ModelServer
from slap_ros.detection.stream_clock import StreamClock
from slap_ros.detection.tracker import Tracker

DOUBTFUL = 0.3  # weaker boxes than the threshold keep tracks alive, and show where it struggles
SAMPLE_SIZE = 1920  # longer side, at most


@dataclass(frozen=True)
class Result:
    detections: list[Box]  # in the camera's pixels
    upright: np.ndarray
    with_doubtful: list[Box]  # in the upright image's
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

    def detect(self, image: np.ndarray) -> Result:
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

        found = serving.predictor.detect(image, min(DOUBTFUL, threshold))
        tracked = self._tracker.update(found, threshold)
        sure = self._mounting.to_camera([box for box in tracked if box.score >= threshold], image)
        return Result(sure, image, tracked, serving.manifest.version, not found and is_blank(image))

    def sample(self, identity: SampleId, result: Result) -> Sample:
        small, boxes = shrink(result.upright, result.with_doubtful, SAMPLE_SIZE)
        sample = Sample(identity, self.clock.time, to_jpeg(small), boxes, result.version)
        return replace(sample, captured=time.time(), instant=Instant.now())
