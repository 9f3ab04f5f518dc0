"""From an image to named boxes, through an engine."""

import math
from dataclasses import dataclass, field, fields, replace

import cv2
import numpy as np

from slap_ros.core import head_shoulder
from slap_ros.core.boxes import Box, iou
from slap_ros.core.images import fitted, is_blank, resize, snapped
from slap_ros.models.runtime.box_correction import corrected, shape_key
from slap_ros.models.runtime.engine import Engine
from slap_ros.storage.versions import Corrections, Manifest

LOW_SCORE = 0.02  # low enough for average precision
MAX_DETECTIONS = 100  # per image, as many as average precision counts
MERGED_SCORE = 0.5  # weaker boxes are not worth the time
CANDIDATES = 1000  # that suppression looks at


@dataclass(frozen=True)
class Predictor:
    engine: Engine
    classes: dict[int, str]
    wanted: frozenset[str]
    input_size: int
    corrections: Corrections = field(default_factory=dict)
    max_overlap: float = 1.0  # of two boxes of one class with a greater IoU, the weaker is dropped
    score_shifts: dict[str, float] = field(default_factory=dict)  # of the log-odds, by class
    stretch_to: tuple[int, int] | None = None
    multi_label: bool = False  # a box may be reported under several classes
    merge_from: float = 1.0  # a box is averaged with those of its class from this IoU up
    spec: str = ""
    side_multiple: int = 1  # the input's sides are a multiple of this, plus the offset
    side_offset: int = 0

    @classmethod
    def of(cls, manifest: Manifest, engine: Engine, wanted: frozenset[str]) -> "Predictor":
        shared = manifest.model_dump(include={one.name for one in fields(cls)})
        return cls(engine=engine, wanted=wanted, **shared)

    def detect(self, image: np.ndarray, min_score: float = LOW_SCORE) -> list[Box]:
        """Best first. A covered lens gives none, whatever the network would imagine."""
        return [] if is_blank(image) else self.decode(image, *self.run(image), min_score)

    def prepare(self, image: np.ndarray) -> np.ndarray:
        """The image at the network's size."""
        size = snapped(self._fitted(image), self.side_multiple, self.side_offset)
        return resize(image, self.stretch_to or size)

    def run(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every box that the network proposes, as fractions, with its score for every class."""
        boxes, scores = self.engine(self.prepare(image))
        return corrected(boxes, self.corrections.get(shape_key(*self._fitted(image)))), scores

    def decode(
        self, image: np.ndarray, boxes: np.ndarray, scores: np.ndarray, min_score: float = LOW_SCORE
    ) -> list[Box]:
        found = self._decode(image, boxes, scores, min_score)
        derived = head_shoulder.NAME
        if derived in self.wanted and (source := head_shoulder.source_in(self.classes.values())):
            shifts = {source: self.score_shifts.get(derived, 0)}
            people = replace(self, wanted=frozenset({source}), score_shifts=shifts)
            found += map(head_shoulder.from_box, people._decode(image, boxes, scores, min_score))
            found.sort(key=lambda box: -box.score)
        return found

    @property
    def underived(self) -> "Predictor":
        """It gives the network's own boxes, in place of any that are derived from them."""
        return replace(self, wanted=head_shoulder.underlying(self.wanted, self.classes.values()))

    def _decode(
        self, image: np.ndarray, boxes: np.ndarray, scores: np.ndarray, min_score: float
    ) -> list[Box]:
        rows, numbers, score = self._beliefs(scores, min_score)
        xyxy = boxes[rows]
        sized = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]) * (image.shape[1::-1] * 2)
        order = cv2.dnn.NMSBoxesBatched(
            sized, score, numbers, 0, self.max_overlap, top_k=CANDIDATES
        )
        kept = np.array(order[:MAX_DETECTIONS], int)
        corners = xyxy[kept]
        if self.merge_from < 1:
            near = kept[score[kept] >= MERGED_SCORE]
            alike = (iou(xyxy[near], xyxy) >= self.merge_from) & (numbers[near, None] == numbers)
            weights = alike * score**2
            corners[: len(near)] = weights @ xyxy / (weights.sum(1, keepdims=True) + 1e-12)
        pixels = corners.clip(0, 1) * (image.shape[1::-1] * 2)
        return [
            Box(self.classes[number], (x0, y0, x1, y1), belief)
            for number, belief, (x0, y0, x1, y1) in zip(
                numbers[kept].tolist(), score[kept].tolist(), pixels.tolist(), strict=True
            )
            if x1 > x0 and y1 > y0
        ]

    def _beliefs(self, scores: np.ndarray, min_score: float) -> tuple[np.ndarray, ...]:
        """The row, class and shifted score of each belief in a wanted class, from `least` up."""
        odds = np.zeros(scores.shape[1], np.float32)
        for number, name in self.classes.items():
            if name in self.wanted:
                odds[number] = math.exp(self.score_shifts.get(name, 0))
        if self.multi_label:
            rows, numbers = np.nonzero(scores >= min_score / odds.max(initial=1))
        else:
            rows, numbers = np.arange(len(scores)), scores.argmax(1)
        score, odds = scores[rows, numbers], odds[numbers]
        score = score * odds / (1 + score * (odds - 1) + 1e-12)
        kept = (score >= min_score) & (odds > 0)
        return rows[kept], numbers[kept], score[kept]

    def _fitted(self, image: np.ndarray) -> tuple[int, int]:
        return fitted(image.shape[1], image.shape[0], self.input_size)
