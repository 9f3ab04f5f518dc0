"""Whether a camera's picture can be trusted."""

import zlib
from dataclasses import dataclass

import cv2
import numpy as np

from slap_ros.core.images import fit, is_blank, to_grey

DIM = 70  # mean grey level under a cover that lets some light through
FROZEN = 2  # repeats of the very same picture, which a sensor's noise never allows


@dataclass(frozen=True)
class CameraFrame:
    image: np.ndarray
    number: int  # among its camera's images


def is_covered(image: np.ndarray) -> bool:
    """Blank, or dim with nothing in focus. A bright, featureless picture may be sky or snow."""
    grey = to_grey(fit(image, 96)).astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 2))
    return is_blank(image) or bool(grey.mean() < DIM and np.abs(fine - coarse).max() < 1.5)


class CameraState:
    """One camera's last frame."""

    def __init__(self) -> None:
        self.embedding: np.ndarray | None = None  # None until it is needed, and for a covered one
        self.covered, self.changed_at, self._repeats = False, 0.0, 0
        self._number, self._checksum = -1, -1

    def take(self, camera_frame: CameraFrame, now: float) -> None:
        if camera_frame.number == self._number:
            return
        checksum = zlib.crc32(np.ascontiguousarray(camera_frame.image).data)
        self._repeats = self._repeats + 1 if checksum == self._checksum else 0
        self._number, self._checksum = camera_frame.number, checksum
        if not self._repeats:
            self.embedding, self.covered, self.changed_at = (
                None,
                is_covered(camera_frame.image),
                now,
            )

    @property
    def is_new(self) -> bool:
        return not self._repeats

    @property
    def fault(self) -> str:
        return "covered" if self.covered else "frozen" if self._repeats >= FROZEN else ""
