"""False-negative filtering and false-positive mining, from the student's audits of the frames.

An audit shows a frame whole and clean, so no label is blamed for what an effect did to it. Nothing
here changes the stored labels: each round decides afresh.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from slap_ros.core.boxes import Box, class_iou
from slap_ros.core.messages import Finding, Labels
from slap_ros.core.settings.sections import TrainingSettings
from slap_ros.storage.annotations import ANSWERED, PROPAGATED

TRAINED = 0.25  # the median score that the student must give a class's labels, to judge any
ENOUGH = 20  # labels of a class, for that median
REJECTED = 0.4  # of the median, below which a label is filtered
FIRED = 0.4  # of the median, from which background is a hard negative
AUDITED = 0.25  # frames in a round's audit, for each image trained on


@dataclass(frozen=True)
class _Audited:
    labels: Labels  # as they were then; a revision makes the finding void
    finding: Finding


class MiningRounds:
    def __init__(self, settings: TrainingSettings, labels: dict[str, Labels]) -> None:
        """`labels` are the store's, which go on changing."""
        self._settings, self._labels = settings, labels
        self._audited: dict[str, _Audited] = {}  # longest ago first
        self._limits: dict[str, tuple[float, float]] | None = None
        self.waiting: list[str] = []  # for this round's audit

    def begin_if_due(self, batches: int) -> None:
        settings = self._settings
        if (settings.filter or settings.hard_negatives) and batches % settings.round_steps == 0:
            self._audited = {k: one for k, one in self._audited.items() if k in self._labels}
            keys = [key for key in self._labels if key not in self._audited] + [*self._audited]
            self.waiting = keys[: int(AUDITED * settings.round_steps * settings.batch_size) or 1]

    def note(self, key: str, finding: Finding) -> None:
        if key in self._labels:
            self._audited.pop(key, None)
            self._audited[key] = _Audited(self._labels[key], finding)
            self._limits = None

    def rejected(self, key: str) -> list[Box]:
        """The frame's positives that the student still rejects, in fractions."""
        judged = self._finding(key).labels if self._settings.filter else []
        doubted = [box for box in judged if box.score < self._limit(box.name)[0]]
        return [box for box in doubted if box.origin not in (ANSWERED, PROPAGATED)]

    def filtered(self, key: str, boxes: list[Box], size: tuple[int, int]) -> list[Box]:
        """The frame's boxes at this size, with the rejected ones as ignore regions."""
        rejected = [box.moved(*size) for box in self.rejected(key)]
        doubted = class_iou(boxes, rejected).max(1, initial=0) > 0.9
        return [replace(b, ignore=True) if d else b for b, d in zip(boxes, doubted, strict=True)]

    def hard_negatives(self) -> list[tuple[str, Box]]:
        """The background that the student fires on, or that a person has said no to."""
        return [(key, box) for key, labels in self._labels.items() for box in labels.rejected] + [
            (key, box)
            for key in self._audited
            for box in self._finding(key).false_positives
            if box.score >= self._limit(box.name)[1]
        ]

    def _finding(self, key: str) -> Finding:
        audited = self._audited.get(key)
        is_current = audited and audited.labels is self._labels.get(key)
        return audited.finding if audited and is_current else Finding([], [])

    def _limit(self, name: str) -> tuple[float, float]:
        """The score below which a label is filtered, and that from which background is mined."""
        if self._limits is None:
            scores = defaultdict(list)
            for key in self._audited:
                for box in self._finding(key).labels:
                    scores[box.name].append(box.score)
            self._limits = {
                one: (REJECTED * usual, FIRED * usual)
                for one, values in scores.items()
                if len(values) >= ENOUGH and (usual := float(np.median(values))) >= TRAINED
            }
        return self._limits.get(name, (0.0, TRAINED))
