"""Track ids, by overlap with where each object was heading."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from slap_ros.boxes import Box, class_iou, pair_up

MAX_MISSES = 5  # processed frames for which an unseen object keeps its id


@dataclass
class _Track:
    box: Box
    step: np.ndarray  # of the corners, per frame
    misses: int = 0

    @property
    def expected(self) -> Box:
        return self.box.at(self.box.xyxy + self.step * (self.misses + 1))


class Tracker:
    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._ids = itertools.count(1)

    def update(self, boxes: list[Box]) -> list[Box]:
        # Boxes are grown because a detector that drops frames sees objects jump by their width.
        expected = [track.expected for track in self._tracks]
        pairs = pair_up(class_iou(boxes, expected, grow=0.5), least=0.2)
        seen = []
        for index, box in enumerate(boxes):
            if index in pairs:
                old = self._tracks[pairs[index]]
                shift = np.subtract(box.xyxy, old.box.xyxy).reshape(2, 2).mean(0) / (old.misses + 1)
                step = (old.step + np.tile(shift, 2)) / 2
                seen.append(_Track(replace(box, track=old.box.track), step))
            else:
                seen.append(_Track(replace(box, track=next(self._ids)), np.zeros(4)))
        self._tracks = seen + [
            replace(track, misses=track.misses + 1)
            for index, track in enumerate(self._tracks)
            if index not in pairs.values() and track.misses < MAX_MISSES
        ]
        return [track.box for track in seen]
