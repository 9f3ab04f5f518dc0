"""Weighted box fusion, and the grouping of boxes that show one object."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slap_ros.core.boxes import Box, class_iou, corners, pair_up

SAME_OBJECT_IOU, ROUGH_IOU = 0.5, 0.35  # IoU from which two voters mean one object


def weighted_box_fusion(passes: list[list[Box]], weights: Sequence[float]) -> list[Box]:
    """Weighted box fusion. A pass that missed a box counts as a score of 0, so what a single
    pass imagines ends up as an ignore region at most."""
    fused = []
    for found in group_boxes(passes, [SAME_OBJECT_IOU] * len(passes)):
        support = [box.score * weights[number] for number, box in found.items()]
        mean = mean_box(list(found.values()), support)
        fused.append(replace(mean, score=sum(support) / sum(weights)))
    return fused


def group_boxes(lists: Sequence[list[Box]], least: Sequence[float]) -> list[dict[int, Box]]:
    """The boxes that show one object, by the index of their list. `least` is each list's IoU."""
    groups: list[dict[int, Box]] = []
    for number, boxes in enumerate(lists):
        firsts = [next(iter(one.values())) for one in groups]
        overlap = class_iou(boxes, firsts)
        # Confident boxes pair first, or a faint duplicate could take a sure box's partner.
        belief = np.outer([box.score for box in boxes], [box.score for box in firsts])
        belief[overlap > 0.999] = 2  # a verdict on that very box
        pairs = pair_up(overlap * belief * (overlap > least[number]), least=1e-6)
        for index, box in enumerate(boxes):
            if index in pairs:
                groups[pairs[index]][number] = box
            else:
                groups.append({number: box})
    return groups


def mean_box(boxes: list[Box], weights: list[float]) -> Box:
    return boxes[0].at(np.average(corners(boxes), axis=0, weights=np.add(weights, 1e-9)))
