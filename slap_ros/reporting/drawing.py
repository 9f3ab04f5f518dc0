"""Boxes on RGB pictures, drawn by supervision's annotators."""

import colorsys
import zlib
from collections.abc import Sequence

import cv2
import numpy as np
import supervision as sv

from slap_ros.core.boxes import Box
from slap_ros.core.detections import corners

PADDING = 2  # pixels around a caption
_IGNORED = sv.Color(200, 200, 200)


def colour_of(name: str) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb(zlib.crc32(name.encode()) % 256 / 256, 0.75, 1.0)


def caption(box: Box) -> str:
    track = f" #{box.track}" if box.track else ""
    return f"{box.name}{track} {box.score:.2f}"


def draw(image: np.ndarray, boxes: Sequence[Box], captions: bool = True) -> np.ndarray:
    """A copy with the boxes on it, one colour per class. Ignore regions are grey."""
    return _annotate(image, boxes, [*map(caption, boxes)] if captions else None)


def draw_votes(image: np.ndarray, labels: Sequence[Box]) -> np.ndarray:
    """Each label has its number, and how many of the voters that could see it were sure."""
    texts = [
        f"{number}: {len(box.backers)}/{len(box.backers) + len(box.doubters)}"
        for number, box in enumerate(labels, 1)
    ]
    return _annotate(image, labels, texts)


def side_by_side(panels: dict[str, np.ndarray]) -> np.ndarray:
    """Pictures of one size in a row, each under its title."""
    titled = []
    for title, image in panels.items():
        panel = cv2.copyMakeBorder(image, 32, 0, 2, 2, cv2.BORDER_CONSTANT, value=[255] * 3)
        titled.append(sv.draw_text(panel, title, sv.Point(panel.shape[1] / 2, 16), text_scale=0.65))
    return np.hstack(titled)


def _annotate(image: np.ndarray, boxes: Sequence[Box], texts: list[str] | None) -> np.ndarray:
    canvas, scale = image.copy(), max(image.shape[:2]) / 800
    if not boxes:
        return canvas
    colours = {
        "color": sv.ColorPalette([*map(_colour, boxes)]),
        "color_lookup": sv.ColorLookup.INDEX,
    }
    sv.BoxAnnotator(thickness=round(scale) + 1, **colours).annotate(
        canvas, sv.Detections(corners(boxes))
    )
    if texts:
        size = max(0.4 * scale, 0.3)
        anchors = corners(boxes)
        # Keep each caption in the picture. `smart_position` would, at 30 times the cost in a crowd.
        extents = np.array(
            [cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, 1)[0] for text in texts]
        )
        width, height = (extents + 2 * PADDING).T
        anchors[:, 0] = np.minimum(anchors[:, 0], image.shape[1] - width)
        anchors[:, 1] = np.maximum(anchors[:, 1], height)
        labels = sv.LabelAnnotator(
            text_color=sv.Color.BLACK, text_scale=size, text_padding=PADDING, **colours
        )
        labels.annotate(canvas, sv.Detections(anchors[:, [0, 1, 0, 1]]), texts)
    return canvas


def _colour(box: Box) -> sv.Color:
    """Reversed, as supervision draws on BGR."""
    return (
        _IGNORED if box.ignore else sv.Color(*(round(255 * c) for c in colour_of(box.name)[::-1]))
    )
