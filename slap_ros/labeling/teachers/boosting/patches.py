"""Boxes as grey patches of one size."""

from collections.abc import Sequence

import numpy as np

from slap_ros.core.boxes import Box, expanded, iou
from slap_ros.core.detections import corners
from slap_ros.core.images import crop

WIDTH, HEIGHT = 24, 48
CONTEXT = 0.15  # of a box's size, on every side


def patches_of(grey: np.ndarray, boxes: Sequence[Box], scale: float = 1) -> np.ndarray:
    """N x HEIGHT x WIDTH. `scale` takes the boxes to the pixels of `grey`."""
    regions = expanded(corners(boxes), CONTEXT) * scale
    patches = [crop(grey, region.tolist(), (WIDTH, HEIGHT)) for region in regions]
    return np.array(patches, grey.dtype).reshape(-1, HEIGHT, WIDTH)


def by_pixel(patches: np.ndarray) -> np.ndarray:
    """HEIGHT x WIDTH x N, so that one pixel of every patch is one run of memory."""
    rows = np.empty((HEIGHT * WIDTH, len(patches)), patches.dtype)
    for start in range(0, len(patches), 256):  # in pieces that stay in the processor's cache
        rows[:, start : start + 256] = patches[start : start + 256].reshape(-1, len(rows)).T
    return rows.reshape(HEIGHT, WIDTH, -1)


def misses(
    like: Sequence[Box],
    taken: Sequence[Box],
    size: tuple[int, int],
    each: int,
    rng: np.random.Generator,
) -> list[Box]:
    """Up to `each` boxes of each one's size that fit nothing `taken`; half of them near it."""
    found: list[Box] = []
    for box in like:
        x, y, width, height = box.xywh
        near = (x, y) + rng.uniform(-1, 1, (each // 2, 2)) * (1.5 * width, 0.8 * height)
        far = rng.uniform(0, 1, (each - each // 2, 2)) * np.subtract(size, (width, height))
        places = np.vstack([near, far])
        xyxy = np.hstack([places, places + np.array([width, height])])
        inside = (xyxy[:, :2] >= 0).all(1) & (xyxy[:, 2:] <= size).all(1)
        found += map(box.at, xyxy[inside & (iou(xyxy, corners(taken)).max(1, initial=0) < 0.25)])
    return found
