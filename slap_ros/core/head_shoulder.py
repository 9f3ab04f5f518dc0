"""The derived class `head_shoulder`: its box from a person's keypoints, outline or box."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from slap_ros.core.association import associate
from slap_ros.core.boxes import Box
from slap_ros.core.detections import Detections

NAME = "head_shoulder"
SOURCE = "person"
COCO_KEYPOINTS = 17
OF_HEIGHT = 0.22  # of an upright person who is wholly in view


def add_head_shoulders(boxes: Sequence[Box], instances: Sequence[Detections] = ()) -> list[Box]:
    """The boxes, with each person followed by their head-shoulder box, which has the same score.

    That box comes from the person's keypoints if some of the `instances` have them, else from a
    mask, else from the person's own box.
    """
    heads: dict[int, Box] = {}
    for found in sorted(instances, key=lambda one: one.keypoints is not None):
        for index, row in associate(boxes, found, 0.5).items():
            if head := _from_instance(boxes[index], found, row):
                heads[index] = head
    result = []
    for index, box in enumerate(boxes):
        is_person = box.name.casefold() == SOURCE
        result += [box, heads.get(index) or from_box(box)] if is_person else [box]
    return result


def _from_instance(person: Box, found: Detections, row: int) -> Box | None:
    if found.keypoints is not None and found.keypoints.shape[1] == COCO_KEYPOINTS:
        return from_keypoints(person, found.keypoints[row, :, :2], found.keypoints[row, :, 2] > 0)
    return None if found.masks is None else from_mask(person, found.masks[row])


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
