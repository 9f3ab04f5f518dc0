"""The gate: only a version that agrees better with the teachers, on unseen frames, may serve."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from slap_ros.core.boxes import positives
from slap_ros.core.classes import respell
from slap_ros.core.settings.schema import Settings
from slap_ros.core.subsample import subsample
from slap_ros.evaluation import regression_checks
from slap_ros.evaluation.average_precision import (
    Matches,
    agreement,
    average_precision,
    weighted_agreement,
)
from slap_ros.evaluation.evaluator import Evaluator, ValidationSample
from slap_ros.evaluation.paired_test import compare
from slap_ros.evaluation.score_shifts import break_even_shift, faintly_labelled, fit_shift
from slap_ros.models.registry import family_of
from slap_ros.sources.datasets import LabelledImage
from slap_ros.storage.frames import FrameStore
from slap_ros.training.validation import effect_for, latest_blocks, validation_samples

GUARD_IMAGES = 100


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["accepted", "refused", "returned", "quantized", "kept in floats"]
    version: int
    reason: str
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # by version, then view
    diverged: bool = False
    classes: dict[str, dict[str, float]] = field(default_factory=dict)  # by version, then class

    @property
    def changes_best(self) -> bool:
        return self.outcome in ("accepted", "returned", "quantized")

    def __str__(self) -> str:
        if self.outcome == "returned":
            return f"Back to version 0: {self.reason}."
        return f"Version {self.version} {self.outcome}: {self.reason}."


class Gate:
    def __init__(
        self, settings: Settings, held_out: FrameStore, guard: Sequence[LabelledImage] = ()
    ) -> None:
        self._settings, self._limits, self._held_out = settings, settings.gate, held_out
        self._guard = [
            ValidationSample(str(e.path), str(e.path), "clean", e.load)
            for e in subsample(guard, GUARD_IMAGES)
        ]

    @property
    def blocks(self) -> int:
        return len({labels.block for labels in self._held_out.labels.values()})

    @property
    def ready(self) -> bool:
        return self.blocks >= self._limits.min_blocks

    def judge(self, candidate: Evaluator, serving: Evaluator, baseline: Evaluator) -> Verdict:
        """`baseline` is version 0 at its best, which is in floats."""
        samples = self._samples(degraded=self._settings.augmentation.enabled)
        if len({sample.block for sample in samples}) < self._limits.min_blocks:
            return Verdict("refused", candidate.version, "there are too few held-out blocks")
        clean = [sample for sample in samples if sample.effect == "clean"]
        references = [serving, baseline] if serving.version else [baseline]
        scores = {str(model.version): _scores(model, samples) for model in (candidate, *references)}
        verdict = partial(
            Verdict, scores=scores, classes=_by_class([candidate, *references], clean)
        )
        refused = partial(verdict, "refused", candidate.version)

        # It must be sound. Falling behind a network of another kind is no sign of going astray.
        if not all(candidate.result(sample).finite for sample in clean):
            return refused("it gives NaNs", diverged=True)
        for reference in references:
            if broken := next(regression_checks.damage(candidate, reference, clean), None):
                return refused(broken, diverged=candidate.has_same_architecture(reference))
        if family_of(self._settings.student_spec).from_scratch and (
            doubt := next(regression_checks.unproven(candidate, clean), None)
        ):
            return refused(doubt)

        # It must be clearly better than the baseline, and not worse than what serves.
        reasons = []
        for reference in references[::-1]:
            gain = compare(candidate, reference, samples)
            needed = (
                gain.margin(self._limits) if reference is baseline else -gain.slack(self._limits)
            )
            reason = (
                f"agreement {gain.mean:+.1f} against version {reference.version} "
                f"(needs {needed:+.1f}, over {gain.blocks} blocks)"
            )
            heeds = regression_checks.fewer_annotation_errors(
                candidate, reference, clean, self._settings.threshold
            )
            if gain.is_loss(self._limits) or (gain.mean < needed and not heeds):
                diverged = gain.is_loss(self._limits) and candidate.has_same_architecture(reference)
                return refused(reason, diverged=diverged)
            reasons += [reason, heeds] if heeds else [reason]

        # The gain must not come at the cost of something that the mean hides.
        if harm := next(self._harms(candidate, references, clean), None):
            return refused(harm)
        return verdict("accepted", candidate.version, "; ".join(reasons))

    def judge_int8(self, quantized: Evaluator, floats: Evaluator) -> Verdict:
        """A version in INT8 need not be better than in floats, only no worse by `min_gain`."""
        samples, number = self._samples(degraded=True), floats.version
        clean = [sample for sample in samples if sample.effect == "clean"]
        scores = {
            str(number): _scores(quantized, samples),
            f"{number} in floats": _scores(floats, samples),
        }
        change = compare(quantized, floats, samples)
        reason = f"agreement {change.mean:+.1f} against floats"
        harms = [
            *[reason] * (-change.mean > self._limits.min_gain),
            *regression_checks.damage(quantized, floats, clean),
            *regression_checks.protected(quantized, floats, clean, self._settings),
            *self._guard_harms(quantized, floats),
        ]
        if harms:
            return Verdict("kept in floats", number, harms[0], scores)
        return Verdict("quantized", number, reason, scores)

    def scores(self, model: Evaluator) -> dict[str, float]:
        """Its steady agreement on the held-out frames, clean and degraded."""
        return _scores(model, self._samples(degraded=True), weighted_agreement)

    def score_shifts(self, candidate: Evaluator, references: list[Evaluator]) -> dict[str, float]:
        """For the classes that need one: to make up for faint labels, and to match the rivals on
        protected classes at the threshold."""
        if not self._limits.shift_scores:
            return {}
        clean = self._samples(degraded=False)
        ours, *theirs = (model.matches(clean) for model in (candidate, *references))
        labels = [box for one in self._held_out.labels.values() for box in positives(one.boxes)]
        faint = faintly_labelled(respell(labels, candidate.predictor.wanted))
        shifts = {name: break_even_shift(ours, name) for name in faint}
        for name in regression_checks.protected_names(candidate, self._settings):
            wanted = shifts.get(name, 0)
            shifts[name] = fit_shift(ours, theirs, name, self._settings.threshold, wanted)
        return {name: shift for name, shift in shifts.items() if shift}

    def recheck(self, serving: Evaluator, zero: Evaluator) -> Verdict | None:
        """A return to version 0, if that is clearly better on the latest frames as they came."""
        recent = self._samples(degraded=False, blocks=self._limits.min_blocks)
        if serving is zero or len({one.block for one in recent}) < self._limits.min_blocks:
            return None
        gain = compare(zero, serving, recent)
        if not gain.is_gain(self._limits):
            return None
        reason = f"version 0 agrees {gain.mean:.1f} better than {serving.version} on recent frames"
        scores = {str(model.version): _scores(model, recent) for model in (serving, zero)}
        return Verdict("returned", 0, reason, scores, classes=_by_class([serving, zero], recent))

    def _harms(
        self, candidate: Evaluator, references: list[Evaluator], clean: list[ValidationSample]
    ) -> Iterator[str]:
        for reference in references:
            yield from regression_checks.lost(candidate, reference, clean, self._settings.threshold)
            yield from regression_checks.protected(candidate, reference, clean, self._settings)
            threshold, change = self._settings.threshold, compare(candidate, reference, clean)
            if heedless := regression_checks.fewer_annotation_errors(
                reference, candidate, clean, threshold
            ):
                yield heedless
            mends = regression_checks.fewer_annotation_errors(
                candidate, reference, clean, threshold
            )
            noise = change.margin(self._limits) if mends else change.error
            if -change.mean > max(noise, self._limits.min_gain):
                yield f"clean agreement {change.mean:+.1f} against version {reference.version}"
        zero = references[-1]
        if going_back := self.recheck(candidate, zero):
            yield going_back.reason
        yield from self._guard_harms(candidate, zero)

    def _guard_harms(self, candidate: Evaluator, zero: Evaluator) -> Iterator[str]:
        if self._guard:
            lost = agreement(zero.matches(self._guard)) - agreement(candidate.matches(self._guard))
            if lost > self._limits.min_gain:
                yield f"it loses {lost:.1f} points on the guard data"

    def _samples(self, degraded: bool, blocks: int | None = None) -> list[ValidationSample]:
        stored = list(self._held_out.labels.values())
        if blocks:
            latest = list(dict.fromkeys(labels.block for labels in reversed(stored)))[:blocks]
            stored = [labels for labels in stored if labels.block in latest]
        # Frames that a person has answered for take up to half of the places, however old.
        answered = latest_blocks(
            filter(self._held_out.is_answered, stored), self._limits.frames // 2
        )
        taken = {labels.id for block in answered for labels in block}
        others = [labels for labels in stored if labels.id not in taken]
        return [
            sample
            for block in latest_blocks(others, self._limits.frames - len(taken)) + answered
            for labels in block
            for sample in validation_samples(
                partial(self._held_out.image, labels.id.key),
                labels,
                ["clean", effect_for(labels)] if degraded else ["clean"],
                self._settings.input_size,
            )
        ]


def _by_class(
    models: list[Evaluator], clean: list[ValidationSample]
) -> dict[str, dict[str, float]]:
    matched = {str(model.version): model.matches(clean) for model in models}
    return {
        version: {
            name: round(average_precision(matches, name), 2)
            for name in sorted({name for one in matches for name in one.label_names})
        }
        for version, matches in matched.items()
    }


def _scores(
    model: Evaluator,
    samples: Sequence[ValidationSample],
    measure: Callable[[list[Matches]], float] = agreement,
) -> dict[str, float]:
    views: dict[str, list[ValidationSample]] = {}
    for sample in samples:
        views.setdefault("clean" if sample.effect == "clean" else "degraded", []).append(sample)
    return {view: round(measure(model.matches(asked)), 2) for view, asked in views.items()}
