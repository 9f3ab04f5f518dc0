"""Telling a difference between two models from noise, block by block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from slap_ros.config import Gate
from slap_ros.training.agreement import Marks, steady_agreement
from slap_ros.training.exam import Examinee, Question


@dataclass(frozen=True)
class Difference:
    mean: float
    error: float  # its standard error
    blocks: int

    def margin(self, settings: Gate) -> float:
        """What a gain must reach: a one-sided t-test's bound, and no less than `min_gain`."""
        return max(
            settings.min_gain, self.error * float(stdtrit(self.blocks - 1, settings.confidence))
        )

    def slack(self, settings: Gate) -> float:
        """The loss that still counts as no worse: one standard error, and at most `min_gain`."""
        return min(settings.min_gain, self.error)

    def is_gain(self, settings: Gate) -> bool:
        return self.mean > self.margin(settings)

    def is_loss(self, settings: Gate) -> bool:
        return -self.mean > self.margin(settings)


def compare(
    first: Examinee,
    second: Examinee,
    questions: Sequence[Question],
    measure: Callable[[list[Marks]], float] = steady_agreement,
) -> Difference:
    """`first` minus `second` on all the questions. Needs two blocks or more.

    The error is the jackknife's, which leaves out one block at a time: AP is no mean of blocks.
    """
    pairs = [*zip(first.marks(questions), second.marks(questions), strict=True)]

    def gain(left_out: str | None) -> float:
        kept = [pair for pair, q in zip(pairs, questions, strict=True) if q.block != left_out]
        return measure([ours for ours, _ in kept]) - measure([theirs for _, theirs in kept])

    gains = np.array([gain(block) for block in dict.fromkeys(q.block for q in questions)])
    return Difference(gain(None), float(gains.std() * (len(gains) - 1) ** 0.5), len(gains))
