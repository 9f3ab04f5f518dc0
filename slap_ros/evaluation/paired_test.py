"""A paired test of the difference between two models, with a block jackknife."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from slap_ros.core.settings.sections import GateSettings
from slap_ros.evaluation.average_precision import Matches, weighted_agreement
from slap_ros.evaluation.evaluator import Evaluator, ValidationSample


@dataclass(frozen=True)
class Difference:
    mean: float
    error: float  # its standard error
    blocks: int

    def margin(self, settings: GateSettings) -> float:
        """What a gain must reach: a one-sided t-test's bound, and no less than `min_gain`."""
        return max(
            settings.min_gain, self.error * float(stdtrit(self.blocks - 1, settings.confidence))
        )

    def tolerance(self, settings: GateSettings) -> float:
        """The loss that still counts as no worse: one standard error, and at most `min_gain`."""
        return min(settings.min_gain, self.error)

    def is_loss(self, settings: GateSettings) -> bool:
        return -self.mean > self.margin(settings)


def compare(
    first: Evaluator,
    second: Evaluator,
    samples: Sequence[ValidationSample],
    measure: Callable[[list[Matches]], float] = weighted_agreement,
) -> Difference:
    """`first` minus `second` on all the samples. Needs two blocks or more.

    The error is the jackknife's, which leaves out one block at a time: AP is no mean of blocks.
    """
    pairs = [*zip(first.matches(samples), second.matches(samples), strict=True)]

    def gain(left_out: str | None) -> float:
        kept = [pair for pair, one in zip(pairs, samples, strict=True) if one.block != left_out]
        return measure([ours for ours, _ in kept]) - measure([theirs for _, theirs in kept])

    gains = np.array([gain(block) for block in dict.fromkeys(one.block for one in samples)])
    return Difference(gain(None), float(gains.std() * (len(gains) - 1) ** 0.5), len(gains))
