"""From an image to `Detections`: pre-processing, an engine, and post-processing."""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property

import cv2
import numpy as np

from slap_ros.core.boxes import iou
from slap_ros.core.classes import network_classes
from slap_ros.core.detections import Detections
from slap_ros.core.head_shoulder import add_head_shoulders
from slap_ros.core.images import fitted, input_shape, is_blank, resize
from slap_ros.models.runtime.box_correction import corrected, shape_key
from slap_ros.models.runtime.engine import Engine
from slap_ros.storage.versions import Corrections, Manifest

LOW_SCORE = 0.02  # low enough for average precision
MAX_DETECTIONS = 100  # per image, as many as average precision counts
MIN_MERGED_SCORE = 0.5  # weaker boxes are not worth the time
NMS_CANDIDATES = 1000


@dataclass(frozen=True)
class Predictor:
    engine: Engine
    classes: dict[int, str]
    wanted: frozenset[str]
    input_size: int
    corrections: Corrections = field(default_factory=dict)
    max_overlap: float = 1.0  # the IoU threshold of non-maximum suppression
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

    @cached_property
    def network_classes(self) -> dict[str, str]:
        return network_classes(self.wanted, self.classes.values())

    def detect(self, image: np.ndarray, min_score: float = LOW_SCORE) -> Detections:
        """Best first. A covered lens gives none, whatever the network would imagine."""
        return (
            Detections.of([])
            if is_blank(image)
            else self.decode(image, *self.run(image), min_score)
        )

    def prepare(self, image: np.ndarray) -> np.ndarray:
        """The image at the network's size."""
        return resize(image, input_shape(self._fitted(image), vars(self)))

    def run(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every box that the network proposes, as fractions, with its score for every class."""
        boxes, scores = self.engine(self.prepare(image))
        return corrected(boxes, self.corrections.get(shape_key(*self._fitted(image)))), scores

    def decode(
        self, image: np.ndarray, boxes: np.ndarray, scores: np.ndarray, min_score: float = LOW_SCORE
    ) -> Detections:
        """The post-processing of what `run` gave."""
        # Keep the proposals that score enough for a wanted class.
        rows, class_ids, scores = self._threshold(scores, min_score)
        boxes, sides = boxes[rows], image.shape[1::-1] * 2

        # Non-maximum suppression within each class, and for some families box voting.
        xywh = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]) * sides
        order = cv2.dnn.NMSBoxesBatched(
            xywh, scores, class_ids, 0, self.max_overlap, top_k=NMS_CANDIDATES
        )
        kept = np.array(order[:MAX_DETECTIONS], int)
        xyxy = self._merged(kept, boxes, scores, class_ids).clip(0, 1) * sides
        names = np.array([self.classes[number] for number in class_ids[kept].tolist()], object)
        found = Detections(xyxy, scores[kept].astype(float), names)
        found = found[(xyxy[:, 2:] > xyxy[:, :2]).all(1)]

        # Add the derived class, if it is wanted.
        if self.wanted <= self.network_classes.keys():
            return found
        return Detections.of(box for box in add_head_shoulders(found) if box.name in self.wanted)

    @cached_property
    def _odds(self) -> dict[int, float]:
        """The factor on the odds of each class that is looked for, by its id."""
        return {
            number: math.exp(self.score_shifts.get(self.network_classes[name], 0))
            for number, name in self.classes.items()
            if name in self.network_classes
        }

    def _threshold(self, scores: np.ndarray, min_score: float) -> tuple[np.ndarray, ...]:
        """The row, the class id and the shifted score of each proposal that is kept."""
        odds = np.zeros(scores.shape[1], np.float32)
        odds[list(self._odds)] = list(self._odds.values())
        # Few scores are high enough, and one flat pass finds them faster than one along each row.
        high = np.flatnonzero(scores >= min_score / odds.max(initial=1))
        rows, class_ids = np.divmod(high, scores.shape[1])
        if not self.multi_label:
            rows = np.unique(rows)
            class_ids = scores[rows].argmax(1)
        scores, odds = scores[rows, class_ids], odds[class_ids]
        scores = scores * odds / (1 + scores * (odds - 1) + 1e-12)
        kept = (scores >= min_score) & (odds > 0)
        return rows[kept], class_ids[kept], scores[kept]

    def _merged(
        self, kept: np.ndarray, boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray
    ) -> np.ndarray:
        """The kept boxes, each averaged with its overlapping proposals by their squared scores."""
        merged = boxes[kept]
        if self.merge_from < 1:
            strong = kept[scores[kept] >= MIN_MERGED_SCORE]
            is_same_class = class_ids[strong, None] == class_ids
            weights = ((iou(boxes[strong], boxes) >= self.merge_from) & is_same_class) * scores**2
            merged[: len(strong)] = weights @ boxes / (weights.sum(1, keepdims=True) + 1e-12)
        return merged

    def _fitted(self, image: np.ndarray) -> tuple[int, int]:
        return fitted(image.shape[1], image.shape[0], self.input_size)
