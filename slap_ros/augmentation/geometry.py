"""Random zoom, shift and mirror, in one warp of a batch, with the boxes moved exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import kornia
import numpy as np
import torch
from torch import Tensor

from slap_ros.augmentation.effects import to_batch
from slap_ros.core.boxes import Box
from slap_ros.core.images import fitted

GREY = 114
MIN_VISIBLE = 0.5  # a box with less of itself left in view becomes an ignore region


@dataclass(frozen=True)
class Placement:
    """An image's place on a canvas: x -> scale * x + shift, as in `Box.moved`."""

    scale: tuple[float, float]
    shift: tuple[float, float]
    boxes: list[Box]  # on the canvas

    @property
    def mirrored(self) -> bool:
        return self.scale[0] < 0


def random_zoom(most: float, rng: np.random.Generator) -> float:
    """It shrinks a little less than it enlarges, as shrinking leaves a part of the canvas empty."""
    return float(most ** rng.uniform(-0.85, 1))


def random_placement(
    image: np.ndarray,
    boxes: Sequence[Box],
    canvas: tuple[int, int],
    zoom: float,
    rng: np.random.Generator,
    showing: Box | None = None,
) -> Placement:
    """On a canvas of (width, height). At zoom 1, its longer side and the image's are equal."""
    width, height = fitted(image.shape[1], image.shape[0], max(canvas) * zoom)
    scale_x, scale_y = width / image.shape[1], height / image.shape[0]
    aim = showing.moved(scale_x, scale_y).xyxy if showing else None
    dx, dy = (
        _offset(canvas[axis], side, aim[axis::2] if aim else None, rng)
        for axis, side in enumerate((width, height))
    )
    if rng.random() < 0.5:
        scale_x, dx = -scale_x, canvas[0] - dx
    moved = [box.moved(scale_x, scale_y, dx, dy) for box in boxes]
    return Placement((scale_x, scale_y), (dx, dy), _clipped(moved, canvas))


def warp(
    images: Sequence[np.ndarray],
    placements: Sequence[Placement],
    canvas: tuple[int, int],
    device: str,
) -> Tensor:
    """The canvases as one batch. The images may differ in size."""
    height, width = np.max([image.shape[:2] for image in images], 0)
    padded = np.full((len(images), height, width, 3), GREY, np.uint8)
    matrices = np.zeros((len(images), 2, 3), np.float32)
    for index, (image, one) in enumerate(zip(images, placements, strict=True)):
        padded[index, : image.shape[0], : image.shape[1]] = image
        # kornia counts from the centre of the first pixel, and boxes from its outer corner.
        shift = np.add(one.shift, np.subtract(one.scale, 1) / 2)
        matrices[index] = np.column_stack([np.diag(one.scale), shift])
    # What lies outside is filled with zeros, which this makes grey.
    centred = to_batch(padded, device) - GREY / 255
    warped = kornia.geometry.warp_affine(
        centred, torch.from_numpy(matrices).to(device), canvas[::-1]
    )
    return warped + GREY / 255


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
