"""Which box in one set shows the same object as which box in another."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from slap_ros.core.boxes import Box, expanded, iou
from slap_ros.core.detections import Detections, class_names, corners


def class_iou(first: Sequence[Box], second: Sequence[Box], margin: float = 0) -> np.ndarray:
    """The IoU of every pair of boxes, or 0 where their classes differ.

    Each box is first expanded on every side by `margin` times its size.
    """
    is_same_class = class_names(first)[:, None] == class_names(second)
    return iou(expanded(corners(first), margin), expanded(corners(second), margin)) * is_same_class


def associate(
    first: Sequence[Box],
    second: Sequence[Box],
    min_iou: ArrayLike,
    margin: float = 0,
    priority: Callable[[np.ndarray], np.ndarray] = lambda overlap: overlap,
) -> dict[int, int]:
    """Greedy one-to-one matching, from an index in `first` to an index in `second`.

    A pair can match if its `class_iou` reaches `min_iou`, which may differ by row, column or pair.
    Pairs are taken in order of `priority`, a function of the IoU matrix, highest first.
    """
    overlap = class_iou(first, second, margin)
    rows, columns = np.nonzero(overlap >= np.asarray(min_iou))
    order = np.argsort(-priority(overlap)[rows, columns], kind="stable")
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return pairs


def best_scores(labels: Sequence[Box], detections: Detections) -> np.ndarray:
    """For each label, the highest score among the detections at IoU 0.5 or more, or 0."""
    return np.asarray(
        ((class_iou(labels, detections) >= 0.5) * detections.scores).max(1, initial=0)
    )
