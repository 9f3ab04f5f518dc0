"""Faults that bar a candidate however good its overall score. Each check yields its reasons."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from slap_ros import head_shoulder
from slap_ros.class_names import named_among
from slap_ros.config import Settings
from slap_ros.models.dense_loss import FAINT
from slap_ros.training.agreement import Marks
from slap_ros.training.exam import Examinee, Question
from slap_ros.training.paired import compare

ENOUGH = 5  # labels of a class that the rival finds, before losing most of them means anything
FOUND_AT = 0.1  # a score low enough that only a lost class, not a less confident one, falls short
SLACK = 0.03  # of a class's labels: the teachers' own slips account for this many errors
FINDS_PER_FALSE_ALARM = 5  # a model that finds more also finds what the teachers missed
ANSWERED = 4  # answered boxes by which two models must differ
SILENCED = 100  # times weaker than before, and than the other classes have become


def damage(candidate: Examinee, rival: Examinee, questions: Sequence[Question]) -> Iterator[str]:
    ours, theirs = candidate.marks(questions), rival.marks(questions)
    for name in Counter(name for marks in theirs for name in marks.wanted):
        now, before = (sum(marks.found(name, FOUND_AT) for marks in one) for one in (ours, theirs))
        if before >= ENOUGH and now < before / 3:
            yield f"'{name}' collapsed: {now} found, and {before} by version {rival.version}"
    if candidate.is_kin(rival):  # faint scores mean nothing between networks of different kinds
        yield from _silenced(candidate, rival, questions)


def lost(
    candidate: Examinee, rival: Examinee, questions: Sequence[Question], threshold: float
) -> Iterator[str]:
    """A class that the rival publishes and the candidate has no trace of, however rare it is."""
    ours, theirs = candidate.marks(questions), rival.marks(questions)
    for name in Counter(name for marks in theirs for name in marks.wanted):
        published = sum(marks.found(name, max(threshold, 3 * FOUND_AT)) for marks in theirs)
        if published and not any(marks.found(name, FOUND_AT) for marks in ours):
            yield f"'{name}' is lost: none found, and {published} by version {rival.version}"


def unproven(candidate: Examinee, questions: Sequence[Question]) -> Iterator[str]:
    """For a network that knows only what it was taught here."""
    shown = Counter(name for marks in candidate.marks(questions) for name in marks.wanted)
    if rare := sorted(name for name in candidate.predictor.wanted if shown[name] < ENOUGH):
        listed = ", ".join(rare[:3]) + f" and {len(rare) - 3} more" * (len(rare) > 3)
        yield (
            f"it would have to find {listed}, of which the held-out frames show too few. "
            "Name only the classes that the scene shows in 'classes'"
        )


def _silenced(candidate: Examinee, rival: Examinee, questions: Sequence[Question]) -> Iterator[str]:
    # A class that the scene never shows has no labels to miss, but its faint scores still show
    # whether the network can say its name at all. Unlearning a false alarm lowers only the highest
    # of them, and learning the background only the usual ones, so both must have fallen.
    names = sorted(candidate.predictor.underived.wanted & rival.predictor.underived.wanted)

    def levels(model: Examinee) -> np.ndarray:
        each = [[model.answer(question).levels[name] for name in names] for question in questions]
        return np.asarray(np.log(np.array(each, float) + 1e-30).max(0))

    drops = levels(rival) - levels(candidate)
    shared = np.median(drops, 0).clip(min=0) if len(names) > 2 else 0
    # A class that the rival imagines here is trained against, and may rightly fall much further.
    allowed = np.log(SILENCED) * np.where(levels(rival)[:, 0] > np.log(FAINT), 2, 1)
    for name, drop, most in zip(names, (drops - shared).min(1), allowed, strict=True):
        if drop > most:
            yield f"'{name}' has been silenced: its scores are {np.exp(drop):.0e} times lower"


def protected_names(model: Examinee, settings: Settings) -> list[str]:
    listed = [name.casefold() for name in settings.protected_classes]
    listed += [head_shoulder.NAME] * (head_shoulder.SOURCE in listed)
    return sorted(named_among(model.predictor.wanted, listed))


def protected(
    candidate: Examinee, rival: Examinee, questions: Sequence[Question], settings: Settings
) -> Iterator[str]:
    """A worsening counts from one standard error: far less than a gain must show."""
    threshold = settings.threshold
    for name in protected_names(candidate, settings):
        found, false = (
            compare(candidate, rival, questions, partial(_total, count, name, threshold))
            for count in (Marks.found, Marks.false_alarms)
        )
        slack = slack_for(rival.marks(questions), name)
        if -found.mean > max(found.error + 1e-6, slack):
            yield f"{-found.mean:.0f} more misses on '{name}' than version {rival.version}"
        if unearned(false.mean, found.mean) > max(false.error + 1e-6, slack):
            yield f"{false.mean:.0f} more false alarms on '{name}' than version {rival.version}"


def slack_for(images: Sequence[Marks], name: str) -> float:
    return SLACK * sum(marks.wanted.count(name) for marks in images)


def unearned(more_false: float, more_found: float) -> float:
    """The added false alarms that added finds do not make up for."""
    return more_false - max(more_found, 0) / FINDS_PER_FALSE_ALARM


def heeds_better(
    first: Examinee, second: Examinee, questions: Sequence[Question], threshold: float
) -> str:
    """Says so, if at the threshold the first contradicts a person's answers far less often.

    One fault hardly moves the agreement, so this alone can let a candidate pass, or bar it.
    """
    ours, theirs = (
        sum(model.answer(question).contradictions(threshold) for question in questions)
        for model in (first, second)
    )
    if theirs < max(2 * ours, ours + ANSWERED):
        return ""
    return (
        f"version {first.version} contradicts {ours} answered boxes, "
        f"and version {second.version} {theirs}"
    )


def _total(
    count: Callable[[Marks, str, float], int], name: str, threshold: float, images: list[Marks]
) -> float:
    return sum(count(marks, name, threshold) for marks in images)
