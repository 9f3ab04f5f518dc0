"""Which samples are worth the teachers' time: the best one of each stretch."""

from dataclasses import dataclass

import cv2
import numpy as np

from slap_ros.core.association import associate
from slap_ros.core.boxes import Box, positives
from slap_ros.core.detections import Detections
from slap_ros.core.messages import Sample, Velocity
from slap_ros.core.settings.schema import Settings
from slap_ros.labeling.splits import Signature, SplitAssignment

NEW_VIEW = 0.25  # share of the cells whose change ends a stretch early
MAX_BACKOFF = 4  # times the stretch length, while the live detector agrees with the teachers


@dataclass(frozen=True)
class FrameCandidate:
    sample: Sample
    image: np.ndarray
    signature: Signature
    assignment: SplitAssignment
    velocity: Velocity
    quality: float


def quality_score(
    grey: np.ndarray, detections: Detections, previous: Detections, threshold: float
) -> float:
    """High for a sharp, well-lit frame on which the live detector's boxes flicker."""
    # Smoothed first, or the grain of a dark frame would pass for sharpness.
    sharpness = cv2.Laplacian(cv2.GaussianBlur(grey, (3, 3), 0), cv2.CV_32F).std()
    light = min(float(grey.mean()) / 100, 1.0)
    now, before = (
        {b.track for b in boxes if b.score >= threshold} for boxes in (detections, previous)
    )
    flicker = len(now ^ before) / max(len(now | before), 1)
    return float(sharpness * light * (1 + flicker / 4))


class Selector:
    """For one camera."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._first: FrameCandidate | None = None
        self._best: FrameCandidate | None = None
        self._backoff = 1

    def offer(self, candidate: FrameCandidate) -> FrameCandidate | None:
        """Returns the pick of the stretch that this candidate ends, if it ends one."""
        pick = self.flush() if self._ends_stretch(candidate) else None
        if self._best is None:
            self._first = self._best = candidate
        elif self._picks_best(candidate) and candidate.quality > self._best.quality:
            self._best = candidate
        return pick

    def flush(self) -> FrameCandidate | None:
        pick, self._first, self._best = self._best, None, None
        return pick

    def note(self, pick: FrameCandidate, labels: list[Box]) -> None:
        """Spend the teachers where the live detector disagrees with them, and spare them else."""
        found = [box for box in pick.sample.detections if box.score >= self._settings.threshold]
        wanted = positives(labels)
        agreed = len(associate(found, wanted, 0.75)) == max(len(found), len(wanted))
        self._backoff = min(self._backoff * 2, MAX_BACKOFF) if agreed else 1

    def _picks_best(self, candidate: FrameCandidate) -> bool:
        # Held-out frames are taken as they come, to stand for all that the robot sees.
        return self._settings.labeling.select and candidate.assignment.split == "train"

    def _ends_stretch(self, candidate: FrameCandidate) -> bool:
        if (first := self._first) is None:
            return False
        if (first.assignment.split, first.assignment.block) != (
            candidate.assignment.split,
            candidate.assignment.block,
        ):
            return True
        length = self._settings.labeling.stretch_seconds
        length *= self._backoff if self._picks_best(candidate) else 1
        moved = (
            candidate.signature.changes(first.signature.cells[None])[0] / first.signature.cells.size
        )
        return (
            moved > NEW_VIEW or not 0 <= candidate.sample.time - first.sample.time < length * 0.99
        )
