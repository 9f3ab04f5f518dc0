"""Regressions that a mean score can hide. Each check returns its reason, or "" if it passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from slap_ros.core.classes import protected_among
from slap_ros.core.settings.schema import Settings
from slap_ros.core.text import first_few
from slap_ros.evaluation.average_precision import (
    Matches,
    count_labels,
    false_positives,
    true_positives,
)
from slap_ros.evaluation.evaluator import Evaluator, ValidationSample
from slap_ros.evaluation.paired_test import Difference, compare
from slap_ros.models.adapters.dense_loss import FAINT

MIN_LABELS = 5  # of a class, before its recall means anything
LOW_THRESHOLD = 0.1  # so low that only a lost class, not a less confident one, falls short
SCORE_COLLAPSE = 100  # times lower than before, and than the other classes' scores have become
LABEL_NOISE = 0.03  # of a class's labels: the teachers' own slips account for this many errors
HITS_PER_FALSE_POSITIVE = 5  # a model that finds more also finds what the teachers missed
MIN_ANNOTATION_ERRORS = 4  # by which two models must differ


def unproven_classes(candidate: Evaluator, samples: Sequence[ValidationSample]) -> str:
    """For a network that was trained from scratch: wanted classes that cannot be checked."""
    labels = count_labels(candidate.matches(samples))
    if rare := sorted(name for name in candidate.predictor.wanted if labels[name] < MIN_LABELS):
        return (
            f"it would have to find {first_few(rare, 3)}, of which the validation set has too few. "
            "Name only the classes that the scene shows in 'classes'"
        )
    return ""


@dataclass(frozen=True)
class RegressionChecks:
    """A candidate against one reference model, on clean samples."""

    candidate: Evaluator
    reference: Evaluator
    samples: Sequence[ValidationSample]
    settings: Settings

    def class_collapse(self) -> str:
        return self._recall_collapse() or self._score_collapse()

    def lost_class(self) -> str:
        """The reference publishes a class, however rare, and the candidate has no trace of it."""
        ours, theirs = self._matches()
        for name in count_labels(theirs):
            published = true_positives(
                theirs, name, max(self.settings.threshold, 3 * LOW_THRESHOLD)
            )
            if published and not true_positives(ours, name, LOW_THRESHOLD):
                return (
                    f"'{name}' is lost: it finds none, and {self.reference.name} finds {published}"
                )
        return ""

    def protected_class(self) -> str:
        """More misses or false positives at the serving threshold, by over one standard error."""
        than = f"than {self.reference.name}"
        for name in protected_among(
            self.candidate.predictor.wanted, self.settings.protected_classes
        ):
            hits, false = (
                self._change_in(count, name) for count in (true_positives, false_positives)
            )
            noise = label_noise(self.reference.matches(self.samples), name)
            if -hits.mean > max(hits.error + 1e-6, noise):
                return f"it has more misses on '{name}' {than}, by {-hits.mean:.0f}"
            if excess_false_positives(false.mean, hits.mean) > max(false.error + 1e-6, noise):
                return f"it has more false positives on '{name}' {than}, by {false.mean:.0f}"
        return ""

    def more_annotation_errors(self) -> str:
        return self._far_fewer_errors(self.reference, self.candidate)

    def fewer_annotation_errors(self) -> str:
        """No regression, but its opposite. Correcting one recurring mistake hardly moves the
        agreement, so this can stand in for a gain."""
        return self._far_fewer_errors(self.candidate, self.reference)

    def clean_loss(self) -> str:
        """A gain on degraded samples may not be paid for on clean ones."""
        change, limits = compare(self.candidate, self.reference, self.samples), self.settings.gate
        noise = change.margin(limits) if self.fewer_annotation_errors() else change.error
        if -change.mean > max(noise, limits.min_gain):
            return f"on clean frames, agreement {change.mean:+.1f} against {self.reference.name}"
        return ""

    def _recall_collapse(self) -> str:
        ours, theirs = self._matches()
        for name in count_labels(theirs):
            now, before = (true_positives(one, name, LOW_THRESHOLD) for one in (ours, theirs))
            if before >= MIN_LABELS and now < before / 3:
                return (
                    f"'{name}' collapsed: it finds {now}, and {self.reference.name} finds {before}"
                )
        return ""

    def _score_collapse(self) -> str:
        """A class that the scene never shows has no labels to miss, but its faint scores still
        show whether the network can predict it at all."""
        models = self.candidate, self.reference
        if not self.candidate.has_same_architecture(self.reference):
            return ""  # faint scores cannot be compared
        names = sorted(set.intersection(*({*one.predictor.network_classes} for one in models)))
        ours, theirs = (self._log_scores(model, names) for model in models)
        shared_drop = np.median(theirs - ours, 0).clip(min=0) if len(names) > 2 else 0
        # Unlearning a false positive lowers only the highest score, and learning the background
        # only the median, so both must have fallen.
        drops = (theirs - ours - shared_drop).min(1)
        # A class that the reference imagines here is trained against, and may rightly fall further.
        allowed = np.log(SCORE_COLLAPSE) * np.where(theirs[:, 0] > np.log(FAINT), 2, 1)
        for name, drop, limit in zip(names, drops, allowed, strict=True):
            if drop > limit:
                return f"'{name}' collapsed: its scores are {np.exp(drop):,.0f} times lower"
        return ""

    def _log_scores(self, model: Evaluator, names: list[str]) -> np.ndarray:
        each = [[model.result(one).raw_scores[name] for name in names] for one in self.samples]
        return np.asarray(np.log(np.array(each, float) + 1e-30).max(0))

    def _far_fewer_errors(self, better: Evaluator, worse: Evaluator) -> str:
        few, many = (
            sum(
                model.result(one).annotation_errors(self.settings.threshold) for one in self.samples
            )
            for model in (better, worse)
        )
        if many < max(2 * few, few + MIN_ANNOTATION_ERRORS):
            return ""
        return f"{better.name} gets {few} reviewed boxes wrong, and {worse.name} gets {many} wrong"

    def _change_in(self, count: Callable[..., int], name: str) -> Difference:
        measure = partial(count, name=name, threshold=self.settings.threshold)
        return compare(self.candidate, self.reference, self.samples, measure)

    def _matches(self) -> tuple[list[Matches], list[Matches]]:
        return self.candidate.matches(self.samples), self.reference.matches(self.samples)


def label_noise(images: Sequence[Matches], name: str) -> float:
    return LABEL_NOISE * count_labels(images)[name]


def excess_false_positives(more_false: float, more_hits: float) -> float:
    """The added false positives that added true positives do not make up for."""
    return more_false - max(more_hits, 0) / HITS_PER_FALSE_POSITIVE
