"""Telling a difference between two models from noise, block by block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from slap_ros.config import Gate
from slap_ros.training.agreement import Marks, agreement
from slap_ros.training.exam import Examinee, Question


@dataclass(frozen=True)
class Difference:
    mean: float
    error: float  # the standard error of the mean
    blocks: int

    def margin(self, settings: Gate) -> float:
        """What a gain must reach: a one-sided t-test's bound, and no less than `min_gain`."""
        return max(
            settings.min_gain, self.error * float(stdtrit(self.blocks - 1, settings.confidence))
        )

    def is_gain(self, settings: Gate) -> bool:
        return self.mean > self.margin(settings)

    def is_loss(self, settings: Gate) -> bool:
        return -self.mean > self.margin(settings)


def compare(
    first: Examinee,
    second: Examinee,
    questions: Sequence[Question],
    measure: Callable[[list[Marks]], float] = agreement,
) -> Difference:
    """`first` minus `second`. Needs two blocks or more."""
    blocks: dict[str, list[Question]] = {}
    for question in questions:
        blocks.setdefault(question.block, []).append(question)
    gains = np.array([measure(first.marks(b)) - measure(second.marks(b)) for b in blocks.values()])
    return Difference(float(gains.mean()), float(gains.std(ddof=1) / len(gains) ** 0.5), len(gains))
