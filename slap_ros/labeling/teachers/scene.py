"""A frame that is to be labelled, with what its camera showed just before."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from slap_ros.core.boxes import Box
from slap_ros.core.images import fit, to_grey
from slap_ros.labeling.teachers.domain import Domain

GREY_SIZE = 640
HISTORY_LENGTH = 24  # grey frames that a stream keeps
MIN_HISTORY = 8  # that make a background
CHANGE = 18  # grey levels from the background, at which a pixel is foreground
MAX_CHANGED = 0.15  # share of the picture; with more, the camera has moved or the light changed


@dataclass(frozen=True)
class GreyFrame:
    """A sample, small and grey."""

    time: float
    grey: np.ndarray

    @classmethod
    def of(cls, time: float, image: np.ndarray) -> "GreyFrame":
        return cls(time, to_grey(fit(image, GREY_SIZE)))


@dataclass(frozen=True)
class Scene:
    image: np.ndarray
    time: float = 0.0
    history: Sequence[GreyFrame] = ()  # the camera's latest samples, oldest first
    last_labelled: tuple[float, list[Box]] | None = None  # its time, and its labels
    is_held_out: bool = False
    domain: Domain = field(default_factory=Domain)

    @cached_property
    def grey(self) -> np.ndarray:
        return GreyFrame.of(self.time, self.image).grey

    @property
    def scale(self) -> float:
        """Pixels of the grey frame for each of the image."""
        return self.grey.shape[1] / self.image.shape[1]

    @cached_property
    def recent_frames(self) -> list[GreyFrame]:
        return [one for one in self.history if one.grey.shape == self.grey.shape]

    @cached_property
    def difference(self) -> np.ndarray | None:
        """Each grey pixel's difference from the background, if the camera stands still."""
        if len(self.recent_frames) < MIN_HISTORY:
            return None
        stack = np.stack([one.grey for one in self.recent_frames[::-2]])
        difference = cv2.absdiff(self.grey, np.median(stack, 0).astype(np.uint8))
        return difference if (difference > CHANGE).mean() < MAX_CHANGED else None

    def touches_edge(self, box: Box) -> bool:
        height, width = self.image.shape[:2]
        x0, y0, x1, y1 = box.xyxy
        return min(x0, y0, width - x1, height - y1) < 0.005 * width
