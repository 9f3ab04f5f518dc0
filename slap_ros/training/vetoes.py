"""Faults that bar a candidate however good its overall score. Each check yields its reasons."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from slap_ros.config import Settings
from slap_ros.training.agreement import Marks
from slap_ros.training.exam import Examinee, Question
from slap_ros.training.paired import compare

ENOUGH = 5  # labels of a class that the rival finds, before losing most of them means anything
FOUND_AT = 0.1  # a score low enough that only a lost class, not a less confident one, falls short
SLACK = 0.03  # of a class's labels: the teachers' own slips account for this many errors
SILENCED = 100  # times weaker than before, and than the other classes have become


def damage(candidate: Examinee, rival: Examinee, questions: Sequence[Question]) -> Iterator[str]:
    if not all(candidate.answer(question).finite for question in questions):
        yield "it gives NaNs"
        return
    ours, theirs = candidate.marks(questions), rival.marks(questions)
    for name in Counter(name for marks in theirs for name in marks.wanted):
        now, before = (sum(marks.found(name, FOUND_AT) for marks in one) for one in (ours, theirs))
        if before >= ENOUGH and now < before / 3:
            yield f"'{name}' collapsed: {now} found, and {before} by version {rival.version}"

    # A class that the scene never shows has no labels to miss, but its faint scores still show
    # whether the network can say its name at all.
    names = sorted(candidate.predictor.wanted & rival.predictor.wanted)
    now_peaks, before_peaks = (
        np.log([[model.answer(q).peaks[name] + 1e-30 for name in names] for q in questions]).max(0)
        for model in (candidate, rival)
    )
    drops = before_peaks - now_peaks
    usual = max(float(np.median(drops)), 0.0) if len(names) > 2 else 0.0
    for name, drop in zip(names, drops, strict=True):
        if drop - usual > np.log(SILENCED):
            yield f"'{name}' has been silenced: its scores are {np.exp(drop):.0e} times lower"


def protected(
    candidate: Examinee, rival: Examinee, questions: Sequence[Question], settings: Settings
) -> Iterator[str]:
    """A worsening counts from one standard error: far less than a gain must show."""
    threshold = settings.threshold
    listed = {name.casefold() for name in settings.protected_classes}
    for name in sorted(name for name in candidate.predictor.wanted if name.casefold() in listed):
        labels = sum(marks.wanted.count(name) for marks in rival.marks(questions))
        for fault, count, sign in (
            ("misses", Marks.found, -1),
            ("false alarms", Marks.false_alarms, 1),
        ):
            total = partial(_total, count, name, threshold)
            change = compare(candidate, rival, questions, total)
            more = round(sign * change.mean * change.blocks)
            if more > max(change.error * change.blocks + 1e-6, SLACK * labels):
                yield f"{more} more {fault} on '{name}' than version {rival.version}"


def _total(
    count: Callable[[Marks, str, float], int], name: str, threshold: float, images: list[Marks]
) -> float:
    return sum(count(marks, name, threshold) for marks in images)
