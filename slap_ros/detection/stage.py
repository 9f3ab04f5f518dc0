"""The detector stage: detections for every frame that it is given, and samples for the learner."""

from dataclasses import dataclass

import numpy as np

from slap_ros.boxes import Box
from slap_ros.config import Settings
from slap_ros.detection.serving import ModelServer
from slap_ros.detection.tracker import Tracker
from slap_ros.images import shrink, to_jpeg
from slap_ros.messages import Sample, SampleId

DOUBTFUL = 0.3  # weaker boxes than the threshold keep tracks alive, and show where it struggles
SAMPLE_SIZE = 1920  # longer side, at most


@dataclass(frozen=True)
class Result:
    detections: list[Box]
    with_doubtful: list[Box]
    version: int


class DetectorStage:
    """One camera's view of the model server."""

    def __init__(self, settings: Settings, server: ModelServer) -> None:
        self._threshold, self._server = settings.threshold, server
        self._tracker = Tracker()

    def detect(self, image: np.ndarray) -> Result:
        serving = self._server.current
        self._server.warm_up_shape = image.shape
        found = serving.predictor.detect(image, min(DOUBTFUL, self._threshold))
        tracked = self._tracker.update(found, self._threshold)
        sure = [box for box in tracked if box.score >= self._threshold]
        return Result(sure, tracked, serving.manifest.version)


def make_sample(identity: SampleId, time: float, image: np.ndarray, result: Result) -> Sample:
    small, boxes = shrink(image, result.with_doubtful, SAMPLE_SIZE)
    return Sample(identity, time, to_jpeg(small), boxes, result.version)
