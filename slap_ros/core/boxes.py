"""Boxes, whether detected or labelled, and their geometry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

Corners = tuple[float, float, float, float]
STATIONARY_IOU = 0.7  # IoU from which a box has not moved


@dataclass(frozen=True)
class Box:
    name: str
    xyxy: Corners  # pixels; (0, 0) is the outer corner of the first pixel
    score: float = 1.0
    track: int = 0  # 0: on no track
    ignore: bool = False  # a label that is neither object nor background
    votes: int = 0  # voters that were sure of it
    origin: str = ""  # of a label: "teacher", "track", "user", "person" or "person_track"
    backers: tuple[str, ...] = ()  # those voters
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
    def xywh(self) -> Corners:
        x0, y0, x1, y1 = self.xyxy
        return x0, y0, x1 - x0, y1 - y0

    @property
    def area(self) -> float:
        return self.xywh[2] * self.xywh[3]


def positives(boxes: Sequence[Box]) -> list[Box]:
    return [box for box in boxes if not box.ignore]


def corners(boxes: Sequence[Box]) -> np.ndarray:
    return np.array([box.xyxy for box in boxes], np.float32).reshape(-1, 4)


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
    # A small box inside a huge region (a person before a doubtful building) is not excused.
    return np.asarray(((overlap > 0.4) | ((inside > 0.7) & (overlap > 0.1))).any(1))


def expanded(xyxy: np.ndarray, share: float) -> np.ndarray:
    margin = (xyxy[:, 2:] - xyxy[:, :2]) * share
    return xyxy + np.hstack([-margin, margin])


def class_iou(a: Sequence[Box], b: Sequence[Box], grow: float = 0) -> np.ndarray:
    """IoU between boxes of one class, each first grown by `grow` times its size on every side."""
    same = np.array([box.name for box in a], str)[:, None] == np.array([box.name for box in b], str)
    return iou(expanded(corners(a), grow), expanded(corners(b), grow)) * same


def best_scores(asked: Sequence[Box], found: Sequence[Box]) -> np.ndarray:
    """For each box asked about, the best score among those found that fit it, or 0."""
    scores = (class_iou(asked, found) >= 0.5) * np.array([box.score for box in found])
    return np.asarray(scores.max(1, initial=0))


def pair_up(overlap: np.ndarray, least: float) -> dict[int, int]:
    """Row to column, one to one, best overlap first."""
    pairs: dict[int, int] = {}
    rows, columns = np.nonzero(overlap >= least)
    for k in np.argsort(-overlap[rows, columns], kind="stable"):
        if rows[k] not in pairs and columns[k] not in pairs.values():
            pairs[int(rows[k])] = int(columns[k])
    return pairs
