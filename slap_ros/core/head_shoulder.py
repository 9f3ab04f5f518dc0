"""The derived class `head_shoulder`: its box from a person's keypoints, outline or box."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import cv2
import numpy as np

from slap_ros.core.boxes import Box

NAME = "head_shoulder"
SOURCE = "person"
OF_HEIGHT = 0.22  # of an upright person who is wholly in view


def source_in(names: Collection[str]) -> str | None:
    """The class that a model with these classes derives head-shoulders from, if it has to."""
    spelling = {name.casefold(): name for name in names}
    return None if NAME in spelling else spelling.get(SOURCE)


def with_derived(classes: Mapping[int, str]) -> dict[int, str]:
    return {**classes, max(classes) + 1: NAME} if source_in(classes.values()) else dict(classes)


def underlying(wanted: Iterable[str], names: Collection[str]) -> frozenset[str]:
    """The classes of its own that a model must find, to give those that are wanted."""
    source = source_in(names)
    return frozenset(source if source and name == NAME else name for name in wanted)


def from_keypoints(person: Box, points: np.ndarray, seen: np.ndarray) -> Box | None:
    """From COCO's 17 keypoints. It takes both shoulders and some of the face."""
    face, shoulders = points[:5][seen[:5]], points[5:7]
    if not (len(face) and seen[5:7].all()):
        return None
    head = (face.min(0) + face.max(0)) / 2
    # The neck looks short from above, and the shoulders narrow from the side; seldom both.
    unit = max(np.hypot(*head - shoulders.mean(0)), 0.45 * np.hypot(*shoulders[0] - shoulders[1]))
    crown = head - np.array([0.7, 0.9]) * unit
    extent = np.vstack([crown, head + 0.7 * unit, shoulders - 0.3 * unit, shoulders + 0.3 * unit])
    return replace(person.at([*extent.min(0), *extent.max(0)]), name=NAME)


def from_mask(person: Box, mask: np.ndarray) -> Box | None:
    """A square over the top of the outline, about as wide as the body is at its thickest."""
    rows, columns = np.nonzero(mask)
    if not len(rows):
        return None
    top, height = rows.min(), np.ptp(rows) + 1
    thickness = 2 * cv2.distanceTransform(np.pad(mask.astype(np.uint8), 1), cv2.DIST_L2, 3).max()
    side = min(height, max(OF_HEIGHT * height, (thickness * len(rows) ** 0.5 / 2) ** 0.5 * 1.1))
    centre = np.median(columns[rows < top + max(side / 2, 1)]) + 0.5
    return replace(person.at([centre - side / 2, top, centre + side / 2, top + side]), name=NAME)


def from_box(person: Box) -> Box:
    """A box that is wide for its height shows someone sitting, or only their upper part."""
    x, y, width, height = person.xywh
    tall = min(height, max(OF_HEIGHT * height, 0.65 * width))
    margin = max(width - 1.15 * tall, 0) / 2
    return replace(person.at([x + margin, y, x + width - margin, y + tall]), name=NAME)
