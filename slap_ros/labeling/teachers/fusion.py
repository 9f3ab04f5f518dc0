"""Weighted box fusion, and the grouping of boxes that show one object."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from slap_ros.core.association import associate
from slap_ros.core.boxes import Box
from slap_ros.core.detections import corners

SAME_OBJECT_IOU = 0.5


def weighted_box_fusion(passes: Sequence[Sequence[Box]], weights: Sequence[float]) -> list[Box]:
    """A pass that missed a box counts as a score of 0, so what a single pass imagines ends up as
    an ignore region at most."""
    fused = []
    for group in group_boxes(passes, [SAME_OBJECT_IOU] * len(passes)):
        support = [box.score * weights[number] for number, box in group.items()]
        mean = mean_box(list(group.values()), support)
        fused.append(replace(mean, score=sum(support) / sum(weights)))
    return fused


def group_boxes(lists: Sequence[Sequence[Box]], min_ious: Sequence[float]) -> list[dict[int, Box]]:
    """The boxes that show one object, by the index of their list. Each list has its own IoU."""
    groups: list[dict[int, Box]] = []
    for number, (boxes, min_iou) in enumerate(zip(lists, min_ious, strict=True)):
        firsts = [next(iter(group.values())) for group in groups]
        scores = np.outer([box.score for box in boxes], [box.score for box in firsts])
        pairs = associate(boxes, firsts, min_iou, priority=partial(_confident_first, scores))
        for index, box in enumerate(boxes):
            if index in pairs:
                groups[pairs[index]][number] = box
            else:
                groups.append({number: box})
    return groups


def mean_box(boxes: list[Box], weights: list[float]) -> Box:
    return boxes[0].at(np.average(corners(boxes), axis=0, weights=np.add(weights, 1e-9)))


def _confident_first(scores: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Or a faint duplicate could take a confident box's partner. A weak labeler's score for the
    very same box outranks all."""
    return overlap * np.where(overlap > 0.999, 2, scores)
