"""Fits the box correction from version 0's errors on training frames."""

import numpy as np

from slap_ros.boxes import Box, class_iou, corners, pair_up, positives
from slap_ros.images import fitted
from slap_ros.models.calibration import Corrections, fit_correction, shape_key
from slap_ros.models.predictor import Predictor

FRAMES = 32  # per input shape. Then it stands, and training takes care of what is left.
MAX_SHAPES = 8  # a robot has few cameras; a folder of stills has too many shapes to fit any


class Calibrator:
    def __init__(self, pretrained: Predictor, settled: Corrections) -> None:
        self._pretrained = pretrained.underived
        self.corrections = dict(settled)
        self._pairs: dict[str, list[np.ndarray]] = {}  # per frame, K x 8: found, then wanted

    def add(self, image: np.ndarray, labels: list[Box]) -> None:
        height, width = image.shape[:2]
        shape = shape_key(*fitted(width, height, self._pretrained.input_size))
        if shape not in self._pairs and (
            shape in self.corrections or len(self._pairs) >= MAX_SHAPES
        ):
            return
        frames = self._pairs.setdefault(shape, [])
        if len(frames) >= FRAMES:
            return
        found, wanted = self._pretrained.detect(image, 0.7), positives(labels)
        pairs = pair_up(class_iou(found, wanted), least=0.4)
        matched = np.hstack([corners(found)[list(pairs)], corners(wanted)[list(pairs.values())]])
        frames.append(matched / ((width, height) * 4))
        self.corrections[shape] = fit_correction(*np.hsplit(np.vstack(frames), 2))

    @property
    def settled(self) -> Corrections:
        """The corrections that more frames will not change."""
        unsettled = {shape for shape, frames in self._pairs.items() if len(frames) < FRAMES}
        return {shape: one for shape, one in self.corrections.items() if shape not in unsettled}
