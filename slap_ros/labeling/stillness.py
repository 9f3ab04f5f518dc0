"""Tells that a camera is parked, although a screen or a fan in its view never rests."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from slap_ros.core.association import class_iou
from slap_ros.core.boxes import STATIONARY_IOU, Box
from slap_ros.storage.thumbnails import CELLS

CHANGE = 6  # grey levels from which a cell has changed
CHANGE_HISTORY = 100  # changes of the picture
LATEST = 5  # of those, which must all lie where the earlier ones did
SMALL = 0.2  # of the picture: a restless area that is larger is the scene itself
LONGEST_WAIT = 1500  # samples


class Stillness:
    """For one camera's samples.

    Changes that keep to one small area do not count, unless an object has come or moved there.
    If that goes on without a pause, as on a television, they count ever more rarely.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._changes: deque[np.ndarray] = deque(maxlen=CHANGE_HISTORY)
        self._last: np.ndarray | None = None
        self._counted: tuple[np.ndarray, Sequence[Box]] | None = (
            None  # the last that was not parked
        )
        self._wait = self._waited = 0

    def is_parked(self, grey: np.ndarray, detections: Sequence[Box]) -> bool:
        cells = cv2.resize(grey, CELLS, interpolation=cv2.INTER_AREA)
        self._note(cells)
        before, known = self._counted or (cells, [])
        if self._is_confined(cv2.absdiff(cells, before) > CHANGE):
            self._waited += 1
            sure = [box for box in detections if box.score >= self._threshold]
            has_object = (class_iou(sure, known).max(1, initial=0) < STATIONARY_IOU).any()
            if not has_object or self._waited < self._wait:
                return True
            self._wait = min(2 * self._wait + 1, LONGEST_WAIT)
        else:
            self._wait //= 2
        self._counted, self._waited = (cells, detections), 0
        return False

    def _note(self, cells: np.ndarray) -> None:
        if self._last is not None and (changed := cv2.absdiff(cells, self._last) > CHANGE).any():
            self._changes.append(changed)
        else:
            self._wait //= 2
        self._last = cells

    def _is_confined(self, changed: np.ndarray) -> bool:
        """Someone who walks by leaves the area that they changed before, and a screen does not."""
        changes = [*self._changes]
        if len(changes) <= LATEST:
            return False
        area = cv2.dilate(np.any(changes[:-LATEST], 0).astype(np.uint8), np.ones((3, 3))) > 0
        outside = np.any([changed, *changes[-LATEST:]], 0) & ~area
        return bool(area.mean() <= SMALL and outside.sum() <= 1)
