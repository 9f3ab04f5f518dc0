"""The gate: only a version that agrees better with the teachers, on unseen frames, may serve."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from slap_ros.boxes import positives
from slap_ros.config import Settings
from slap_ros.frames import FrameStore
from slap_ros.sources.labelled import Example, respell
from slap_ros.spread import spread
from slap_ros.training import vetoes
from slap_ros.training.agreement import Marks, agreement, average_precision, steady_agreement
from slap_ros.training.exam import Examinee, Question, ask, latest_blocks, own_condition
from slap_ros.training.operating_point import break_even_shift, faintly_labelled, fit_shift
from slap_ros.training.paired import compare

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
        self, settings: Settings, held_out: FrameStore, guard: Sequence[Example] = ()
    ) -> None:
        self._settings, self._limits, self._held_out = settings, settings.gate, held_out
        self._guard = [
            Question(str(e.path), str(e.path), "clean", e.load) for e in spread(guard, GUARD_IMAGES)
        ]

    @property
    def blocks(self) -> int:
        return len({labels.block for labels in self._held_out.labels.values()})

    @property
    def ready(self) -> bool:
        return self.blocks >= self._limits.min_blocks

    def judge(self, candidate: Examinee, serving: Examinee, baseline: Examinee) -> Verdict:
        """`baseline` is version 0 at its best, which is in floats."""
        questions = self._questions(degraded=self._settings.augmentation.enabled)
        if len({question.block for question in questions}) < self._limits.min_blocks:
            return Verdict("refused", candidate.version, "there are too few held-out blocks")
        clean = [question for question in questions if question.condition == "clean"]
        rivals = [serving, baseline] if serving.version else [baseline]
        scores = {str(model.version): _scores(model, questions) for model in (candidate, *rivals)}
        verdict = partial(Verdict, scores=scores, classes=_by_class([candidate, *rivals], clean))
        refused = partial(verdict, "refused", candidate.version)

        # It must be sound. Falling behind a network of another kind is no sign of going astray.
        if not all(candidate.answer(question).finite for question in clean):
            return refused("it gives NaNs", diverged=True)
        for rival in rivals:
            if broken := next(vetoes.damage(candidate, rival, clean), None):
                return refused(broken, diverged=candidate.is_kin(rival))
        if self._settings.lean and (doubt := next(vetoes.unproven(candidate, clean), None)):
            return refused(doubt)

        # It must be clearly better than the baseline, and not worse than what serves.
        reasons = []
        for rival in rivals[::-1]:
            gain = compare(candidate, rival, questions)
            needed = gain.margin(self._limits) if rival is baseline else -gain.slack(self._limits)
            reason = (
                f"agreement {gain.mean:+.1f} against version {rival.version} "
                f"(needs {needed:+.1f}, over {gain.blocks} blocks)"
            )
            heeds = vetoes.heeds_better(candidate, rival, clean, self._settings.threshold)
            if gain.is_loss(self._limits) or (gain.mean < needed and not heeds):
                diverged = gain.is_loss(self._limits) and candidate.is_kin(rival)
                return refused(reason, diverged=diverged)
            reasons += [reason, heeds] if heeds else [reason]

        # The gain must not come at the cost of something that the mean hides.
        if harm := next(self._harms(candidate, rivals, clean), None):
            return refused(harm)
        return verdict("accepted", candidate.version, "; ".join(reasons))

    def judge_int8(self, quantized: Examinee, floats: Examinee) -> Verdict:
        """A version in INT8 need not be better than in floats, only no worse by `min_gain`."""
        questions, number = self._questions(degraded=True), floats.version
        clean = [question for question in questions if question.condition == "clean"]
        scores = {
            str(number): _scores(quantized, questions),
            f"{number} in floats": _scores(floats, questions),
        }
        change = compare(quantized, floats, questions)
        reason = f"agreement {change.mean:+.1f} against floats"
        harms = [
            *[reason] * (-change.mean > self._limits.min_gain),
            *vetoes.damage(quantized, floats, clean),
            *vetoes.protected(quantized, floats, clean, self._settings),
            *self._guard_harms(quantized, floats),
        ]
        if harms:
            return Verdict("kept in floats", number, harms[0], scores)
        return Verdict("quantized", number, reason, scores)

    def scores(self, model: Examinee) -> dict[str, float]:
        """Its steady agreement on the held-out frames, clean and degraded."""
        return _scores(model, self._questions(degraded=True), steady_agreement)

    def score_shifts(self, candidate: Examinee, rivals: list[Examinee]) -> dict[str, float]:
        """For the classes that need one: to make up for faint labels, and to match the rivals on
        protected classes at the threshold."""
        if not self._limits.shift_scores:
            return {}
        clean = self._questions(degraded=False)
        ours, *theirs = (model.marks(clean) for model in (candidate, *rivals))
        labels = [box for one in self._held_out.labels.values() for box in positives(one.boxes)]
        faint = faintly_labelled(respell(labels, candidate.predictor.wanted))
        shifts = {name: break_even_shift(ours, name) for name in faint}
        for name in vetoes.protected_names(candidate, self._settings):
            wanted = shifts.get(name, 0)
            shifts[name] = fit_shift(ours, theirs, name, self._settings.threshold, wanted)
        return {name: shift for name, shift in shifts.items() if shift}

    def recheck(self, serving: Examinee, zero: Examinee) -> Verdict | None:
        """A return to version 0, if that is clearly better on the latest frames as they came."""
        recent = self._questions(degraded=False, blocks=self._limits.min_blocks)
        if serving is zero or len({q.block for q in recent}) < self._limits.min_blocks:
            return None
        gain = compare(zero, serving, recent)
        if not gain.is_gain(self._limits):
            return None
        reason = f"version 0 agrees {gain.mean:.1f} better than {serving.version} on recent frames"
        scores = {str(model.version): _scores(model, recent) for model in (serving, zero)}
        return Verdict("returned", 0, reason, scores, classes=_by_class([serving, zero], recent))

    def _harms(
        self, candidate: Examinee, rivals: list[Examinee], clean: list[Question]
    ) -> Iterator[str]:
        for rival in rivals:
            yield from vetoes.lost(candidate, rival, clean, self._settings.threshold)
            yield from vetoes.protected(candidate, rival, clean, self._settings)
            threshold, change = self._settings.threshold, compare(candidate, rival, clean)
            if heedless := vetoes.heeds_better(rival, candidate, clean, threshold):
                yield heedless
            mends = vetoes.heeds_better(candidate, rival, clean, threshold)
            noise = change.margin(self._limits) if mends else change.error
            if -change.mean > max(noise, self._limits.min_gain):
                yield f"clean agreement {change.mean:+.1f} against version {rival.version}"
        zero = rivals[-1]
        if going_back := self.recheck(candidate, zero):
            yield going_back.reason
        yield from self._guard_harms(candidate, zero)

    def _guard_harms(self, candidate: Examinee, zero: Examinee) -> Iterator[str]:
        if self._guard:
            lost = agreement(zero.marks(self._guard)) - agreement(candidate.marks(self._guard))
            if lost > self._limits.min_gain:
                yield f"it loses {lost:.1f} points on the guard data"

    def _questions(self, degraded: bool, blocks: int | None = None) -> list[Question]:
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
            question
            for block in latest_blocks(others, self._limits.frames - len(taken)) + answered
            for labels in block
            for question in ask(
                partial(self._held_out.image, labels.id.key),
                labels,
                ["clean", own_condition(labels)] if degraded else ["clean"],
                self._settings.input_size,
            )
        ]


def _by_class(models: list[Examinee], clean: list[Question]) -> dict[str, dict[str, float]]:
    marked = {str(model.version): model.marks(clean) for model in models}
    return {
        version: {
            name: round(average_precision(marks, name), 2)
            for name in sorted({name for one in marks for name in one.wanted})
        }
        for version, marks in marked.items()
    }


def _scores(
    model: Examinee,
    questions: Sequence[Question],
    measure: Callable[[list[Marks]], float] = agreement,
) -> dict[str, float]:
    views: dict[str, list[Question]] = {}
    for question in questions:
        views.setdefault("clean" if question.condition == "clean" else "degraded", []).append(
            question
        )
    return {view: round(measure(model.marks(asked)), 2) for view, asked in views.items()}
