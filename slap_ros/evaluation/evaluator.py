"""The held-out images that models are compared on, and a model's answers to them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from slap_ros.core.boxes import Box, best_scores
from slap_ros.core.classes import respell
from slap_ros.evaluation.average_precision import Matches, match_detections
from slap_ros.models.predictor import Predictor
from slap_ros.storage.annotations import ANSWERED, PROPAGATED

REMEMBERED = 1024  # answers per model


@dataclass(frozen=True)
class ValidationSample:
    key: str
    block: str
    effect: str
    load: Callable[[], tuple[np.ndarray, list[Box]]]
    rejected: Sequence[Box] = ()  # by a person; corners are fractions


@dataclass(frozen=True)
class SampleResult:
    matches: Matches
    levels: dict[str, np.ndarray]  # each class's highest and median score, over all proposals
    finite: bool
    on_yes: np.ndarray  # its score for each box that a person has confirmed
    on_no: np.ndarray  # and for each that one has rejected

    def annotation_errors(self, threshold: float) -> int:
        return int((self.on_yes < threshold).sum() + (self.on_no >= threshold).sum())


class Evaluator:
    """A model that remembers its answers, since the same frames come up at every judgement."""

    def __init__(self, version: int, predictor: Predictor) -> None:
        self.version, self.predictor = version, predictor
        self._results: dict[str, SampleResult] = {}

    def shifted(self, shifts: dict[str, float]) -> "Evaluator":
        return Evaluator(self.version, replace(self.predictor, score_shifts=shifts))

    def has_same_architecture(self, other: "Evaluator") -> bool:
        return self.predictor.spec == other.predictor.spec

    def result(self, sample: ValidationSample) -> SampleResult:
        result = self._results.pop(sample.key, None) or self._evaluate(sample)
        self._results[sample.key] = result
        if len(self._results) > REMEMBERED:
            del self._results[next(iter(self._results))]
        return result

    def matches(self, samples: Iterable[ValidationSample]) -> list[Matches]:
        return [self.result(sample).matches for sample in samples]

    def _evaluate(self, sample: ValidationSample) -> SampleResult:
        image, labels = sample.load()
        predictor = self.predictor
        boxes, scores = predictor.run(image)
        levels = np.stack([scores.max(0), np.median(scores, 0)], 1)
        found, labels = predictor.decode(image, boxes, scores), respell(labels, predictor.wanted)
        own = predictor.underived.wanted
        return SampleResult(
            match_detections(found, labels),
            {n: levels[i] for i, n in predictor.classes.items() if n in own},
            bool(np.isfinite(boxes).all() and np.isfinite(scores).all()),
            best_scores([box for box in labels if box.origin in (ANSWERED, PROPAGATED)], found),
            best_scores([box.moved(*image.shape[1::-1]) for box in sample.rejected], found),
        )
