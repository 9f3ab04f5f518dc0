"""OpenCV's HOG people detector (Dalal and Triggs) as a voter. It was not trained on COCO.

It knows whole, upright people, so it also tends to doubt a box that holds only a part of one.
"""

from dataclasses import replace

import cv2
import numpy as np
from scipy.special import expit

from slap_ros.core.boxes import Box
from slap_ros.core.images import crop, fit
from slap_ros.labeling.teachers.scene import Scene
from slap_ros.labeling.teachers.voting import Prediction, unclaimed

WINDOW = 64, 128
BODY = 36, 96  # a person's width and height in it
SLACK = 8  # pixels of the window by which it may shift to fit a box
SMALLEST = 24  # pixels of height
BACKS_FROM = -1.0  # its classifier's margin; lower than for a find of its own, which needs 0


class HogVoter:
    name = "hog"

    def __init__(self, person: str, size: int) -> None:
        self._person, self._size = person, size
        self._hog = cv2.HOGDescriptor()
        self._hog.setSVMDetector(np.array(cv2.HOGDescriptor.getDefaultPeopleDetector()))

    def vote(self, scene: Scene, proposals: list[Box]) -> Prediction:
        def can_see(box: Box) -> bool:
            too_near = scene.touches_edge(box) and box.xywh[3] > len(scene.image) / 2
            return box.name == self._person and box.xywh[3] >= SMALLEST and not too_near

        judged = [
            replace(box, score=_score(self._margin(scene.image, box)))
            for box in filter(can_see, proposals)
        ]
        return Prediction(
            self.name, judged + unclaimed(self._scan(scene.image), proposals), 0.5, can_see
        )

    def _margin(self, image: np.ndarray, box: Box) -> float:
        x, y, width, height = box.xywh
        size, centre = np.add(WINDOW, SLACK), np.array([x + width / 2, y + height / 2])
        halves = (size / 2 * height / BODY[1] * zoom for zoom in (0.9, 1.0, 1.1))
        patches = (crop(image, (*(centre - half), *(centre + half)), (*size,)) for half in halves)
        return max(np.max(self._hog.detect(one, -np.inf, (4, 4))[1]) for one in patches)

    def _scan(self, image: np.ndarray) -> list[Box]:
        large = fit(image, self._size)
        if np.less(large.shape[1::-1], WINDOW).any():
            return []
        scale = image.shape[1] / large.shape[1]
        windows, margins = self._hog.detectMultiScale(large, 0, (8, 8), (16, 16), 1.1, 1)
        bodies = [
            Box(self._person, (-w, -h, w, h), _score(margin))
            .moved(BODY[0] / WINDOW[0] / 2, BODY[1] / WINDOW[1] / 2, x + w / 2, y + h / 2)
            .moved(scale, scale)
            for (x, y, w, h), margin in zip(windows, np.ravel(margins), strict=True)
        ]
        return sorted(bodies, key=lambda box: box.xyxy)  # its threads finish in any order


def _score(margin: float) -> float:
    return float(expit(2 * (margin - BACKS_FROM)))
