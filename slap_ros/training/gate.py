"""The gate: a candidate serves only if it agrees better with the teachers on the validation set."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from slap_ros.core.boxes import positives
from slap_ros.core.classes import protected_among, respell
from slap_ros.core.settings.schema import Settings
from slap_ros.core.subsample import subsample
from slap_ros.evaluation.average_precision import (
    Matches,
    agreement,
    average_precision,
    count_labels,
    weighted_agreement,
)
from slap_ros.evaluation.evaluator import Evaluator, ValidationSample
from slap_ros.evaluation.paired_test import compare
from slap_ros.evaluation.regression_checks import RegressionChecks, unproven_classes
from slap_ros.evaluation.score_shifts import break_even_shift, faintly_labelled, fit_shift
from slap_ros.models.registry import family_of
from slap_ros.sources.datasets import LabelledImage
from slap_ros.storage.frames import FrameStore
from slap_ros.training.validation import ValidationSet, count_blocks

GUARD_IMAGES = 100
_HEADLINES = {
    "accepted": "Version {} passed the gate",
    "refused": "Version {} was refused",
    "returned": "Version {} is the best again",
    "quantized": "Version {} was quantized",
    "kept in floats": "Version {} stays in floats",
}


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["accepted", "refused", "returned", "quantized", "kept in floats"]
    version: int
    reason: str
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # by version: clean, degraded
    diverged: bool = False  # so badly that the student should start again from the best version
    classes: dict[str, dict[str, float]] = field(default_factory=dict)  # by version, then class

    @property
    def changes_best(self) -> bool:
        return self.outcome in ("accepted", "returned", "quantized")

    def __str__(self) -> str:
        return f"{_HEADLINES[self.outcome].format(self.version)}: {self.reason}."


class Gate:
    """Make a new one for each decision, as it keeps the validation set that it first saw."""

    def __init__(
        self, settings: Settings, held_out: FrameStore, guard: Sequence[LabelledImage] = ()
    ) -> None:
        self._settings, self._limits = settings, settings.gate
        self._validation = ValidationSet(held_out, settings)
        self._guard = [
            ValidationSample(str(one.path), str(one.path), "clean", one.load)
            for one in subsample(guard, GUARD_IMAGES)
        ]

    @property
    def blocks(self) -> int:
        return count_blocks(self._validation.labels)

    @property
    def ready(self) -> bool:
        return self.blocks >= self._limits.min_blocks

    def judge(self, candidate: Evaluator, serving: Evaluator, baseline: Evaluator) -> Verdict:
        """May the candidate replace the serving version? `baseline` is version 0 in floats."""
        clean, limits = self._validation.clean, self._limits
        samples = self._validation.samples if self._settings.augmentation.enabled else clean
        if count_blocks(samples) < limits.min_blocks:
            return Verdict("refused", candidate.version, "the validation set has too few blocks")
        references = [serving, baseline] if serving.version else [baseline]
        checks = [RegressionChecks(candidate, one, clean, self._settings) for one in references]
        verdict = partial(self._verdict, [candidate, *references], samples)

        # 1. It is not broken. A broken copy of a reference means that training has diverged.
        if not all(candidate.result(sample).is_finite for sample in clean):
            return verdict("refused", "it gives NaNs", diverged=True)
        for check in checks:
            if reason := check.class_collapse():
                return verdict("refused", reason, candidate.has_same_architecture(check.reference))
        from_scratch = family_of(self._settings.student_spec).from_scratch
        if from_scratch and (reason := unproven_classes(candidate, clean)):
            return verdict("refused", reason)

        # 2. It is significantly better than version 0, and no worse than the serving version.
        reasons: list[str] = []
        for check in reversed(checks):
            gain = compare(candidate, check.reference, samples)
            needed = gain.margin(limits) if check.reference is baseline else -gain.tolerance(limits)
            reason = (
                f"agreement {gain.mean:+.1f} against {check.reference.name} "
                f"(needs {needed:+.1f}, over {gain.blocks} blocks)"
            )
            if gain.is_loss(limits):
                return verdict("refused", reason, candidate.has_same_architecture(check.reference))
            corrections = check.fewer_annotation_errors()
            if gain.mean < needed and not corrections:
                return verdict("refused", reason)
            reasons += filter(None, [reason, corrections])

        # 3. The gain hides no regression.
        for check in checks:
            if reason := (
                check.lost_class()
                or check.protected_class()
                or check.more_annotation_errors()
                or check.clean_loss()
            ):
                return verdict("refused", reason)
        if reason := self._recent_loss(candidate, baseline) or self._guard_loss(
            candidate, baseline
        ):
            return verdict("refused", reason)
        return verdict("accepted", "; ".join(reasons))

    def judge_int8(self, quantized: Evaluator, floats: Evaluator) -> Verdict:
        """A version in INT8 need not be better than in floats. It may lose up to `min_gain`."""
        samples, number = self._validation.samples, floats.version
        floats = floats.renamed("the float model")
        scores = {
            str(number): _scores(quantized, samples),
            f"{number} in floats": _scores(floats, samples),
        }
        change = compare(quantized, floats, samples)
        reason = f"agreement {change.mean:+.1f} against {floats.name}"
        if -change.mean > self._limits.min_gain:
            return Verdict("kept in floats", number, reason, scores)
        check = RegressionChecks(quantized, floats, self._validation.clean, self._settings)
        if (
            fault := check.class_collapse()
            or check.protected_class()
            or self._guard_loss(quantized, floats)
        ):
            return Verdict("kept in floats", number, fault, scores)
        return Verdict("quantized", number, reason, scores)

    def recheck(self, serving: Evaluator, zero: Evaluator) -> Verdict | None:
        """A return to version 0, if that is significantly better on the latest frames."""
        if serving is zero or not (reason := self._recent_loss(serving, zero)):
            return None
        return self._verdict([zero, serving], self._validation.recent, "returned", reason)

    def scores(self, model: Evaluator) -> dict[str, float]:
        """Its weighted agreement on the clean and on the degraded samples."""
        return _scores(model, self._validation.samples, weighted_agreement)

    def score_shifts(self, candidate: Evaluator, references: list[Evaluator]) -> dict[str, float]:
        """For the classes that need one: to make up for faint labels, and to match the references
        on protected classes at the threshold."""
        if not self._limits.shift_scores:
            return {}
        wanted = candidate.predictor.network_classes.values()
        ours, *theirs = (
            model.matches(self._validation.clean) for model in (candidate, *references)
        )
        labels = [box for one in self._validation.labels for box in positives(one.boxes)]
        shifts = {
            name: break_even_shift(ours, name) for name in faintly_labelled(respell(labels, wanted))
        }
        for name in protected_among(wanted, self._settings.protected_classes):
            shifts[name] = fit_shift(
                ours, theirs, name, self._settings.threshold, shifts.get(name, 0)
            )
        return {name: shift for name, shift in shifts.items() if shift}

    def _recent_loss(self, model: Evaluator, zero: Evaluator) -> str:
        if count_blocks(recent := self._validation.recent) < self._limits.min_blocks:
            return ""
        change = compare(model, zero, recent)
        if not change.is_loss(self._limits):
            return ""
        return f"on recent frames, {model.name} is {-change.mean:.1f} points behind {zero.name}"

    def _guard_loss(self, model: Evaluator, reference: Evaluator) -> str:
        loss = agreement(reference.matches(self._guard)) - agreement(model.matches(self._guard))
        return f"it loses {loss:.1f} points on the guard data" * (loss > self._limits.min_gain)

    def _verdict(
        self,
        models: list[Evaluator],
        samples: list[ValidationSample],
        outcome: Literal["accepted", "refused", "returned"],
        reason: str,
        diverged: bool = False,
    ) -> Verdict:
        """On the first of the models, with the scores of them all."""
        clean = [sample for sample in samples if sample.is_clean]
        scores = {str(model.version): _scores(model, samples) for model in models}
        classes = {str(model.version): _class_scores(model.matches(clean)) for model in models}
        return Verdict(outcome, models[0].version, reason, scores, diverged, classes)


def _class_scores(images: list[Matches]) -> dict[str, float]:
    return {
        name: round(average_precision(images, name), 2) for name in sorted(count_labels(images))
    }


def _scores(
    model: Evaluator,
    samples: Sequence[ValidationSample],
    measure: Callable[[list[Matches]], float] = agreement,
) -> dict[str, float]:
    parts: dict[str, list[ValidationSample]] = defaultdict(list)
    for sample in samples:
        parts["clean" if sample.is_clean else "degraded"].append(sample)
    return {name: round(measure(model.matches(part)), 2) for name, part in parts.items()}
