"""From an image to named boxes, through an engine."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from slap_ros.boxes import Box
from slap_ros.images import fit, is_blank
from slap_ros.models.calibration import Corrections, corrected, shape_key
from slap_ros.models.engines import Engine

LOW_SCORE = 0.02  # low enough for average precision


@dataclass(frozen=True)
class Predictor:
    engine: Engine
    classes: dict[int, str]
    wanted: frozenset[str]
    input_size: int
    corrections: Corrections = field(default_factory=dict)
    max_overlap: float = 1.0  # of two boxes of one class with a greater IoU, the weaker is dropped
    score_shifts: dict[str, float] = field(default_factory=dict)  # of the log-odds, by class

    def detect(self, image: np.ndarray, least: float = LOW_SCORE) -> list[Box]:
        """Best first. A covered lens gives none, whatever the network would imagine."""
        return [] if is_blank(image) else self.decode(image, *self.run(image), least)

    def run(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every box that the network proposes, as fractions, with its score for every class."""
        small = fit(image, self.input_size)
        boxes, scores = self.engine(small)
        correction = self.corrections.get(shape_key(small.shape[1], small.shape[0]))
        return corrected(boxes, correction), scores

    def decode(
        self, image: np.ndarray, boxes: np.ndarray, scores: np.ndarray, least: float = LOW_SCORE
    ) -> list[Box]:
        best, score = scores.argmax(1), scores.max(1)
        pixels = boxes.clip(0, 1) * (image.shape[1::-1] * 2)
        for number, name in self.classes.items():
            if name in self.score_shifts:
                odds = np.where(best == number, np.exp(self.score_shifts[name]), 1)
                score = score * odds / (1 + score * (odds - 1))
        usable = (score >= least) & (pixels[:, 2:] > pixels[:, :2]).all(1)
        best, score, pixels = best[usable], score[usable], pixels[usable]
        sized = np.hstack([pixels[:, :2], pixels[:, 2:] - pixels[:, :2]])
        return [
            Box(self.classes[best[i]], tuple(pixels[i].tolist()), float(score[i]))
            for i in cv2.dnn.NMSBoxesBatched(sized, score, best, 0, self.max_overlap)
            if self.classes.get(best[i]) in self.wanted
        ]
