"""Keeping the serving threshold's meaning from one version to the next.

Training on hard images makes a student less sure of itself, and so do labels that miss many
objects. At a fixed threshold, a better ranking can then find fewer objects. One number per class
shifts its scores back.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import expit, logit

from slap_ros.core.boxes import Box
from slap_ros.evaluation.average_precision import (
    Matches,
    count_labels,
    false_positives,
    true_positives,
)
from slap_ros.evaluation.regression_checks import excess_false_positives, label_noise

SHIFTS = sorted((step / 10 for step in range(-15, 16)), key=abs)  # of the log-odds, least first
FAINT_LABEL = 0.3  # a class whose median label scores less was labelled by a lowered threshold
MIN_LABELS = 20  # labels of such a class, to fit its shift on


def faintly_labelled(labels: Iterable[Box]) -> list[str]:
    """The classes that the teachers can barely see in this scene."""
    scores = defaultdict(list)
    for box in labels:
        scores[box.name].append(box.score)
    return [
        n for n, own in scores.items() if len(own) >= MIN_LABELS and np.median(own) < FAINT_LABEL
    ]


def break_even_shift(images: Sequence[Matches], name: str) -> float:
    """The least shift at which as many boxes score over a half as there are labels. It does not
    depend on the serving threshold, so a user who raises that still gets fewer, surer boxes."""
    labels = count_labels(images)[name]

    def missing(shift: float) -> int:
        return max(labels - sum(_counts(images, name, 0.5, shift)), 0)

    return min(SHIFTS, key=missing)


def fit_shift(
    ours: Sequence[Matches],
    references: Sequence[Sequence[Matches]],
    name: str,
    threshold: float,
    wanted: float,
) -> float:
    """Of the shifts that pass the check on protected classes, or else come nearest to it, the one
    that is closest to `wanted`."""
    theirs = [_counts(reference, name, threshold) for reference in references]
    noise = label_noise(ours, name)

    def shortfall(shift: float) -> float:
        found, false = _counts(ours, name, threshold, shift)
        return max(
            max(
                noise,
                their_found - found,
                excess_false_positives(false - their_false, found - their_found),
            )
            for their_found, their_false in theirs
        )

    return min(SHIFTS, key=lambda shift: (shortfall(shift), abs(shift - wanted)))


def _counts(
    images: Sequence[Matches], name: str, threshold: float, shift: float = 0
) -> tuple[int, int]:
    """The true and the false positives."""
    at = float(expit(logit(threshold) - shift))
    return true_positives(images, name, at), false_positives(images, name, at)
