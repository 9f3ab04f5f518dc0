"""Tracks as a voter: an object is where optical flow has carried one from the last labelled frame.

The student's own tracks play no part: they would confirm its own mistakes.
"""

import itertools
from dataclasses import dataclass, replace

import cv2
import numpy as np

from slap_ros.core.boxes import Box
from slap_ros.core.detections import corners
from slap_ros.labeling.teachers.scene import Scene
from slap_ros.labeling.teachers.voting import Prediction

LONGEST = 2.5  # seconds over which a box is carried
_GRID = np.array([*itertools.product(np.linspace(0.3, 0.7, 4), np.linspace(0.15, 0.6, 6))])


@dataclass(frozen=True)
class TrackVoter:
    detectors: frozenset[str]  # the voters whose boxes it follows
    name: str = "tracks"

    def vote(self, scene: Scene, proposals: list[Box]) -> Prediction | None:
        start, labels = scene.last_labelled or (np.nan, [])
        steps = [one for one in scene.recent_frames if start <= one.time <= scene.time]
        if len(steps) < 2 or steps[0].time != start or scene.time - start > LONGEST:
            return None
        seeds = [box for box in labels if self.detectors.intersection(box.backers)]
        xyxy = corners(seeds) * scene.scale
        for before, after in itertools.pairwise(steps if seeds else []):
            xyxy += np.tile(_shifts(before.grey, after.grey, xyxy), 2)
        carried = [
            replace(seed.at(place / scene.scale), score=1.0)
            for seed, place in zip(seeds, xyxy, strict=True)
        ]
        inside = [box for box in carried if not scene.touches_edge(box)]
        # What is at the edge may just have come in.
        return Prediction(self.name, inside, 0.5, lambda box: not scene.touches_edge(box))


def _shifts(before: np.ndarray, after: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    """Each box's median flow, over the half of its points that flow back best."""
    points = xyxy[:, None, :2] + _GRID * (xyxy[:, None, 2:] - xyxy[:, None, :2])
    start = points.reshape(-1, 2).astype(np.float32)
    end = cv2.calcOpticalFlowPyrLK(before, after, start, start.copy(), winSize=(11, 11))[0]
    back = cv2.calcOpticalFlowPyrLK(after, before, end, end.copy(), winSize=(11, 11))[0]
    errors = np.hypot(*(back - start).T).reshape(len(xyxy), -1)
    best = errors.argsort(1)[:, : len(_GRID) // 2, None]
    return np.median(np.take_along_axis((end - start).reshape(points.shape), best, 1), 1)
