"""Track ids, from an IoU tracker with a constant-velocity motion model."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from slap_ros.core.association import associate
from slap_ros.core.detections import Detections

MAX_MISSES = 5  # processed frames for which an unseen object keeps its id
MARGIN = 0.5  # of a box's size: a detector that drops frames sees objects jump by their width
_TRACK = np.dtype(
    [
        ("id", int),
        ("name", object),
        ("xyxy", np.float32, 4),
        ("velocity", np.float32, 4),  # of the corners, per frame
        ("misses", int),
    ]
)


class Tracker:
    def __init__(self) -> None:
        self._tracks: Any = np.zeros(0, _TRACK)
        self._ids = itertools.count(1)

    def reset(self) -> None:
        """For a picture that does not follow on from the last. Ids are never used twice."""
        self._tracks = self._tracks[:0]

    def update(self, detections: Detections, activation_threshold: float = 0) -> Detections:
        """The detections that are on a track, with its id.

        A box under the threshold can continue a track, but cannot start one.
        """
        # Match the boxes to where each track should be by now. Confident boxes match first.
        old, is_confident = self._tracks, detections.scores >= activation_threshold
        frames = old["misses"][:, None] + 1
        predicted = Detections(
            old["xyxy"] + old["velocity"] * frames, np.ones(len(old)), old["name"]
        )
        pairs = associate(
            detections,
            predicted,
            min_iou=np.where(is_confident, 0.2, 0.5)[:, None],
            margin=MARGIN,
            priority=lambda overlap: overlap + is_confident[:, None],
        )

        # Continue the matched tracks, and start one for each other confident box.
        new: Any = np.zeros(len(detections), _TRACK)
        new["name"], new["xyxy"] = detections.names, detections.xyxy
        rows, columns = list(pairs), list(pairs.values())
        moved = (new["xyxy"][rows] - old["xyxy"][columns]) / frames[columns]
        centre_moved = (moved + moved[:, [2, 3, 0, 1]]) / 2
        new["velocity"][rows] = (old["velocity"][columns] + centre_moved) / 2
        new["id"][rows] = old["id"][columns]
        is_new = is_confident & (new["id"] == 0)
        new["id"][is_new] = list(itertools.islice(self._ids, is_new.sum()))

        # Keep the unmatched tracks for a few frames.
        lost, is_tracked = np.delete(old, columns), new["id"] > 0
        lost["misses"] += 1
        self._tracks = np.concatenate([new[is_tracked], lost[lost["misses"] <= MAX_MISSES]])
        return replace(detections, track_ids=new["id"])[is_tracked]
