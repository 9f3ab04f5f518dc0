"""Small operations on images, which are uint8 RGB arrays of height x width x 3 everywhere."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from slap_ros.core.boxes import Box


def fitted(width: int, height: int, longest: float) -> tuple[int, int]:
    """The width and height at which the longer side is `longest`."""
    scale = longest / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def snapped(size: tuple[int, int], multiple: int, offset: int = 0) -> tuple[int, int]:
    """The nearest width and height of the form k * multiple + offset."""
    width, height = (max(1, round((side - offset) / multiple)) * multiple + offset for side in size)
    return width, height


def input_shape(size: tuple[int, int], traits: Mapping[str, Any]) -> tuple[int, int]:
    """The width and height at which a network with these traits takes an image of this size."""
    multiple, offset = traits.get("side_multiple", 1), traits.get("side_offset", 0)
    return traits.get("stretch_to") or snapped(size, multiple, offset)


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """In steps of at most a half, so that every pixel counts. OpenCV's area filter does the same
    at several times the cost."""
    while image.shape[1] > 2 * size[0] or image.shape[0] > 2 * size[1]:
        halved = [max(side // 2, end) for side, end in zip(image.shape[1::-1], size, strict=True)]
        image = cv2.resize(image, halved)
    return cv2.resize(image, size)


def fit(image: np.ndarray, longest: int) -> np.ndarray:
    return resize(image, fitted(image.shape[1], image.shape[0], longest))


def shrink(image: np.ndarray, boxes: Sequence[Box], longest: int) -> tuple[np.ndarray, list[Box]]:
    """The image with its boxes, made smaller if a side is over `longest`."""
    small = fit(image, longest) if max(image.shape[:2]) > longest else image
    scale_y, scale_x = np.divide(small.shape[:2], image.shape[:2])
    return small, [box.moved(scale_x, scale_y) for box in boxes]


def crop(image: np.ndarray, xyxy: Sequence[float], size: tuple[int, int]) -> np.ndarray:
    """A region at a width and height. Where it leaves the image, the edge goes on."""
    x0, y0, x1, y1 = xyxy
    sides = max(round(x1 - x0), 1), max(round(y1 - y0), 1)
    return resize(cv2.getRectSubPix(image, sides, ((x0 + x1 - 1) / 2, (y0 + y1 - 1) / 2)), size)


def to_grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def to_jpeg(image: np.ndarray, quality: int = 95) -> bytes:
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def is_blank(image: np.ndarray) -> bool:
    """Whether the image shows nothing but sensor noise, as behind a lens cap."""
    cells = resize(cv2.resize(image, (256, 192), interpolation=cv2.INTER_NEAREST), (16, 12))
    # Extremes, not variance: one lit object in a black frame is something to see.
    return bool(np.ptp(cells.reshape(-1, 3), axis=0).max() <= 6)
