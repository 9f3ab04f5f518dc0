"""Label filtering and hard-negative mining, in rounds that each begin with a scoring pass.

The student scores each frame whole and clean, so no label is blamed for what an effect did to it.
Nothing here changes the stored labels: each round decides afresh.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from slap_ros.core.association import class_iou
from slap_ros.core.boxes import Box
from slap_ros.core.messages import FrameScores, Labels
from slap_ros.core.settings.sections import TrainingSettings

MIN_MEDIAN = 0.25  # the median score that the student must give a class's labels, to judge any
MIN_LABELS = 20  # labels of a class, for that median
FILTER_BELOW = 0.4  # of the median, below which a label is filtered
MINE_FROM = 0.4  # of the median, from which background is a hard negative
SCORED_SHARE = 0.25  # frames in a scoring pass, for each image trained on


@dataclass(frozen=True)
class _ScoredFrame:
    labels: Labels  # as they were then; a revision makes the scores void
    scores: FrameScores


class MiningRounds:
    def __init__(self, settings: TrainingSettings, labels: dict[str, Labels]) -> None:
        """`labels` are the store's, which go on changing."""
        self._settings, self._labels = settings, labels
        self._scored: dict[str, _ScoredFrame] = {}  # longest ago first
        self._limits: dict[str, tuple[float, float]] | None = None
        self.waiting: list[str] = []  # for this round's scoring pass

    def begin_if_due(self, batches: int) -> None:
        settings = self._settings
        if (settings.filter or settings.hard_negatives) and batches % settings.round_steps == 0:
            self._scored = {k: one for k, one in self._scored.items() if k in self._labels}
            keys = [key for key in self._labels if key not in self._scored] + [*self._scored]
            self.waiting = keys[
                : int(SCORED_SHARE * settings.round_steps * settings.batch_size) or 1
            ]

    def note(self, scores: FrameScores) -> None:
        if (key := scores.key) in self._labels:
            self._scored.pop(key, None)
            self._scored[key] = _ScoredFrame(self._labels[key], scores)
            self._limits = None

    def rejected(self, key: str) -> list[Box]:
        """The frame's positives that the student still rejects, in fractions."""
        judged = self._scores_of(key).labels if self._settings.filter else []
        doubted = [box for box in judged if box.score < self._limit(box.name)[0]]
        return [box for box in doubted if not box.is_from_a_person]

    def filtered(self, key: str, boxes: list[Box], size: tuple[int, int]) -> list[Box]:
        """The frame's boxes at this size, with the rejected ones as ignore regions."""
        rejected = [box.moved(*size) for box in self.rejected(key)]
        doubted = class_iou(boxes, rejected).max(1, initial=0) > 0.9
        return [replace(b, ignore=True) if d else b for b, d in zip(boxes, doubted, strict=True)]

    def hard_negatives(self) -> list[tuple[str, Box]]:
        """The background that the student fires on, or that a person has said no to."""
        return [(key, box) for key, labels in self._labels.items() for box in labels.rejected] + [
            (key, box)
            for key in self._scored
            for box in self._scores_of(key).false_positives
            if box.score >= self._limit(box.name)[1]
        ]

    def _scores_of(self, key: str) -> FrameScores:
        scored = self._scored.get(key)
        is_current = scored and scored.labels is self._labels.get(key)
        return scored.scores if scored and is_current else FrameScores(key, [], [])

    def _limit(self, name: str) -> tuple[float, float]:
        """The score below which a label is filtered, and that from which background is mined."""
        if self._limits is None:
            scores = defaultdict(list)
            for key in self._scored:
                for box in self._scores_of(key).labels:
                    scores[box.name].append(box.score)
            self._limits = {
                one: (FILTER_BELOW * usual, MINE_FROM * usual)
                for one, values in scores.items()
                if len(values) >= MIN_LABELS and (usual := float(np.median(values))) >= MIN_MEDIAN
            }
        return self._limits.get(name, (0.0, MIN_MEDIAN))
