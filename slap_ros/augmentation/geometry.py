"""Random zoom, shift and mirror, with the boxes moved exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from slap_ros.boxes import Box
from slap_ros.images import fitted, resize

GREY = 114
MIN_VISIBLE = 0.5  # a box with less of itself left in view becomes an ignore region


@dataclass(frozen=True)
class View:
    image: np.ndarray
    boxes: list[Box]
    mirrored: bool


def random_view(
    image: np.ndarray,
    boxes: Sequence[Box],
    canvas: tuple[int, int],
    zoom: float,
    rng: np.random.Generator,
) -> View:
    """Place the image on a canvas of (width, height). At zoom 1 their longer sides are equal."""
    width, height = fitted(image.shape[1], image.shape[0], max(canvas) * zoom)
    scale_x, scale_y = width / image.shape[1], height / image.shape[0]
    dx, dy = (
        int(rng.integers(min(spare, 0), max(spare, 0) + 1))
        for spare in (canvas[0] - width, canvas[1] - height)
    )
    visible = resize(image, (width, height))[max(-dy, 0) :, max(-dx, 0) :][: canvas[1], : canvas[0]]
    view = np.full((canvas[1], canvas[0], 3), GREY, np.uint8)
    view[max(dy, 0) :, max(dx, 0) :][: visible.shape[0], : visible.shape[1]] = visible
    moved = [box.moved(scale_x, scale_y, dx, dy) for box in boxes]

    mirrored = bool(rng.random() < 0.5)
    if mirrored:
        view = view[:, ::-1].copy()
        moved = [box.moved(-1, 1, canvas[0]) for box in moved]
    return View(view, _clipped(moved, canvas), mirrored)


def _clipped(boxes: Sequence[Box], canvas: tuple[int, int]) -> list[Box]:
    kept = []
    for box in boxes:
        part = box.at(np.clip(box.xyxy, 0, canvas * 2))
        if min(part.xywh[2:]) >= 1:
            kept.append(replace(part, ignore=box.ignore or part.area < MIN_VISIBLE * box.area))
    return kept
