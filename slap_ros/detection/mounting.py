"""Cameras that are mounted sideways or upside down. The model sees each frame upright, and the
results are in the camera's own pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from slap_ros import SlapError
from slap_ros.core.boxes import Box
from slap_ros.core.settings.schema import Settings

_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


@dataclass(frozen=True)
class Mounting:
    degrees: int = 0  # clockwise, that turn its picture upright

    @classmethod
    def of_cameras(cls, settings: Settings, names: Sequence[str]) -> list["Mounting"]:
        if isinstance(settings.rotate, int):
            return [cls(settings.rotate)] * len(names)
        entries = [entry.rpartition("=") for entry in settings.rotate]
        listed = {name.strip(): int(degrees) for name, _, degrees in entries}
        if listed.keys() == {""} and len(entries) == len(names):
            return [cls(int(degrees)) for _, _, degrees in entries]
        if "" in listed or listed.keys() - {*names}:
            cameras = f"the cameras are {', '.join(names)}" if all(names) else "there is one camera"
            raise SlapError(
                f"Setting 'rotate' is for each of several cameras ({', '.join(settings.rotate)}), "
                f"but {cameras}. Give one number, or one for each."
            )
        return [cls(listed.get(name, 0)) for name in names]

    @classmethod
    def of_recording(cls, settings: Settings) -> "Mounting":
        return cls.of_cameras(settings, [""])[0]

    def upright(self, image: np.ndarray) -> np.ndarray:
        return cv2.rotate(image, _TURNS[self.degrees]) if self.degrees else image

    def to_camera(self, boxes: list[Box], upright: np.ndarray) -> list[Box]:
        """From the pixels of the upright image."""
        height, width = upright.shape[:2]
        for _ in range(self.degrees // 90):  # each a quarter turn back
            corners = (box.xyxy for box in boxes)
            turned = [(y0, width - x1, y1, width - x0) for x0, y0, x1, y1 in corners]
            boxes, width, height = [*map(Box.at, boxes, turned)], height, width
        return boxes

    def detect(self, detector: Callable[[np.ndarray], list[Box]], image: np.ndarray) -> list[Box]:
        upright = self.upright(image)
        return self.to_camera(detector(upright), upright)
