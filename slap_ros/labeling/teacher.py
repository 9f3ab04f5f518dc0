"""Frozen teachers, and the fusion of their passes into positives and ignore regions."""

from dataclasses import replace

import numpy as np

from slap_ros.boxes import Box, class_iou, corners, pair_up
from slap_ros.config import Labeling
from slap_ros.models.predictor import Predictor

SECOND_SCALE = 0.6  # of the mirrored pass; also its weight, as a smaller input sees less
FAINT = 0.1


class Teachers:
    def __init__(self, members: list[Predictor], settings: Labeling) -> None:
        self.members, self._settings = members, settings

    def label(self, image: np.ndarray) -> list[Box]:
        passes = []
        for teacher in self.members:
            passes.append((teacher.detect(image, FAINT), 1.0, teacher.wanted))
            if self._settings.fuse:
                small = replace(teacher, input_size=round(teacher.input_size * SECOND_SCALE))
                mirrored = small.detect(np.ascontiguousarray(image[:, ::-1]), FAINT)
                boxes = [box.moved(-1, 1, image.shape[1]) for box in mirrored]
                passes.append((boxes, SECOND_SCALE, teacher.wanted))
        return [
            replace(box, ignore=box.score < self._settings.positive_score, origin="teacher")
            for box in fuse(passes)
            if box.score >= self._settings.ignore_score
        ]


def fuse(passes: list[tuple[list[Box], float, frozenset[str]]]) -> list[Box]:
    """Average the boxes that several passes found. Each pass is (boxes, weight, its classes).

    A pass that knows a class and missed the box counts as a score of 0, so what only one pass
    imagines ends up as an ignore region at most.
    """
    groups: list[list[tuple[Box, float]]] = []
    for boxes, weight, _ in passes:
        overlap = class_iou(boxes, [group[0][0] for group in groups])
        # Confident boxes pair first, or a faint duplicate could take a sure box's partner.
        belief = np.outer([box.score for box in boxes], [group[0][0].score for group in groups])
        pairs = pair_up(overlap * belief * (overlap > 0.5), least=1e-6)
        for index, box in enumerate(boxes):
            if index in pairs:
                groups[pairs[index]].append((box, weight))
            else:
                groups.append([(box, weight)])

    fused = []
    for group in groups:
        first = group[0][0]
        support = [box.score * weight for box, weight in group]
        possible = sum(weight for _, weight, classes in passes if first.name in classes)
        mean = np.average(corners([box for box, _ in group]), axis=0, weights=support)
        fused.append(replace(first.at(mean), score=sum(support) / possible, votes=len(group)))
    return fused
