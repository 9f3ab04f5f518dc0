"""How well detections agree with labels: average precision, with ignore regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slap_ros.boxes import Box, class_iou, corners, excused, positives

OVERLAPS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True)
class Marks:
    """One model's detections on one image, marked against its labels."""

    names: np.ndarray  # D
    scores: np.ndarray  # D
    hits: np.ndarray  # D x OVERLAPS
    excused: np.ndarray  # D: in an ignore region, so not wrong even if no hit
    wanted: list[str]  # the class of each positive label

    def found(self, name: str, threshold: float) -> int:
        return int((self._published(name, threshold) & self.hits[:, 0]).sum())

    def false_alarms(self, name: str, threshold: float) -> int:
        return int((self._published(name, threshold) & ~self.hits[:, 0] & ~self.excused).sum())

    def _published(self, name: str, threshold: float) -> np.ndarray:
        return np.asarray((self.names == name) & (self.scores >= threshold))


def mark(detections: Sequence[Box], labels: Sequence[Box]) -> Marks:
    """`detections` come best first. Each label is claimed once at each overlap."""
    wanted = positives(labels)
    hits = np.zeros((len(detections), len(OVERLAPS)), bool)
    free = np.ones((len(OVERLAPS), len(wanted)), bool)
    for index, overlap in enumerate(class_iou(detections, wanted) if wanted else []):
        offered = free * overlap
        hits[index] = offered.max(1) >= OVERLAPS
        free[hits[index], offered.argmax(1)[hits[index]]] = False
    regions = corners([box for box in labels if box.ignore])
    return Marks(
        np.array([box.name for box in detections], str),
        np.array([box.score for box in detections]),
        hits,
        # A loose box on a positive is wrong at the strict overlaps, ignore region or not.
        excused(corners(detections), regions) & ~hits[:, 0],
        [box.name for box in wanted],
    )


def agreement(images: Sequence[Marks], name: str | None = None) -> float:
    """AP over IoU 0.50:0.95, in points of 100, of one class or of all in one ranking."""
    wanted = sum(name in (None, label) for marks in images for label in marks.wanted)
    if not wanted:
        return 0.0
    names, scores, hits, pardoned = (
        np.concatenate([getattr(marks, field) for marks in images])
        for field in ("names", "scores", "hits", "excused")
    )
    counted = ~pardoned & ((names == name) if name else True)
    hits = hits[counted][np.argsort(-scores[counted], kind="stable")]
    precision = hits.cumsum(0) / np.arange(1, len(hits) + 1)[:, None]
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(100 * (envelope * hits).sum(0).mean() / wanted)
