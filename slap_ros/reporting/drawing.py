"""Boxes on pictures."""

import colorsys
import zlib
from collections.abc import Sequence

import cv2
import numpy as np

from slap_ros.core.boxes import Box

_FONT = cv2.FONT_HERSHEY_SIMPLEX


def colour_of(name: str) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb(zlib.crc32(name.encode()) % 256 / 256, 0.75, 1.0)


def caption(box: Box) -> str:
    track = f" #{box.track}" if box.track else ""
    return f"{box.name}{track} {box.score:.2f}"


def draw(image: np.ndarray, boxes: Sequence[Box], captions: bool = True) -> np.ndarray:
    """A copy with the boxes on it, one colour per class. Ignore regions are thin and grey."""
    canvas = image.copy()
    scale = max(image.shape[:2]) / 800
    for box in boxes:
        x0, y0, x1, y1 = map(round, box.xyxy)
        colour = _paint(box)
        cv2.rectangle(canvas, (x0, y0), (x1, y1), colour, 1 if box.ignore else round(scale) + 1)
        if captions and not box.ignore:
            _write(canvas, caption(box), (x0, y0), 0.4 * scale, colour)
    return canvas


def draw_votes(image: np.ndarray, labels: Sequence[Box]) -> np.ndarray:
    """Each label has its number, and how many of the voters that could see it were sure."""
    canvas, scale = draw(image, labels, captions=False), max(image.shape[:2]) / 800
    for number, box in enumerate(labels, 1):
        text = f"{number}: {len(box.backers)}/{len(box.backers) + len(box.doubters)}"
        _write(canvas, text, (round(box.xyxy[0]), round(box.xyxy[1])), 0.45 * scale, _paint(box))
    return canvas


def _paint(box: Box) -> list[float]:
    return [200] * 3 if box.ignore else [255 * part for part in colour_of(box.name)]


def side_by_side(panels: dict[str, np.ndarray]) -> np.ndarray:
    """Pictures of one size in a row, each under its title."""
    titled = []
    for title, image in panels.items():
        panel = cv2.copyMakeBorder(image, 32, 0, 2, 2, cv2.BORDER_CONSTANT, value=[255] * 3)
        _write(panel, title, (2, 28), 0.65, [255] * 3)
        titled.append(panel)
    return np.hstack(titled)


def _write(
    canvas: np.ndarray, text: str, corner: tuple[int, int], size: float, ground: Sequence[float]
) -> None:
    size = max(size, 0.3)
    (width, height), below = cv2.getTextSize(text, _FONT, size, 1)
    x, y = min(corner[0], canvas.shape[1] - width), max(corner[1], height + below)
    cv2.rectangle(canvas, (x, y - height - below), (x + width, y), ground, cv2.FILLED)
    cv2.putText(canvas, text, (x, y - below + 1), _FONT, size, (0, 0, 0), 1, cv2.LINE_AA)
