"""Keeping the serving threshold's meaning from one version to the next.

Training on hard images makes a student less sure of itself, so at a fixed threshold a better
ranking can still find fewer objects. One number per class shifts its scores back.
"""

from collections.abc import Sequence

from scipy.special import expit, logit

from slap_ros.training.agreement import Marks
from slap_ros.training.vetoes import slack_for, unearned

SHIFTS = sorted((step / 10 for step in range(-15, 16)), key=abs)  # of the log-odds, least first


def fit_shift(
    ours: Sequence[Marks], rivals: Sequence[Sequence[Marks]], name: str, threshold: float
) -> float:
    """The least shift that passes the veto on protected classes, or else comes nearest to it."""

    def counts(images: Sequence[Marks], at: float) -> tuple[int, int]:
        return sum(m.found(name, at) for m in images), sum(m.false_alarms(name, at) for m in images)

    theirs, slack = [counts(rival, threshold) for rival in rivals], slack_for(ours, name)

    def shortfall(shift: float) -> float:
        found, false = counts(ours, float(expit(logit(threshold) - shift)))
        return max(
            max(slack, their_found - found, unearned(false - their_false, found - their_found))
            for their_found, their_false in theirs
        )

    return min(SHIFTS, key=shortfall)
