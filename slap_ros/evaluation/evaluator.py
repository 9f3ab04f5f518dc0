"""A model's results on validation samples."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from slap_ros.core.association import best_scores
from slap_ros.core.boxes import Box
from slap_ros.core.classes import respell
from slap_ros.evaluation.average_precision import Matches, match_detections
from slap_ros.models.predictor import Predictor

CACHED_RESULTS = 1024  # per model


@dataclass(frozen=True)
class ValidationSample:
    """A labelled image, either clean or degraded by one effect."""

    key: str
    block: str  # samples of one block of time are not independent
    effect: str
    load: Callable[[], tuple[np.ndarray, list[Box]]]
    rejected: Sequence[Box] = ()  # by a person; corners are fractions

    @property
    def is_clean(self) -> bool:
        return self.effect == "clean"


@dataclass(frozen=True)
class SampleResult:
    matches: Matches
    raw_scores: dict[str, np.ndarray]  # each class's highest and median, over all proposals
    is_finite: bool
    confirmed_scores: np.ndarray  # the model's score for each box that a person has confirmed
    rejected_scores: np.ndarray  # and for each box that a person has rejected

    def annotation_errors(self, threshold: float) -> int:
        missed, repeated = self.confirmed_scores < threshold, self.rejected_scores >= threshold
        return int(missed.sum() + repeated.sum())


class Evaluator:
    """Runs one model, and caches its results, as the same samples come up at every decision."""

    def __init__(self, version: int, predictor: Predictor) -> None:
        self.version, self.predictor = version, predictor
        self.name = f"version {version}"  # in the gate's reasons
        self._results: dict[str, SampleResult] = {}

    def renamed(self, name: str) -> "Evaluator":
        """It shares this one's cache."""
        other = copy.copy(self)
        other.name = name
        return other

    def shifted(self, shifts: dict[str, float]) -> "Evaluator":
        return Evaluator(self.version, replace(self.predictor, score_shifts=shifts))

    def has_same_architecture(self, other: "Evaluator") -> bool:
        return self.predictor.spec == other.predictor.spec

    def result(self, sample: ValidationSample) -> SampleResult:
        result = self._results.pop(sample.key, None) or self._evaluate(sample)
        self._results[sample.key] = result
        if len(self._results) > CACHED_RESULTS:
            del self._results[next(iter(self._results))]
        return result

    def matches(self, samples: Iterable[ValidationSample]) -> list[Matches]:
        return [self.result(sample).matches for sample in samples]

    def _evaluate(self, sample: ValidationSample) -> SampleResult:
        (image, labels), predictor = sample.load(), self.predictor
        boxes, scores = predictor.run(image)
        found, labels = predictor.decode(image, boxes, scores), respell(labels, predictor.wanted)
        by_column = np.stack([scores.max(0), np.median(scores, 0)], 1)
        looked_for = predictor.network_classes
        return SampleResult(
            match_detections(found, labels),
            {name: by_column[n] for n, name in predictor.classes.items() if name in looked_for},
            bool(np.isfinite(boxes).all() and np.isfinite(scores).all()),
            best_scores([box for box in labels if box.is_from_a_person], found),
            best_scores([box.moved(*image.shape[1::-1]) for box in sample.rejected], found),
        )
