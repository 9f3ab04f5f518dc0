"""What a detector finds in one image, from the engine's output to the ROS message."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import overload

import numpy as np

from slap_ros.core.boxes import Box


@dataclass(frozen=True, eq=False)
class Detections(Sequence[Box]):
    """One array for each property, with a row for each object. Lengths are in pixels.

    A slice, a boolean mask or an array of row numbers selects from every array at once. An integer
    index, or iteration, gives single rows as `Box`.
    """

    xyxy: np.ndarray  # N x 4
    scores: np.ndarray
    names: np.ndarray  # the class names, as objects
    track_ids: np.ndarray | None = None
    masks: np.ndarray | None = None  # N x height x width, boolean
    keypoints: np.ndarray | None = None  # N x K x 3: x, y, and a score that is positive if visible

    @classmethod
    def of(cls, boxes: Iterable[Box]) -> "Detections":
        rows = list(boxes)
        return cls(
            np.array([box.xyxy for box in rows], float).reshape(-1, 4),
            np.array([box.score for box in rows], float),
            np.array([box.name for box in rows], object),
            np.array([box.track for box in rows], np.uint64),
        )

    def __len__(self) -> int:
        return len(self.xyxy)

    def __iter__(self) -> Iterator[Box]:
        return iter(self._rows)

    @overload
    def __getitem__(self, index: int) -> Box: ...

    @overload
    def __getitem__(self, index: slice | np.ndarray) -> "Detections": ...

    def __getitem__(self, index: int | slice | np.ndarray) -> "Box | Detections":
        if not isinstance(index, slice | np.ndarray):
            return self._rows[index]
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return Detections(**{name: one[index] for name, one in arrays.items() if one is not None})

    def rotated(self, quarter_turns: int, image: np.ndarray) -> "Detections":
        """These detections in `image`, as they lie in `np.rot90(image, quarter_turns)`."""
        detections, (height, width) = self, image.shape[:2]
        for _ in range(quarter_turns % 4):
            detections, height, width = detections._turned_left(width), width, height
        return detections

    def _turned_left(self, width: int) -> "Detections":
        xyxy = self.xyxy[:, [1, 2, 3, 0]] * (1, -1, 1, -1) + (0, width, 0, width)
        masks, keypoints = self.masks, self.keypoints
        if masks is not None:
            masks = np.rot90(masks, axes=(1, 2))
        if keypoints is not None:
            keypoints = keypoints[..., [1, 0, 2]] * (1, -1, 1) + (0, width, 0)
        return replace(self, xyxy=xyxy, masks=masks, keypoints=keypoints)

    @cached_property
    def _rows(self) -> list[Box]:
        tracks = [0] * len(self) if self.track_ids is None else self.track_ids.tolist()
        rows = zip(self.names, self.xyxy.tolist(), self.scores.tolist(), tracks, strict=True)
        return [Box(name, tuple(xyxy), score, track) for name, xyxy, score, track in rows]


def corners(boxes: Sequence[Box]) -> np.ndarray:
    """N x 4."""
    xyxy = boxes.xyxy if isinstance(boxes, Detections) else [box.xyxy for box in boxes]
    return np.array(xyxy, np.float32).reshape(-1, 4)


def class_names(boxes: Sequence[Box]) -> np.ndarray:
    names = boxes.names if isinstance(boxes, Detections) else [box.name for box in boxes]
    return np.array(names, str)
