"""Ways to show a frame to a teacher that undo what makes a scene foreign to it."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from slap_ros.core.detections import Detections

PLAIN, INVERTED = "", "inverted"
MID_GREY = 0.45
GREY_SPREAD = 2  # levels between a pixel's channels, on average


def _inverted(image: np.ndarray) -> np.ndarray:
    """In a thermal image, warm things are bright, where daylight mostly shows them dark."""
    return 255 - image


def _equalised(image: np.ndarray) -> np.ndarray:
    """Local contrast, against fog and haze."""
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(2.0, (8, 8)).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


def _brightened(image: np.ndarray) -> np.ndarray:
    """The gamma that takes the mean to mid-grey, if it is darker."""
    mean = min(max(float(image[::4, ::4].mean()) / 255, 0.01), MID_GREY)
    curve = 255 * np.linspace(0, 1, 256) ** (math.log(MID_GREY) / math.log(mean))
    return cv2.LUT(image, curve.round().astype(np.uint8))


_ENHANCED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    INVERTED: _inverted,
    "equalised": _equalised,
    "brightened": _brightened,
}
QUARTER_TURNS = {"turned left": 1, "upside down": 2, "turned right": 3}
VIEWS = (PLAIN, *_ENHANCED, *QUARTER_TURNS)


def views_for(image: np.ndarray) -> list[str]:
    """Only a grey picture is inverted: in a colour one, that turns one class into another."""
    is_grey = np.ptp(image[::8, ::8], axis=2).mean() < GREY_SPREAD
    return [view for view in VIEWS if is_grey or view != INVERTED]


def enhance(image: np.ndarray, view: str) -> np.ndarray:
    """The view's colours, with everything left in its place."""
    return _ENHANCED[view](image) if view in _ENHANCED else image


def apply_view(image: np.ndarray, view: str) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(enhance(image, view), QUARTER_TURNS.get(view, 0)))


def undo_view(detections: Detections, shown: np.ndarray, view: str) -> Detections:
    """From the pixels of what `apply_view` gave to those of the original image."""
    return detections.rotated(-QUARTER_TURNS.get(view, 0), shown)
