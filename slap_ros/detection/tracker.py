"""Track ids, by overlap with where each object was heading."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from slap_ros.core.boxes import Box, corners, expanded, iou, pair_up

MAX_MISSES = 5  # processed frames for which an unseen object keeps its id
GROW = 0.5  # a detector that drops frames sees objects jump by their width
_TRACK = np.dtype(
    [
        ("id", int),
        ("name", object),
        ("xyxy", np.float32, 4),
        ("step", np.float32, 4),  # of the corners, per frame
        ("misses", int),
    ]
)


class Tracker:
    """A weak box keeps a track alive, but only a sure one starts a track, or has first pick."""

    def __init__(self) -> None:
        self._tracks: Any = np.zeros(0, _TRACK)
        self._ids = itertools.count(1)

    def reset(self) -> None:
        """For a picture that does not follow on from the last. Ids are never used twice."""
        self._tracks = self._tracks[:0]

    def update(self, boxes: list[Box], sure_score: float = 0) -> list[Box]:
        """The boxes that are on a track, with its id."""
        old = self._tracks
        new: Any = np.zeros(len(boxes), _TRACK)
        new["name"], new["xyxy"] = [box.name for box in boxes], corners(boxes)
        sure = np.array([box.score >= sure_score for box in boxes], bool)
        frames = old["misses"][:, None] + 1
        overlap = iou(
            expanded(new["xyxy"], GROW), expanded(old["xyxy"] + old["step"] * frames, GROW)
        )
        overlap *= (new["name"][:, None] == old["name"]) & (
            overlap >= np.where(sure, 0.2, 0.5)[:, None]
        )
        pairs = pair_up(overlap * np.where(sure, 10, 1)[:, None], least=0.1)

        rows, columns = list(pairs), list(pairs.values())
        moved = (new["xyxy"][rows] - old["xyxy"][columns]) / frames[columns]
        new["step"][rows] = (old["step"][columns] + (moved + moved[:, [2, 3, 0, 1]]) / 2) / 2
        new["id"][rows] = old["id"][columns]
        fresh = sure & (new["id"] == 0)
        new["id"][fresh] = list(itertools.islice(self._ids, fresh.sum()))

        unseen = np.delete(old, columns)
        unseen["misses"] += 1
        self._tracks = np.concatenate([new[new["id"] > 0], unseen[unseen["misses"] <= MAX_MISSES]])
        ids = new["id"].tolist()
        return [replace(box, track=track) for box, track in zip(boxes, ids, strict=True) if track]
