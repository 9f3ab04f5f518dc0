"""One box, whether detected or labelled, and the geometry of arrays of corners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

Corners = tuple[float, float, float, float]
STATIONARY_IOU = 0.7  # IoU from which a box has not moved
# The origins of a label that a person gave, and of one that follows from it along a track.
ANSWERED, PROPAGATED = "person", "person_track"


@dataclass(frozen=True)
class Box:
    name: str
    xyxy: Corners  # pixels; (0, 0) is the outer corner of the first pixel
    score: float = 1.0
    track: int = 0  # 0: on no track
    ignore: bool = False  # a label that is neither object nor background
    votes: int = 0  # voters that were sure of it
    origin: str = ""  # of a label: "teacher", "user", ANSWERED or PROPAGATED
    backers: tuple[str, ...] = ()  # the names of those voters
    doubters: tuple[str, ...] = ()  # the voters that could have seen it, and were not sure

    def at(self, corners: Sequence[float] | np.ndarray) -> "Box":
        x0, y0, x1, y1 = map(float, corners)
        return replace(self, xyxy=(x0, y0, x1, y1))

    def moved(self, scale_x: float, scale_y: float, dx: float = 0, dy: float = 0) -> "Box":
        """The box under x -> scale * x + d. A negative scale mirrors it."""
        x0, x1 = sorted(x * scale_x + dx for x in self.xyxy[0::2])
        y0, y1 = sorted(y * scale_y + dy for y in self.xyxy[1::2])
        return self.at((x0, y0, x1, y1))

    @property
    def is_from_a_person(self) -> bool:
        return self.origin in (ANSWERED, PROPAGATED)

    @property
    def xywh(self) -> Corners:
        x0, y0, x1, y1 = self.xyxy
        return x0, y0, x1 - x0, y1 - y0

    @property
    def area(self) -> float:
        return self.xywh[2] * self.xywh[3]


def positives(boxes: Sequence[Box]) -> list[Box]:
    return [box for box in boxes if not box.ignore]


def _area(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[:, 2:] - xyxy[:, :2]).prod(1)


def _intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    return sides.clip(min=0).prod(2)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of every row of `a` with every row of `b`."""
    shared = _intersection(a, b)
    return shared / (_area(a)[:, None] + _area(b) - shared + 1e-9)


def intersection_over_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The share of every row of `a` that lies in every row of `b`."""
    return _intersection(a, b) / (_area(a)[:, None] + 1e-9)


def in_ignore_regions(found: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Which of the `found` boxes may be the very thing that an ignore region is unsure of."""
    inside, overlap = intersection_over_area(found, regions), iou(found, regions)
    # A small box inside a huge region (a person before a doubtful building) is not ignored.
    return np.asarray(((overlap > 0.4) | ((inside > 0.7) & (overlap > 0.1))).any(1))


def expanded(xyxy: np.ndarray, share: float) -> np.ndarray:
    margin = (xyxy[:, 2:] - xyxy[:, :2]) * share
    return xyxy + np.hstack([-margin, margin])
