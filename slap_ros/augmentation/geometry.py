"""Random zoom, shift and mirror, with the boxes moved exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from slap_ros.boxes import Box
from slap_ros.images import fitted, resize

GREY = 114
ZOOM = (0.8, 1.3)  # of a training image, against what is served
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
    showing: Box | None = None,
) -> View:
    """Place the image on a canvas of (width, height). At zoom 1 their longer sides are equal."""
    width, height = fitted(image.shape[1], image.shape[0], max(canvas) * zoom)
    scale_x, scale_y = width / image.shape[1], height / image.shape[0]
    aim = showing.moved(scale_x, scale_y).xyxy if showing else None
    dx, dy = (
        _offset(canvas[axis], side, aim[axis::2] if aim else None, rng)
        for axis, side in enumerate((width, height))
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


def _offset(canvas: int, side: int, span: Sequence[float] | None, rng: np.random.Generator) -> int:
    """Along one axis, with a span of the image in view if one is given."""
    low, high = sorted((0, canvas - side))
    if span:
        low, high = np.clip(sorted((-int(span[0]), canvas - int(span[1]))), low, high)
    return int(rng.integers(low, high + 1))


def _clipped(boxes: Sequence[Box], canvas: tuple[int, int]) -> list[Box]:
    kept = []
    for box in boxes:
        part = box.at(np.clip(box.xyxy, 0, canvas * 2))
        if min(part.xywh[2:]) >= 1:
            kept.append(replace(part, ignore=box.ignore or part.area < MIN_VISIBLE * box.area))
    return kept
