"""Faults that bar a candidate however good its overall score. Each check yields its reasons."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from slap_ros.core import head_shoulder
from slap_ros.core.classes import named_among
from slap_ros.core.settings.schema import Settings
from slap_ros.evaluation.average_precision import Matches
from slap_ros.evaluation.evaluator import Evaluator, ValidationSample
from slap_ros.evaluation.paired_test import compare
from slap_ros.models.adapters.dense_loss import FAINT

ENOUGH = 5  # labels of a class that the rival finds, before losing most of them means anything
FOUND_AT = 0.1  # a score low enough that only a lost class, not a less confident one, falls short
SLACK = 0.03  # of a class's labels: the teachers' own slips account for this many errors
FINDS_PER_FALSE_ALARM = 5  # a model that finds more also finds what the teachers missed
MIN_ANNOTATION_ERRORS = 4  # answered boxes by which two models must differ
SCORE_COLLAPSE = 100  # times weaker than before, and than the other classes have become


def damage(
    candidate: Evaluator, reference: Evaluator, samples: Sequence[ValidationSample]
) -> Iterator[str]:
    ours, theirs = candidate.matches(samples), reference.matches(samples)
    for name in Counter(name for matches in theirs for name in matches.label_names):
        now, before = (
            sum(matches.true_positives(name, FOUND_AT) for matches in one) for one in (ours, theirs)
        )
        if before >= ENOUGH and now < before / 3:
            yield f"'{name}' collapsed: {now} found, and {before} by version {reference.version}"
    if candidate.has_same_architecture(
        reference
    ):  # faint scores mean nothing between networks of different kinds
        yield from _score_collapse(candidate, reference, samples)


def lost(
    candidate: Evaluator,
    reference: Evaluator,
    samples: Sequence[ValidationSample],
    threshold: float,
) -> Iterator[str]:
    """A class that the rival publishes and the candidate has no trace of, however rare it is."""
    ours, theirs = candidate.matches(samples), reference.matches(samples)
    for name in Counter(name for matches in theirs for name in matches.label_names):
        published = sum(
            matches.true_positives(name, max(threshold, 3 * FOUND_AT)) for matches in theirs
        )
        if published and not any(matches.true_positives(name, FOUND_AT) for matches in ours):
            yield f"'{name}' is lost: none found, and {published} by version {reference.version}"


def unproven(candidate: Evaluator, samples: Sequence[ValidationSample]) -> Iterator[str]:
    """For a network that knows only what it was taught here."""
    shown = Counter(name for matches in candidate.matches(samples) for name in matches.label_names)
    if rare := sorted(name for name in candidate.predictor.wanted if shown[name] < ENOUGH):
        listed = ", ".join(rare[:3]) + f" and {len(rare) - 3} more" * (len(rare) > 3)
        yield (
            f"it would have to find {listed}, of which the held-out frames show too few. "
            "Name only the classes that the scene shows in 'classes'"
        )


def _score_collapse(
    candidate: Evaluator, reference: Evaluator, samples: Sequence[ValidationSample]
) -> Iterator[str]:
    # A class that the scene never shows has no labels to miss, but its faint scores still show
    # whether the network can say its name at all. Unlearning a false alarm lowers only the highest
    # of them, and learning the background only the usual ones, so both must have fallen.
    names = sorted(candidate.predictor.underived.wanted & reference.predictor.underived.wanted)

    def levels(model: Evaluator) -> np.ndarray:
        each = [[model.result(sample).levels[name] for name in names] for sample in samples]
        return np.asarray(np.log(np.array(each, float) + 1e-30).max(0))

    drops = levels(reference) - levels(candidate)
    shared = np.median(drops, 0).clip(min=0) if len(names) > 2 else 0
    # A class that the rival imagines here is trained against, and may rightly fall much further.
    allowed = np.log(SCORE_COLLAPSE) * np.where(levels(reference)[:, 0] > np.log(FAINT), 2, 1)
    for name, drop, most in zip(names, (drops - shared).min(1), allowed, strict=True):
        if drop > most:
            yield f"'{name}' has been silenced: its scores are {np.exp(drop):.0e} times lower"


def protected_names(model: Evaluator, settings: Settings) -> list[str]:
    listed = [name.casefold() for name in settings.protected_classes]
    listed += [head_shoulder.NAME] * (head_shoulder.SOURCE in listed)
    return sorted(named_among(model.predictor.wanted, listed))


def protected(
    candidate: Evaluator,
    reference: Evaluator,
    samples: Sequence[ValidationSample],
    settings: Settings,
) -> Iterator[str]:
    """A worsening counts from one standard error: far less than a gain must show."""
    threshold = settings.threshold
    for name in protected_names(candidate, settings):
        found, false = (
            compare(candidate, reference, samples, partial(_total, count, name, threshold))
            for count in (Matches.true_positives, Matches.false_positives)
        )
        slack = slack_for(reference.matches(samples), name)
        if -found.mean > max(found.error + 1e-6, slack):
            yield f"{-found.mean:.0f} more misses on '{name}' than version {reference.version}"
        if unearned(false.mean, found.mean) > max(false.error + 1e-6, slack):
            yield f"{false.mean:.0f} more false alarms on '{name}' than version {reference.version}"


def slack_for(images: Sequence[Matches], name: str) -> float:
    return SLACK * sum(matches.label_names.count(name) for matches in images)


def unearned(more_false: float, more_found: float) -> float:
    """The added false alarms that added finds do not make up for."""
    return more_false - max(more_found, 0) / FINDS_PER_FALSE_ALARM


def fewer_annotation_errors(
    first: Evaluator, second: Evaluator, samples: Sequence[ValidationSample], threshold: float
) -> str:
    """Says so, if at the threshold the first contradicts a person's answers far less often.

    One fault hardly moves the agreement, so this alone can let a candidate pass, or bar it.
    """
    ours, theirs = (
        sum(model.result(sample).annotation_errors(threshold) for sample in samples)
        for model in (first, second)
    )
    if theirs < max(2 * ours, ours + MIN_ANNOTATION_ERRORS):
        return ""
    return (
        f"version {first.version} contradicts {ours} answered boxes, "
        f"and version {second.version} {theirs}"
    )


def _total(
    count: Callable[[Matches, str, float], int], name: str, threshold: float, images: list[Matches]
) -> float:
    return sum(count(matches, name, threshold) for matches in images)
