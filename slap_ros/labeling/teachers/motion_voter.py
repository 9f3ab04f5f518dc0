"""Motion as a voter: before a fixed camera, what is alive differs from the background."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from slap_ros.core.boxes import Box
from slap_ros.labeling.teachers.scene import CHANGE, Scene
from slap_ros.labeling.teachers.voting import Prediction, unclaimed

FILLED = 0.2  # share of a box that must be foreground
SMALLEST = 12  # pixels of the grey frame, on an object's longer side


@dataclass(frozen=True)
class MotionVoter:
    name: str
    mover: str  # the class that it votes on; it cannot tell one from another

    def vote(self, scene: Scene, proposals: list[Box]) -> Prediction | None:
        if scene.difference is None:
            return None

        def can_see(box: Box) -> bool:
            return box.name == self.mover and max(box.xywh[2:]) * scene.scale >= SMALLEST

        mask = foreground(scene.difference)
        offered = list(filter(can_see, proposals))
        backed = [replace(b, score=1.0) for b in offered if _filled(mask, b, scene.scale) >= FILLED]
        blobs = moving_boxes(mask, self.mover, scene.scale)
        return Prediction(self.name, backed + unclaimed(blobs, proposals), 0.5, can_see)


def foreground(difference: np.ndarray) -> np.ndarray:
    mask = cv2.medianBlur((difference > CHANGE).astype(np.uint8), 3)
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((7, 3), np.uint8))


def moving_boxes(mask: np.ndarray, name: str, scale: float) -> list[Box]:
    return [
        Box(name, (x, y, x + width, y + height)).moved(1 / scale, 1 / scale)
        for x, y, width, height, area in cv2.connectedComponentsWithStats(mask)[2][1:].tolist()
        if area >= SMALLEST**2
    ]


def _filled(mask: np.ndarray, box: Box, scale: float) -> float:
    x0, y0, x1, y1 = (max(round(value * scale), 0) for value in box.xyxy)
    inside = mask[y0:y1, x0:x1]
    return float(inside.mean()) if inside.size else 0.0
