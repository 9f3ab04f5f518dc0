"""Which samples are worth the teachers' time: the first one of each stretch."""

from dataclasses import dataclass

from slap_ros.core.association import associate
from slap_ros.core.boxes import Box, positives
from slap_ros.core.messages import Sample
from slap_ros.core.settings.schema import Settings
from slap_ros.labeling.splits import Signature, SplitAssignment

NEW_VIEW = 0.25  # share of the cells whose change ends a stretch early
MAX_BACKOFF = 4  # times the stretch length, while the live detector agrees with the teachers


@dataclass(frozen=True)
class FrameCandidate:
    sample: Sample
    signature: Signature
    assignment: SplitAssignment


class Selector:
    """For one camera."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._last: FrameCandidate | None = None
        self._backoff = 1

    def is_due(self, candidate: FrameCandidate) -> bool:
        """Whether the stretch that began with the last labelled frame is over."""
        if (last := self._last) is None:
            return True
        split, block = candidate.assignment.split, candidate.assignment.block
        if (split, block) != (last.assignment.split, last.assignment.block):
            return True
        length = self._settings.labeling.stretch_seconds
        # Held-out frames come at an even rate, to stand for all that the robot sees.
        if self._settings.labeling.select and split == "train":
            length *= self._backoff
        cells = last.signature.cells
        moved = candidate.signature.changes(cells[None])[0] / cells.size
        return moved > NEW_VIEW or not 0 <= candidate.sample.time - last.sample.time < length * 0.99

    def note(self, labelled: FrameCandidate, labels: list[Box]) -> None:
        """Spend the teachers where the live detector disagrees with them, and spare them else."""
        found = [b for b in labelled.sample.detections if b.score >= self._settings.threshold]
        wanted = positives(labels)
        agreed = len(associate(found, wanted, 0.75)) == max(len(found), len(wanted))
        self._backoff = min(self._backoff * 2, MAX_BACKOFF) if agreed else 1
        self._last = labelled
