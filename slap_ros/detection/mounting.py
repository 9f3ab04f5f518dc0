"""Cameras that are mounted sideways or upside down. The model sees each frame upright, and the
results are in the camera's own pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from slap_ros import SlapError
from slap_ros.core.detections import Detections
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

    def to_camera(self, detections: Detections, upright: np.ndarray) -> Detections:
        """From the pixels of the upright image."""
        return detections.rotated(self.degrees // 90, upright)

    def detect(self, detector: Callable[[np.ndarray], Detections], image: np.ndarray) -> Detections:
        upright = self.upright(image)
        return self.to_camera(detector(upright), upright)
