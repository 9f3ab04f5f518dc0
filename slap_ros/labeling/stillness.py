"""Tells that a camera is parked, although a screen or a fan in its view never rests."""

import cv2
import numpy as np

from slap_ros.boxes import IN_PLACE, Box, class_iou
from slap_ros.labeling.splits import CELLS

CHANGE = 6  # grey levels from which a cell has changed
RATE = 0.05  # at which a cell's activity follows its changes
RESTLESS = 0.2  # share of the picture's changes that a cell has a part in
SMALL = 0.2  # of the picture: a restless area that is larger is the scene itself
LONGEST_WAIT = 1500  # samples


class Stillness:
    """For one camera's samples.

    Changes within a small, restless area do not count, unless an object has come or moved there.
    If that goes on without a pause, as on a television, they count ever more rarely.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._activity = np.zeros(CELLS[::-1], np.float32)
        self._last: np.ndarray | None = None
        self._moved: tuple[np.ndarray, list[Box]] | None = None  # the last that was not parked
        self._wait = self._waited = 0

    def is_parked(self, grey: np.ndarray, detections: list[Box]) -> bool:
        cells = cv2.resize(grey, CELLS, interpolation=cv2.INTER_AREA)
        restless = self._restless(cells)
        before, known = self._moved or (cells, [])
        elsewhere = (cv2.absdiff(cells, before) > CHANGE) & ~restless
        if 0 < restless.mean() <= SMALL and elsewhere.sum() <= 1:
            self._waited += 1
            sure = [box for box in detections if box.score >= self._threshold]
            has_object = (class_iou(sure, known).max(1, initial=0) < IN_PLACE).any()
            if not has_object or self._waited < self._wait:
                return True
            self._wait = min(2 * self._wait + 1, LONGEST_WAIT)
        else:
            self._wait //= 2
        self._moved, self._waited = (cells, detections), 0
        return False

    def _restless(self, cells: np.ndarray) -> np.ndarray:
        if self._last is not None and (changed := cv2.absdiff(cells, self._last) > CHANGE).any():
            self._activity += RATE * (changed - self._activity)
        else:
            self._wait //= 2
        self._last = cells
        return np.asarray(cv2.dilate(np.uint8(self._activity > RESTLESS), np.ones((3, 3))) > 0)
